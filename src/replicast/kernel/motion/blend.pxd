cimport cython
from replicast.kernel.tables.column cimport Column
from replicast.kernel.tables.history cimport History
from replicast.kernel.tables.quantizer cimport Quantizer
from replicast.kernel.words cimport i64

@cython.final
cdef class Blend:
    cdef i64 offset, count
    cdef Quantizer scale
    cdef double[::1] value, step
    cdef double _snap
    cdef bint _rotation
    cdef object _vector
    cdef int span(self, History history, i64 row, i64 before, i64 later) except -1
    cdef bint aim(self)
    @cython.locals(length=double, value=double)
    cdef int move(self, double share)
