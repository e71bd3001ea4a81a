cimport cython
from replicast.kernel.words cimport i64

@cython.final
cdef class NumberedInput:
    cdef public i64 number
    cdef public double seen
    cdef public object input, post

@cython.final
cdef class InputQueue:
    cdef public i64 newest, applied, dropped, missed
    cdef list _queue
    cdef i64 _timeout, _credit, _silence, _samples, _least, _most, _excess
    cdef double _skew, _depth_limit, _review_period
    cdef object _pass_on
    cdef bint is_timely(self, i64 number, i64 tick) noexcept
    cpdef void put(self, NumberedInput command)
    @cython.locals(last=NumberedInput, hurried=bint, commands=list)
    cdef list take(self, i64 tick)
    cdef void _review(self, i64 depth) noexcept
    cdef int _drop_oldest(self) except -1
