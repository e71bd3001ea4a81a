cimport cython
from replicast.kernel.words cimport i64

cdef double OVERDUE, RECOVERY, NEVER

@cython.final
cdef class SpawnFrame:
    cdef i64 number, end, spawn_bytes
    cdef double written_at

cdef class SpawnBacklog:
    cdef public bint congested, active, holding_back
    cdef readonly i64 stuck
    cdef list _frames
    cdef i64 _spawn_bytes, _written
    cdef double _too_many_since, _behind_at
    cdef int add(self, i64 number, i64 size, i64 spawn_bytes) except -1
    @cython.locals(too_many=bint, in_first_frame=i64)
    cpdef void update(self, double now, i64 delivered, i64 waiting)
    @cython.locals(frame=SpawnFrame, in_first_frame=i64)
    cdef i64 _count_stuck_bytes(self, double now, i64 waiting) except -1
    cdef SpawnFrame _frame(self, i64 index)
