"""Picks out of a shard's journal the entries that run every few seconds, and succeed.

All that the store needs of such an entry is its last progress and its last success. Both will soon
be out of date, so the fold may carry them in the journal rather than write its row each time.
"""

from libc.stdint cimport INT64_MAX, INT64_MIN, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp

cimport cython

from wheelcron._engine.ledger cimport CRASHED, ERROR, OK, Record, record_at, size_of
from wheelcron._engine.persistence.journal cimport SavedProgress, progress_at, progress_size
from wheelcron._engine.slab cimport Buffer
from wheelcron._store.history.coding cimport key_of_name

cdef enum:
    LONGEST_PERIOD = 10_000  # ms

cdef struct Sighting:
    const char* id  # NULL in a free place
    const SavedProgress* progress
    const Record* success
    uint32_t id_size
    bint is_eventful  # it has ended, or had a run that did not succeed


cdef inline bint recurs(const Sighting* seen) noexcept:
    cdef const SavedProgress* last = seen.progress
    if seen.is_eventful or last == NULL or last.prev == INT64_MIN or last.due == INT64_MAX:
        return False
    return <uint64_t>last.due - <uint64_t>last.prev <= LONGEST_PERIOD


@cython.final
cdef class Sightings:
    """Takes (progress, records) for each row, in order. Raises ValueError if one is damaged."""

    cdef list rows
    cdef Sighting* table
    cdef size_t mask
    cdef Py_ssize_t seen
    cdef readonly Py_ssize_t recurring  # how many entries

    def __cinit__(self, list rows not None):
        cdef bytes progress, records
        cdef size_t index
        self.rows = rows
        self._resize(64)
        for progress, records in rows:
            if progress is None or records is None:
                raise ValueError("a row has no bytes")
            self._read_progress(progress)
            self._read_records(records)
        for index in range(self.mask + 1):
            self.recurring += recurs(self.table + index)

    def __dealloc__(self):
        free(self.table)

    def carried(self):
        """(progress, records): the last state and the last success of each entry that recurs."""
        cdef Buffer progress = Buffer(), records = Buffer()
        cdef const Sighting* seen
        cdef size_t index
        for index in range(self.mask + 1):
            seen = self.table + index
            if recurs(seen):
                progress.write(seen.progress, progress_size(seen.progress))
                if seen.success != NULL:
                    records.write(seen.success, size_of(seen.success))
        return progress.flush(), records.flush()

    def rest(self):
        """The rows, without the entries that recur."""
        if self.recurring == self.seen:
            return [(b"", b"")] * len(self.rows)
        return [(self._other_progress(a), self._other_records(b)) for a, b in self.rows]

    cdef int _read_progress(self, bytes chunk) except -1:
        cdef Py_ssize_t offset = 0
        cdef const SavedProgress* progress
        cdef Sighting* seen
        while offset < len(chunk):
            progress = progress_at(chunk, offset)
            offset += progress_size(progress)
            seen = self._add(<const char*>(progress + 1), progress.id_size)
            seen.progress = progress
            seen.is_eventful |= progress.ended != 0 or not progress.since
        return 0

    cdef int _read_records(self, bytes chunk) except -1:
        cdef Py_ssize_t offset = 0
        cdef const Record* record
        cdef Sighting* seen
        while offset < len(chunk):
            record = record_at(chunk, offset)
            offset += size_of(record)
            seen = self._add(<const char*>(record + 1), record.id_size)
            if record.outcome == OK:
                seen.success = record
            elif record.started or ERROR <= record.outcome <= CRASHED:
                seen.is_eventful = True
        return 0

    cdef bytes _other_progress(self, bytes chunk):
        cdef Buffer kept = Buffer()
        cdef Py_ssize_t offset = 0
        cdef const SavedProgress* progress
        while offset < len(chunk):
            progress = <const SavedProgress*>(<char*>chunk + offset)
            offset += progress_size(progress)
            if not recurs(self._find(<const char*>(progress + 1), progress.id_size)):
                kept.write(progress, progress_size(progress))
        return kept.flush()

    cdef bytes _other_records(self, bytes chunk):
        cdef Buffer kept = Buffer()
        cdef Py_ssize_t offset = 0
        cdef const Record* record
        while offset < len(chunk):
            record = <const Record*>(<char*>chunk + offset)
            offset += size_of(record)
            if not recurs(self._find(<const char*>(record + 1), record.id_size)):
                kept.write(record, size_of(record))
        return kept.flush()

    cdef Sighting* _find(self, const char* id, uint32_t size) noexcept:
        """Its place, or the free one where it belongs."""
        cdef size_t index = key_of_name(id, size, False)
        cdef Sighting* seen
        while True:
            seen = self.table + (index & self.mask)
            if seen.id == NULL or (seen.id_size == size and not memcmp(seen.id, id, size)):
                return seen
            index += 1

    cdef Sighting* _add(self, const char* id, uint32_t size) except NULL:
        if <size_t>self.seen * 2 > self.mask:
            self._resize(4 * (self.mask + 1))
        cdef Sighting* seen = self._find(id, size)
        if seen.id == NULL:
            seen.id, seen.id_size = id, size
            self.seen += 1
        return seen

    cdef int _resize(self, size_t size) except -1:
        cdef Sighting* old = self.table
        cdef size_t index, old_size = self.mask + 1 if old != NULL else 0
        cdef Sighting* new = <Sighting*>calloc(size, sizeof(Sighting))
        if new == NULL:
            raise MemoryError
        self.table, self.mask = new, size - 1
        for index in range(old_size):
            if old[index].id != NULL:
                self._find(old[index].id, old[index].id_size)[0] = old[index]
        free(old)
        return 0
