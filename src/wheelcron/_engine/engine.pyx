"""The engine, which does no I/O and reads no clock.

The table holds the entries, the timers fire them, and `Runs` takes each run to its outcome. With
Redis or a store, an admission comes before the ready queue. A store also brings persistence.
"""

from operator import attrgetter

from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.stdint cimport int64_t, uint32_t

cimport cython

from wheelcron._engine.calendars cimport bind, for_walk, unbind
from wheelcron._engine.clock_steps cimport LEAST_CORRECTION, second_of
from wheelcron._engine.ledger cimport NOT_LOADED
from wheelcron._engine.marks cimport end_of_pause, is_paused, mark_pause, mark_resume, set_marks
from wheelcron._engine.recalling cimport cancel_excess
from wheelcron._engine.runs cimport Walk, count_setback
from wheelcron._engine.slab cimport Names, Shared
from wheelcron._engine.table cimport *
from wheelcron._engine.timers cimport ASKED
from wheelcron._engine.wheel cimport Wheel
from wheelcron._model.rows cimport *
from wheelcron._schedule.recurrence.sharing cimport without_start
from wheelcron._schedule.timetable cimport Timetable

from wheelcron._engine.quarantine import Quarantine
from wheelcron._engine.streaks import streak_reason
from wheelcron._model.marks import NO_MARKS
from wheelcron._model.rows import DispatchedRun

cdef enum:
    GUESSES = 1 << 18

# By the hash of a packed schedule, where its timetable was last found. A guess is always checked.
cdef uint32_t guesses[GUESSES]


cdef inline uint32_t* guess_for(tuple row) except NULL:
    return &guesses[hash(row[NEW_SCHEDULE]) & (GUESSES - 1)]


cdef inline int fetch_bucket(Names names, name) except -1:
    prefetch(&names.buckets[hash(name) & names.mask])
    return 0


cdef inline void fetch_object(PyObject* start) noexcept:
    prefetch(start)
    prefetch(<char*>start + 64)
    prefetch(<char*>start + 128)


cdef int forget_overtaken(Engine engine, int64_t at) except -1:
    """Edits come in order, so from this one on none can reach back to those occurrences."""
    if at > engine.overtaken_until:
        engine.overtaken.clear()
    return 0


cdef bint has_work_of(Table table, Entry* entry, tuple row) except -1:
    """Whether a NewRow has the entry's tenant, job, options and arguments."""
    return (
        args_of(entry)[:tail_of(entry).args_size] == row[NEW_ARGUMENTS]
        and table.tenants.find(row[NEW_TENANT]) == entry.tenant
        and job_of(table, entry).spec == row[NEW_JOB]
        and policy_of(table, entry).spec == row[NEW_OPTIONS]
    )


cdef int recount(Engine engine, uint32_t index, int64_t at, bint has_same_times) except -1:
    """After `max_runs` has changed."""
    cdef Entry* entry = entry_at(engine.table, index)
    if not policy_of(engine.table, entry).max_runs:
        engine.runs.counts.drop(index)
    cancel_excess(engine.runs, index)
    if has_same_times:
        entry.since = at
        engine.timers.arm(index, engine.first_after(index, at))
        engine.runs.tidy(index)
    return 0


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
        return engine.set_aside(index, reason)
    engine.pause(id, engine.runs.now, reason)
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
        self.calendars = Calendars(self.timers)
        self.tenants, self.gates = Tenants(self.timers), Allowances(self.ready)
        self.pause_requests = []
        self.refill_requests, self.clock_steps = self.runs.refill_requests, []
        self.overtaken, self.overtaken_until = {}, NO_TIME

    def use_store(self):
        """Call it before there are entries. Returns the persistence part."""
        if self.persistence is None:
            self.persistence = Persistence(self.timers)
            self.runs.counts.stored = True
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
            self.reopen(index, self.timers.steps.spans_that_ran(index), self.timers.steps.back_to)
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

    # Edits. Each carries `at`, the time of the user's call.

    cpdef Py_ssize_t put(self, tuple row, bint keeps_anchor=False) except -1:
        """Adds or replaces an entry from a NewRow. Returns the effort that it took."""
        # Unpacking may fail, so it comes before any change.
        cdef int64_t own_start = NO_TIME
        cdef bytes packed = without_start(row[NEW_SCHEDULE], &own_start)
        cdef uint32_t held = self.table.timetables.acquire(packed)
        cdef Timetable timetable = <Timetable>self.table.timetables.objects[held]
        cdef uint32_t index = self.open(row[NEW_ID])
        cdef Entry* entry = entry_at(self.table, index)
        cdef int64_t at = row[NEW_AT], due
        cdef bint same = False, is_new = entry.flags & REMOVED, recounts = False
        cdef Policy old, policy
        if self.overtaken:
            forget_overtaken(self, at)
            entry.prev = max(entry.prev, <int64_t>self.overtaken.pop(row[NEW_ID], NO_TIME))
        if not entry.flags & REMOVED:
            old, policy = policy_of(self.table, entry), Policy(row[NEW_OPTIONS])
            same = timetable.same_times(timetable_of(self.table, entry))
            same &= (old.start, old.end, old.custom) == (policy.start, policy.end, policy.custom)
            same &= old.calendar == policy.calendar
            if own_start != NO_TIME:
                same &= own_start == entry.anchor
            elif timetable.anchored and policy.start == NO_TIME:
                same &= old.singleton == policy.singleton  # which sets the anchor
            if not (same and held == entry.timetable and has_work_of(self.table, entry, row)):
                self.table.note_edit(index)
            recounts = old.max_runs != policy.max_runs
            if recounts or not same:
                self.timers.settle(index, at)
        elif index < len(self.table.edit_counts):
            self.table.edit_counts[index] = 0
        self.table.timetables.release(entry.timetable)
        entry.timetable = held
        self.set_work(index, row[NEW_TENANT], row[NEW_JOB], row[NEW_OPTIONS], row[NEW_ARGUMENTS])
        if same and policy.calendar is not None:
            bind(self.table, index)
        cdef Py_ssize_t effort = effort_of(self.table, index) + entry.run_count // 4
        if is_new and (self.runs.counts.ended or self.runs.counts.ended_earlier):
            self.runs.counts.begin(index)
        elif recounts:
            recount(self, index, at, same)
        if not same:
            policy = policy_of(self.table, entry)
            entry.since = at
            entry.flags &= ~BEHIND
            if not (keeps_anchor and timetable.anchored):
                entry.anchor = timetable.anchor_ms(at, policy.start)
            if policy.custom:
                entry.anchor = ASKED
            elif own_start != NO_TIME:
                entry.anchor = own_start
            elif policy.singleton and policy.start == NO_TIME:
                entry.anchor = 0  # so that replicas agree
            if policy.calendar is not None and bind(self.table, index):
                timetable = timetable_of(self.table, entry)
                effort += 2 + timetable.cost // 10
            due = timetable.first_due_ms(max(at, entry.prev), entry.anchor, policy.start, NEVER)
            if due == entry.prev:  # a one-shot that has run
                due = NEVER
            elif due < at - STALL:
                entry.flags |= BEHIND
            self.timers.arm(index, due)
            self.runs.tidy(index)
        return effort + self.runs.tallies.take_effort()

    def put_all(self, tuple rows, Py_ssize_t budget):
        """As `put` for each, until about `budget` of effort is spent. Returns how many it put.

        A put waits on memory for half its time, mostly to find its timetable. So this guesses the
        timetable, and fetches ahead in steps, each of which follows what the last one fetched.
        """
        cdef Shared shared = self.table.timetables
        cdef Py_ssize_t place, count = len(rows)
        cdef uint32_t guess
        for place in range(count):
            if budget <= 0:
                return place
            if place + 12 < count:
                row = <tuple?>rows[place + 12]
                fetch_bucket(self.table.entries, row[NEW_ID])
                fetch_bucket(self.table.tenants, row[NEW_TENANT])
                prefetch(guess_for(row))
            if place + 8 < count and (guess := guess_for(rows[place + 8])[0]) < len(shared.keys):
                prefetch(PySequence_Fast_ITEMS(shared.keys) + guess)
                prefetch(PySequence_Fast_ITEMS(shared.objects) + guess)
                prefetch(<uint32_t*>shared.users.items + guess)
            if place + 4 < count and (guess := guess_for(rows[place + 4])[0]) < len(shared.keys):
                fetch_object(PySequence_Fast_ITEMS(shared.keys)[guess])
                fetch_object(PySequence_Fast_ITEMS(shared.objects)[guess])
            row = <tuple?>rows[place]
            guess = guess_for(row)[0]
            if guess < len(shared.keys) and shared.keys[guess] == row[NEW_SCHEDULE]:
                shared.last_key, shared.last_index = row[NEW_SCHEDULE], guess
            budget -= self.put(row)
            guess_for(row)[0] = shared.last_index
        return count

    def remove(self, bytes id, int64_t at):
        cdef uint32_t index = self.table.find(id)
        if self.runs.counts.ended or self.runs.counts.ended_earlier:
            self.runs.counts.forget(id)
        if index:
            self.halt(index, at, REMOVED)
            forget_overtaken(self, at)
            prev = entry_at(self.table, index).prev
            if at < prev <= self.runs.now:
                self.overtaken[id] = prev
                self.overtaken_until = max(self.overtaken_until, prev)
            self.runs.tidy(index)
        return index != 0

    def pause(self, bytes id, int64_t at, str reason="", int64_t until=NEVER):
        cdef uint32_t index = self.table.find(id)
        cdef Entry* entry = entry_at(self.table, index)
        if not index:
            return False
        cdef bint goes_on = is_paused(self.table, index, at)
        if not goes_on:
            self.halt(index, at, PAUSED)
        if reason:
            self.table.pause_reasons[index] = reason
        cdef int64_t ends = NEVER if entry.flags & PAUSED else end_of_pause(self.table, index)
        if not goes_on or until != ends:
            self.table.note_edit(index)
            mark_pause(self.table, index, at, until, goes_on)
            entry.flags = entry.flags | PAUSED if until == NEVER else entry.flags & ~PAUSED
            entry.since = at
            self.timers.arm(index, NEVER if until == NEVER else self.first_after(index, at))
            self.runs.tidy(index)
        return True

    def set_marks(self, bytes id, tuple marks):
        """With no store, for a change of an entry's skips."""
        cdef uint32_t index = self.table.find(id)
        if index and marks != self.table.marks.get(index, NO_MARKS):
            self.table.note_edit(index)
            set_marks(self.table, index, marks)

    def forget_ended(self, bytes tenant):
        """With no store: a tenant's entries are being removed, and so are their counts."""
        self.runs.counts.forget_tenant(tenant)

    def set_failures(self, bytes id, int count):
        """So many of an entry's last occurrences have failed, as its store remembers."""
        cdef uint32_t index = self.table.find(id)
        if index:
            self.table.last_runs.set_failures(index, count)

    def resume(self, bytes id, int64_t at):
        cdef uint32_t index = self.table.find(id)
        cdef Entry* entry = entry_at(self.table, index)
        if index and is_paused(self.table, index, at):
            mark_resume(self.table, index, at)
            self.table.note_edit(index)
            entry.flags &= ~PAUSED
            entry.since = at
            if policy_of(self.table, entry).calendar is not None:
                bind(self.table, index)
            self.table.pause_reasons.pop(index, None)
            self.timers.arm(index, self.first_after(index, at))
            self.runs.tidy(index)
        return index != 0

    def run_now(self, bytes id, int64_t at, int64_t nonce):
        cdef uint32_t index = self.table.find(id)
        if index:
            self.runs.offer(index, MANUAL, at, nonce, None)
        return index != 0

    def backfill(self, bytes id, int64_t after, int64_t until, Timetable timetable=None):
        """Walks the occurrences in after < t <= until: the entry's, or those of `timetable`."""
        cdef uint32_t index = self.table.find(id)
        if not index:
            return False
        cdef Entry* entry = entry_at(self.table, index)
        cdef Policy policy = policy_of(self.table, entry)
        cdef Walk walk = Walk()
        walk.timetable = timetable_of(self.table, entry) if timetable is None else timetable
        if policy.calendar is not None:
            walk.timetable = for_walk(self.table, index, walk.timetable, BACKFILL, after)
        walk.anchor, walk.until = entry.anchor, min(until, policy.end)
        first = walk.timetable.next_due_ms(after, walk.anchor, policy.start, walk.until)
        if first != NEVER:
            self.runs.offer(index, BACKFILL, first, 0, walk)
        return True

    def refill(self, bytes id, int64_t token, bytes packed, int64_t ask_at):
        """Answers a refill request with the coming times of a custom schedule."""
        cdef uint32_t index = self.table.find(id)
        cdef Entry* entry = entry_at(self.table, index)
        if not index or policy_of(self.table, entry).custom != token:
            return
        cdef uint32_t held = self.table.timetables.acquire(packed)
        self.table.timetables.release(entry.timetable)
        entry.timetable, entry.anchor = held, ask_at
        cdef int64_t due = entry.next
        if due == NEVER:
            due = self.first_after(index, entry.since)
        if due < self.runs.now - STALL:
            entry.flags |= BEHIND
        self.timers.arm(index, due)
        self.runs.tidy(index)

    cdef int set_aside(self, uint32_t index, str cause) except -1:
        """It neither fires nor runs until its next edit comes from the store."""
        self.runs.aside[index] = cause
        self.timers.arm(index, entry_at(self.table, index).next)
        for run in runs_of(self.table, index):
            if run_at(self.table, run).state in (QUEUED, UNSAVED):
                self.runs.loosen(run)
                self.runs.move_on(run)
                self.runs.touch(index)
        return 0

    cdef uint32_t open(self, bytes id) except 0:
        """Finds an entry or makes one. A new one counts as removed until `set_work`."""
        cdef uint32_t index = self.table.entries.find(id)
        cdef Entry* entry
        if not index:
            index = self.table.entries.add(id, sizeof(Tail))
            entry = entry_at(self.table, index)
            entry.flags, entry.next, entry.prev = REMOVED, NEVER, NO_TIME
            tail_of(entry).born = second_of(self.runs.now)
        return index

    cdef int set_work(
        self, uint32_t index, bytes tenant, job_spec, options, bytes arguments
    ) except -1:
        cdef Table table = self.table
        cdef Entry* entry = entry_at(table, index)
        cdef uint32_t job = table.jobs.acquire(job_spec), policy = table.policies.acquire(options)
        cdef uint32_t old_tenant = entry.tenant, old_policy = entry.policy, run
        cdef Run* waiting
        if tenant_at(table, old_tenant).flags & HAS_SPANS and entry.next <= self.runs.now:
            if table.tenants.find(tenant) != old_tenant:  # its suspended time is not made up
                if policy_of(table, entry).calendar is not None:
                    bind(table, index)
                self.timers.settle(index, self.runs.now)
                unbind(table, index)  # the caller binds it by its new options
        if old_policy and old_policy != policy and policy_of(table, entry).custom:
            self.refill_requests.append((policy_of(table, entry).custom, NEVER))
        table.jobs.release(entry.job)
        table.policies.release(old_policy)
        entry.job, entry.policy = job, policy
        entry.flags &= ~(REMOVED | HANDED_OVER)
        table.set_args(index, arguments)
        if not entry.runs:
            return table.join(index, tenant)
        cdef list runs = runs_of(table, index)
        for run in runs:
            count_setback(table, run_at(table, run), -1)
        table.join(index, tenant)
        for run in runs:
            count_setback(table, run_at(table, run), 1)
        for run in runs:
            waiting = run_at(table, run)
            if waiting.state == DELAYED and waiting.flags & JITTERED and not is_retry(waiting):
                # The edit may bring `end` or the next occurrence nearer, so its jitter is set anew.
                waiting.flags &= ~JITTERED
                self.runs.delays.insert(run, self.runs.steady)
            elif old_tenant != entry.tenant or old_policy != policy:
                if waiting.state in (HELD, QUEUED) and not waiting.flags & HAS_SLOT:
                    self.runs.loosen(run)
                    self.runs.move_on(run)
        return 0

    cdef int reopen(self, uint32_t index, list ran, int64_t now) except -1:
        """Brings an entry back to `now`. The occurrences in `ran` have run, and stay passed."""
        cdef Entry* entry = entry_at(self.table, index)
        cdef tuple spans = self.timers.steps.spans_to_pass(index, ran, self.runs.walks, now)
        # If all from now to `prev` have run, `prev` says so by itself.
        if [(max(first, now), last) for first, last in spans] != [(now, entry.prev)]:
            self.timers.steps.remember(index, spans)
            if entry.prev > self.runs.now:
                entry.prev = NO_TIME
        cdef int64_t after = max(now - 1, entry.since) if entry.since <= self.runs.now else now - 1
        if self.persistence is None:  # in a store, it is also the version of the entry's timing
            entry.since = min(entry.since, now)
        self.runs.touch(index)
        if policy_of(self.table, entry).custom:
            entry.since, entry.anchor = after, 0  # so that it asks for its times afresh
            return self.timers.arm(index, NEVER)
        return self.timers.arm(index, min(entry.next, self.first_after(index, after)))

    cdef int64_t first_after(self, uint32_t index, int64_t after) noexcept:
        cdef Entry* entry = entry_at(self.table, index)
        cdef int64_t start = policy_of(self.table, entry).start
        # Counting from `prev` keeps a clock that stepped back from repeating an occurrence.
        after = max(after, entry.prev)
        return timetable_of(self.table, entry).next_due_ms(after, entry.anchor, start, NEVER)

    cdef int halt(self, uint32_t index, int64_t at, int flag) except -1:
        """Pauses or removes an entry."""
        cdef Entry* entry = entry_at(self.table, index)
        self.timers.settle(index, at)
        if self.table.pause_reasons:
            self.table.pause_reasons.pop(index, None)
        entry.flags |= flag
        entry.since = at
        if flag == REMOVED:
            entry.flags &= ~PAUSED
            entry.since = 0
            self.table.leave(index)
            if marking_of(self.table, index) or policy_of(self.table, entry).max_runs:
                set_marks(self.table, index, tuple(NO_MARKS))
                self.runs.counts.drop(index)
            self.table.last_runs.forget(index)
        self.timers.arm(index, NEVER)
        self.runs.touch(index)
        reason = b"its entry was removed" if flag == REMOVED else b"its entry was paused"
        for run in runs_of(self.table, index):
            self.runs.withdraw(run, reason, False)
        return 0
