cimport cython
from replicast.kernel.tables.column cimport Column
from replicast.kernel.tables.entity cimport Entity, ReplicaBase
from replicast.kernel.tables.quantizer cimport Quantizer
from replicast.kernel.words cimport i64

@cython.final
cdef class FieldStart:
    cdef str name
    cdef bint required, _shared
    cdef object _check, _make_default, _default
    cdef Quantizer _quantizer
    cdef object check(self, value)
    cdef object default_value(self)

@cython.final
cdef class Constructor:
    cdef list _fields
    cdef dict _locals
    cdef object _class_layout, _refuse
    @cython.locals(field=FieldStart, used=i64)
    cpdef void construct(self, ReplicaBase replica, dict given)
    cpdef void blank(self, ReplicaBase replica)
    @cython.locals(entity=Entity)
    cdef Entity _entity(self, list values)
    @cython.locals(field=FieldStart)
    cpdef list defaults(self)
