cimport cython
from replicast.kernel.containers cimport IntList
from replicast.kernel.words cimport i64

@cython.final
cdef class ViewLog:
    cdef public i64 opened_at
    cdef readonly bint continued
    cdef i64 _keep
    cdef IntList _older, _newer
    cdef int record(self, i64 entity_index, i64 tick, bint left) except -1
    @cython.locals(changes=IntList, at=i64)
    cpdef dict held_at(self, i64 tick)
