cimport cython
from replicast.kernel.channels.frames cimport ReassemblyCore
from replicast.kernel.channels.sequenced cimport SequencedQueue
from replicast.kernel.channels.send_stream cimport FrameWriter, SendStream
from replicast.kernel.words cimport i64

cdef i64 ORDERED, UNORDERED, SEQUENCED
cdef tuple TURNS

cdef class ChannelsCore:
    cdef public i64 delivered, queued, acknowledged
    cdef public bint overflowed, busy
    cdef readonly list unordered_done
    cdef readonly ReassemblyCore reassembly
    cdef public list _serials
    cdef readonly SequencedQueue _sequenced
    cdef readonly SendStream _ordered
    cdef readonly dict _unordered
    cdef public object backlog, _ordered_ends, _unordered_queue
    cdef i64 _turn
    @cython.locals(serial=i64, stream=SendStream)
    cpdef i64 send(self, i64 channel, bytes data) except -1
    cdef bint _has_unordered(self) except -1
    cdef i64 sendable(self) except? 0xBAD
    @cython.locals(ranges=list, unordered=bint, reliable=bint)
    cdef list write_frames(self, double now, FrameWriter writer)
    cdef int defer(self, double now) except -1
    @cython.locals(stream=SendStream, start=i64, end=i64)
    cpdef void settle(self, list ranges, bint arrived)
    @cython.locals(freed=i64)
    cpdef void _acknowledge(self, SendStream stream, i64 start, i64 end)
