cimport cython
from replicast.kernel.bits cimport BitWriter
from replicast.kernel.delta.baselines cimport TableBaselines
from replicast.kernel.delta.encoder cimport DeltaEncoder
from replicast.kernel.delta.view cimport ClassEncoding, View
from replicast.kernel.tables.entity cimport Entity
from replicast.kernel.tables.table cimport Table
from replicast.kernel.words cimport i64

@cython.locals(entity=Entity)
cpdef list settled(View view, set unsettled)
cdef bint _is_comparable(View view, Entity entity) except -1
@cython.locals(baselines=TableBaselines, table=Table, alias=i64)
cdef bint _is_acknowledged(View view, Entity entity) except -1
@cython.locals(out=BitWriter, entity=Entity, encoding=ClassEncoding, encoder=DeltaEncoder)
cpdef list digests_of(View view, list entities, bytes salt)
