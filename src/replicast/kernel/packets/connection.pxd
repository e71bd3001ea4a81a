cimport cython
from replicast.kernel.channels.channels cimport ChannelsCore
from replicast.kernel.channels.send_stream cimport FrameWriter
from replicast.kernel.packets.codec cimport PacketCodec
from replicast.kernel.words cimport i64

cdef i64 STATE, MIN_FRAME_BYTES
cdef double STALL_CHECK

cdef class ConnectionCore:
    cdef public ChannelsCore channels
    cdef public object address, ending, owner, _port
    cdef public i64 bytes_sent, bytes_received
    cdef public double last_heard, quota
    cdef public list inbox, outcomes
    cdef public bint _winding_up
    cdef readonly PacketCodec _packets
    cdef i64 _max_state, _state_margin
    cdef double _checked_at
    cpdef i64 allowance(self, double now) except? 0xBAD
    @cython.locals(count=i64, sent=i64, index=i64, probe=i64, size=i64)
    cpdef void send(self, double now, states=*)
    @cython.locals(shared=bint, frames=bytes, writer=FrameWriter, contents=list, space=i64, quota=double)
    cdef bint _send_channels(self, double now, bytes state) except -1
    cdef int _transmit(self, bytes datagram) except -1
    cpdef bint handle_packet(self, bytes datagram, source, double now) except -1
    @cython.locals(silent=bint)
    cpdef bint handle_time(self, double now, bint drained) except -1
