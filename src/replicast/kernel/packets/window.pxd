cimport cython
from replicast.kernel.words cimport i64

cdef i64 FIRST_WINDOW, CLEAR_GAIN, QUEUED_GAIN, STATE_WINDOW
cdef double MEMORY


@cython.final
cdef class Window:
    cdef i64 in_flight, channel_in_flight, limit, channel_limit
    cdef double trusted_until

    cdef int add(self, i64 size, bint has_frames) except -1
    cdef i64 state_space(self) except -1
    cdef bint admits_frames(self) except -1
    @cython.locals(limit=i64)
    cdef int on_clear(self, double now, i64 carried) except -1
    cdef int on_queued(self, i64 carried) except -1
    cdef int drain(self, i64 limit) except -1
