from libc.stdint cimport int64_t, uint32_t

from wheelcron._engine.runs cimport Runs
from wheelcron._engine.table cimport Table
from wheelcron._engine.timers cimport Timers


cdef class Calendars:
    cdef Table table
    cdef Runs runs
    cdef Timers timers
    cdef set changed  # the names that the sweep is for
    cdef readonly uint32_t sweep_from  # the first entry that it has yet to reach, or 0
    cdef int64_t warn_at

    cpdef int advance(self, Py_ssize_t budget) except -1
    cdef int64_t next_wake(self) except? -1
    cdef int _sweep(self, Py_ssize_t budget) except -1
    cdef int _move(self, uint32_t index) except -1
