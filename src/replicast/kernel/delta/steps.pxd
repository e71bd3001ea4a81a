cimport cython
from replicast.kernel.bits cimport BitReader
from replicast.kernel.delta.decoder cimport DeltaDecoder
from replicast.kernel.words cimport i64, u64

cdef i64 ENTER, LEAVE, OWNER, UPDATE, ADD_ROW, TELEPORT
cdef u64 ALL_ONES
cdef object _new_tuple

cdef class StepReader:
    cdef readonly dict received
    cdef public i64 frame_tick
    cdef public bint deaf
    cdef readonly object _rights, _decoders
    cdef object _classes, _record_type, _object_type
    cdef i64 _most_players, _most_objects, _steps_left, _tag
    cdef u64 _id
    cdef BitReader _steps
    cpdef void row_added(self, id, code, alias, entity)
    cpdef void row_dropped(self, id, code)
    cpdef void begin_steps(self, BitReader source, i64 most_steps, i64 most_objects)
    cpdef bint has_step(self) except -1
    cpdef void apply_steps(self)
    cpdef bint apply_step(self) except -1
    @cython.locals(source=BitReader, tag=i64, decoder=DeltaDecoder)
    cdef int _apply_step(self) except -1
    cdef int _enter(self, id, BitReader source) except -1
    @cython.locals(code=object)
    cdef int _change(self, i64 tag, id, BitReader source) except -1
    @cython.locals(decoder=DeltaDecoder, alias=object)
    cdef int _add_row(self, received, code, BitReader source) except -1
    @cython.locals(decoder=DeltaDecoder)
    cpdef void _drop_row(self, received, code)
    cdef int _drop_rows(self, received) except -1
