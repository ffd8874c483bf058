"""The load at each second of the UTC day: the most that it is on any day of the coming week.

A profile is two rows of running sums, each of a day's seconds and a leading 0. The first is of the
fixed load, and the second of the load that `spread` may move. It is all whole numbers, so that the
order in which entries are read makes no difference.
"""

from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree
from libc.stdint cimport int64_t

cimport cython

cdef enum:
    DAY = 86_400  # seconds
    ONE_RUN = 1 << 20

# The eighth day has whole what the first has only in part, since it is under way.
PROFILED_MS = 8 * DAY * 1000


@cython.final
cdef class LoadProfile:
    def __cinit__(self, int64_t start):
        """`start` is in ms, and a whole second."""
        self.start, self.seconds = start // 1000, PROFILED_MS // 1000
        self.changes = <int64_t*>PyMem_RawCalloc(2 * (self.seconds + 1), sizeof(int64_t))
        self.sums = <int64_t*>PyMem_RawCalloc(2 * (DAY + 1), sizeof(int64_t))
        if self.changes == NULL or self.sums == NULL:
            raise MemoryError

    def __dealloc__(self):
        PyMem_RawFree(self.changes)
        PyMem_RawFree(self.sums)

    cdef void smear(self, int64_t at, int64_t window, int64_t weight, bint movable) noexcept:
        """Adds `weight` occurrences that may start anywhere in the `window` ms from `at`."""
        cdef int64_t first = at // 1000 - self.start, length = max((window + 999) // 1000, 1)
        cdef int64_t level = ONE_RUN // length * weight
        self.changes[2 * first + movable] += level
        self.changes[2 * min(first + length, self.seconds) + movable] -= level

    def fold(self, const int64_t[::1] counts, Py_ssize_t budget):
        """Takes in so many more seconds. After the last, it returns the profile.

        `counts` has the occurrences of each second that were not smeared.
        """
        cdef int64_t* fixed = self.sums + 1
        cdef int64_t* movable = fixed + DAY + 1
        cdef Py_ssize_t second, of_day, end = min(self.folded + budget, self.seconds)
        for second in range(self.folded, end):
            self.levels[0] += self.changes[2 * second]
            self.levels[1] += self.changes[2 * second + 1]
            of_day = ((self.start + second) % DAY + DAY) % DAY
            fixed[of_day] = max(fixed[of_day], self.levels[0] + counts[second] * ONE_RUN)
            movable[of_day] = max(movable[of_day], self.levels[1])
        self.folded = end
        if end < self.seconds:
            return None
        for second in range(<int>DAY):
            fixed[second] += fixed[second - 1]
            movable[second] += movable[second - 1]
        return (<char*>self.sums)[:2 * (DAY + 1) * sizeof(int64_t)]
