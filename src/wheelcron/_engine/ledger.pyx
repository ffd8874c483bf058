"""Run records, packed end to end into chunks of bytes, and the counts of them.

History, subscribers and stores all take these chunks, so that a burst makes no Python objects.
"""

from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport INT64_MIN, INT64_MAX, int64_t
from libc.string cimport memcmp

cimport cython

cdef extern from *:
    int __builtin_clzll(unsigned long long) nogil


cdef inline int shift_of(int64_t value) noexcept:
    """How many of a value's low bits its bucket ignores."""
    return 60 - __builtin_clzll(value | 8)


def bucket_top(int64_t value):
    """The largest value that a Histogram counts together with this one, which is not negative."""
    return value | ((1LL << shift_of(value)) - 1)


@cython.final
cdef class Histogram:
    """Microseconds, in eight buckets for each power of two."""

    cdef void add(self, int64_t value) noexcept:
        value = max(value, 0)
        cdef int shift = shift_of(value)
        self.buckets[shift * 8 + (value >> shift)] += 1
        self.count += 1
        self.total += min(value, INT64_MAX - self.total)
        self.largest = max(self.largest, value)

    def filled(self):
        """(largest value, count) for each bucket that is not empty, in order."""
        cdef int bucket, shift
        cdef list filled = []
        for bucket in range(BUCKETS):
            if self.buckets[bucket]:
                shift = max(bucket // 8 - 1, 0)
                top = bucket_top(<int64_t>(bucket - shift * 8) << shift)
                filled.append((min(top, self.largest), self.buckets[bucket]))
        return filled


@cython.final
cdef class Ledger:
    def __cinit__(self):
        self.fresh = Buffer()
        self.lateness = Histogram()
        self.duration = Histogram()

    def counts(self):
        return [self.totals[outcome] for outcome in range(<int>OUTCOMES)]

    def flush(self):
        """The chunk of records written since the last call."""
        return self.fresh.flush()

    cdef int write(self, Record* record, Name* id, Name* tenant, bytes text) except -1:
        if text and b"\0" in text:  # PostgreSQL's text cannot hold it
            text = text.replace(b"\0", b"\\x00")
        record.id_size, record.tenant_size, record.text_size = id.size, tenant.size, len(text)
        self.totals[record.outcome] += record.count
        self.fresh.write(record, sizeof(Record))
        self.fresh.write(id.text, id.size)
        self.fresh.write(tenant.text, tenant.size)
        self.fresh.write(<char*>text, len(text))
        return 0

    cdef int write_unrun(
        self, bytes id, bytes tenant, int outcome, int64_t at, int64_t count, int64_t now, bytes why
    ) except -1:
        """Records occurrences that get no run here, of an entry that may be gone."""
        cdef Record record = Record(at, 0, 0, now * 1000, count, 0, 0, 0, 1, outcome, False)
        cdef Name entry = Name(id, len(id), 0), owner = Name(tenant, len(tenant), 0)
        return self.write(&record, &entry, &owner, why)


cdef inline bint differs(bytes wanted, const char* text, Py_ssize_t size) noexcept:
    return wanted is not None and (len(wanted) != size or memcmp(<char*>wanted, text, size) != 0)


cdef inline bint matches(
    const Record* record, int outcomes, bytes id, bytes tenant, int64_t since, int64_t until
) noexcept:
    cdef const char* names = <const char*>(record + 1)
    return (
        outcomes >> record.outcome & 1 and since <= record.finished < until
        and not differs(id, names, record.id_size)
        and not differs(tenant, names + record.id_size, record.tenant_size)
    )


def select(
    bytes chunk not None, int outcomes, bytes id=None, bytes tenant=None,
    int64_t since=INT64_MIN, int64_t until=INT64_MAX,
):
    """The records whose outcome's bit is set in `outcomes`, as a chunk, and their number."""
    cdef Buffer kept = Buffer()
    cdef Py_ssize_t offset = 0, count = 0
    cdef const Record* record
    while offset < len(chunk):
        record = record_at(chunk, offset)
        offset += size_of(record)
        if matches(record, outcomes, id, tenant, since, until):
            kept.write(record, size_of(record))
            count += 1
    return kept.flush(), count


def offsets(
    bytes chunk not None, int outcomes, bytes id=None, bytes tenant=None,
    int64_t since=INT64_MIN, int64_t until=INT64_MAX,
):
    """Where each of the records that `select` gives begins in the chunk."""
    cdef list found = []
    cdef Py_ssize_t offset = 0
    cdef const Record* record
    while offset < len(chunk):
        record = record_at(chunk, offset)
        if matches(record, outcomes, id, tenant, since, until):
            found.append(offset)
        offset += size_of(record)
    return found


def pieces(bytes chunk not None):
    """A chunk as smaller ones, since the rows of a million records would take too much memory."""
    cdef Py_ssize_t first = 0, offset = 0
    while offset < len(chunk):
        offset += size_of(record_at(chunk, offset))
        if offset - first >= 65536 or offset == len(chunk):
            yield chunk[first:offset]
            first = offset


def rows(bytes chunk not None):
    """Each record of a chunk, as a RunRow."""
    cdef list found = []
    cdef Py_ssize_t offset = 0
    cdef const Record* record
    cdef const char* tenant
    while offset < len(chunk):
        record = record_at(chunk, offset)
        offset += size_of(record)
        tenant = <const char*>(record + 1) + record.id_size
        found.append((
            PyUnicode_DecodeUTF8(<const char*>(record + 1), record.id_size, NULL),
            PyUnicode_DecodeUTF8(tenant, record.tenant_size, NULL),
            record.at,
            record.nonce,
            record.started,
            record.finished,
            record.attempt,
            record.outcome,
            PyUnicode_DecodeUTF8(tenant + record.tenant_size, record.text_size, NULL),
            record.count,
            record.will_retry,
        ))
    return found
