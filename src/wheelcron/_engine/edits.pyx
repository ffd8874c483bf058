"""The engine's part that adds, changes and removes entries.

An edit carries `at`, the time of the user's call. What was due by then still runs.
"""

from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.stdint cimport int64_t, uint32_t

cimport cython

from wheelcron._engine.calendars cimport bind, for_walk, unbind
from wheelcron._engine.clock_steps cimport second_of
from wheelcron._engine.marks cimport end_of_pause, is_paused, mark_pause, mark_resume, set_marks
from wheelcron._engine.recalling cimport cancel_excess
from wheelcron._engine.runs cimport Walk, count_setback
from wheelcron._engine.slab cimport Names, Shared
from wheelcron._engine.table cimport *
from wheelcron._engine.timers cimport ASKED
from wheelcron._model.rows cimport *
from wheelcron._schedule.recurrence.sharing cimport without_start
from wheelcron._schedule.timetable cimport Timetable

from wheelcron._model.marks import NO_MARKS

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


cdef int forget_overtaken(Edits edits, int64_t at) except -1:
    """Edits come in order, so from this one on none can reach back to those occurrences."""
    if at > edits.overtaken_until:
        edits.overtaken.clear()
    return 0


cdef bint has_work_of(Table table, Entry* entry, tuple row) except -1:
    """Whether a NewRow has the entry's tenant, job, options and arguments."""
    return (
        args_of(entry)[:tail_of(entry).args_size] == row[NEW_ARGUMENTS]
        and table.tenants.find(row[NEW_TENANT]) == entry.tenant
        and job_of(table, entry).spec == row[NEW_JOB]
        and policy_of(table, entry).spec == row[NEW_OPTIONS]
    )


cdef int recount(Edits edits, uint32_t index, int64_t at, bint has_same_times) except -1:
    """After `max_runs` has changed."""
    cdef Entry* entry = entry_at(edits.table, index)
    if not policy_of(edits.table, entry).max_runs:
        edits.runs.counts.drop(index)
    cancel_excess(edits.runs, index)
    if has_same_times:
        entry.since = at
        edits.timers.arm(index, edits.first_after(index, at))
        edits.runs.tidy(index)
    return 0


@cython.final
cdef class Edits:
    def __cinit__(self, Timers timers not None):
        self.table, self.runs, self.timers = timers.table, timers.runs, timers
        self.overtaken, self.overtaken_until = {}, NO_TIME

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
            self.runs.refill_requests.append((policy_of(table, entry).custom, NEVER))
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
        if not self.stored:  # in a store, it is also the version of the entry's timing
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
