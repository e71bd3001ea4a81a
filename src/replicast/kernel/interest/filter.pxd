cimport cython
from replicast.kernel.containers cimport IntMap
from replicast.kernel.tables.entity cimport Contents, Entity
from replicast.kernel.interest.proximity cimport AreaOfInterest, SpatialIndex
from replicast.kernel.words cimport i64

cdef i64 FORBIDDEN, FAR, SEEN, OWN

@cython.final
cdef class InterestFilter:
    cdef readonly i64 player
    cdef readonly bint upward
    cdef public bint sees_all, meshed
    cdef public dict permits
    cdef public dict chosen
    cdef public object access
    cdef dict registered
    cdef public AreaOfInterest sight
    cdef public frozenset groups
    cdef readonly IntMap pins, passed
    cpdef bint wants(self, Entity entity) except -1
    @cython.locals(container=Entity)
    cdef bint _sees_into(self, Contents contents) except -1
    @cython.locals(member=Entity)
    cdef bint _wants_tie(self, list tie, bint alive) except -1
    @cython.locals(pin=i64)
    cdef i64 _verdict(self, Entity entity) except? 0xBAD
    cdef list concerning(self, SpatialIndex scene, IntMap held, IntMap waiting)
    cpdef void forget(self, Entity entity)
    cdef double urgency(self, Entity entity) except? -1
