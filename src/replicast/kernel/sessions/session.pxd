cimport cython
from replicast.kernel.inputs.applier cimport InputApplierCore
from replicast.kernel.sessions.sender cimport SenderCore, TickOutput
from replicast.kernel.words cimport i64

cdef i64 ORDERED, UNORDERED, SEQUENCED, STATE, ENTRY_COST, PIECE_BYTES, MOST_SIZE
cdef double HEARTBEAT_INTERVAL

cdef class SessionCore:
    cdef public SenderCore sender
    cdef public InputApplierCore inputs
    cdef public object channels, link, inbox, budget, tap, _deferred, _frame_ends
    cdef public i64 inbox_bytes, trailing_beats
    cdef public double progress
    cdef public bytearray _pieces
    cdef readonly dict _large
    cdef i64 _max_frame, _max_state, _heartbeats_left, _repeats
    cdef double _heartbeat_at, _repeats_due, _heartbeat_tick
    @cython.locals(outcomes=list, done=list, arrived=list, entries=list)
    cdef void collect_with(self, InputApplierCore inputs, i64 tick)
    @cython.locals(entry=tuple, kind=i64, data=bytes)
    cdef int _take(self, list entries, InputApplierCore inputs, i64 tick) except -1
    @cython.locals(cost=i64, kind=i64, data=bytes, frame=bytes)
    cpdef i64 deliver(self, receiver, listener, double allowed, is_late=*) except -1
    @cython.locals(size=i64)
    cdef bytes _join(self, bytes piece)
    @cython.locals(allowance=i64, states=list, is_due=bint, output=TickOutput)
    cpdef void publish(self, double now, i64 tick, double dt, bytes correction=*)
    cpdef void _queue(self, TickOutput output)
    @cython.locals(start=i64)
    cdef int _queue_frame(self, bytes frame) except -1
    cdef object _queue_aside(self, i64 channel, bytes data)

cdef i64 repeats_for(double loss) noexcept
