cimport cython
from replicast.kernel.motion.blend cimport Blend
from replicast.kernel.tables.wire_layout cimport WireLayout
from replicast.kernel.containers cimport IntList
from replicast.kernel.tables.entity cimport Entity
from replicast.kernel.tables.history cimport History
from replicast.kernel.tables.table cimport Table
from replicast.kernel.words cimport i64, u64

cdef i64 BUSY_UNTIL, LISTED, DRAWN_ROW, WAITING, EASING, MARKS, SUBTICKS

@cython.final
cdef class Interpolator:
    cdef readonly Table table
    cdef list _blends, _entities
    cdef History _samples
    cdef IntList _free, _moving
    cdef i64[::1] _marks
    cdef double[::1] _presented, _eased
    cdef double _time
    cdef i64 open(self, u64[::1] words, i64 tick)
    cpdef void bind(self, i64 track, Entity entity)
    cpdef void close(self, i64 track)
    @cython.locals(start=i64, waited=i64, late=bint, before=i64, previous=i64)
    cdef void push(self, i64 track, u64[::1] words, i64 tick, i64 rested, i64 jumped, i64 sent)
    cdef void _fill(self, u64[::1] into, i64 at, u64[::1] words, i64 start, i64 jumped)
    cdef u64 _word(self, bint logged, i64 at) except? 0xBAD
    @cython.locals(blend=Blend)
    cdef bint _snaps(self, bint logged, i64 at, u64[::1] words) except -1
    @cython.locals(blend=Blend, offset=i64, entity=Entity)
    cpdef void restore(self)
    @cython.locals(entity=Entity)
    cdef i64 _save_presented(self, i64 track)
    @cython.locals(kept=i64)
    cdef void _retire_before(self, double time)
    @cython.locals(starved=bint)
    cpdef void draw(self, double time, i64 heard, double reach, double patience)
    @cython.locals(
        blend=Blend, whole=i64, later=i64, start=i64, jumped=i64, begin=double, moves=bint
    )
    cdef void _draw(self, i64 track, i64 row, double time)
    @cython.locals(blend=Blend, jumped=i64, eased_jump=i64, moves=bint)
    cpdef void ease(self, double time, double share, double patience)
