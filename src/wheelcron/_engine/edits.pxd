from libc.stdint cimport int64_t, uint32_t

from wheelcron._engine.runs cimport Runs
from wheelcron._engine.table cimport Table
from wheelcron._engine.timers cimport Timers


cdef class Edits:
    cdef Table table
    cdef Runs runs
    cdef Timers timers
    cdef bint stored
    # The last occurrences of entries that fired while their removal was on its way, by id: an
    # `add` that is on its way too must not fire them again.
    cdef dict overtaken
    cdef int64_t overtaken_until

    cpdef Py_ssize_t put(self, tuple row, bint keeps_anchor=*) except -1
    cdef int set_aside(self, uint32_t index, str cause) except -1
    cdef uint32_t open(self, bytes id) except 0
    cdef int set_work(
        self, uint32_t index, bytes tenant, job_spec, options, bytes arguments
    ) except -1
    cdef int reopen(self, uint32_t index, list ran, int64_t now) except -1
    cdef int64_t first_after(self, uint32_t index, int64_t after) noexcept
    cdef int halt(self, uint32_t index, int64_t at, int flag) except -1
