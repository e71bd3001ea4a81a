cimport cython
from replicast.kernel.tables.column cimport Column
from replicast.kernel.tables.quantizer cimport Quantizer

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
    @cython.locals(field=FieldStart)
    cpdef list values(self, dict given)
    @cython.locals(field=FieldStart)
    cpdef list defaults(self)
