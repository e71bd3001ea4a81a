cimport cython
from replicast.kernel.words cimport i64, u64

cdef i64 ORDERED, UNORDERED, WHOLE, CHANNEL_BITS, SIZE_BYTES, FIRST_WINDOW, WINDOW_GROWTH, MAX_LEAD
cdef tuple SINGLE_BYTES

cpdef bytes varint(u64 value)

@cython.final
cdef class FrameWriter:
    cdef readonly bytes data
    cdef readonly i64 room
    @cython.locals(place=bytes, frame=bytes, size=i64)
    cdef i64 add(
        self, i64 channel, i64 serial, i64 offset, bytearray source, i64 start, i64 stop
    ) except? 0xBAD
    @cython.locals(header=bytes)
    cdef bint add_whole(self, i64 serial, bytes message) except -1

@cython.final
cdef class SendStream:
    cdef readonly i64 channel, serial, acked, end
    cdef i64 _sent, _arrived, _lost_bytes
    cdef bytearray _buffer
    cdef list _lost
    cdef dict _acked_ranges
    cdef i64 sendable(self) except? 0xBAD
    cdef i64 _limit(self) except? 0xBAD
    cpdef i64 write(self, message) except? 0xBAD
    @cython.locals(start=i64, end=i64, reached=i64)
    cpdef void fill(self, FrameWriter writer, list contents)
    cpdef i64 acknowledge(self, i64 start, i64 end) except? 0xBAD
    cdef i64 _emit(self, FrameWriter writer, list contents, i64 start, i64 end) except? 0xBAD
