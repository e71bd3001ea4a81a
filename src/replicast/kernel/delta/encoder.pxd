cimport cython
from replicast.kernel.bits cimport BitWriter
from replicast.kernel.delta.extrapolation cimport Extrapolator
from replicast.kernel.tables.quantizer cimport Quantizer
from replicast.kernel.tables.table cimport Blobs, Table
from replicast.kernel.tables.wire_layout cimport WireLayout
from replicast.kernel.words cimport i64, u64, u8

cdef i64 SHORT_STEP, REFERENCE_BITS, CACHE_SLOTS, FEW_TIMES
cdef u64 ALL_ONES, ONE
cdef const u8[::1] BIT_LENGTHS

@cython.final
cdef class DeltaEncoder:
    cdef readonly Table table
    cdef readonly WireLayout layout
    cdef public bint uncommitted
    cdef Extrapolator extrapolator
    cdef BitWriter memo
    cdef list sections
    cdef i64 usual_times, times
    cdef i64 start, slot_start, _slot_size, _tick, _key, _reference
    cdef u64 step_key, _pending
    cdef i64 _pending_size
    cdef i64[::1] _demand, _popular
    cdef u64[::1] steps, _base
    @cython.locals(quantizer=Quantizer)
    cdef int write_whole(self, BitWriter out, i64 row) except -1
    @cython.locals(quantizer=Quantizer, stamp=i64, before=i64)
    cdef int write_update(self, BitWriter out, i64 row, i64 since, set forced) except -1
    @cython.locals(quantizer=Quantizer)
    cdef int write_uncommitted(self, BitWriter out, i64 row, bint update) except -1
    @cython.locals(data=bytes, present=bint)
    cdef void _write_blob(self, BitWriter out, Blobs blobs, i64 row, bint changed)
    cdef int write_habit(self, BitWriter out) except -1
    @cython.locals(index=i64, total=i64)
    cdef int begin(self, i64 tick) except -1
    @cython.locals(index=i64, size=i64)
    cdef void prepare(self, i64 reference, i64 demand)
    @cython.locals(times=i64, age=i64)
    cdef i64 step(self, i64 row, i64 steady) except? 0xBAD
    @cython.locals(lead=u64, lead_size=i64, bits=u64)
    cdef void _cache_step(self, i64 row, i64 size, i64 age) noexcept
    cdef i64 _difference(self, i64 row, i64 baseline, bint predicted) except? 0xBAD
    cdef i64 difference(self, i64 row, i64 baseline) except? 0xBAD
    @cython.locals(stamp=i64)
    cdef i64 difference_from_zero(self, i64 row, i64 since) except? 0xBAD
    @cython.locals(usual=bint, jumped=i64)
    cdef i64 _encode(self, i64 row, i64 since, bint predicted) except? 0xBAD
    @cython.locals(recent=bint)
    cdef int _put_recent(self, i64 changed, i64 tick) except -1
    cdef int _put_blob(self, bytes data) except -1
    @cython.locals(step=u64)
    cdef int _put_step(self, u64 new, u64 old, i64 shift) except -1
    @cython.locals(length=i64, count=i64)
    cdef int _put_small(self, u64 value, i64 shift) except -1
    cdef int _put(self, u64 value, i64 count) except -1
    cdef int _flush(self) except -1
    cdef bytes _packed(self, Blobs blobs, i64 row)
