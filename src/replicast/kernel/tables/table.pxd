cimport cython
from replicast.kernel.containers cimport IntList
from replicast.kernel.tables.history cimport History
from replicast.kernel.tables.quantizer cimport Quantizer
from replicast.kernel.words cimport i64, u64

cdef i64 CLEAN, TOUCHED, NEW, URGENT, CLOSED, DENSE, REST, PATIENCE, PATIENT_ENTRIES
cdef i64 FULL_SAMPLE, SPARSE_SAMPLE, SMALL_HISTORY, SPARE_TICKS
cdef u64 ALL_ONES, ONE

cdef class Blobs:
    cdef public list values, packed
    cdef public dict patches
    cdef public bint plain

@cython.final
cdef class Table:
    cdef readonly list quantizers, blobs
    cdef readonly i64 width
    cdef public i64 window, right, period
    cdef public bint reliable, once, owner_only, personal, timed, relayed, tracks_reads
    cdef i64 starved, memo_key, last_change, _lag, _former_lag, _lag_window
    cdef readonly History history
    cdef readonly IntList changed
    cdef IntList _touched
    cdef readonly u64[::1] cells
    cdef readonly i64[::1] ints
    cdef readonly double[::1] reals
    cdef readonly i64[::1] jumped_at
    cdef u64[::1] changed_last
    cdef set jumping
    cdef readonly dict teleports
    cdef i64[::1] changed_at, moving_since, shifts, _marks, _exact, _counts, _lengths
    @cython.locals(rows=i64, blobs=Blobs)
    cpdef void reserve(self, i64 row)
    cpdef bint goes_straight(self) except -1
    cpdef int touch(self, i64 row) except -1
    cpdef void touch_blob(self, i64 row, i64 offset)
    cpdef void open(self, i64 row)
    cpdef void jump(self, i64 row)
    cdef bint rested(self, i64 before, i64 tick) noexcept
    cpdef void hurry(self, i64 row)
    cpdef bint is_touched(self, i64 row) except -1
    cpdef u64 stamp(self, i64 row, i64 offset)
    cpdef void close(self, i64 row)
    @cython.locals(waiting=i64, blobs=Blobs, due=bint)
    cpdef void commit(self, i64 tick, bint force)
    cdef void need_history(self, i64 ticks) noexcept
    @cython.locals(patient=bint)
    cdef i64 _ticks_to_keep(self, i64 tick) noexcept
    @cython.locals(row=i64, old=i64)
    cdef int _commit_jumps(self, i64 tick) except -1
    @cython.locals(size=i64, row=i64)
    cdef int _sort_touched(self) except -1
    cpdef void commit_new(self, i64 row, i64 tick)
    cdef int _list_changed(self, i64 row, i64 tick) except -1
    @cython.locals(changed=bint, sampled=bint, quantizer=Quantizer, word=u64)
    cdef int _commit_row(self, i64 row, i64 tick) except -1
    cdef u64 word(self, Quantizer quantizer, i64 at) noexcept
    @cython.locals(quantizer=Quantizer, blobs=Blobs)
    cdef u64 _commit_word(self, i64 row, i64 offset, u64 old, u64 tick) except? 0xBAD
    @cython.locals(length=i64)
    cdef void _tally(self, i64 offset, u64 step) noexcept
    @cython.locals(most=i64, usual=bint)
    cdef void _choose_shifts(self)
