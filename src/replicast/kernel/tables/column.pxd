cimport cython
cimport replicast.kernel.c_builtin as builtin
from replicast.kernel.tables.entity cimport ReplicaBase, Entity, ClassTables
from replicast.kernel.tables.quantizer cimport Quantizer
from replicast.kernel.tables.table cimport Blobs, Table
from replicast.kernel.words cimport i64

cdef i64 REAL, INTEGER, CHOICE, VECTOR

@cython.final
cdef class Column:
    cdef readonly str name
    cdef readonly i64 index, group, offset, width
    cdef readonly object kind
    cdef public bint smooth
    cdef public double snap
    cdef i64 form
    cdef Quantizer _quantizer
    cdef bint _guarded, _editable
    cdef double _least, _beyond
    cdef double[::1] _parts
    cdef object _vector
    @cython.locals(number=double)
    cdef bint _is_plain(self, value) noexcept
    cdef Entity _entity_of(self, ReplicaBase replica)
    @cython.locals(store=ClassTables, table=Table, guarded=bint, entity=Entity)
    cdef object _get(self, ReplicaBase replica)
    @cython.locals(store=ClassTables, table=Table)
    cdef int _set(self, ReplicaBase replica, value) except -1
    @cython.locals(blobs=Blobs, x=double, y=double, z=double, w=double)
    cpdef object load(self, Table table, i64 row)
    @cython.locals(held=double)
    cpdef int store(self, Table table, i64 row, value, bint by_player=*) except -1
