cimport cython
from replicast.kernel.containers cimport Heap, IntList
from replicast.kernel.tables.entity cimport Entity
from replicast.kernel.delta.baselines cimport TableBaselines
from replicast.kernel.delta.view cimport View
from replicast.kernel.words cimport i64, u64

cdef i64 TABLE, ALIAS, START, SIZE, AGE, EARLY, FIELDS, ALIAS_BITS, SECTION_BITS

@cython.final
cdef class SendPrioritizer:
    cdef i64 packet_bits, tick, horizon, _end
    cdef u64[::1] steps
    cdef IntList records, aliases
    cdef bint rationed
    cdef list ties
    cdef i64[::1] _fields
    cdef Heap _heap
    cpdef void resize(self, i64 packet_bytes)
    @cython.locals(baselines=TableBaselines, total=i64, index=i64, tie=list)
    cdef int gather(self, View view, i64 reference, i64 delivered, i64 budget) except -1
    @cython.locals(age=i64, until=i64, early=bint)
    cdef bint _add(
        self, View view, i64 index, TableBaselines baselines, i64 alias, i64 reference,
        i64 delivered
    ) except -1
    @cython.locals(baselines=TableBaselines, member=Entity, alias=i64, mine=bint)
    cdef list _add_tie(self, View view, Entity first, i64 reference, i64 delivered)
    @cython.locals(index=i64, kept=i64, priority=double)
    cdef int _keep_most_urgent(self, View view, i64 budget) except -1
    @cython.locals(baselines=TableBaselines)
    cdef double _priority(self, View view, i64 record) except? -1
    @cython.locals(total=i64)
    cdef i64 bits_of(self, View view, list records) except? 0xBAD
    cdef i64 overhead(self, TableBaselines baselines) noexcept
    cdef i64 table_index(self, i64 record) noexcept
    cdef i64 alias(self, i64 record) noexcept
    cdef i64 start(self, i64 record) noexcept
    cdef i64 size(self, i64 record) noexcept
    cdef i64 age(self, i64 record) noexcept
    cdef bint early(self, i64 record) noexcept
