cimport cython
from replicast.kernel.packets.connection cimport ConnectionCore
from replicast.kernel.words cimport i64

cdef i64 SEALED, ID_END

cdef class EndpointCore:
    cdef public object port
    cdef dict _connections
    cdef double _share, _most_per_datagram
    @cython.locals(
        datagram=bytes, sender=ConnectionCore, spent=dict, mark=double, began=double,
        before=double, used=bint, sealed=bint, size=i64
    )
    cpdef void _dispatch(self, list datagrams, double now, bint timed)
    @cython.locals(connection=ConnectionCore)
    cpdef void _run_timers(self, double now, bint drained)
