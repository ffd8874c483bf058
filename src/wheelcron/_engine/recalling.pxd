from libc.stdint cimport uint32_t

from wheelcron._engine.runs cimport Runs

cdef int cancel_excess(Runs runs, uint32_t owner) except -1
cdef int skip_waiting(Runs runs, uint32_t owner, tuple earlier) except -1
