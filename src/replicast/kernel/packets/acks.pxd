cimport cython
from replicast.kernel.words cimport i64

cdef i64 WINDOW, NUMBER_SPAN, MORE, BITMAP, BLOCK_VALUE, BITMAP_BITS, DELAY_UNKNOWN, MISSING


@cython.final
cdef class ReceiveWindow:
    cdef public i64 newest, floor
    cdef double newest_at
    cdef i64[::1] reporters

    cpdef i64 expand(self, i64 low_bits) except? 0xBAD
    cpdef bint is_fresh(self, i64 number) except -1
    cdef bint has(self, i64 number) except -1
    @cython.locals(skipped=i64)
    cpdef void record(self, i64 number, double now, i64 reporter)
    cpdef void confirm(self, i64 reporter)
    @cython.locals(size=i64, number=i64, run=i64, block=i64, bit=i64)
    cpdef i64 write(self, bytearray out, double now) except? 0xBAD


@cython.final
cdef class Ack:
    cdef readonly double delay
    cdef readonly i64 count
    cdef readonly i64[::1] numbers

    @cython.locals(number=i64, oldest=i64, position=i64, block=i64, bit=i64)
    cpdef i64 read(self, bytes body, i64 last_sent) except? 0xBAD
