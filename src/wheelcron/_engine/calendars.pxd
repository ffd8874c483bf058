from libc.stdint cimport int64_t, uint32_t

from wheelcron._engine.table cimport Table
from wheelcron._schedule.timetable cimport Timetable

cdef bint bind(Table table, uint32_t index) except -1
cdef int unbind(Table table, uint32_t index) except -1
cdef int64_t due_by_calendar(Table table, uint32_t index, int64_t due) except? -1
cdef Timetable for_walk(Table table, uint32_t index, Timetable timetable, int kind, int64_t at)
cdef bint lies_dormant(Table table, uint32_t index, int64_t now) except -1
