"""The life of a run, from its occurrence to its outcome. Its states are in table.pxd.

Every run leaves through `conclude` or `cancel`, after a record of it has been written.
`now` is the wall clock and `steady` one that never steps, both in ms; delays use the second.
"""

from libc.stdint cimport int64_t, uint32_t

cimport cython

from wheelcron._engine.calendars cimport lies_dormant
from wheelcron._engine.counts cimport count_between
from wheelcron._engine.ledger cimport ABANDONED, CANCELLED, ERROR, NOT_LOADED, SKIPPED, SNOOZED
from wheelcron._engine.ledger cimport Record
from wheelcron._engine.places cimport is_spread
from wheelcron._engine.streaks cimport must_pause
from wheelcron._engine.table cimport *

from wheelcron._model.outcomes import FAILURES, mask_of
from wheelcron._model.rows import PAUSED_ENTRY
from wheelcron._model.steering import MOST_SNOOZES

cdef enum:
    ENTRY_BACKLOG = 1_000  # unfinished runs of one entry
    TOTAL_BACKLOG = 1_000_000  # unfinished runs beyond each entry's first
    LONGEST_BACKOFF = 3_600_000
    PROFILE_POLL = 250  # ms; the longest between two looks of a run that waits for its place

cdef int FAILED = mask_of(FAILURES)

PLAIN, ASYNC, THREADED, PERMIT = range(<int>LANES)
REPLACED = b"a newer occurrence replaced it"
cdef bytes NO_MORE_SNOOZES = (
    b"\nRetry has been raised more than %d times for this occurrence, so it counts as a failure."
    % MOST_SNOOZES
)


@cython.final
@cython.no_gc
cdef class Walk:
    """The rest of a backfill or catch-up. It keeps its timetable, whatever is edited."""


cdef class Admission:
    """What a run needs before it may wait for a worker. For a scheduler on its own: nothing."""

    cdef bint admit(self, uint32_t index, bint held) except -1:
        """Returns whether it has taken charge of the run. A `held` one is behind a sibling."""
        return False

    cdef int release(self, uint32_t index) except -1:
        """This replica has done with the run's occurrence."""
        return 0


@cython.final
cdef class Runs:
    def __cinit__(self, Table table, ReadyQueue ready, Ledger ledger):
        self.table, self.ready, self.ledger = table, ready, ledger
        self.tallies, self.admission = Tallies(ledger), Admission()
        self.counts, self.places, self.timings = Counts(table), Places(table), Timings()
        self.delays, self.parked = Wheel(), Wheel()
        self.walks, self.abort_reasons, self.aside, self.quarantines = {}, {}, {}, {}
        self.refill_requests = []

    cdef uint32_t take(self, int lane) except? 0:
        cdef uint32_t index
        cdef Run* run
        cdef Entry* entry
        while index := self.ready.pop(lane):
            run = run_at(self.table, index)
            entry = entry_at(self.table, run.entry)
            if run.tenant != entry.tenant or tenant_at(self.table, run.tenant).flags & SUSPENDED:
                self.ready.free_slot(index)
            elif lane_of(self, entry) == lane:
                run.state = DISPATCHED
                break
            self.enqueue(index, False)  # its tenant or its lane changed while it waited
        return index

    cdef int record(
        self, uint32_t index, int outcome, int64_t started, int64_t finished, bytes text,
        bint may_retry,
    ) except -1:
        cdef Run* run = run_at(self.table, index)
        cdef Entry* entry = entry_at(self.table, run.entry)
        cdef Policy policy = policy_of(self.table, entry)
        cdef int64_t due = run.at + (self.places.delay_of(run) if policy.jitter else 0)
        if outcome != NOT_LOADED and outcome != CANCELLED:
            self.timings.note(job_of(self.table, entry), entry.job, finished - started)
        run.snooze = -1
        if outcome >= NOT_LOADED:
            may_retry &= outcome != ABANDONED
            if outcome < SNOOZED:
                outcome = ERROR
            elif run.flags & ABORTED:
                outcome, text = CANCELLED, self.abort_reasons[index]
            elif run.snoozes < MOST_SNOOZES:
                outcome, run.snooze = ERROR, outcome - SNOOZED
            else:
                outcome, text = ERROR, text + NO_MORE_SNOOZES
        cdef bint will_retry = FAILED >> outcome & 1 and run.attempt <= policy.retries
        will_retry |= run.snooze >= 0
        will_retry &= may_retry and not run.flags & WITHDRAWN
        cdef int sequel = will_retry
        if policy.pause_after and not will_retry and FAILED >> outcome & 1:
            if must_pause(self.table, run):
                self.failing, sequel = run.entry, PAUSED_ENTRY
        self.write(index, outcome, started, finished, text, sequel)
        self.ready.charge(index, finished - started)
        self.ledger.duration.add(finished - started)
        if run.kind == REGULAR and not is_retry(run):
            if due < entry.since and run.at == timetable_of(self.table, entry).instant:
                due = entry.since  # a one-shot that was past already when it was added
            self.ledger.lateness.add(started - due * 1000)
        if run.snooze < 0:
            run.attempt += will_retry
        else:
            run.snoozes += will_retry
        run.flags |= RETRYING if will_retry else ENDED
        if entry.flags & QUARANTINED:
            if self.quarantines[run.entry].is_over_after(outcome, started // 1000, self.steady):
                del self.quarantines[run.entry]
                entry.flags &= ~QUARANTINED
        return 0

    cdef int give_back(self, uint32_t index) except -1:
        cdef Run* run = run_at(self.table, index)
        cdef uint32_t owner = run.entry
        run.state = LOOSE
        if run.flags & HANDED_OFF:
            self.discard(index)
        elif run.flags & ENDED:
            self.conclude(index)
        elif run.flags & WITHDRAWN:
            self.cancel_withdrawn(index)
        elif run.flags & RETRYING:
            run.flags &= ~RETRYING
            self.delay(index, backoff_of(self.table, run))
            self.touch(owner)
        elif self.firing or run.flags & HAS_PERMIT:
            self.enqueue(index, True)
        else:
            self.ready.free_slot(index)
            self.move_on(index)
        return self.tidy(owner)

    cdef int grant(self, uint32_t index) except -1:
        """Gives its permit to a run that was taken from the permit lane."""
        cdef Run* run = run_at(self.table, index)
        cdef uint32_t owner = run.entry
        run.state = LOOSE
        run.flags |= HAS_PERMIT
        self.touch(owner)
        if run.flags & WITHDRAWN:
            self.cancel_withdrawn(index)
        else:
            self.move_on(index)
        return self.tidy(owner)

    cdef uint32_t attach(self, uint32_t owner, Kind kind, int64_t at, int64_t nonce) except 0:
        cdef uint32_t index = self.table.runs.take()
        cdef Run* run = run_at(self.table, index)
        cdef Entry* entry = entry_at(self.table, owner)
        run.entry, run.kind, run.at, run.nonce = owner, kind, at, nonce
        run.attempt, run.state = 1, LOOSE
        self.backlog += entry.run_count > 0
        entry.run_count += 1
        list_append(&run_at(self.table, 0).siblings, sizeof(Run), &entry.runs, index)
        self.touch(owner)
        return index

    cdef int offer(self, uint32_t owner, Kind kind, int64_t at, int64_t nonce, Walk walk) except -1:
        """Makes a run, or records that there is no room for it."""
        cdef int waiting = entry_at(self.table, owner).run_count
        cdef uint32_t index = self.attach(owner, kind, at, nonce)
        if kind <= CATCH_UP and policy_of(self.table, entry_at(self.table, owner)).max_runs:
            self.counts.charge(index, 1 if walk is None else 1 + rest_of_walk(walk, at))
        if walk is not None:
            self.walks[index] = walk
        elif waiting >= ENTRY_BACKLOG or (waiting and self.backlog > TOTAL_BACKLOG):
            self.report(index, SKIPPED, b"too many runs are waiting already")
            return self.discard(index)
        if waiting >= 2 * ENTRY_BACKLOG:
            return self.cancel(index, b"too many backfills are waiting already")
        return self.move_on(index)

    cdef int move_on(self, uint32_t index) except -1:
        """Takes a loose run to the first thing that it must wait for."""
        cdef Run* run = run_at(self.table, index)
        cdef Entry* entry = entry_at(self.table, run.entry)
        cdef Policy policy = policy_of(self.table, entry)
        cdef int64_t wait
        count_setback(self.table, run, -1)
        run.state = LOOSE
        if len(self.aside) and run.entry in self.aside:
            self.ready.free_slot(index)
            run.state = PARKED  # but not in `parked`, since no start wakes it
            run.flags &= ~HAS_PERMIT  # it is known not to have started
            return 0
        if not self.firing and not run.flags & HAS_SLOT:
            return self.park(index)
        if policy.jitter and run.kind == REGULAR and not run.flags & JITTERED:
            if not is_spread(policy):
                wait = run.at + jitter_for(self.table, entry, run.at) - self.now
            elif self.now < run.at + policy.jitter and self.places.must_wait():
                return self.delay(index, min(max(self.now - run.at, 1), <int64_t>PROFILE_POLL))
            else:
                wait = run.at + self.places.choose(run) - self.now
            run.flags |= JITTERED
            if wait > 0:
                return self.delay(index, min(wait, policy.jitter))  # the clock may step back
        cdef bint held = entry.runs != index and policy.overlap != OVERLAP_ALLOW
        if self.admission.admit(index, held):
            return 0
        if held:
            self.ready.free_slot(index)
            run.state, run.lane = HELD, FOR_OVERLAP
            count_setback(self.table, run, 1)
        else:
            self.enqueue(index, False)
        return 0

    cdef int enqueue(self, uint32_t index, bint front) except -1:
        cdef Run* run = run_at(self.table, index)
        cdef int lane = lane_of(self, entry_at(self.table, run.entry))
        if not run.flags & HAS_PERMIT:
            self.ready.free_slot(index)
        if front and not run.flags & HAS_SLOT:
            return self.ready.unpop(index, lane)
        return self.ready.push(index, lane, front)

    cdef int park(self, uint32_t index) except -1:
        run_at(self.table, index).state = PARKED
        return self.parked.insert(index, run_at(self.table, index).at)

    cdef int delay(self, uint32_t index, int64_t wait) except -1:
        cdef Run* run = run_at(self.table, index)
        self.ready.free_slot(index)
        run.state = DELAYED
        run.lane = FOR_RETRY if is_retry(run) or run.flags & UNLOADED else FOR_DELAY
        count_setback(self.table, run, 1)
        return self.delays.insert(index, self.steady + wait)

    cdef int64_t wakes_at(self, uint32_t index) noexcept:
        """The wall time at which a delayed run goes on."""
        return self.now + self.delays.deadline_of(index) - self.steady

    cdef int64_t wait_for_turn(self) noexcept:
        """Books the next turn at the pace that is set, and returns the wait for it."""
        self.next_turn = max(self.next_turn, <double>(self.steady - STALL)) + self.turn_length
        return max(<int64_t>self.next_turn - self.steady, 0)

    cdef int conclude(self, uint32_t index) except -1:
        """Its occurrence is settled: a walk goes on to the next, and any other run is done."""
        cdef Run* run = run_at(self.table, index)
        if not is_walk(run.kind):
            return self.discard(index)
        cdef Walk walk = self.walks[index]
        cdef int64_t following = walk.timetable.next_ms(run.at, walk.anchor), wait
        while walk.left_out and following in walk.left_out:
            walk.left_out.remove(following)
            following = walk.timetable.next_ms(following, walk.anchor)
        if following > walk.until:
            return self.discard(index)
        self.ready.free_slot(index)
        self.admission.release(index)
        if run.flags & ABORTED:
            del self.abort_reasons[index]
        run.at, run.attempt, run.snoozes, run.state = following, 1, 0, LOOSE
        run.flags = COUNTED | UNBEGUN if run.flags & COUNTED else 0
        self.touch(run.entry)
        cdef Entry* entry = entry_at(self.table, run.entry)
        if run.kind == BACKFILL and entry.runs == index:
            # Today's runs need not wait for the whole of the past.
            entry.runs = run.siblings.next
            if run_at(self.table, entry.runs).state == HELD:
                self.move_on(entry.runs)
        if self.turn_length and (wait := self.wait_for_turn()):
            return self.delay(index, wait)
        return self.move_on(index)

    cdef int discard(self, uint32_t index) except -1:
        cdef Run* run = run_at(self.table, index)
        cdef uint32_t owner = run.entry
        cdef Entry* entry = entry_at(self.table, owner)
        self.loosen(index)
        self.ready.free_slot(index)
        self.admission.release(index)
        if is_walk(run.kind):
            del self.walks[index]
        if run.flags & ABORTED:
            del self.abort_reasons[index]
        list_remove(&run_at(self.table, 0).siblings, sizeof(Run), &entry.runs, index)
        entry.run_count -= 1
        self.backlog -= entry.run_count > 0
        self.table.runs.give(index)
        self.touch(owner)
        if entry.runs and run_at(self.table, entry.runs).state == HELD:
            self.move_on(entry.runs)
        return 0

    cdef int loosen(self, uint32_t index) except -1:
        """Takes a run out of whatever it waits in."""
        cdef Run* run = run_at(self.table, index)
        if run.state == QUEUED:
            self.ready.remove(index)
        elif run.state == DELAYED:
            self.delays.cancel(index)
        elif run.state == PARKED:
            self.parked.cancel(index)
        elif run.state == UNSAVED:
            list_remove(&run_at(self.table, 0).queue, sizeof(Run), &self.unsaved, index)
        count_setback(self.table, run, -1)
        run.state = LOOSE
        return 0

    cdef int cancel(self, uint32_t index, bytes reason) except -1:
        self.report(index, CANCELLED, reason)
        cut_walk(self, index, reason, run_at(self.table, index).at)
        return self.discard(index)

    cdef int cancel_withdrawn(self, uint32_t index) except -1:
        """A walk goes on, if it was not cut short when the run was withdrawn."""
        reason = self.abort_reasons.get(index, b"its entry was paused or removed")
        self.report(index, CANCELLED, reason)
        return self.conclude(index)

    cdef int withdraw(self, uint32_t index, bytes reason, bint abort) except -1:
        """Cancels a run now if it waits here, or else if it comes back. An abort also stops it."""
        cdef Run* run = run_at(self.table, index)
        if run.flags & HANDED_OFF:
            return 0
        if run.state not in (DISPATCHED, AWAITING_PERMIT, ON_LAST_OWNER):
            return self.cancel(index, reason)
        run.flags |= WITHDRAWN
        if abort:
            run.flags |= ABORTED
            self.abort_reasons.setdefault(index, reason)
        self.recall |= run.state == DISPATCHED
        self.touch(run.entry)
        return cut_walk(self, index, reason, run.at)

    cdef int write(
        self, uint32_t index, int outcome, int64_t started, int64_t finished, bytes text,
        int sequel,
    ) except -1:
        """Writes the record of a dispatched run."""
        cdef Run* run = run_at(self.table, index)
        cdef Entry* entry = entry_at(self.table, run.entry)
        cdef Record record = Record(
            run.at, run.nonce, started, finished, 1, 0, 0, 0, run.attempt, outcome, sequel
        )
        if is_owners(entry, run):
            self.table.last_runs.note(run.entry, &record, text)
        run.flags &= ~UNBEGUN
        # The id may have passed to another tenant since, who must not see this run's error.
        return self.ledger.write(&record, &entry.id, &tenant_at(self.table, run.tenant).name, text)

    cdef int report(self, uint32_t index, int outcome, bytes reason) except -1:
        """Writes the record of a run that did not start here."""
        cdef Run* run = run_at(self.table, index)
        cdef Entry* entry = entry_at(self.table, run.entry)
        cdef Record record = Record(
            run.at, run.nonce, 0, self.now * 1000, 1, 0, 0, 0, run.attempt, outcome, False
        )
        if FAILED >> outcome & 1 and not entry.flags & REMOVED:
            self.table.last_runs.note(run.entry, &record, reason)
        if run.flags & UNBEGUN:
            run.flags &= ~UNBEGUN
            self.counts.refund(run.entry, 1)
        return self.ledger.write(&record, &entry.id, tenant_name(self.table, entry), reason)

    cdef int report_stretch(
        self, uint32_t owner, int outcome, bytes reason, int64_t first, int64_t until,
        Walk walk=None,
    ) except -1:
        """Records that the entry's occurrences, or a walk's, from `first` to `until` get no run."""
        cdef Entry* entry = entry_at(self.table, owner)
        return self.tallies.record(
            &entry.id, tenant_name(self.table, entry), outcome, reason, self.now,
            timetable_of(self.table, entry) if walk is None else walk.timetable,
            entry.anchor if walk is None else walk.anchor, first, until,
        )

    cdef int touch(self, uint32_t owner) except -1:
        """Notes that the store's copy of an entry's progress is out of date."""
        cdef Entry* entry = entry_at(self.table, owner)
        if self.changed is not None and not entry.flags & (CHANGED | HANDED_OVER):
            entry.flags |= CHANGED
            self.changed.write(&owner, sizeof(owner))
        return 0

    cdef int tidy(self, uint32_t owner) except -1:
        """Frees an entry that has nothing left to do. Call it last: the index may be gone."""
        cdef Entry* entry = entry_at(self.table, owner)
        if entry.runs or entry.next != NEVER:
            return 0
        cdef int64_t custom = policy_of(self.table, entry).custom
        if not entry.flags & REMOVED:
            if entry.flags & PAUSED:
                return 0
            if custom and entry.anchor != NEVER and remaining_of(self.table, owner) > 0:
                return 0
            if is_watched(self.table, owner) and owner in self.table.waiting_out:
                return 0
            if policy_of(self.table, entry).calendar is not None:
                if lies_dormant(self.table, owner, self.now):
                    return 0
            if policy_of(self.table, entry).max_runs:
                self.counts.note_end(owner)
            entry.flags |= REMOVED
            self.table.leave(owner)
            self.touch(owner)
        if entry.flags & CHANGED:
            return 0
        if custom:
            self.refill_requests.append((custom, NEVER))
        if self.aside or self.quarantines:
            self.aside.pop(owner, None)
            self.quarantines.pop(owner, None)
        return self.table.free(owner)


cdef void count_setback(Table table, Run* run, int change) noexcept:
    if run.state == DELAYED or run.state == HELD:
        tenant_at(table, entry_at(table, run.entry).tenant).set_back[run.lane] += change


cdef int lane_of(Runs runs, Entry* entry) noexcept:
    if is_isolated(runs.table, entry):
        return PLAIN_LANE
    if job_of(runs.table, entry).is_async:
        return ASYNC_LANE
    return THREAD_LANE if runs.threaded else PLAIN_LANE


cdef int64_t backoff_of(Table table, Run* run) noexcept:
    """The wait before a retry, whose number the run has already."""
    if run.snooze >= 0:
        return run.snooze
    cdef int64_t first = policy_of(table, entry_at(table, run.entry)).backoff
    cdef double wait = <double>first * (1LL << min(run.attempt - 2, 40))
    return <int64_t>min(wait, <double>max(first, <int64_t>LONGEST_BACKOFF))


cdef int64_t rest_of_walk(Walk walk, int64_t after) except -1:
    """How many of its occurrences are later than `after`, and have not been cancelled."""
    cdef int64_t count = count_between(walk.timetable, after, walk.until, walk.anchor)
    for at in walk.left_out or ():
        count -= after < at <= walk.until
    return count


cdef int cut_walk(Runs runs, uint32_t index, bytes reason, int64_t last) except -1:
    """Cancels the occurrences of a walk that follow `last`, which is its run's or a later one."""
    cdef Run* run = run_at(runs.table, index)
    if not is_walk(run.kind):
        return 0
    cdef Walk walk = runs.walks[index]
    cdef int64_t first = walk.timetable.next_ms(last, walk.anchor)
    cdef set passed = {at for at in walk.left_out or () if at > last}
    if run.flags & COUNTED:
        runs.counts.refund(run.entry, rest_of_walk(walk, last))
    for recorded in sorted(passed):
        if first < recorded:
            runs.report_stretch(run.entry, CANCELLED, reason, first, recorded - 1, walk)
        first = walk.timetable.next_ms(recorded, walk.anchor)
    if first <= walk.until:
        runs.report_stretch(run.entry, CANCELLED, reason, first, walk.until, walk)
    walk.until, walk.left_out = last, (walk.left_out - passed if walk.left_out else None)
    return 0
