from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t

from wheelcron._engine.slab cimport Buffer, Name

cpdef enum:
    OK, ERROR, TIMEOUT, CRASHED, SKIPPED, MISSED, CANCELLED, OUTCOMES

# Other ways in which a run can end. Its record says ERROR.
cpdef enum:
    NOT_LOADED = 64  # its job, wrappers or arguments could not be loaded
    ABANDONED = 65  # its job raised Abandon
    SNOOZED = 128  # its job raised Retry; the ms that it asked for are added to this

cdef enum:
    BUCKETS = 512

# Followed by the entry's id, its tenant, and the error or reason, all in UTF-8.
cdef packed struct Record:
    int64_t at  # ms
    int64_t nonce
    int64_t started  # µs; 0 if it never started
    int64_t finished  # µs
    int64_t count
    uint32_t text_size
    uint16_t id_size
    uint16_t tenant_size
    uint16_t attempt
    uint8_t outcome
    uint8_t will_retry


cdef class Histogram:
    cdef int64_t buckets[BUCKETS]
    cdef readonly int64_t count
    cdef readonly int64_t total
    cdef readonly int64_t largest

    cdef void add(self, int64_t value) noexcept


cdef class Ledger:
    cdef Buffer fresh
    cdef int64_t totals[OUTCOMES]
    cdef readonly Histogram lateness
    cdef readonly Histogram duration
    cdef readonly int64_t elsewhere  # occurrences that another replica had

    cdef int write(self, Record* record, Name* id, Name* tenant, bytes text) except -1
    cdef int write_unrun(
        self, bytes id, bytes tenant, int outcome, int64_t at, int64_t count, int64_t now, bytes why
    ) except -1


cdef inline Py_ssize_t size_of(const Record* record) noexcept:
    return sizeof(Record) + record.id_size + record.tenant_size + record.text_size

cdef inline const Record* record_at(bytes chunk, Py_ssize_t offset) except NULL:
    cdef const Record* record = <const Record*>(<char*>chunk + offset)
    cdef Py_ssize_t left = len(chunk) - offset
    if left < <Py_ssize_t>sizeof(Record) or left < size_of(record) or record.outcome >= OUTCOMES:
        raise ValueError("a run's record is damaged")
    return record
