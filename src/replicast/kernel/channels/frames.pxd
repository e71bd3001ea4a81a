cimport cython
from replicast.kernel.words cimport i64

cdef i64 ORDERED, SEQUENCED, WHOLE, CHANNEL_BITS, LONGEST_VARINT

cdef class ReassemblyCore:
    cdef public i64 _last_sequenced
    cdef public bint _is_joining
    cdef i64 _position
    @cython.locals(head=i64, size=i64, channel=i64, serial=i64, offset=i64, start=i64)
    cdef int read(self, bytes frames, list inbox) except -1
    @cython.locals(value=i64, byte=i64, index=i64)
    cdef i64 _varint(self, bytes data) except -1
