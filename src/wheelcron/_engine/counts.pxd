from libc.stdint cimport int64_t, uint32_t

from wheelcron._engine.table cimport Table
from wheelcron._schedule.timetable cimport Timetable


cdef class Counts:
    cdef Table table
    cdef object go_on  # arms an entry that has got a run back, after it had none left
    cdef bint stored
    cdef dict ended, ended_earlier  # (id, series): (spent, tenant)
    cdef dict keys, keys_earlier  # of those, by tenant; with no store

    cdef int charge(self, uint32_t index, int64_t count) except -1
    cdef int refund(self, uint32_t owner, int64_t count) except -1
    cdef int begin(self, uint32_t owner) except -1
    cdef int drop(self, uint32_t owner) except -1
    cdef int note_end(self, uint32_t owner) except -1
    cdef int remember(self, bytes id, int64_t series, int64_t spent) except -1
    cdef int forget(self, bytes id) except -1
    cdef int forget_tenant(self, bytes tenant) except -1
    cdef int age(self) except -1


cdef int64_t count_between(
    Timetable timetable, int64_t after, int64_t until, int64_t anchor
) except -1
cdef int64_t last_of_first(
    Timetable timetable, int64_t first, int64_t until, int64_t anchor, int64_t* most
) noexcept
