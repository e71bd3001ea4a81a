cimport cython
from replicast.kernel.containers cimport IntList
from replicast.kernel.words cimport i64, u64

cdef i64 _constructed

@cython.final
cdef class ClassTables:
    cdef readonly i64 index
    cdef public list tables, entities, columns, axes
    cdef public bint personal, watched, always_visible, ruled, owner_only, kept
    cdef public IntList reads
    cdef public object before_write

cdef class ReplicaBase
cdef class Entity

cdef class Contents:
    cdef readonly Entity container
    cdef readonly str label
    cdef readonly dict members
    cdef public i64 group
    cdef public bint shared, owner_only, ruled, conceals

@cython.final
cdef class Entity:
    cdef readonly ClassTables store
    cdef readonly i64 row
    cdef i64 held_rights
    cdef public i64 epoch
    cdef public bint alive, reason_shared, proposed, kept, given
    cdef public u64 id, origin
    cdef public i64 scene_index, order, born, despawn_reason, owner, delegated
    cdef public double weight
    cdef public Entity parent
    cdef public Contents inside
    cdef public list parts, contents, tie, loose
    cdef public bytes extra, visibility
    cdef public frozenset groups, final_groups
    cdef public object class_layout, world_state, player
    cdef object replica, _weak_replica
    cdef public dict locals
    cpdef void set_row(self, ClassTables store, i64 row)
    cpdef Entity holder(self)
    @cython.locals(root=Entity, holder=Entity)
    cpdef Entity root(self)
    @cython.locals(holder=Entity)
    cpdef bint is_seen_with(self, Entity other) except -1
    @cython.locals(each=Entity, inside=Contents)
    cpdef bint is_concealed(self) except -1
    @cython.locals(site=Entity, holder=Entity)
    cpdef Entity site(self)
    cpdef void end(self)
    cpdef void attach_replica(self, ReplicaBase replica)
    cdef int let_go(self) except -1
    cdef void _update_replica(self, ReplicaBase replica) noexcept

cdef class ReplicaBase:
    cdef readonly Entity __entity__
    cdef ClassTables __store__
    cdef i64 __row__, __rights__
    cdef object __weakref__
    cdef void __locate__(self, ClassTables store, i64 row, i64 rights) noexcept
    cdef void __attach__(self, Entity entity)
