cimport cython
from replicast.kernel.words cimport i64

cdef i64 UNUSUAL_SHIFT, RECENT_BITS

@cython.final
cdef class WireLayout:
    cdef readonly list columns, smooth
    cdef dict by_offset
    cdef readonly i64 group, largest_inline
    cdef i64 count, unusual_shift, recent_bits
    cdef i64[::1] offsets, numeric
