cimport cython
from replicast.kernel.bits cimport BitWriter
from replicast.kernel.containers cimport IntList
from replicast.kernel.delta.baselines cimport TableBaselines
from replicast.kernel.words cimport i64

cdef i64 ALIAS_MASK

@cython.final
cdef class SharedSection:
    cdef i64 tick, reference, start, size
    cdef IntList _aliases
    cdef TableBaselines _source
    cdef object _mapping
    cdef int keep_bits(self, TableBaselines source, BitWriter out, i64 start) except -1
    @cython.locals(index=i64)
    cdef int keep_records(self, IntList records, i64 first) except -1
    cdef bint suits(self, TableBaselines baselines) except -1
    @cython.locals(index=i64)
    cdef int list_records(self, IntList records, i64 table) except -1
