cimport cython
from replicast.kernel.containers cimport IntList
from replicast.kernel.words cimport i64, u64, u8

@cython.final
cdef class RowSet:
    cdef readonly IntList rows
    cdef u8[::1] _marks
    cpdef bint has(self, i64 row) except -1
    cpdef int add(self, i64 row) except -1
    cdef int _grow(self, i64 size) except -1
    @cython.locals(index=i64)
    cpdef void add_all(self, IntList rows)
    @cython.locals(index=i64, row=i64)
    cpdef void add_flagged(self, IntList rows, RowIds ids, u64[::1] cells, i64 width, i64 offset)
    @cython.locals(row=i64, count=i64)
    cpdef void sort(self)
    @cython.locals(index=i64)
    cpdef void clear(self)

@cython.final
cdef class RowIds:
    cdef readonly i64 size
    cdef u64[::1] current, stored
    cdef readonly RowSet assigned
    cdef IntList found
    cdef object _keys, _spare
    cpdef void assign(self, i64 row, u64 id)
    cpdef bint has(self, i64 row) except -1
    @cython.locals(index=i64, row=i64)
    cpdef void settle(self)
    @cython.locals(index=i64, size=i64, keys=object, out=u64[::1])
    cdef object of_found(self, u64[::1] ids)

@cython.final
cdef class SavedCells:
    cdef RowIds _ids
    cdef i64 _offset, _count
    cdef u64[::1] _saved
    cdef object _spare
    @cython.locals(index=i64, row=i64, part=i64, word=u64, changed=bint, any_assigned=bint,
                   total=i64, source=i64, target=i64)
    cpdef tuple take(self, IntList rows, u64[::1] cells, i64 width)
    @cython.locals(row=i64)
    cpdef tuple copy(self, i64 start, i64 stop)
    @cython.locals(index=i64, part=i64, count=i64, source=i64, target=i64, values=object, out=u64[::1])
    cdef object _of_found(self)

@cython.final
cdef class SavedBlobs:
    cdef RowIds _ids
    cdef list _saved
    @cython.locals(index=i64, row=i64)
    cpdef list outdated(self, IntList rows, list packed, u64[::1] cells, i64 width, i64 offset)
    @cython.locals(index=i64, row=i64, saved=list, values=list)
    cpdef tuple take(self, IntList rows, list packed, dict newer)
    @cython.locals(row=i64, values=list)
    cpdef tuple copy(self, i64 start, i64 stop)
