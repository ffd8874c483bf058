"""The engine's persistence part: how a store changes firing, and the start and end of runs."""

from libc.stdint cimport int64_t, uint32_t

cimport cython

from wheelcron._engine.ledger cimport CANCELLED, CRASHED, ERROR, NOT_LOADED, SNOOZED
from wheelcron._engine.table cimport *

cdef enum:
    CONGESTED_WAKE = 100  # well within STALL, or the wait would count as downtime
    # For a job that cannot be loaded:
    PATIENCE = 3_600_000
    SHORTEST_WAIT = 1_000
    LONGEST_WAIT = 60_000


@cython.final
cdef class Persistence:
    def __cinit__(self, Timers timers):
        self.timers, self.runs = timers, timers.runs
        self.saving, self.pacing = Saving(timers), Pacing(timers)

    cdef Py_ssize_t advance(self, Py_ssize_t budget) except -1:
        """It also goes on with `confirm` and `drop`. Nothing fires or starts during a drop."""
        self.saving.release_confirmed()
        self.saving.sweep()
        if self.saving.sweep_from or (self.pacing.congested and self.runs.firing):
            return self.timers.advance(0)
        return self.pacing.advance(budget)

    cdef int64_t next_wake(self) except? -1:
        cdef Runs runs = self.runs
        if self.saving.sweep_from or self.saving.has_confirmed():
            return runs.now
        if runs.firing and self.pacing.congested:
            return runs.now + CONGESTED_WAKE
        cdef int64_t put_off = min(self.pacing.resting.next_wake(), self.pacing.paced.next_wake())
        if put_off == NEVER or not runs.firing:
            return self.timers.next_wake()
        return min(self.timers.next_wake(), put_off + runs.now - runs.steady)

    cdef uint32_t take(self, int lane) except? 0:
        cdef uint32_t index = 0 if self.saving.sweep_from else self.runs.take(lane)
        if index:
            self.pacing.note_start(run_at(self.runs.table, index).entry)
        return index

    cdef int record(
        self, uint32_t index, int outcome, int64_t started, int64_t finished, bytes text
    ) except -1:
        cdef Run* run = run_at(self.runs.table, index)
        if outcome == CANCELLED and not run.flags & (WITHDRAWN | HAS_PERMIT):
            # Its own replica cut it off, to stop or for want of a lease, so it is delivered again.
            return self.runs.write(index, outcome, started, finished, text, True)
        if outcome != NOT_LOADED or run.flags & WITHDRAWN:
            run.flags &= ~UNLOADED
        self.pacing.note_end(run.entry)
        self.runs.record(index, outcome, started, finished, text, True)
        run = run_at(self.runs.table, index)  # firing may have moved the runs
        if run.flags & RETRYING:
            run.flags &= ~HAS_PERMIT  # a permit is for one attempt
        elif run.flags & HANDED_OFF and not (outcome >= SNOOZED and run.flags & ABORTED):
            self.saving.outcomes[index] = ERROR if outcome >= NOT_LOADED else outcome
        return self.runs.touch(run.entry)

    cdef int defer(self, uint32_t index, int64_t started, int64_t finished, bytes text) except -1:
        """Ends a run whose job could not be loaded, as in the middle of a rolling deploy.

        That is no attempt. It is tried again for an hour, and only the first failure and the last
        are recorded.
        """
        cdef Runs runs = self.runs
        cdef Run* run = run_at(runs.table, index)
        cdef uint32_t owner = run.entry
        cdef int64_t waited, wait
        if not run.flags & WITHDRAWN:
            if not run.flags & UNLOADED:
                runs.write(index, ERROR, started, finished, text, True)
                run.flags |= UNLOADED
                self.saving.unloaded[index] = runs.now
            if run.flags & HANDED_OFF:
                return runs.give_back(index)
            waited = runs.now - self.saving.unloaded[index]
            if waited < PATIENCE:
                run.flags &= ~HAS_PERMIT  # the job never began
                runs.touch(owner)
                wait = min(max(waited, <int64_t>SHORTEST_WAIT), <int64_t>LONGEST_WAIT)
                return runs.delay(index, min(wait, PATIENCE - waited))
        self.record(index, NOT_LOADED, started, finished, text)
        if run_at(runs.table, index).flags & (RETRYING | HANDED_OFF):
            return runs.give_back(index)
        give_up(self.saving, index)
        return runs.tidy(owner)

    cdef int take_up(self, uint32_t index, int64_t not_before) except -1:
        """Goes on with a loose run that another replica left unfinished."""
        cdef Runs runs = self.runs
        cdef Run* run = run_at(runs.table, index)
        if run.flags & ABORTED:
            return runs.cancel_withdrawn(index)
        if not run.attempt:  # it has its last record, and only held its overlap slot
            return runs.conclude(index)
        if run.flags & HAS_PERMIT:
            runs.report(index, CRASHED, (
                b"its replica died or lost its lease, so it may or may not have run;"
                b" with delivery='at_most_once' it is not run again"
            ))
            return give_up(self.saving, index)
        if run.flags & WITHDRAWN:
            return runs.cancel(index, b"its entry was edited before its replica could finish it")
        if not_before > runs.now:
            return runs.delay(index, not_before - runs.now)
        return runs.move_on(index)


cdef int give_up(Saving saving, uint32_t index) except -1:
    """Concludes a run. If it was waiting for its job, the next has had part of its hour too."""
    cdef Run* run = run_at(saving.table, index)
    cdef Entry* entry = entry_at(saving.table, run.entry)
    since = saving.unloaded[index] if run.flags & UNLOADED else None
    saving.runs.conclude(index)
    run = run_at(saving.table, entry.runs)
    if since is not None and entry.runs and not run.flags & UNLOADED:
        if run.state not in (DISPATCHED, ON_LAST_OWNER, DELAYED):
            run.flags |= UNLOADED
            saving.unloaded[entry.runs] = max(since, run.at)
    return 0
