cimport cython
from replicast.kernel.bits cimport BitWriter
from replicast.kernel.delta.encoder cimport DeltaEncoder
from replicast.kernel.containers cimport IntList, IntMap
from replicast.kernel.tables.entity cimport Entity, ClassTables
from replicast.kernel.tables.table cimport Table
from replicast.kernel.words cimport i64, u64

cdef i64 ACKED, SENT, RISKED, FRAME, COPIES, WAITING, RESUME, OBJECT, MARKS
cdef i64 UNSTEADY, SILENT, SCAN_ADVANTAGE
cdef u64 ONE

@cython.final
cdef class AckHorizon:
    cdef i64 tick, limit

@cython.final
cdef class TableBaselines:
    cdef readonly i64 code, count, owed
    cdef readonly DeltaEncoder encoder
    cdef readonly Table table
    cdef ClassTables store
    cdef readonly bint private
    cdef i64 settled_at, _checksum
    cdef object _mapping
    cdef i64[::1] rows, steady, _marks
    cdef u64[::1] _pending
    cdef AckHorizon _horizon
    cdef IntMap _aliases
    cdef IntList _free
    cpdef i64 alias_of(self, Entity entity) noexcept
    cpdef i64 next_alias(self) noexcept
    cdef int expect(self, i64 count) except -1
    cdef int _reserve(self, i64 more) except -1
    cdef int add(self, BitWriter out, Entity entity, i64 tick, i64 frame, bint muted) except -1
    cdef int remove(self, Entity entity) except -1
    cdef object mapping(self)
    @cython.locals(alias=i64)
    cdef bint has_same_aliases(self, TableBaselines other) except -1
    cdef int update(
        self, BitWriter out, i64 alias, i64 tick, i64 frame, set large_offsets
    ) except -1
    cdef void _carried(self, i64 alias, i64 tick, i64 frame) noexcept
    @cython.locals(size=i64, alias=i64)
    cdef bint list_changed(self, i64 tick, IntList aliases) except -1
    cdef void changed(self, i64 alias, i64 tick) noexcept
    cdef void owe_again(self, i64 alias, i64 tick) noexcept
    cdef void _owe(self, i64 alias, i64 tick, i64 last_change) noexcept
    cdef void _update_marks(self, i64 alias, i64 last_change) noexcept
    cdef void _settle(self, i64 alias, i64 steady) noexcept
    cdef void cancel_owed(self, i64 alias) noexcept
    @cython.locals(index=i64, alias=i64)
    cdef int list_owed(self, IntList aliases) except -1
    cdef void sent(self, i64 alias, i64 tick, i64 repeats) noexcept
    cdef void arrived(self, i64 alias, i64 tick) noexcept
    cdef void lost(self, i64 alias, i64 tick) noexcept
    cpdef i64 row(self, i64 alias) noexcept
    cdef i64 acked(self, i64 alias) noexcept
    cpdef bint behind(self, i64 alias) noexcept
    cpdef Entity entity(self, i64 alias)
    cdef bint is_tied(self, i64 alias) except -1
    cdef i64 risked(self, i64 alias) noexcept
    cdef i64 frame(self, i64 alias) noexcept
    cdef i64 waiting(self, i64 alias) noexcept
