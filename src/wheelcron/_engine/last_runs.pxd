from libc.stdint cimport int32_t, int64_t, uint32_t

from wheelcron._engine.ledger cimport Record
from wheelcron._engine.slab cimport Slab

cdef enum:
    PAGE_ENTRIES = 4096

# A success at the first attempt, with no result. For any other run, `finished` is minus the index
# of a FullRun.
cdef struct BriefRun:
    int64_t finished  # µs; 0 if the entry has not run
    uint32_t duration  # µs
    int32_t delay  # ms, from its due time to its start

cdef struct FullRun:
    Record record
    int64_t last_success  # µs; 0 for none
    uint32_t failures


cdef class LastRuns:
    cdef bint counts_only  # a store has the runs, so only `failures_of` is kept true
    cdef BriefRun** pages
    cdef uint32_t page_count
    cdef Slab full_runs
    cdef object texts  # by FullRun, oldest first
    cdef Py_ssize_t text_bytes

    cdef int note(self, uint32_t entry, const Record* record, bytes text) except -1
    cdef int forget(self, uint32_t entry) except -1
    cdef uint32_t failures_of(self, uint32_t entry) noexcept
    cdef int set_failures(self, uint32_t entry, uint32_t count) except -1
    cdef tuple describe(self, uint32_t entry, bytes id, bytes tenant)
    cdef BriefRun* _open(self, uint32_t entry) except NULL
    cdef FullRun* _open_full(self, BriefRun* brief) except NULL
    cdef int _drop_text(self, uint32_t index) except -1


cdef bint is_failure(const Record* record) noexcept
cdef bint ends_in_failure(const Record* record) noexcept
cdef bint has_run(const Record* record) noexcept
cpdef bytes kept_text(int outcome, bytes text)


cdef inline BriefRun* brief_at(LastRuns runs, uint32_t entry) noexcept:
    """NULL if no entry near this one has run."""
    cdef uint32_t page = entry // <uint32_t>PAGE_ENTRIES
    if page >= runs.page_count or runs.pages[page] == NULL:
        return NULL
    return runs.pages[page] + entry % <uint32_t>PAGE_ENTRIES
