cimport cython
from replicast.kernel.blend cimport Blend
from replicast.kernel.column cimport Column
from replicast.kernel.containers cimport IntList
from replicast.kernel.entity cimport Entity, Store
from replicast.kernel.table cimport Table
from replicast.kernel.words cimport i64

@cython.final
cdef class Rewinder:
    cdef Store _store
    cdef Table _table
    cdef list _blends
    cdef IntList _covered
    @cython.locals(whole=i64, row=i64, entity=Entity)
    cpdef void go(self, double time, i64 player, bint drawing)
    @cython.locals(blend=Blend, before=i64, later=i64)
    cdef void _go(self, i64 row, double time, i64 whole)
    cpdef void back(self)
