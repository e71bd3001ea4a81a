cimport cython
from replicast.kernel.tables.entity cimport Entity
from replicast.kernel.delta.baselines cimport TableBaselines
from replicast.kernel.delta.view cimport View
from replicast.kernel.words cimport i64

@cython.final
cdef class Teleports:
    cdef View _view
    cdef i64 _window
    cdef set _handled
    @cython.locals(baselines=TableBaselines)
    cdef int send(self, i64 budget) except -1
    @cython.locals(alias=i64, entity=Entity, whole=Entity)
    cdef void _send_row(self, TableBaselines baselines, i64 row, i64 budget)
    @cython.locals(whole=Entity, member=Entity, baselines=TableBaselines, alias=i64)
    cdef list _rows_of(self, list objects)
    @cython.locals(baselines=TableBaselines, alias=i64, changed=i64)
    cdef bint _belong_in_frame(self, list rows, i64 budget) except -1
    @cython.locals(baselines=TableBaselines, alias=i64, jumped=bint)
    cdef int _write(self, list rows, bint tied) except -1
