cimport cython
from replicast.kernel.bits cimport BitWriter
from replicast.kernel.delta.packer cimport StatePacker
from replicast.kernel.delta.priority cimport SendPrioritizer
from replicast.kernel.delta.view cimport View
from replicast.kernel.sessions.backlog cimport SpawnBacklog
from replicast.kernel.words cimport i64

@cython.final
cdef class TickOutput:
    cdef readonly bytes earlier_frame, frame
    cdef readonly list asides, large

cdef bytes _frame_header(BitWriter out, tick, notes)

cdef class SenderCore:
    cdef public View view
    cdef public StatePacker _packer
    cdef public SendPrioritizer prioritizer
    cdef public list queued_notes, _deferred
    cdef public SpawnBacklog backlog
    cdef public object large, undelivered, auditor, _per_viewer, _download_writer
    cdef public i64 frames, delivered, parked_bytes, _download_frame, _spawn_bytes
    cdef public bint eager, rationed, _downloading, _has_large, _has_final_values
    cpdef void apply_outcomes(self, list outcomes)
    cpdef void frame_arrived(self)
    @cython.locals(
        congested=bint, may_send=bint, oldest=i64, states=list, despawning=object, earlier=bytes,
        output=TickOutput
    )
    cpdef tuple publish(self, i64 tick, i64 allowance, i64 repeats)
    cpdef list beat(self)
    @cython.locals(downloading=bint, congested=bint, ranked=bint, share=i64, size=i64)
    cdef i64 _admit(self, View view, StatePacker packer, i64 allowance) except? 0xBAD
    @cython.locals(owes_large=bint, queued=list, notes=list, output=TickOutput)
    cpdef TickOutput build_output(self, i64 tick, bytes steps)
    @cython.locals(out=BitWriter, frame=bytes)
    cpdef bytes _next_frame(self, i64 tick, list notes, bytes steps)
