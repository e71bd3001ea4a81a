cimport cython
from replicast.kernel.containers cimport IntList
from replicast.kernel.tables.entity cimport ClassTables, Entity
from replicast.kernel.tables.quantizer cimport Quantizer
from replicast.kernel.tables.table cimport Table
from replicast.kernel.words cimport i64

@cython.final
cdef class ColumnScatter:
    cdef ClassTables _store
    cdef Table _table
    cdef Quantizer _quantizer
    cdef IntList _selected
    cdef i64 _offset, _width, _size
    cdef double _least, _beyond
    cdef const i64[::1] _rows, _places, _ints
    cdef const double[::1] _reals
    cdef int _load(self, const i64[::1] new) except -1
    @cython.locals(size=i64, index=i64, at=i64, differences=i64)
    cpdef void select(self, const i64[::1] new, const i64[::1] old)
    cpdef list places(self)
    @cython.locals(entity=Entity)
    cpdef i64 first_forbidden(self) except? 0xBAD
    @cython.locals(differences=i64, offset=i64, row=i64, place=i64)
    cpdef bint holds(self, const i64[::1] old) except -1
    @cython.locals(cell=i64, at=i64)
    cpdef void check(self, bint by_player)
    @cython.locals(row=i64, cell=i64, at=i64, integral=bint)
    cpdef void write(self, bint any_despawned)
    @cython.locals(number=i64)
    cdef i64 _integer(self, i64 at) except? 0xBAD
    @cython.locals(entity=Entity)
    cdef bint _is_despawned(self, i64 row) except -1
