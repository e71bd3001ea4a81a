cimport cython
from replicast.kernel.containers cimport IntList, IntMap
from replicast.kernel.tables.entity cimport ClassTables, Entity
from replicast.kernel.words cimport i64

cdef i64 LOOKUP_COST

@cython.final
cdef class TouchedIndex:
    cdef i64 _count
    cdef IntList _everywhere, _links, _keys, _by_index, _scratch
    cdef dict _by_owner
    cdef list _found
    cdef int clear(self) except -1
    cdef int begin(self, list touched, i64 player) except -1
    cdef void match(self, IntMap indices)
    cdef int match_list(self, IntList indices) except -1
    @cython.locals(position=i64, last=i64)
    cdef list finish(self, list touched)
    @cython.locals(whole=Entity, store=ClassTables, bounded=bint)
    cdef void _add(self, Entity entity, i64 position)
    cdef int _list_under(self, i64 key, i64 position) except -1
    cdef i64 _link(self, i64 position, i64 before) except? 0xBAD
    cdef int _take(self, i64 link) except -1
