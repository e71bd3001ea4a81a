cimport cython
from replicast.kernel.bits cimport BitReader, BitWriter
from replicast.kernel.inputs.queue cimport NumberedInput
from replicast.kernel.tables.column cimport Column
from replicast.kernel.tables.entity cimport Entity
from replicast.kernel.tables.quantizer cimport Quantizer
from replicast.kernel.tables.table cimport Table
from replicast.kernel.words cimport i64, u64

cdef i64 TAG_SHIFT, USUAL_NOTE, REAL, INTEGER, CHOICE, OTHER

@cython.final
cdef class InputField:
    cdef readonly str name
    cdef object _kind
    cdef i64 _form
    cdef Quantizer _quantizer
    @cython.locals(word=u64, number=double, whole=i64)
    cdef bint read(self, BitReader source, dict values) except -1

@cython.final
cdef class InputCodec:
    cdef dict _classes, _predicted
    cdef u64 _inputs_tag, _correction_tag
    cdef i64 _most_weight
    cdef BitReader _source
    cdef BitWriter _out, _results, _values
    @cython.locals(folded=u64)
    cdef i64 newest_in(self, bytes aside) except? 0xBAD
    cdef bytes commands(self)
    @cython.locals(
        number=i64, gap=u64, fresh=u64, step=i64, behind=double, message=u64, commands=list,
        post=tuple, most=i64, subticks=double
    )
    cdef list read_inputs(self, i64 newest, bytes packed, i64 after)
    @cython.locals(known=tuple, fields=list, field=InputField, values=dict)
    cdef object decode(self, tuple post, sender)
    @cython.locals(entity=Entity, count=i64)
    cpdef tuple correction(self, i64 tick, i64 frames, i64 applied, list controlled)
    @cython.locals(column=Column, table=Table, jumped=i64, at=i64, offset=i64, word=u64)
    cdef int _write_state(self, Entity entity, list tables, list columns) except -1
