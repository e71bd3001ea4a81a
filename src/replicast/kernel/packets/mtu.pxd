cimport cython
from replicast.kernel.words cimport i64

cdef i64 SMALL, SUSPICIOUS_LOSSES, PROBES_TO_LOWER, PROBES_TO_FAIL
cdef double TEST_INTERVAL, FIRST_RAISE_INTERVAL, LAST_RAISE_INTERVAL


@cython.final
cdef class PathMtu:
    cdef list steps, losses
    cdef readonly i64 floor, size, impassable
    cdef i64 next_size, suspect, failures, probe_number
    cdef bint probing, missed, answered
    cdef double probed_at, raise_interval

    cpdef void verify(self, double now)
    cdef int on_ack(self, i64 newest) except -1
    cdef int on_lost(self, i64 size) except -1
    cdef int on_arrived(self, i64 size) except -1
    cdef int judge(self, i64 arrived) except -1
    cdef int end_test(self) except -1
    @cython.locals(step=i64)
    cpdef void limit(self, i64 size)
    cdef i64 take_probe(self, double now, i64 number) except? 0xBAD
