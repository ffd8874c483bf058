from libc.stdint cimport int64_t, uint32_t

from wheelcron._engine.table cimport Job

cdef enum:
    SAMPLES = 32


cdef class JobTiming:
    cdef Job job
    cdef int64_t samples[SAMPLES]  # a ring, in µs
    cdef int64_t count


cdef class Timings:
    cdef dict by_name
    cdef list by_index  # of the table's jobs, for speed. One that has another job is out of date.

    cdef int note(self, Job job, uint32_t index, int64_t length) except -1
