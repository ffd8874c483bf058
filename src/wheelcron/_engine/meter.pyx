"""Adds up each tenant's usage from run records."""

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memset

cimport cython

from wheelcron._engine.ledger cimport OUTCOMES, Record, record_at, size_of
from wheelcron._engine.slab cimport Buffer, Name, Names

cdef struct MeterReading:
    Name tenant
    int64_t worker_time  # µs
    int64_t outcomes[<int>OUTCOMES]


def names_in(Names names not None, uint32_t first, uint32_t count):
    """The names at so many places from `first` on. A free place has the empty name."""
    return [names.name(index) for index in range(max(first, 1), min(first + count, names.end))]


@cython.final
cdef class Meter:
    cdef readonly Names tenants

    def __cinit__(self):
        self.tenants = Names(sizeof(MeterReading))

    def add(self, bytes chunk not None):
        """Counts a chunk of records. Those of entries with no tenant cost next to nothing."""
        cdef Py_ssize_t offset = 0
        cdef const Record* record
        cdef MeterReading* reading
        cdef uint32_t index
        while offset < len(chunk):
            record = record_at(chunk, offset)
            offset += size_of(record)
            if not record.tenant_size:
                continue
            name = PyBytes_FromStringAndSize(
                <const char*>(record + 1) + record.id_size, record.tenant_size
            )
            index = self.tenants.find(name) or self.tenants.add(name)
            reading = <MeterReading*>self.tenants.items + index
            reading.outcomes[record.outcome] += record.count
            if record.started:
                reading.worker_time += max(record.finished - record.started, 0)

    def usage_of(self, bytes tenant not None):
        """A UsageRow."""
        cdef MeterReading* reading = <MeterReading*>self.tenants.items + self.tenants.find(tenant)
        if not self.tenants.used:
            return tenant, (0,) * <int>OUTCOMES, 0
        outcomes = tuple([reading.outcomes[outcome] for outcome in range(<int>OUTCOMES)])
        return tenant, outcomes, reading.worker_time

    def __len__(self):
        return self.tenants.used

    def records(self):
        """A chunk that adds up to the same, with a record for each outcome of each tenant."""
        cdef Buffer chunk = Buffer()
        cdef Record record
        cdef MeterReading* reading
        cdef uint32_t index
        memset(&record, 0, sizeof(record))
        record.started = 1
        for index in range(1, self.tenants.end):
            reading = <MeterReading*>self.tenants.items + index
            record.tenant_size, record.finished = reading.tenant.size, 1 + reading.worker_time
            for outcome in range(<int>OUTCOMES):
                if reading.outcomes[outcome]:
                    record.outcome, record.count = outcome, reading.outcomes[outcome]
                    chunk.write(&record, sizeof(record))
                    chunk.write(reading.tenant.text, reading.tenant.size)
                    record.finished = 1
        return chunk.flush()

    def rows(self):
        """A UsageRow for each tenant, in order of name."""
        return [self.usage_of(name) for name in sorted(names_in(self.tenants, 1, self.tenants.end))]
