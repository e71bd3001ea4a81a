cimport cython
from replicast.kernel.containers cimport IntList, IntMap
from replicast.kernel.tables.entity cimport Entity
from replicast.kernel.interest.grid cimport Cell, Grid
from replicast.kernel.interest.touched cimport TouchedIndex
from replicast.kernel.words cimport i64

cdef double SKIN, VAST
cdef i64 SPARE_WATCHES

@cython.final
cdef class SpatialIndex:
    cdef public list entities, touched
    cdef TouchedIndex touched_index
    cdef public Grid grid
    cdef public i64 ties
    cdef i64 stamp
    cdef i64[::1] marks
    cdef double[::1] outside, inside
    cdef IntList cells

@cython.final
cdef class Viewpoint:
    cdef readonly Entity anchor
    cdef readonly double radius, reach, x, y, z
    cdef double distance(self, double x, double y, double z) noexcept

@cython.final
cdef class AreaOfInterest:
    cdef public list viewpoints
    cdef SpatialIndex _spatial_index
    cdef IntMap _near
    cdef IntList watched
    cdef double[::1] _recheck_at
    cdef double _skin, _travel, _drift
    cdef i64 _scanned, _version, _jumps
    cpdef bint near(self, Entity entity) except -1
    cdef int forget(self, Entity entity) except -1
    @cython.locals(missed=bint, cluttered=bint)
    cdef void look(self, list crossed)
    @cython.locals(point=Viewpoint, longest=double)
    cdef double _move_viewpoints(self, Grid grid) except? -1
    @cython.locals(point=Viewpoint, cell=Cell)
    cdef int _scan(self, Grid grid, list crossed) except -1
    cdef int _scan_cell(self, Grid grid, Viewpoint point, IntList indices) except -1
    cdef int _list(self, i64 entity_index) except -1
    cdef int _watch(self, i64 entity_index) except -1
    @cython.locals(point=Viewpoint, ring=i64, at=i64, limit=double)
    cdef int _watch_jumpers(self, Grid grid) except -1
    @cython.locals(point=Viewpoint)
    cdef int _recheck_due(self, Grid grid, list crossed) except -1
    cdef double _distance(self, Grid grid, Viewpoint point, i64 entity_index) noexcept
    cdef bint _in_skin(self, Viewpoint point, double distance) noexcept
    cdef void _clear(self, i64 entity_index) noexcept
    cdef int _measure(self, i64 entity_index, Viewpoint point, double distance) except -1
    @cython.locals(was_near=bint, near=bint)
    cdef double _update_nearness(self, i64 entity_index, list crossed) except? -1
    @cython.locals(point=Viewpoint)
    cdef double closeness(self, Entity entity) except? -1
