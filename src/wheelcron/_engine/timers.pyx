"""Fires entries: the occurrences that come due, and what misfire and overlap make of each.

An entry's `next` is its first occurrence that has neither a run nor a record. Whatever moves it
accounts for every occurrence that it passes.
"""

from libc.stdint cimport int64_t, uint32_t

cimport cython

from wheelcron._engine.counts cimport last_of_first
from wheelcron._engine.ledger cimport CANCELLED, MISSED, SKIPPED
from wheelcron._engine.marks cimport end_of_pause, next_skip
from wheelcron._engine.places cimport is_spread
from wheelcron._engine.runs cimport Walk
from wheelcron._engine.table cimport *
from wheelcron._schedule.timetable cimport Timetable

from wheelcron._engine.runs import REPLACED
from wheelcron._engine.suspensions import SUSPENDED_REASON
from wheelcron._model.marks import SKIPPED_ON_REQUEST

cdef bytes LATER_ONE_RUNS = b"nothing was firing, and a later one runs"


cdef class Brake:
    """Stands between the wheel and `come_due`, and may put an entry off."""

    cdef int fire(self, uint32_t index) except -1:
        raise NotImplementedError

    cdef void forget(self, uint32_t index) noexcept:
        """The entry is being armed anew, so it is put off no longer."""


@cython.final
cdef class Timers:
    def __cinit__(self, Runs runs):
        self.runs, self.table = runs, runs.table
        self.wheel, self.steps = Wheel(), ClockSteps(runs.table)
        self.suspensions = Suspensions(runs.table)
        self.missed_until = self.stopped_at = NO_TIME
        runs.counts.go_on = self.go_on

    def go_on(self, uint32_t index):
        """Arms an entry that has a run to spend again. Until now it had no occurrences."""
        cdef Entry* entry = entry_at(self.table, index)
        cdef int64_t after = max(self.runs.now - 1, entry.since, entry.prev)
        cdef int64_t start = policy_of(self.table, entry).start
        if entry.next == NEVER:
            timetable = timetable_of(self.table, entry)
            self.arm(index, timetable.next_due_ms(after, entry.anchor, start, NEVER))

    cdef Py_ssize_t advance(self, Py_ssize_t budget) except -1:
        cdef Runs runs = self.runs
        cdef Py_ssize_t fired = 0, left = budget
        cdef int64_t index
        runs.tallies.go_on(budget, runs.now, runs.stopping)
        self.settle_stop(&budget)
        if not runs.firing:
            return 0
        self.notice_stall()
        self.advanced = runs.now
        while (index := runs.delays.pop(runs.steady, &left)) >= 0:
            left -= effort_of(self.table, run_at(self.table, index).entry) - 1
            runs.move_on(index)
        # The runs that waited for the start go first, in the order of their due times.
        while runs.parked.size and (index := runs.parked.pop(NEVER, &budget)) >= 0:
            budget -= effort_of(self.table, run_at(self.table, index).entry) - 1
            runs.move_on(index)
        while self.suspensions.waking and (index := self.suspensions.next_awake(&left)):
            self.arm(index, entry_at(self.table, index).next)
        while (index := self.wheel.pop(runs.now, &budget)) >= 0:
            if self.brake is None:
                self.come_due(index, runs.now, False)
            else:
                self.brake.fire(index)
            budget -= self.tidy(index)
            fired += 1
        return fired

    cdef int64_t next_wake(self) except? -1:
        cdef Runs runs = self.runs
        cdef int64_t wake = self.wheel.next_wake(), delay = runs.delays.next_wake()
        if self.steps.cursor or runs.tallies.unfinished or (runs.firing and runs.parked.size):
            return min(wake, runs.now)
        if not runs.firing:
            return wake if wake <= self.stopped_at else NEVER
        if self.suspensions.waking:
            return min(wake, runs.now)
        return wake if delay == NEVER else min(wake, runs.now + delay - runs.steady)

    cdef int settle_stop(self, Py_ssize_t* budget) except -1:
        cdef int64_t index, until = self.stopped_at
        while until != NO_TIME and (index := self.wheel.pop(until, budget)) >= 0:
            self.come_due(index, until, True)
            budget[0] -= self.tidy(index)
        return 0

    cdef Py_ssize_t tidy(self, uint32_t index) except -1:
        """After an entry has fired. Returns the effort that it took beyond a plain entry's."""
        cdef Py_ssize_t effort = effort_of(self.table, index) - 1 + self.runs.tallies.take_effort()
        self.runs.tidy(index)
        return effort

    cdef void notice_stall(self) noexcept:
        if self.runs.now - STALL > max(self.wheel.next_wake(), self.advanced):
            self.missed_until = self.runs.now
        self.missed_until = min(self.missed_until, self.runs.now)

    cdef int arm(self, uint32_t index, int64_t due) except -1:
        cdef Entry* entry = entry_at(self.table, index)
        cdef Policy policy = policy_of(self.table, entry)
        if self.brake is not None:
            self.brake.forget(index)
        cdef int64_t resumes = NO_TIME
        cdef bint is_idle = entry.flags & (PAUSED | REMOVED)
        if is_watched(self.table, index):
            resumes = pass_pause(self, index, &due)
        if entry.flags & RAN_AHEAD:
            due = self.steps.pass_over(index, due)
        if policy.end < due < NEVER and policy.custom:
            entry.anchor = NEVER
        if policy.max_runs and remaining_of(self.table, index) <= 0:
            is_idle = True
        entry.next = NEVER if due > policy.end or is_idle else due
        if entry.next > self.runs.now:
            entry.flags &= ~HELD_UP
        if entry.next == NEVER:
            self.wheel.cancel(index)
            entry.flags &= ~BEHIND
            if resumes != NO_TIME:  # it stays until then, since `resume` may bring times back
                self.table.waiting_out.add(index)
                return self.wheel.insert(index, resumes)
        elif len(self.runs.aside) and index in self.runs.aside:
            self.wheel.cancel(index)
            entry.flags |= BEHIND
        else:
            self.wheel.insert(index, due)
        if policy.custom and due >= entry.anchor and not is_idle:
            ask_for_times(self, entry)
        return 0

    cdef int come_due(self, uint32_t index, int64_t now, bint last_chance) except -1:
        """Accounts for `next`, or for all that passed while nothing was firing."""
        cdef Entry* entry = entry_at(self.table, index)
        cdef Timetable timetable = timetable_of(self.table, entry)
        cdef int64_t due = entry.next, latest = due, reach = now
        cdef int64_t skip = NEVER
        if is_watched(self.table, index):
            if due == NEVER:
                return end_pause(self, index)
            skip = next_skip(self.table, index, due)
        if entry.flags & RAN_AHEAD:
            reach = min(now, self.steps.last_unrun(index, due))
        cdef int64_t since = NEVER, until = NEVER
        if tenant_at(self.table, entry.tenant).flags & HAS_SPANS:
            self.suspensions.next_span(entry, &since, &until)
            if since < due:
                return pass_suspension(self, index, until, now, last_chance)
            reach = min(reach, since)
        cdef int behind = entry.flags & BEHIND if since < now else 0  # for what follows the span
        cdef int64_t missed_until = reach
        if self.runs.firing and not entry.flags & BEHIND:
            missed_until = min(reach, self.missed_until)
        if due <= missed_until:
            if policy_of(self.table, entry).custom and entry.anchor != NEVER and not last_chance:
                if timetable.next_ms(missed_until, 0) == NEVER:
                    # Which one is the latest is not known until more times come.
                    return ask_for_times(self, entry)
        if skip <= reach:
            return come_to_skip(self, index, skip, missed_until, now)
        if due <= missed_until:
            latest = misfire(self.runs, index, missed_until, now)
        elif due < now - STALL:
            latest = occur_in_bulk(self.runs, index, reach)
        else:
            occur(self.runs, index, due, False)
        entry.prev = latest
        entry.flags |= behind
        self.runs.touch(index)
        return self.arm(index, timetable.next_ms(latest, entry.anchor))

    cdef int settle(self, uint32_t index, int64_t at) except -1:
        """Accounts for the occurrences that passed before an edit."""
        at = min(at, self.runs.now)
        self.runs.tallies.take_effort()  # each edit may count afresh
        if entry_at(self.table, index).next <= at:
            self.notice_stall()  # an edit may be the first thing to happen after a suspend
        while entry_at(self.table, index).next <= at:
            self.come_due(index, at, True)
        return 0


cdef int64_t pass_pause(Timers timers, uint32_t index, int64_t* due) except? -1:
    """Moves `due` past a timed pause. Returns the pause's end if that is to come, or NO_TIME."""
    cdef Entry* entry = entry_at(timers.table, index)
    cdef int64_t until = end_of_pause(timers.table, index)
    timers.table.waiting_out.discard(index)
    if due[0] < until:
        due[0] = timetable_of(timers.table, entry).next_ms(until - 1, entry.anchor)
    if until <= timers.runs.now or entry.flags & (PAUSED | REMOVED):
        return NO_TIME
    if policy_of(timers.table, entry).custom:
        due[0] = NEVER  # asking for later times would discard those that `resume` may need
    return until


cdef int end_pause(Timers timers, uint32_t index) except -1:
    """For an entry that has waited out its pause with no `next`."""
    cdef Entry* entry = entry_at(timers.table, index)
    if not policy_of(timers.table, entry).custom:
        return timers.arm(index, NEVER)
    entry.since = max(entry.since + 1, end_of_pause(timers.table, index)) - 1  # it asks from there
    return timers.arm(index, timetable_of(timers.table, entry).next_ms(entry.since, entry.anchor))


cdef int come_to_skip(
    Timers timers, uint32_t index, int64_t skip, int64_t missed_until, int64_t now
) except -1:
    """As `come_due`, for a skipped occurrence or for some that come before one."""
    cdef Runs runs = timers.runs
    cdef Entry* entry = entry_at(runs.table, index)
    cdef Timetable timetable = timetable_of(runs.table, entry)
    cdef int64_t due = entry.next, latest = due
    cdef int behind = entry.flags & BEHIND
    if due == skip:
        runs.report_stretch(index, SKIPPED, SKIPPED_ON_REQUEST, due, due)
    elif due > missed_until:
        latest = occur_in_bulk(runs, index, skip - 1)
    elif has_later_misfire(runs.table, index, skip, missed_until):
        latest = min(timetable.latest_ms(due - 1, skip - 1, entry.anchor), skip - 1)
        runs.report_stretch(index, MISSED, LATER_ONE_RUNS, due, latest)
    else:
        latest = misfire(runs, index, min(missed_until, skip - 1), now)
    entry.prev = latest
    due = timetable.next_ms(latest, entry.anchor)
    entry.flags = entry.flags | behind if due <= runs.now else entry.flags & ~BEHIND
    runs.touch(index)
    return timers.arm(index, due)


cdef bint has_later_misfire(Table table, uint32_t index, int64_t skip, int64_t until) except -1:
    """Whether the misfire policy passes over all before `skip`, for one after it."""
    cdef Entry* entry = entry_at(table, index)
    cdef Policy policy = policy_of(table, entry)
    cdef int64_t due = timetable_of(table, entry).next_ms(skip, entry.anchor)
    until = min(until, policy.end)
    while due <= until and next_skip(table, index, due) == due:
        due = timetable_of(table, entry).next_ms(due, entry.anchor)
    return due <= until and policy.misfire != MISFIRE_ALL


cdef int pass_suspension(
    Timers timers, uint32_t index, int64_t until, int64_t now, bint last_chance
) except -1:
    """Moves an entry past its tenant's suspension, or lets it sleep if the end is not known."""
    cdef Entry* entry = entry_at(timers.table, index)
    cdef Timetable timetable = timetable_of(timers.table, entry)
    if until == NEVER and not last_chance:
        timers.wheel.cancel(index)
        return timers.suspensions.put_to_sleep(index)
    if until == NEVER:
        until = now
    if entry.next == timetable.instant:  # or a one-shot would go without a trace
        timers.runs.report_stretch(index, CANCELLED, SUSPENDED_REASON, entry.next, entry.next)
        entry.prev = entry.next
    if policy_of(timers.table, entry).custom:
        entry.since = max(entry.since, until)  # where its next times are asked from
    cdef int64_t due = timetable.next_ms(until, entry.anchor)
    if due >= now - STALL:
        entry.flags &= ~BEHIND
    timers.runs.touch(index)
    return timers.arm(index, due)


cdef int ask_for_times(Timers timers, Entry* entry) except -1:
    if entry.anchor < ASKED:
        entry.anchor = ASKED
        after = max(entry.prev, entry.since) if entry.next == NEVER else entry.next - 1
        timers.runs.refill_requests.append((policy_of(timers.table, entry).custom, after))
    return 0


cdef int64_t misfire(Runs runs, uint32_t index, int64_t until, int64_t now) except? -1:
    """Applies the misfire policy to the occurrences from `next` to `until`. Returns the last."""
    cdef Entry* entry = entry_at(runs.table, index)
    cdef Policy policy = policy_of(runs.table, entry)
    cdef Timetable timetable = timetable_of(runs.table, entry)
    cdef int64_t due = entry.next
    cdef int64_t latest = timetable.latest_ms(due, min(until, policy.end), entry.anchor)
    cdef int64_t most = remaining_of(runs.table, index)
    cdef Walk walk
    entry.flags &= ~BEHIND
    if latest == NEVER:
        latest = due
    if policy.misfire == MISFIRE_ALL:
        if policy.max_runs:
            latest = last_of_first(timetable, due, latest, entry.anchor, &most)
        walk = Walk()
        walk.timetable, walk.anchor, walk.until = timetable, entry.anchor, latest
        runs.offer(index, CATCH_UP, due, 0, walk)
    elif policy.misfire == MISFIRE_SKIP and now - latest > policy.grace:
        reason = b"nothing was firing, and its grace has passed"
        runs.report_stretch(index, MISSED, reason, due, latest)
    else:
        if latest != due:
            runs.report_stretch(index, MISSED, LATER_ONE_RUNS, due, latest - 1)
        occur(runs, index, latest, True)
    return latest


cdef int64_t occur_in_bulk(Runs runs, uint32_t index, int64_t now) except? -1:
    """Takes `next` and those after it that can only share its fate. Returns the last that it took.

    More may come due than can be recorded one by one, and the wheel must not fall ever further
    behind, which would make every tenant late.
    """
    cdef Entry* entry = entry_at(runs.table, index)
    cdef Policy policy = policy_of(runs.table, entry)
    cdef Timetable timetable = timetable_of(runs.table, entry)
    cdef int64_t due = entry.next, skipped = runs.ledger.totals[<int>SKIPPED]
    cdef int64_t latest = timetable.latest_ms(due, min(now, policy.end), entry.anchor)
    if latest != NEVER and policy.overlap == OVERLAP_REPLACE:
        runs.report_stretch(index, CANCELLED, REPLACED, due, latest - 1)
        occur(runs, index, latest, False)
        return latest
    occur(runs, index, due, False)
    if latest == NEVER or runs.ledger.totals[<int>SKIPPED] == skipped:
        return due
    due = timetable.next_ms(due, entry.anchor)
    runs.report_stretch(index, SKIPPED, b"earlier occurrences have not ended", due, latest)
    return latest


cdef int occur(Runs runs, uint32_t index, int64_t at, bint late) except -1:
    """Applies the overlap policy to one occurrence."""
    cdef Entry* entry = entry_at(runs.table, index)
    if not entry.runs:
        return runs.offer(index, REGULAR, at, 0, None)
    cdef Policy policy = policy_of(runs.table, entry)
    cdef bint left_to_admission = policy.singleton and runs.admission.skips_singletons
    if policy.overlap == OVERLAP_REPLACE:
        for sibling in runs_of(runs.table, index):
            if run_at(runs.table, sibling).kind == REGULAR:
                runs.withdraw(sibling, REPLACED, True)
    elif is_spread(policy) and entry.run_count == 1:
        pass  # or an entry with a late place would always lose the occurrence that follows a run
    elif policy.overlap == OVERLAP_SKIP and not left_to_admission:
        if reason := reason_to_skip(runs.table, entry, late):
            return runs.report_stretch(index, SKIPPED, reason, at, at)
    return runs.offer(index, REGULAR, at, 0, None)


cdef bytes reason_to_skip(Table table, Entry* entry, bint late):
    cdef Run* run = run_at(table, entry.runs)
    if run.kind == REGULAR and run.flags & UNLOADED:  # the wait for a job is like downtime
        if policy_of(table, entry).misfire == MISFIRE_ALL:
            return None
        return b"the last occurrence is waiting until its job can be loaded"
    for _ in range(entry.run_count):
        if run.kind == REGULAR and not run.flags & HANDED_OFF:
            if run.state in (DISPATCHED, ON_LAST_OWNER):
                return b"the last occurrence is still running"
            if is_retry(run):
                return b"the last occurrence is due a retry"
            if not (late or entry.flags & HELD_UP):
                return b"the last occurrence is still waiting"
            late = False  # one run that the gap itself held up does not cost the entry its latest
        run = run_at(table, run.siblings.next)
    return None
