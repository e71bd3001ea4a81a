cimport cython
from replicast.kernel.containers cimport Heap, IntMap
from replicast.kernel.tables.entity cimport Entity
from replicast.kernel.interest.filter cimport InterestFilter
from replicast.kernel.interest.proximity cimport SpatialIndex
from replicast.kernel.words cimport i64

cdef i64 AT_ONCE, MANY_EXPIRED, OLDEST_EVERY

@cython.final
cdef class Waitlist:
    cdef readonly IntMap since
    cdef SpatialIndex _spatial_index
    cdef InterestFilter _interest
    cdef Heap _heap
    cdef bint _strictly_ordered
    cdef i64 _expired, _turns
    cpdef bint has(self, Entity entity) except -1
    cdef int add(self, Entity entity, i64 tick, bint at_once) except -1
    cpdef void hurry(self, Entity entity)
    cpdef void discard(self, Entity entity)
    @cython.locals(
        entity=Entity, heap=Heap, entity_index=i64, since=i64, unfinished=i64, newest_first=bint
    )
    cdef list take(self, i64 tick, i64 most, bint whole_ticks)
    cdef bint _prefers_newest(self) except -1
    cdef list take_these(self, list entities)
    @cython.locals(holder=Entity)
    cdef void _choose(self, Entity entity, list taken)
    cdef void _choose_held_by(self, Entity entity, list taken)
    @cython.locals(entity=Entity, other=Entity, entity_index=i64, newest=i64)
    cdef list _in_order(self, list taken)
