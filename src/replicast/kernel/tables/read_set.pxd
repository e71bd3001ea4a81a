cimport cython
from replicast.kernel.tables.column cimport Column
from replicast.kernel.containers cimport IntList, IntMap
from replicast.kernel.tables.entity cimport ClassTables
from replicast.kernel.tables.table cimport Table
from replicast.kernel.words cimport i64

@cython.final
cdef class ReadField:
    cdef Table _table
    cdef i64 _offset, _width
    cdef bint _blob
    cdef IntMap _rows
    cdef IntList _seen
    @cython.locals(part=i64, bits=i64)
    cdef void note(self, i64 row, i64 tick)
    cdef void forget(self, i64 row) noexcept
    @cython.locals(row=i64, index=i64, stamp=i64)
    cdef int find_written(self, IntMap found) except -1
    @cython.locals(part=i64, seen=i64)
    cdef bint _differs(self, i64 row) except -1

@cython.final
cdef class ReadSet:
    cdef readonly dict fields
    cdef ClassTables _store
    cdef list _columns
    cdef IntList _reads, _outer
    cpdef void begin(self)
    @cython.locals(column=Column, field=ReadField)
    cpdef void end(self, i64 row, i64 tick)
    @cython.locals(field=ReadField, found=IntMap)
    cpdef list take_written(self)
