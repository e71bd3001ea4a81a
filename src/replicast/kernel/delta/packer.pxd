cimport cython
from replicast.kernel.bits cimport BitWriter
from replicast.kernel.containers cimport IntList
from replicast.kernel.delta.priority cimport SendPrioritizer
from replicast.kernel.delta.baselines cimport TableBaselines
from replicast.kernel.delta.shared_section cimport SharedSection
from replicast.kernel.delta.teleports cimport Teleports
from replicast.kernel.delta.view cimport View
from replicast.kernel.words cimport i64, u64

cdef i64 RECORD_BITS, ALIAS_MASK, EARLY_BIT, TABLE_SHIFT, SHORT_GAP, SHARED_LAG
cdef i64 PLAIN, EARLY, PREDICTED
cdef u64 WORD_MASK
cdef u64[::1] GAPS

@cython.final
cdef class InFlightState:
    cdef i64 tick
    cdef IntList steady, marked

@cython.final
cdef class StatePacker:
    cdef readonly i64 serial
    cdef View _view
    cdef SendPrioritizer _prioritizer
    cdef Teleports _teleports
    cdef BitWriter _out
    cdef list _packets, _spare
    cdef dict _in_flight
    cdef InFlightState _packet
    cdef bint _short
    cdef i64 _window, _budget, _reference, _repeats, _section, _shift, _alias
    cdef i64 _sections_begun, _section_start, _first_record
    @cython.locals(packet=InFlightState, landed=i64, near=bint)
    cpdef void begin(self, i64 tick, i64 frame, i64 undelivered)
    @cython.locals(baselines=TableBaselines)
    cpdef bint busy(self) except -1
    @cython.locals(baselines=TableBaselines, owed=i64, index=i64, direct=bint)
    cpdef list pack(self, i64 budget, i64 delivered, i64 repeats)
    cdef bint _may_share(self, TableBaselines baselines) except -1
    @cython.locals(shared=SharedSection, packet=InFlightState, slot=i64, end=i64, fits=bint)
    cdef void _share_changes(self, i64 index, TableBaselines baselines)
    @cython.locals(limit=i64, place=i64, tied=bint)
    cdef int _take_changes(self, i64 index, TableBaselines baselines, bint direct) except -1
    @cython.locals(ready=u64, age=i64, tick=i64)
    cdef int _fetch_steps(self, TableBaselines baselines) except -1
    @cython.locals(size=i64)
    cdef bint _write_steady(self, i64 index, TableBaselines baselines, i64 alias) except -1
    @cython.locals(size=i64, full=i64)
    cdef i64 _write_run(self, i64 index, i64 place) except? 0xBAD
    cdef int _write_alias(self, i64 alias, i64 age) except -1
    @cython.locals(early=i64, record=i64, index=i64)
    cdef int _write_chosen(self) except -1
    @cython.locals(baselines=TableBaselines, early=i64)
    cdef int _write(self, i64 record, i64 companions) except -1
    @cython.locals(packet=InFlightState)
    cdef InFlightState _open_section_for(
        self, i64 index, TableBaselines baselines, i64 size, i64 kind, i64 companions
    )
    @cython.locals(kind=i64)
    cdef int _begin_section(self, TableBaselines baselines, i64 section, i64 companions) except -1
    cdef int _end_section(self) except -1
    @cython.locals(packet=InFlightState)
    cdef InFlightState _open(self)
    cdef int _close(self) except -1
    @cython.locals(outcome=i64, packet=InFlightState)
    cpdef void apply_outcomes(self, list outcomes)
    @cython.locals(baselines=TableBaselines)
    cdef int _apply_outcome(self, IntList records, i64 tick, bint arrived) except -1
