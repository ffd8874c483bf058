"""Which runs wait, for what, and since when. It only reads the engine, so a run pays nothing."""

from heapq import nlargest

from cpython.bytearray cimport PyByteArray_AS_STRING
from libc.stdint cimport UINT64_MAX, int64_t, uint32_t, uint64_t
from libc.string cimport memcmp

cimport cython

from wheelcron._engine.engine cimport Engine
from wheelcron._engine.ledger cimport SKIPPED, Ledger, Record, size_of
from wheelcron._engine.table cimport *

from wheelcron._model.marks import SKIPPED_ON_REQUEST

cdef enum:
    OVERDUE = 1000  # ms; any burst waits for less
    TENANTS_FOLLOWED = 2000  # for each cause; and any more that have one in so many of all runs
    TENANTS_NAMED = 5

# A retry or a step of a walk does not know when it became free to start, so the survey notes when
# it first saw it waiting.
cdef struct Sighting:
    uint64_t mark  # tells the run from others that have had its index
    int64_t at  # steady ms


def waits_of(Engine engine not None, bytes id not None):
    """A WaitingRow for each waiting run of an entry, oldest first."""
    cdef uint32_t owner = engine.table.entries.find(id), index
    cdef list found = []
    cdef Run* run
    for index in runs_of(engine.table, owner) if owner else ():
        run = run_at(engine.table, index)
        if (cause := cause_of(engine, run)) is not None:
            wakes = engine.runs.wakes_at(index) if cause in ("retry", "delay") else 0
            found.append((id.decode(), run.at, run.nonce, run.attempt, wakes, cause))
    return found


def tenant_limit_of(Engine engine not None):
    """The scheduler's setting, or 0."""
    return engine.ready.limit


cdef str cause_of(Engine engine, Run* run):
    """One of CAUSES in _model/waiting.py, or None if it is not waiting."""
    if run.state == QUEUED:
        if run.flags & HAS_SLOT:
            return "worker"
        return engine.tenants._cause(run.line) if engine.runs.firing else "start"
    if run.state == DISPATCHED:
        return None if run.flags & (STARTED | ENDED | RETRYING) else "worker"
    if run.state == HELD:
        return "overlap"
    if run.state == UNSAVED:
        return "store"
    if run.state == PARKED:
        return "job" if run.entry in engine.runs.aside else "start"
    if run.state != DELAYED and run.state != AWAITING_PERMIT:
        return None
    cdef bint is_singleton = policy_of(engine.table, entry_at(engine.table, run.entry)).singleton
    cdef str gatekeeper = "claim" if is_singleton and engine.persistence is None else "store"
    if run.state == AWAITING_PERMIT:
        return gatekeeper
    if run.flags & UNLOADED:
        return "job"
    if is_retry(run):
        return "retry"
    if run.kind == REGULAR and not (is_singleton and engine.runs.now > due_of(engine, run)):
        return "delay"
    return gatekeeper


cdef int64_t due_of(Engine engine, Run* run) except? -1:
    """When a first attempt that is no walk's was free to start."""
    cdef Entry* entry = entry_at(engine.table, run.entry)
    cdef int64_t due = run.at
    if run.kind == REGULAR and policy_of(engine.table, entry).jitter:
        due += engine.runs.places.delay_of(run)
    if due < entry.since and run.at == timetable_of(engine.table, entry).instant:
        return entry.since  # a one-shot that was past already when it was added
    return due


cdef void* item_of(bytearray items, uint32_t index, Py_ssize_t size) except NULL:
    """The array grows with zeros as far as it must."""
    cdef Py_ssize_t lacking = (<Py_ssize_t>index + 1) * size - len(items)
    if lacking > 0:
        items.extend(bytes(lacking + 4096))
    return PyByteArray_AS_STRING(items) + index * size


@cython.final
@cython.no_gc
cdef class Overdue:
    """Some overdue runs, and the oldest of them. Names are copied, since a run may go."""

    cdef int64_t runs, waited
    cdef bytes tenant, id, throttle

    cdef int add(self, Table table, Run* run, int64_t waited) except -1:
        cdef Entry* entry
        self.runs += 1
        if waited > self.waited:
            entry = entry_at(table, run.entry)
            self.waited, self.id = waited, table.entries.name(run.entry)
            self.tenant = table.tenants.name(entry.tenant)
            self.throttle = policy_of(table, entry).throttle or b""
        return 0

    def row(self):
        names = self.tenant.decode(), self.id.decode(), self.throttle.decode()
        return self.runs, self.waited, *names


@cython.final
cdef class OverdueSurvey:
    """Goes through every run, a slice at a time.

    `found` is from the last whole pass. For each cause it has an OverdueRow of all its runs, and
    then those of the tenants that have most.
    """

    cdef Engine engine
    cdef uint32_t cursor  # 0 between passes
    cdef dict totals, tenants  # by cause; `tenants` then by tenant
    cdef dict unfollowed  # by cause: an array of how many runs each other tenant has
    cdef bytearray sightings  # by run, only as long as it need be
    cdef readonly dict found

    def __cinit__(self, Engine engine not None):
        self.engine, self.found, self.sightings = engine, {}, bytearray()

    @property
    def is_under_way(self):
        return self.cursor != 0

    def begin(self):
        self.cursor, self.totals, self.tenants, self.unfollowed = 1, {}, {}, {}
        if not self.engine.table.runs.used:
            self.sightings.clear()
            self._conclude()

    def advance(self, Py_ssize_t budget):
        """Looks at so many runs. Free stretches of the slab cost next to nothing."""
        cdef Table table = self.engine.table
        while self.cursor and budget > 0:
            if self.cursor >= table.runs.end:
                self._conclude()
            elif table.runs.groups[self.cursor >> 6].free == UINT64_MAX:
                self.cursor = (self.cursor | 63) + 1
            else:
                if not table.runs.groups[self.cursor >> 6].free >> (self.cursor & 63) & 1:
                    self._look_at(self.cursor)
                    budget -= 1
                self.cursor += 1

    cdef int _look_at(self, uint32_t index) except -1:
        cdef Engine engine = self.engine
        cdef Run* run = run_at(engine.table, index)
        if run.at > engine.runs.now - OVERDUE:
            return 0
        cdef str cause = cause_of(engine, run)
        if cause is None or cause == "retry" or cause == "delay":
            return 0
        cdef int64_t waited
        if is_retry(run) or is_walk(run.kind):
            waited = engine.runs.steady - self._first_seen(index, run)
        else:
            waited = engine.runs.now - due_of(engine, run)
        if waited < OVERDUE:
            return 0
        if cause not in self.totals:
            self.totals[cause], self.tenants[cause] = Overdue(), {}
            self.unfollowed[cause] = bytearray()
        (<Overdue>self.totals[cause]).add(engine.table, run, waited)
        cdef dict tenants = self.tenants[cause]
        cdef uint32_t tenant = entry_at(engine.table, run.entry).tenant
        cdef Overdue own = tenants.get(tenant)
        cdef uint32_t* earlier
        if own is None:
            earlier = <uint32_t*>item_of(self.unfollowed[cause], tenant, sizeof(uint32_t))
            if len(tenants) >= TENANTS_FOLLOWED:
                if earlier[0] <= engine.table.runs.used // TENANTS_FOLLOWED:
                    earlier[0] += 1
                    return 0
            own = tenants[tenant] = Overdue()
            own.runs = earlier[0]
        return own.add(engine.table, run, waited)

    cdef int64_t _first_seen(self, uint32_t index, Run* run) except? -1:
        cdef Sighting* seen = <Sighting*>item_of(self.sightings, index, sizeof(Sighting))
        cdef uint64_t mark = <uint64_t>run.entry << 32 | <uint64_t>run.attempt << 8 | run.snoozes
        mark ^= <uint64_t>(run.at + run.nonce) * 0x9E3779B97F4A7C15ULL
        if seen.mark != mark:
            seen[0] = Sighting(mark, self.engine.runs.steady)
        return seen.at

    cdef int _conclude(self) except -1:
        cdef dict found = {}
        for cause, total in self.totals.items():
            most = nlargest(TENANTS_NAMED, self.tenants[cause].values(), runs_in)
            found[cause] = [overdue.row() for overdue in (total, *most)]
        self.found, self.cursor = found, 0
        self.totals = self.tenants = self.unfollowed = None
        return 0


def runs_in(Overdue overdue):
    return overdue.runs


@cython.final
cdef class RequestedSkips:
    """Counts the occurrences that `skip` dropped. Unlike other skips, they are no loss."""

    cdef Ledger ledger
    cdef int64_t skipped
    cdef readonly int64_t count

    def __cinit__(self, Engine engine not None):
        self.ledger = engine.ledger

    def note(self, bytes chunk not None):
        """Takes the ledger's latest chunk, and reads it only if it has a skip."""
        if self.skipped == self.ledger.totals[<int>SKIPPED]:
            return
        self.skipped = self.ledger.totals[<int>SKIPPED]
        cdef bytes reason = SKIPPED_ON_REQUEST
        cdef const char* place = chunk
        cdef const char* end = place + len(chunk)
        cdef const Record* record
        while place < end:
            record = <const Record*>place
            place += size_of(record)
            if record.outcome == SKIPPED and record.text_size == len(reason):
                if not memcmp(place - record.text_size, <char*>reason, record.text_size):
                    self.count += record.count
