cimport cython
from replicast.kernel.channels.send_stream cimport FrameWriter, SendStream
from replicast.kernel.words cimport i64

cdef i64 SEQUENCED, ENTRY_COST, SEQUENCED_BACKLOG, USUAL_FRAME_HEADER
cdef double SEQUENCED_PATIENCE

@cython.final
cdef class SequencedQueue:
    cdef readonly i64 size
    cdef list _messages, _deadlines
    cdef SendStream _begun
    cdef void push(self, i64 serial, bytes data)
    cpdef void age(self, double now)
    cdef int _drop_late(self, double now) except -1
    @cython.locals(stream=SendStream, serial=i64, data=bytes)
    cdef int fill(self, double now, FrameWriter writer) except -1
    @cython.locals(stream=SendStream, serial=i64, data=bytes)
    cdef SendStream _first_stream(self)
    @cython.locals(data=bytes)
    cdef int _pop(self) except -1
