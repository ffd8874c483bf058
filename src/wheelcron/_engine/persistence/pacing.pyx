"""Keeps an overloaded replica from writing more than its store can take.

Each measure only puts off the moment at which an entry's due occurrences are accounted for. Its
`next` stands meanwhile, so none is lost, and the timers then record the skipped ones in bulk.

- Workers are the bottleneck: an entry that is being skipped rests until one of its runs starts.
- The store's fold is the bottleneck: entries that recur often, and walks, take turns at its pace.
- The journal's writer is the bottleneck: nothing fires until it has caught up.
"""

from libc.stdint cimport int64_t, uint32_t

cimport cython

from wheelcron._engine.ledger cimport SKIPPED
from wheelcron._engine.table cimport *

cdef enum:
    CROWD = 1_000  # unfinished runs; with fewer, each skip is recorded as it happens
    SHORTEST_REST = 2_000
    LONGEST_REST = 300_000
    SHORT_PERIOD = 10_000
    MOST_RUNS_TO_WRITE = 25_000  # in each half of `advance`, since they are all exported after it


@cython.final
cdef class Pacing(Brake):
    def __cinit__(self, Timers timers):
        self.timers, self.runs, self.table = timers, timers.runs, timers.table
        self.resting, self.paced, timers.brake = Wheel(), Wheel(), self

    def set_pace(self, double per_second):
        """How many occurrences the store can take; 0 if it keeps up."""
        if not self.runs.turn_length:
            self.paced_since = self.runs.now
        self.runs.turn_length = 1000 / per_second if per_second else 0

    cdef Py_ssize_t advance(self, Py_ssize_t budget) except -1:
        """Fires what is due, and then what was put off until now."""
        self.runs_to_write = 0
        cdef Py_ssize_t fired = self.timers.advance(budget)
        cdef int64_t index
        self.runs_to_write = 0
        while self.runs.firing and self.runs_to_write < MOST_RUNS_TO_WRITE:
            index = self.paced.pop(self.runs.steady, &budget)
            if index < 0 and (index := self.resting.pop(self.runs.steady, &budget)) < 0:
                break
            self._fire(index)
            budget -= self.timers.tidy(index)
            fired += 1
        return fired

    cdef int note_start(self, uint32_t index) except -1:
        """A run of this entry starts."""
        if self.resting.size and self.resting.cancel(index):
            self.timers.wheel.insert(index, entry_at(self.table, index).next)
        return 0

    cdef int note_end(self, uint32_t index) except -1:
        """A run of this entry is ending: what came due during it is skipped, however late."""
        cdef Entry* entry = entry_at(self.table, index)
        cdef bint crowded = self.table.runs.used >= CROWD
        if crowded and self.runs.firing and entry.next < self.runs.now - STALL:
            if policy_of(self.table, entry).overlap == OVERLAP_SKIP and not entry.flags & BEHIND:
                self.timers.notice_stall()
                self._fire(index)
        return 0

    cdef void forget(self, uint32_t index) noexcept:
        self.resting.cancel(index)
        self.paced.cancel(index)

    cdef int fire(self, uint32_t index) except -1:
        cdef Entry* entry = entry_at(self.table, index)
        cdef int64_t wait
        # A burst is let through: only what recurs before the store has caught up adds to its lag.
        cdef int64_t recurs_within = SHORT_PERIOD + self.runs.now - self.paced_since
        if self.runs.turn_length and entry.prev >= entry.next - recurs_within:
            if wait := self.runs.wait_for_turn():
                return self.paced.insert(index, self.runs.steady + wait)
        if entry.runs and self.runs_to_write >= MOST_RUNS_TO_WRITE:
            return self.paced.insert(index, self.runs.steady)
        return self._fire(index)

    cdef int _fire(self, uint32_t index) except -1:
        cdef int64_t skipped = self.runs.ledger.totals[<int>SKIPPED]
        self.timers.come_due(index, self.runs.now, False)
        cdef Entry* entry = entry_at(self.table, index)
        self.runs_to_write += entry.run_count
        if self.runs.ledger.totals[<int>SKIPPED] == skipped or self.table.runs.used < CROWD:
            return 0
        if not entry.runs or entry.next == NEVER:
            return 0
        cdef Run* oldest = run_at(self.table, entry.runs)
        cdef int64_t rest = min(self.runs.now - oldest.at, <int64_t>LONGEST_REST)
        if run_at(self.table, oldest.siblings.prev).state in (QUEUED, HELD, DELAYED):
            if rest >= SHORTEST_REST and entry.next < self.runs.now + rest:
                self.timers.wheel.cancel(index)
                self.resting.insert(index, self.runs.steady + rest)
        return 0

    cdef int end_rest(self, uint32_t index) except -1:
        """Before an entry's options change: what it has rested through goes by the old ones."""
        if self.resting.cancel(index):
            self.timers.arm(index, entry_at(self.table, index).next)
            self.timers.settle(index, self.runs.now)
        return 0
