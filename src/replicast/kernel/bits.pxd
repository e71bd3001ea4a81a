cimport cython
from replicast.kernel.words cimport i64, u64, u8

cdef u64 ALL_ONES, ONE
cdef i64 UNARY_LIMIT, FULL_LENGTH, SHORT
cdef const u8[::1] BIT_LENGTHS, TRAILING_ZEROS

@cython.locals(length=i64)
cdef i64 bit_length(u64 value) noexcept
@cython.locals(start=cython.p_char, data=bytes)
cdef bytes first_bytes(bytearray memory, i64 count)

@cython.final
cdef class BitWriter:
    cdef readonly i64 size
    cdef public i64 weight
    cdef bytearray _memory
    cdef u64[::1] _words
    cpdef int bits(self, u64 value, i64 count) except -1
    cpdef int flag(self, bint value) except -1
    cpdef int small(self, u64 value, i64 shift) except -1
    cpdef int sized(self, u64 value) except -1
    cpdef int difference(self, u64 new, u64 old, i64 shift) except -1
    @cython.locals(count=i64, start=i64, stop=i64, index=i64, word=u64, byte=u64)
    cpdef void blob(self, bytes data)
    cpdef int copy(self, BitWriter source, i64 start, i64 count) except -1
    cdef u64 peek(self, i64 start, i64 count) noexcept
    cpdef void clear(self)
    cpdef bytes take(self)
    cdef int _grow(self) except -1

@cython.final
cdef class BitReader:
    cdef readonly i64 left
    cdef public i64 allowance
    cdef i64 _at
    cdef object _memory
    cdef bytearray _scratch
    cdef u64[::1] _words
    @cython.locals(count=i64, index=i64, word=u64)
    cpdef void load(self, bytes data)
    cpdef void spend(self, i64 weight)
    cpdef u64 bits(self, i64 count) except? 0xBAD
    cpdef bint flag(self) except -1
    @cython.locals(length=i64, count=i64)
    cpdef u64 small(self, i64 shift) except? 0xBAD
    @cython.locals(bound=u64)
    cpdef i64 below(self, i64 limit, i64 shift) except? 0xBAD
    @cython.locals(length=i64)
    cpdef u64 sized(self) except? 0xBAD
    cpdef i64 counter(self) except? 0xBAD
    cpdef u64 difference(self, u64 old, i64 shift) except? 0xBAD
    @cython.locals(data=bytearray, index=i64)
    cpdef bytes blob(self)
