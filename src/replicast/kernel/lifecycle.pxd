cimport cython
from replicast.kernel.interest.proximity cimport SpatialIndex
from replicast.kernel.tables.column cimport Column
from replicast.kernel.tables.entity cimport ClassTables, Entity
from replicast.kernel.tables.table cimport Blobs, Table
from replicast.kernel.words cimport i64

cdef class WorldObjects:
    cdef public object manager, references
    cdef readonly SpatialIndex scene
    cdef readonly dict entities, departing
    cdef public i64 changes
    cdef public bint restorable
    cdef readonly list stores, members, fields, _free_rows, _spent
    cdef list _free_indices
    @cython.locals(store=ClassTables, table=Table)
    cpdef void install(self, Entity entity, i64 index, former_id=*)
    @cython.locals(column=Column, table=Table, blobs=Blobs)
    cdef int _fill_row(self, Entity entity, ClassTables store) except -1
    @cython.locals(table=Table, field=Blobs)
    cpdef void publish(self, Entity entity, i64 rights=*)
    @cython.locals(field=Blobs)
    cpdef void catch_up(self, Entity entity)
    @cython.locals(field=Blobs)
    cpdef void retire(self, Entity entity, i64 despawn_reason)
    cdef int _seal(self, Entity entity, field) except -1
    cpdef void settle(self)
    @cython.locals(entity=Entity)
    cpdef list departed(self)
    @cython.locals(entity=Entity, table=Table)
    cpdef void prepare_commit(self, i64 tick)
    @cython.locals(entity=Entity)
    cpdef void finish_tick(self)
    @cython.locals(entity=Entity)
    cpdef void release(self)
    @cython.locals(store=ClassTables, row=i64, column=Column, field=Blobs, table=Table)
    cpdef void _release(self, Entity entity)

cdef ClassTables _store_of(Entity entity)
@cython.locals(slot=i64)
cdef i64 _take_slot(list slots, list free, Entity entity) except? 0xBAD
