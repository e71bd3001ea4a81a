cimport cython
from replicast.kernel.inputs.codec cimport InputCodec
from replicast.kernel.inputs.queue cimport InputQueue, NumberedInput
from replicast.kernel.tables.entity cimport Entity
from replicast.kernel.words cimport i64

cdef double REPEAT_INTERVAL, BUDGET_SHARE

cdef class InputApplierCore:
    cdef readonly InputQueue queue
    cdef readonly object _host, _hosted, _player
    cdef public i64 _number, _spawns
    cdef bint _replicates
    cdef InputCodec _codec
    cdef double _rate
    cdef object _shared
    cdef bytes _reported
    cdef i64 _overhead, _repeat_ticks, _newest, _reported_at, _reported_bytes
    cdef bint is_new(self, bytes aside, i64 tick) except -1
    cdef bint take_new(self, i64 tick) except -1
    @cython.locals(command=NumberedInput, queued=bint)
    cpdef bint receive(self, i64 newest, bytes packed, i64 tick) except -1
    cdef int _count(self) except -1
    cdef int apply(self, i64 tick, bint heard) except -1
    @cython.locals(entity=Entity, controlled=list, shared=bint)
    cdef int run(self, NumberedInput command, i64 tick, bint heard) except -1
    @cython.locals(entity=Entity)
    cdef int _share(self, list controlled, input, i64 tick) except -1
    @cython.locals(entity=Entity, part=Entity, owned=dict, controlled=list)
    cdef list _controlled(self)
    @cython.locals(age=i64, controlled=list, applied=i64, aside=bytes, results=bytes, worth_repeating=bint)
    cdef bytes report(self, i64 tick, i64 frames, budget)
