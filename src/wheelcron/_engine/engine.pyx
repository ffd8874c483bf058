"""The engine, which does no I/O and reads no clock.

The table holds the entries, `Edits` changes them, the timers fire them, and `Runs` takes each run
to its outcome. With Redis or a store, an admission comes before the ready queue. A store also
brings persistence.
"""

from operator import attrgetter

from libc.stdint cimport int64_t, uint32_t

cimport cython

from wheelcron._engine.clock_steps cimport LEAST_CORRECTION
from wheelcron._engine.ledger cimport NOT_LOADED
from wheelcron._engine.table cimport *
from wheelcron._engine.wheel cimport Wheel

from wheelcron._engine.quarantine import Quarantine
from wheelcron._engine.streaks import streak_reason
from wheelcron._model.rows import DispatchedRun


cdef int pause_failing(Engine engine) except -1:
    """Applies `pause_after`. With a store, the entry only waits for the store's own pause."""
    cdef uint32_t index = engine.runs.failing
    engine.runs.failing = 0
    if not index or not is_live(entry_at(engine.table, index)):
        return 0
    id = engine.table.entries.name(index)
    reason = streak_reason(engine.table.last_runs.failures_of(index))
    if engine.persistence is not None:
        engine.pause_requests.append((id, entry_at(engine.table, index).since, reason))
        return engine.edits.set_aside(index, reason)
    engine.edits.pause(id, engine.runs.now, reason)
    return 0


@cython.final
cdef class Engine:
    now = property(attrgetter("runs.now"))
    firing = property(attrgetter("runs.firing"))
    stopping = property(attrgetter("runs.stopping"))

    def __cinit__(self, unpack, uint32_t tenant_limit=0):
        self.table, self.ledger = Table(unpack), Ledger()
        self.ready = ReadyQueue(self.table, tenant_limit)
        self.runs = Runs(self.table, self.ready, self.ledger)
        self.timers = Timers(self.runs)
        self.edits, self.calendars = Edits(self.timers), Calendars(self.timers)
        self.tenants, self.gates = Tenants(self.timers), Allowances(self.ready)
        self.pause_requests = []
        self.refill_requests, self.clock_steps = self.runs.refill_requests, []

    def use_store(self):
        """Call it before there are entries. Returns the persistence part."""
        if self.persistence is None:
            self.persistence = Persistence(self.timers)
            self.edits.stored = self.runs.counts.stored = True
            self.table.last_runs.counts_only = True
        return self.persistence

    def use_threads(self):
        """Plain jobs that need no process to themselves wait in the THREADED lane from now on."""
        self.runs.threaded = True

    # The clock, starting and stopping

    def set_time(self, int64_t now, int64_t steady):
        cdef Runs runs = self.runs
        cdef int64_t step = now - runs.now - (steady - runs.steady)
        if runs.now and (step > STALL or now < runs.now - STALL):
            self.clock_steps.append(step)
        if now < runs.now - LEAST_CORRECTION:
            if not runs.firing:
                self.timers.steps.note_gap(self.timers.advanced, runs.now)
            self.timers.steps.go_back(now, self.persistence is None)
            self.timers.advanced = min(self.timers.advanced, now)
            if self.persistence is not None:
                self.persistence.must_reload = True
        elif step > STALL and runs.firing:
            self.timers.steps.note_gap(runs.now, now)
        runs.now, runs.steady, self.table.steady = now, steady, steady

    def advance(self, Py_ssize_t budget):
        """Fires what is due, with about the effort of `budget` entries. Returns how many."""
        self.tenants.advance(budget)
        if self.persistence is None or not self.persistence.saving.sweep_from:
            self.calendars.advance(budget)
        if self.persistence is not None:
            return self.persistence.advance(budget)
        cdef uint32_t index
        cdef Py_ssize_t left = budget
        while left > 0 and (index := self.timers.steps.next_entry(self.runs.now, &left)):
            ran = self.timers.steps.spans_that_ran(index)
            self.edits.reopen(index, ran, self.timers.steps.back_to)
        return self.timers.advance(budget)

    def next_wake(self):
        """The wall time by which `advance` should be called, or None."""
        wake = self.timers.next_wake() if self.persistence is None else self.persistence.next_wake()
        wake = min(wake, self.tenants.next_wake(), self.calendars.next_wake())
        return None if wake == NEVER else wake

    def start(self):
        """Fires from now on."""
        if not (self.runs.firing or self.runs.stopping):
            self.runs.firing, self.ready.shut = True, False
            self.note_gap()

    def note_gap(self):
        """Nothing was firing until now."""
        self.timers.steps.note_gap(self.timers.advanced, self.runs.now)
        self.timers.missed_until = self.timers.advanced = self.runs.now

    def standby(self):
        """Starts no more runs, but for those that have a permit."""
        self.runs.firing, self.ready.shut, self.runs.recall = False, True, True
        if not self.runs.parked.size:
            self.runs.parked = Wheel()  # one that has been emptied sorts nothing more

    def stop(self):
        """Stands by for good. Call `cancel_waiting` once the last run has ended."""
        if not self.runs.stopping:
            self.standby()
            self.runs.stopping = True
            if self.persistence is None:  # a store keeps what is due for the next owner
                self.timers.stopped_at = self.runs.now

    def cancel_waiting(self, Py_ssize_t budget=NEVER):
        """Cancels about `budget` runs, unless a store keeps them. Returns whether more are left."""
        cdef uint32_t index, owner
        self.timers.settle_stop(&budget)
        cdef uint32_t end = self.table.runs.end if self.persistence is None else 0
        while budget > 0 and self.cancelled_to + 1 < end:
            index = self.cancelled_to = self.cancelled_to + 1
            budget -= 1
            if run_at(self.table, index).state not in (FREE, DISPATCHED):
                owner = run_at(self.table, index).entry
                self.runs.cancel(index, b"the scheduler stopped before it started")
                budget -= self.timers.tidy(owner)
        self.runs.tallies.go_on(budget, self.runs.now, True)
        return budget <= 0 or bool(self.runs.tallies.unfinished)

    # Runs, as the workers' side sees them

    @property
    def recall(self):
        """Whether runs that have not started should be given back, and aborted ones stopped."""
        return self.runs.recall

    @recall.setter
    def recall(self, bint recall):
        self.runs.recall = recall

    cpdef uint32_t take(self, int lane) except? 0:
        """The next run to start from a lane, or 0. It comes back by `finish` or `give_back`."""
        return self.runs.take(lane) if self.persistence is None else self.persistence.take(lane)

    def describe(self, uint32_t index):
        cdef Run* run = run_at(self.table, index)
        job = job_of(self.table, entry_at(self.table, run.entry)).spec
        entry = self.table.describe(run.entry)
        return DispatchedRun(run.at, run.nonce, run.attempt, self.abort_reason(index), job, entry)

    def identify(self, uint32_t index):
        """(entry's id, tenant, at, nonce, attempt) of a dispatched run, as its record will have."""
        cdef Run* run = run_at(self.table, index)
        id, tenant = self.table.entries.name(run.entry), self.table.tenants.name(run.tenant)
        return id.decode(), tenant.decode(), run.at, run.nonce, run.attempt

    cpdef int finish(
        self, uint32_t index, int outcome, int64_t started, int64_t finished, bytes text
    ) except -1:
        """Ends a dispatched run. `started` and `finished` are in µs."""
        if outcome == NOT_LOADED and self.persistence is not None:
            self.persistence.defer(index, started, finished, text)
            return pause_failing(self)
        self.record(index, outcome, started, finished, text)
        return self.runs.give_back(index)

    cpdef int record(
        self, uint32_t index, int outcome, int64_t started, int64_t finished, bytes text
    ) except -1:
        """As `finish`, but the run keeps its overlap and tenant slots until `give_back`."""
        if self.persistence is not None:
            self.persistence.record(index, outcome, started, finished, text)
        else:
            self.runs.record(index, outcome, started, finished, text, not self.runs.stopping)
        return pause_failing(self)

    cpdef int give_back(self, uint32_t index) except -1:
        """Takes back a dispatched run. With no record, it keeps its place and its tenant's turn."""
        return self.runs.give_back(index)

    def abort(self, uint32_t index, bytes reason not None):
        """Cancels a run. If it is dispatched, whoever has it must stop it: see `recall`."""
        cdef uint32_t owner = run_at(self.table, index).entry
        self.runs.withdraw(index, reason, True)
        self.runs.tidy(owner)

    def abort_reason(self, uint32_t index):
        """Empty unless the run must be stopped."""
        return self.runs.abort_reasons.get(index, b"")

    def quarantine(self, uint32_t index, int runs, int64_t length):
        """Isolates a dispatched run's entry, for at least so many harmless runs and so many ms."""
        cdef uint32_t owner = run_at(self.table, index).entry
        if earlier := self.runs.quarantines.get(owner):
            runs, length = max(runs, earlier.runs), max(length, earlier.length)
        self.runs.quarantines[owner] = Quarantine(runs, length, self.runs.now, self.runs.steady)
        entry_at(self.table, owner).flags |= QUARANTINED
