cimport cython
from replicast.kernel.motion.blend cimport Blend
from replicast.kernel.tables.column cimport Column
from replicast.kernel.containers cimport IntList
from replicast.kernel.tables.entity cimport Entity, ClassTables
from replicast.kernel.tables.table cimport Table
from replicast.kernel.words cimport i64

@cython.final
cdef class Rewinder:
    cdef ClassTables _store
    cdef Table _table
    cdef list _blends
    cdef IntList _saved
    @cython.locals(whole=i64, row=i64, entity=Entity)
    cpdef void go(self, double time, i64 player, bint drawing)
    @cython.locals(blend=Blend, before=i64, later=i64)
    cdef void _go(self, i64 row, double time, i64 whole)
    @cython.locals(entry=i64)
    cpdef bint is_past(self, Column column, i64 row) except -1
    cpdef void release(self, Column column, i64 row)
    cpdef void back(self)
    cdef int _release(self, i64 entry) except -1
    @cython.locals(low=i64, high=i64, middle=i64, entry=i64)
    cdef list _entries(self, Column column, i64 row)
