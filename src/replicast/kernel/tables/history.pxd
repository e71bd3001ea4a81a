cimport cython
from replicast.kernel.words cimport i64, u64

cdef i64 TICK, OLDER, HEAD_WORDS, UNTIL, MEMO_KEY, MEMO_START, MEMO_SIZE, ENTRY_WORDS
cdef i64 DOUBLING_LIMIT

@cython.final
cdef class History:
    cdef i64 width, keep, capacity, _head_size, _entry_size, _first, _next, _origin
    cdef bint untrusted
    cdef u64[::1] heads, log
    cdef i64[::1] _head_marks, _log_marks
    cdef i64 start(self, i64 row, i64 tick) except? 0xBAD
    cdef i64 head(self, i64 row) noexcept
    cpdef i64 newest(self, i64 row) noexcept
    cdef i64 previous(self, i64 row) noexcept
    cdef int advance(self, i64 row, i64 tick) except -1
    @cython.locals(newer=i64)
    cdef i64 insert(self, i64 row, i64 tick) except? 0xBAD
    cdef i64 find(self, i64 row, i64 tick) noexcept
    @cython.locals(later=i64)
    cdef i64 after(self, i64 row, i64 found) except? 0xBAD
    cdef bint _is_last(self, i64 row, i64 entry) noexcept
    cdef i64 before(self, i64 found) noexcept
    @cython.locals(count=i64)
    cdef i64 changes_since(self, i64 row, i64 found) except? 0xBAD
    cdef i64 tick_of(self, i64 found) noexcept
    cdef i64 until(self, i64 found) noexcept
    cdef i64 memo_size(self, i64 found, i64 key) noexcept
    cdef i64 memo_start(self, i64 found) noexcept
    cdef void remember(self, i64 found, i64 key, i64 start, i64 size) noexcept
    cdef i64 _place(self, i64 number) noexcept
    cdef i64 _append(self, i64 until) except? 0xBAD
    @cython.locals(size=i64)
    cdef int _grow(self) except -1
