cimport cython
from replicast.kernel.bits cimport BitWriter
from replicast.kernel.delta.encoder cimport DeltaEncoder
from replicast.kernel.containers cimport IntList, IntMap
from replicast.kernel.tables.entity cimport Contents, Entity
from replicast.kernel.delta.baselines cimport TableBaselines, AckHorizon
from replicast.kernel.interest.filter cimport InterestFilter
from replicast.kernel.interest.proximity cimport SpatialIndex
from replicast.kernel.delta.viewlog cimport ViewLog
from replicast.kernel.delta.waitlist cimport Waitlist
from replicast.kernel.words cimport i64, u64

cdef i64 END, ENTER, LEAVE, OWNER, UPDATE, ADD_ROW, DROP_ROW, TELEPORT
cdef i64 CREATED, DOWNLOADED, CAME_INTO_VIEW, OUT_OF_VIEW, HELD, STALE
cdef i64 GUESSED_ENTRY_BITS

@cython.final
cdef class ClassEncoding:
    cdef readonly i64 code, first_table
    cdef readonly list encoders

@cython.final
cdef class View:
    cdef readonly SpatialIndex scene
    cdef readonly ViewLog log
    cdef readonly InterestFilter interest
    cdef readonly list encodings, feeds, touched
    cdef readonly dict personal, ghosts, final_offsets
    cdef readonly Waitlist waiting
    cdef public object is_urgent
    cdef readonly AckHorizon horizon
    cdef readonly BitWriter out
    cdef readonly i64 tick, frame, last_rows
    cdef dict _baselines_by_code, _tie_results
    cdef set _reviewed
    cdef IntMap _held
    cdef IntList _aliases
    cdef u64 _last_id
    cdef i64 _entry_bits
    cpdef bint holds(self, Entity entity) except -1
    cpdef void refresh(self, Entity entity)
    cpdef TableBaselines feed(self, i64 code)
    cpdef list baselines_of(self, Entity entity)
    cpdef void add_baselines(self, TableBaselines baselines)
    cdef int begin(self, i64 tick, i64 frame) except -1
    @cython.locals(entity=Entity, counts=i64[::1])
    cpdef void download(self, list entities)
    @cython.locals(encoder=DeltaEncoder)
    cdef int _expect_rows(self, Entity entity, i64 count) except -1
    @cython.locals(holder=Entity)
    cdef bint _wanted(self, Entity entity) except -1
    @cython.locals(entity=Entity)
    cpdef bint review(self) except -1
    cdef int _review_tied(self, Entity entity) except -1
    @cython.locals(wanted=bint)
    cdef void _review(self, Entity entity)
    @cython.locals(member=Entity)
    cdef int _review_contents(self, Contents contents) except -1
    cdef void _keep_together(self, Entity entity, Entity container)
    cdef bint _overrules_owner(self, Entity entity) except -1
    cdef bint _is_urgent(self, Entity entity) except -1
    @cython.locals(entity=Entity, most=i64)
    cpdef i64 admit(self, i64 budget, bint download, bint whole_ticks) except? 0xBAD
    @cython.locals(entity=Entity)
    cpdef void admit_despawned(self, list entities)
    @cython.locals(encoder=DeltaEncoder, present=bint, mine=bint, created=bint)
    cdef int _enter(self, Entity entity, bint download) except -1
    cpdef TableBaselines baselines_for(self, Entity entity, i64 code, DeltaEncoder encoder)
    @cython.locals(delegated=bint, muted=bint)
    cdef int _add(self, Entity entity, TableBaselines baselines) except -1
    cpdef void add_row(self, Entity entity, TableBaselines baselines)
    cpdef void drop_row(self, Entity entity, TableBaselines baselines)
    @cython.locals(baselines=TableBaselines, secret=bint)
    cdef int _leave(self, Entity entity, bint send_final_values) except -1
    @cython.locals(baselines=TableBaselines)
    cdef int _drop_rows(self, Entity entity, ClassEncoding encoding) except -1
    @cython.locals(baselines=TableBaselines)
    cdef int notice(self) except -1
    cpdef void send_final(self, Entity entity, TableBaselines baselines, i64 alias)
    cpdef void update(self, TableBaselines baselines, i64 alias)
    cdef int _update(self, TableBaselines baselines, i64 alias, set large_offsets) except -1
    cpdef bytes finish(self)
    cdef int _begin(self, i64 step, Entity entity) except -1
    cdef ClassEncoding _encoding_of(self, Entity entity)
