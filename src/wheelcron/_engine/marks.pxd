from libc.stdint cimport int64_t, uint32_t

from wheelcron._engine.table cimport Table

cdef int set_marks(Table table, uint32_t index, tuple marks) except -1
cdef int mark_pause(Table table, uint32_t index, int64_t at, int64_t until, bint goes_on) except -1
cdef int mark_resume(Table table, uint32_t index, int64_t at) except -1
cdef int64_t end_of_pause(Table table, uint32_t index) except? -1
cdef bint is_paused(Table table, uint32_t index, int64_t at) except -1
cdef tuple skips_of(Table table, uint32_t index)
cdef int64_t series_of(Table table, uint32_t index) except? -1
cdef int64_t next_skip(Table table, uint32_t index, int64_t due) except? -1
