cimport cython
from replicast.kernel.packets.acks cimport Ack, ReceiveWindow
from replicast.kernel.packets.loss_detection cimport SentPackets
from replicast.kernel.packets.mtu cimport PathMtu
from replicast.kernel.packets.pacing cimport Pacer
from replicast.kernel.words cimport i64

cdef i64 SEALED, HAS_ACK, HAS_FRAMES, HAS_STATE, IS_CONTROL, IS_PATIENT
cdef i64 ID_BYTES, HEADER_BYTES, TAG_BYTES, SPLIT_BYTES, NONCE_BYTES, MAX_ACK_BYTES, USUAL_OVERHEAD
cdef i64 ACK_BATCH, ACK_RIDERS, STEADY_RUN, MAX_UNANSWERED
cdef double STEADY_GAP, ACK_RIDE
cdef double ACK_INTERVAL, ACK_PERIOD, KEEP_ALIVE, KEEP_ALIVE_AFTER_STATE, PROBE_INTERVAL

@cython.locals(start=cython.p_char, data=bytes)
cdef bytes copy_of(bytearray memory, i64 count)

@cython.final
cdef class PacketCodec:
    cdef object encrypt, decrypt
    cdef i64 max_body, tag_bytes
    cdef readonly PathMtu mtu
    cdef readonly Pacer pacer
    cdef readonly SentPackets flight
    cdef readonly ReceiveWindow arrivals
    cdef Ack ack
    cdef bytearray header, nonce, scratch
    cdef i64 unreported, period, steady_run
    cdef double acked_at, ack_held_until, keep_alive_at, data_sent_at, period_opened_at
    cdef readonly bytes frames, state, control
    cdef readonly bint is_newest

    cpdef i64 body_limit(self) except? 0xBAD
    @cython.locals(budget=double, body=i64, whole_bytes=i64)
    cpdef i64 allowance(self, double now, i64 waiting) except? 0xBAD
    cpdef bint may_send(self, double now) except -1
    cdef i64 packets_allowed(self, double now) except? 0xBAD
    cpdef bint owes_packet(self, double now) except -1
    cpdef bint expire(self, double now) except -1
    cpdef bint is_exhausted(self) except -1
    cpdef void release(self)

    cpdef i64 free_space(self, double now) except? 0xBAD
    @cython.locals(
        flags=i64, body=bytes, state_size=i64, size=i64, ack_size=i64, reports=bint, patient=bint,
        split_size=i64, split_at=i64, has_frames=bint, has_state=bint
    )
    cpdef bytes seal(self, double now, bytes frames, object contents, bytes state)
    @cython.locals(period=i64)
    cdef bint may_wait(self, double now) except -1
    cpdef bytes seal_control(self, double now, bytes message)
    cdef bytes seal_probe(self, double now, i64 size)
    cdef bytes wrap(self, i64 flags, bytes body)
    @cython.locals(index=i64)
    cdef int set_nonce(self, i64 number) except -1

    @cython.locals(number=i64, body=bytes, flags=i64, start=i64)
    cpdef bint open(self, bytes datagram, double now) except -1
    @cython.locals(end=i64)
    cdef int unpack(self, i64 flags, bytes body, i64 start) except -1
