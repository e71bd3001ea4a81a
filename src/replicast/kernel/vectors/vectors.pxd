cimport replicast.kernel.c_builtin as builtin
from replicast.kernel.words cimport i64

ctypedef object (*Operation)(object, object)

cdef object _number(value)
cdef object _parts(other, i64 count)
cdef object _add(a, b)
cdef object _subtract(a, b)
cdef object _rise(a, b)
cdef object _multiply(a, b)
cdef object _divide(a, b)
cdef object _negate(a, b)
cdef object _pairwise(point, Operation operation, other)
cdef object _each(vector, Operation operation, number)

cdef class _Components:
    pass

cdef class _Arithmetic(_Components):
    pass
