cimport cython
from replicast.kernel.bits cimport BitReader, BitWriter
from replicast.kernel.words cimport i64, u64

cdef u64 ALL_ONES

@cython.locals(magnitude=i64)
cdef i64 as_signed(u64 word) noexcept

@cython.final
cdef class Quantizer:
    cdef readonly str label
    cdef readonly bint integral, rounded, finite
    cdef readonly double wrap, low, high
    cdef readonly i64 least, most
    cdef bint _bounded
    cdef double _steps_per_unit
    cdef i64 _width
    cdef u64[::1] _word
    cdef double[::1] _real
    @cython.locals(number=i64)
    cpdef i64 check_int(self, value) except? 0xBAD
    @cython.locals(number=double)
    cpdef double check_real(self, value) except? -1
    @cython.locals(number=double)
    cpdef double check_write(self, value, double held, bint by_player) except? -1
    cpdef bint allows_player(self, double number, double held) noexcept
    cdef double _to_real(self, value) except? -1
    @cython.locals(steps=i64)
    cdef i64 _steps(self, double number) noexcept
    cpdef u64 word_of(self, double number) noexcept
    cpdef double real_of(self, u64 word) except? -1
    cpdef i64 int_of(self, u64 word) noexcept
    cpdef bint admits(self, u64 word) except -1
    @cython.locals(number=double)
    cpdef bint admits_exactly(self, u64 word) except -1
    cpdef void write(self, BitWriter out, u64 word)
    cpdef u64 read(self, BitReader source) except? 0xBAD
