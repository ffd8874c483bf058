from libc.stdint cimport int64_t

from wheelcron._engine.table cimport Policy, Run, Table


cdef class Places:
    cdef Table table
    cdef bytes profile  # see load_profile.pyx; or None
    cdef dict openings  # by window
    cdef public bint wants_profile
    cdef int64_t made_at, asked_at, rests_until  # steady ms
    cdef Py_ssize_t entries_then

    cdef bint must_wait(self) noexcept
    cdef int64_t choose(self, Run* run) except -1
    cdef int64_t delay_of(self, Run* run) except -1


cdef bint is_spread(Policy policy) noexcept
