cimport cython
from replicast.kernel.containers cimport IntList, IntMap
from replicast.kernel.tables.entity cimport Entity, ClassTables
from replicast.kernel.tables.table cimport Table
from replicast.kernel.words cimport i64

cdef i64 CELL, PLACE, STORE, ROW, KEY, LINKS, EDGE, JUMPS
cdef double LONGEST_STEP, SHORTEST_STEP, NOWHERE

@cython.final
cdef class Cell:
    cdef i64 key
    cdef IntList members

@cython.final
cdef class Grid:
    cdef readonly double side
    cdef double _cells_per_unit, drift, _drift_before
    cdef public i64 version
    cdef i64 jumps, _tick
    cdef double[::1] points, jump_ends
    cdef list cells
    cdef dict _indices
    cdef IntMap _numbers
    cdef IntList _spare
    cdef i64[::1] jumpers, _links, _bounds
    @cython.locals(table=Table)
    cpdef void follow(self, ClassTables store)
    @cython.locals(
        across=Table, along=Table, up=Table, x_offset=i64, y_offset=i64, z_offset=i64,
        flat=bint, indices=IntList, entity_index=i64, longest=double, step=double,
    )
    cpdef void place(self, ClassTables store, IntList rows)
    cdef double _move(self, i64 entity_index, double x, double y, double z) except? -1
    @cython.locals(axis=i64)
    cdef void _jump(self, i64 entity_index, double x, double y, double z) noexcept
    @cython.locals(cell=Cell)
    cdef int _join(self, i64 entity_index, i64 key) except -1
    @cython.locals(cell=Cell, axis=i64)
    cdef i64 _open(self, i64 key) except? 0xBAD
    @cython.locals(entity=Entity, indices=IntList)
    cdef i64 _register(self, ClassTables store, i64 row) except? 0xBAD
    @cython.locals(indices=IntList)
    cpdef void remove(self, i64 entity_index)
    @cython.locals(cell=Cell, axis=i64)
    cdef void _leave(self, i64 entity_index)
    cdef double coordinate(self, i64 entity_index, i64 axis) noexcept
    @cython.locals(i=i64, j=i64, k=i64, number=i64)
    cdef void search(self, double x, double y, double z, double reach, IntList found)
    cdef i64 _index(self, double coordinate) noexcept
