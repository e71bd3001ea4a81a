cimport cython
from replicast.kernel.bits cimport BitReader
from replicast.kernel.tables.wire_layout cimport WireLayout
from replicast.kernel.tables.column cimport Column
from replicast.kernel.containers cimport IntList
from replicast.kernel.delta.section cimport SectionHeader
from replicast.kernel.tables.entity cimport Entity
from replicast.kernel.tables.history cimport History
from replicast.kernel.tables.quantizer cimport Quantizer
from replicast.kernel.motion.interpolator cimport Interpolator
from replicast.kernel.tables.table cimport Table
from replicast.kernel.words cimport i64, u64

cdef i64 SINCE, EPOCH, REFUSED, TRACK, MARKS
cdef u64 ALL_ONES

@cython.final
cdef class ReceivedChanges:
    cdef public dict changes
    cdef public list refused, unplaced

@cython.final
cdef class DeltaDecoder:
    cdef readonly Table table
    cdef readonly WireLayout layout
    cdef public Interpolator interpolator
    cdef i64 _changed_at, _rested, _jumped
    cdef public dict kept
    cdef public bint from_player
    cdef ReceivedChanges _received
    cdef History _history
    cdef list _entities, _blobs
    cdef IntList _free, _changed
    cdef SectionHeader _header
    cdef i64[::1] _marks, _stamps
    cdef u64[::1] _words
    @cython.locals(quantizer=Quantizer)
    cpdef i64 enter(self, BitReader source, i64 tick) except? 0xBAD
    cpdef i64 retain(self, DeltaDecoder former, i64 alias, i64 tick) except? 0xBAD
    cdef i64 _add_row(self, i64 tick) except? 0xBAD
    cpdef void bind(self, i64 alias, Entity entity)
    @cython.locals(offset=i64)
    cpdef void bind_late(self, i64 alias, Entity entity)
    cdef void _keep(self, i64 alias, i64 tick)
    cpdef void unbind(self, i64 alias)
    cpdef void leave(self, i64 alias)
    @cython.locals(quantizer=Quantizer)
    cpdef void update(self, BitReader source, i64 tick, bint jumped)
    cpdef void large_value(self, i64 alias, i64 offset, bytes data, i64 tick)
    @cython.locals(alias=i64, own=i64, age=i64, times=i64, earlier=i64, known=bint, placed=bint)
    cdef void section(self, BitReader source, i64 tick, i64 reference, bint wanted)
    cdef i64 _find_earlier(self, i64 alias, i64 tick) except? 0xBAD
    cdef bint _recall(self, i64 alias, i64 tick) except -1
    @cython.locals(word=u64, shift=i64)
    cdef int _read_difference(self, BitReader source, u64 times, i64 earlier) except -1
    cdef int _read_timing(self, BitReader source, i64 tick) except -1
    @cython.locals(ago=i64)
    cdef i64 _read_recent(self, BitReader source, i64 changed) except? 0xBAD
    cpdef i64 track(self, i64 alias) except? 0xBAD
    @cython.locals(scratch=Table, quantizer=Quantizer, offset=i64)
    cpdef object newest_value(self, i64 alias, Column column)
    cdef int _accept(self, i64 alias, i64 tick) except -1
    @cython.locals(entity=Entity, table=Table)
    cdef void _teleport(self, i64 alias)
    cdef void _save(self, i64 head) noexcept
    cdef int _mark_all_changed(self) except -1
    @cython.locals(entity=Entity, old=dict, table=Table)
    cdef void _apply(self, i64 alias, i64 tick)
    @cython.locals(quantizer=Quantizer, number=double)
    cdef int _check_numbers(self, Table table, i64 row) except -1
    @cython.locals(offset=i64)
    cdef int _apply_blobs(self, i64 alias, Table table, i64 row, i64 tick, dict old) except -1
    @cython.locals(column=Column, quantizer=Quantizer, careful=bint)
    cdef int _apply_numbers(self, Table table, i64 row, dict old) except -1

@cython.locals(decoder=DeltaDecoder, needed=i64)
cpdef i64 read_state(BitReader source, decoders, i64 floor, i64 frames) except? 0xBAD
