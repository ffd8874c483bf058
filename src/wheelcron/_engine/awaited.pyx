"""Finds the records that callers of `wait` are waiting for, with no Python object for the rest."""

from libc.stdint cimport int64_t, uint32_t

cimport cython

from wheelcron._engine.ledger cimport Record, record_at, size_of
from wheelcron._engine.persistence.journal cimport SavedRun, unpack_runs
from wheelcron._engine.slab cimport Buffer
from wheelcron._engine.table cimport MANUAL

from wheelcron._engine.ledger import rows

cdef enum:
    SLOTS = 16384


cdef inline uint32_t slot_of(const char* id, Py_ssize_t size) noexcept:
    cdef uint32_t code = 0x811C9DC5U  # FNV-1a
    cdef Py_ssize_t offset
    for offset in range(size):
        code = (code ^ <unsigned char>id[offset]) * 0x01000193U
    return (code ^ (code >> 16)) % <uint32_t>SLOTS


@cython.final
cdef class Awaited:
    """A set of keys, each (id, at, nonce)."""

    cdef readonly set keys
    cdef uint32_t counts[SLOTS]  # of the keys, by the hash of their ids

    def __cinit__(self):
        self.keys = set()

    def add(self, tuple key not None):
        id, _, _ = key
        self.counts[slot_of(<bytes?>id, len(id))] += key not in self.keys
        self.keys.add(key)

    def discard(self, tuple key not None):
        id, _, _ = key
        self.counts[slot_of(<bytes?>id, len(id))] -= key in self.keys
        self.keys.discard(key)

    def find(self, bytes chunk not None):
        """RunRows that end these occurrences, and those of stretches that may hold one."""
        cdef Buffer found = Buffer()
        cdef Py_ssize_t offset = 0
        cdef const Record* record
        cdef const char* id
        while offset < len(chunk):
            record = record_at(chunk, offset)
            offset += size_of(record)
            id = <const char*>(record + 1)
            if record.will_retry == 1 or not self.counts[slot_of(id, record.id_size)]:
                continue
            if record.count > 1 or (id[:record.id_size], record.at, record.nonce) in self.keys:
                found.write(record, size_of(record))
        return rows(found.flush())


def first_finish(bytes chunk not None):
    """When a chunk's oldest record was written, in µs."""
    return (<const Record*><char*>chunk).finished if len(chunk) >= <Py_ssize_t>sizeof(Record) else 0


def is_unfinished(bytes runs not None, int64_t at, int64_t nonce):
    """Whether an entry's stored runs hold this occurrence, and it lacks its last record."""
    runs = unpack_runs(runs)
    cdef Py_ssize_t offset = 2 + int.from_bytes(runs[:2], "little")
    cdef const SavedRun* run
    while offset < len(runs):
        run = <const SavedRun*>(<char*>runs + offset)
        offset += sizeof(SavedRun) + run.tail_size
        if run.kind <= MANUAL and run.at == at and run.nonce == nonce and run.attempt:
            return True
    return False
