cimport cython
from replicast.kernel.words cimport i64, u64

cdef u64 GOLDEN_RATIO, ALL_ONES
cdef i64 DENSE

@cython.final
cdef class IntList:
    cdef readonly i64[::1] items
    cdef public i64 size
    cpdef void reserve(self, i64 size)
    cpdef int push(self, i64 item) except -1
    cpdef i64 pop(self) except? 0xBAD

@cython.final
cdef class IntMap:
    cdef readonly i64 size
    cdef i64 _hashed, _mask, _span
    cdef i64[::1] _pairs, _dense
    cdef int expect(self, i64 count, i64 span) except -1
    cdef int _put_hashed(self, i64 key, i64 value) except -1
    cpdef i64 get(self, i64 key) noexcept
    cpdef int put(self, i64 key, i64 value) except -1
    cpdef void discard(self, i64 key) noexcept
    cpdef list members(self)
    cdef i64 slots(self) noexcept
    @cython.locals(size=i64, at=i64)
    cdef int list_keys(self, IntList keys) except -1
    cdef i64 _bucket(self, u64 key) noexcept
    cdef i64 _find(self, i64 key) noexcept
    @cython.locals(index=i64)
    cdef void _reserve(self, i64 size)

@cython.final
cdef class Heap:
    cdef public i64 size
    cdef double[::1] _ranks
    cdef i64[::1] _items
    cdef int push(self, i64 item, double rank) except -1
    @cython.locals(at=i64, child=i64)
    cdef i64 pop(self) except? 0xBAD
    cdef void _move(self, i64 source, i64 target) noexcept
    cdef i64 item(self, i64 place) except? 0xBAD
