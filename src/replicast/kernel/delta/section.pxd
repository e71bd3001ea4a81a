cimport cython
from replicast.kernel.bits cimport BitReader
from replicast.kernel.containers cimport IntList
from replicast.kernel.tables.wire_layout cimport WireLayout
from replicast.kernel.words cimport i64

@cython.final
cdef class SectionHeader:
    cdef i64 gap_shift, usual_times
    cdef bint predicted
    cdef IntList usual, _unusual
    cdef i64[::1] shifts, error_shifts
    cdef WireLayout _layout
    cdef int read(self, BitReader source) except -1
    cdef IntList read_changed(self, BitReader source)
