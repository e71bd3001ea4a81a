cimport cython
from replicast.kernel.words cimport i64

cdef double INITIAL_RATE, MIN_RATE, MAX_RATE
cdef double BURST_SECONDS, MAX_BURST_SECONDS, FULL_PACKET, MIN_BURST, STATE_SHARE
cdef double BASE_WINDOW
cdef double MIN_INTERVAL, QUEUE_DELAY, JITTER_MARGIN, INITIAL_JITTER, JITTER_GAIN, OVERLOAD_LOSS
cdef double GAP_GAIN
cdef double DRAIN, OVERLOAD_CUT, MIN_GROWTH, CAUTIOUS_RANGE, ACCELERATION, MAX_GROWTH
cdef double MAX_LEAD, DRAINING, DRAINED_QUEUE, NEVER
cdef i64 MIN_SAMPLES, OVERLOAD_PACKETS, FUTILE_CUTS


@cython.final
cdef class Pacer:
    cdef readonly double rate
    cdef double growth, cautious_below, tokens, state_tokens, refilled_at
    cdef double base_rtt, window_rtt, window_ends, last_rtt, sampled_at, jitter, ack_gap
    cdef double cut_at, cut_rtt, clear_delivery
    cdef i64 futile_cuts
    cdef double began_at, shortest_rtt
    cdef i64 samples, sent_bytes, delivered_bytes, packets, lost_packets
    cdef bint near_limit

    cdef void refill(self, double now)
    cdef int spend(self, i64 size, i64 state_size) except -1
    cdef int on_delivered(self, i64 size) except -1
    cdef int on_tallied(self, bint lost) except -1
    cdef void on_round_trip(self, double now, double rtt, double sent_at)
    cdef int begin_interval(self, double now) except -1
    cdef void adjust_rate(self, double now)
    cdef int grow(self, double delivery_rate) except -1
    cdef int regrow(self) except -1
    cdef bint is_underused(self) noexcept
    cdef bint sees_queue(self) noexcept
    cdef double queued_rtt(self) noexcept
    cdef i64 drained_load(self) except -1
    cdef bint is_draining(self) noexcept
    cdef bint is_overloaded(self) except -1
    cdef int on_queue(self, double now, double delivery_rate) except -1
    cdef int cut(self, double now, double rate) except -1
