cimport cython
from replicast.kernel.delta.packer cimport StatePacker
from replicast.kernel.delta.priority cimport SendPrioritizer
from replicast.kernel.delta.view cimport View
from replicast.kernel.words cimport i64

cdef class SenderCore:
    cdef public View view
    cdef public StatePacker _packer
    cdef public SendPrioritizer prioritizer
    cdef public list queued_notes, _deferred
    cdef public object large, backlog, undelivered, auditor, _per_viewer
    cdef public i64 frames, delivered, _download_frame
    cdef public bint eager, _downloading, _has_large, _has_final_values
    cpdef void apply_outcomes(self, list outcomes)
    cpdef void frame_arrived(self)
    @cython.locals(
        congested=bint, may_send=bint, oldest=i64, states=list, despawning=object, earlier=bytes
    )
    cpdef tuple publish(self, i64 tick, i64 allowance, i64 repeats)
    cpdef list beat(self)
