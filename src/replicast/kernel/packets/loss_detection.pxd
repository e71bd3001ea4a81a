cimport cython
from replicast.kernel.packets.acks cimport Ack
from replicast.kernel.packets.mtu cimport PathMtu
from replicast.kernel.packets.pacing cimport Pacer
from replicast.kernel.packets.window cimport Window
from replicast.kernel.words cimport i64

cdef i64 WINDOW, MAX_IN_FLIGHT, IN_FLIGHT, ARRIVED, OVERTAKEN, OVERDUE, NO_STATE, CLEAR_SAMPLES
cdef i64 LOSS_CREDIT, STATUS, REPORTS, SIZE, LENGTH, FRAMED, MARKS, LOAD, DELIVERED, STATE, COUNTS
cdef i64 SENT_AT, GRACE, TIMES
cdef double RTT_GAIN, DEVIATION_GAIN, INITIAL_DEVIATION, OVERDUE_DEVIATIONS, OVERTAKE_DEVIATIONS
cdef double ACK_GRACE, MAX_ACK_LAG, REORDER_STEP, MAX_REORDER, REORDER_DECAY
cdef double LOSS_DECAY, LOSS_PRIOR, CLEAR_LOSS, MIN_STALL, STALL_DEADLINES, NEVER


@cython.final
cdef class SentPackets:
    cdef Pacer pacer
    cdef PathMtu mtu
    cdef Window window
    cdef object settle
    cdef readonly list outcomes
    cdef bint settled

    cdef public i64 next_number, newest_acked, overtake_cursor, overdue_cursor, window_cursor
    cdef i64 next_state, newest_reporter
    cdef double unanswered_since, answered_at

    cdef readonly double rtt
    cdef double deviation, ack_lag, reorder, weight, lost_weight
    cdef i64 rtt_samples, delivered, stall_end

    cdef dict contents
    cdef unsigned short[::1] marks
    cdef i64[::1] counts
    cdef double[::1] times

    cpdef double loss(self) except? -1
    cdef double deadline(self) except? -1
    cdef i64 free_slots(self) except? 0xBAD
    @cython.locals(slot=i64)
    cdef int allow_ack_delay(self, double seconds) except -1
    cdef bint is_clear(self) except -1
    cdef bint is_unanswered(self, double now) except -1
    cdef bint is_stalled(self, double now) except -1
    @cython.locals(slot=i64)
    cdef int record_sent(
        self, double now, i64 length, i64 size, bint reports, bint has_frames, bint has_state,
        object contents
    ) except -1
    @cython.locals(slot=i64, size=i64)
    cdef int leave_window(self, i64 newest) except -1
    @cython.locals(slot=i64, delivered=i64)
    cdef i64 carried_with(self, i64 number) except? 0xBAD
    cdef void resize_window(self, double now, i64 carried, double sent_at)
    @cython.locals(index=i64, number=i64, slot=i64, newest=i64, first_sent_at=double)
    cdef void on_ack(self, Ack ack, double now)
    @cython.locals(slot=i64, age=double)
    cdef void on_arrived(self, i64 number)
    cdef int measure(self, double rtt) except -1
    @cython.locals(slot=i64)
    cdef int find_overtaken(self, double newest_sent_at) except -1
    @cython.locals(status=i64, before=i64)
    cdef int tally(self, i64 slot) except -1
    @cython.locals(queued=bint, end=i64, slot=i64)
    cdef int find_overdue(self, double now) except -1
    cpdef void abandon(self)
    cdef int release(self) except -1
    @cython.locals(arrived=bint, state=i64)
    cdef int resolve(self, i64 slot, i64 status) except -1
