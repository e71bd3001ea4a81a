cimport cython
from replicast.kernel.bits cimport BitWriter
from replicast.kernel.tables.history cimport History
from replicast.kernel.tables.table cimport Table
from replicast.kernel.tables.wire_layout cimport WireLayout
from replicast.kernel.words cimport i64, u64

cdef u64 ALL_ONES
cdef i64 BUSY_TABLE, SAMPLE_ROWS, SAMPLE_PERIOD, LEAST_GAIN, FEW_RECORDS, OLDEST_STEP

@cython.locals(length=i64)
cdef i64 _length(u64 step) noexcept

@cython.final
cdef class Extrapolator:
    cdef bint active, _continuous
    cdef i64 header_bits, _sampled_at
    cdef Table _table
    cdef WireLayout _layout
    cdef i64[::1] shifts, _counts, _step_bits, _error_bits
    cdef u64[::1] guess
    cdef int begin(self, i64 tick) except -1
    @cython.locals(count=i64, continuous=i64, index=i64, earlier=i64, table=Table, history=History)
    cdef i64 _sample(self, i64 tick) except? 0xBAD
    @cython.locals(step=u64, error=u64, history=History, layout=WireLayout)
    cdef int _measure(self, i64 head, i64 baseline, i64 earlier) except -1
    @cython.locals(gain=i64, predicted=i64, count=i64, errors=i64, saved=i64)
    cdef int _choose(self, i64 sampled, i64 changed) except -1
    cdef i64 usual_times(self, i64 age) except? 0xBAD
    cdef i64 shift(self, i64 offset) except? 0xBAD
    cdef int write_shifts(self, BitWriter out) except -1
    @cython.locals(times=u64, head=i64, saved=i64, old=u64, word=u64, guess=u64)
    cdef i64 predict(self, i64 row, i64 baseline, i64 tick) except? 0xBAD
