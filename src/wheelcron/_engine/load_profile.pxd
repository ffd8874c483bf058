from libc.stdint cimport int64_t


cdef class LoadProfile:
    cdef int64_t start  # the Unix second of the first count
    cdef int64_t* changes  # for each second, of the fixed load and then of the movable load
    cdef int64_t* sums
    cdef int64_t levels[2]
    cdef Py_ssize_t seconds, folded

    cdef void smear(self, int64_t at, int64_t window, int64_t weight, bint movable) noexcept
