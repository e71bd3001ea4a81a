cimport cython
from replicast.kernel.sessions.session cimport SessionCore
from replicast.kernel.words cimport i64

cdef class PlayerLoops:
    cdef public i64 tick
    cdef public double dt
    cdef readonly bint _has_inputs
    @cython.locals(session=SessionCore, others=list)
    cpdef list _collect(self, list players)
    @cython.locals(session=SessionCore)
    cpdef void _apply_inputs(self, list players, bint heard)
    @cython.locals(session=SessionCore, informed=bint, correction=bytes)
    cpdef void _send(self, list players, double now)
