"""Which coming occurrences have run already, once a clock that was ahead has been corrected.

A span is the (first, last) time of a stretch of such occurrences. An entry has had every
occurrence from its birth to its `prev`, but for those that it missed while nothing was firing.
Where that is in doubt, an occurrence counts as run, so that none runs twice.
"""

from libc.stdint cimport int64_t, uint32_t

cimport cython

from wheelcron._engine.runs cimport Walk
from wheelcron._engine.table cimport *
from wheelcron._schedule.timetable cimport Timetable

cdef enum:
    MOST_GAPS = 64
    MOST_EQUAL_SPANS = 4096
    LATE_NOT_MISSED = 1000  # what was due in so many ms before a gap's end may have fired as usual
    REOPEN_EFFORT = 8


@cython.final
cdef class ClockSteps:
    def __cinit__(self, Table table):
        self.table = table
        self.gaps, self.gaps_ahead, self.ran, self.equal_spans = [], [], {}, {}

    cdef int note_gap(self, int64_t after, int64_t until) except -1:
        if self.gaps:
            _, last_until = self.gaps[len(self.gaps) - 1]
            after = max(after, <int64_t>last_until)
        if until - after > LEAST_CORRECTION:
            self.gaps.append((after, until))
            del self.gaps[:max(len(self.gaps) - MOST_GAPS, 0)]
        return 0

    cdef int go_back(self, int64_t now, bint visit_entries) except -1:
        ahead = [(after, until) for after, until in self.gaps if until > now]
        self.gaps_ahead = sorted(ahead + self.gaps_ahead) if self.cursor else ahead
        self.gaps = [(after, min(until, now)) for after, until in self.gaps if after < now]
        self.back_to, self.cursor = now, visit_entries
        return 0

    cdef uint32_t next_entry(self, int64_t now, Py_ssize_t* budget) except? 0:
        """The next entry that fired or was edited later than `now`; 0 if the budget found none."""
        cdef Entry* entry
        while 0 < self.cursor < self.table.entries.end and budget[0] > 0:
            index, entry = self.cursor, entry_at(self.table, self.cursor)
            self.cursor += 1
            budget[0] -= 1
            if is_live(entry) and (max(entry.prev, entry.since) > now or entry.flags & RAN_AHEAD):
                budget[0] -= (REOPEN_EFFORT + len(self.gaps_ahead)) * effort_of(self.table, index)
                return index
        if self.cursor >= self.table.entries.end:
            self.cursor = 0
        return 0

    cdef list spans_that_ran(self, uint32_t index):
        cdef Entry* entry = entry_at(self.table, index)
        cdef list spans = [(<int64_t>tail_of(entry).born * 1000, entry.prev)]
        tail_of(entry).born = min(tail_of(entry).born, second_of(self.back_to))
        if entry.prev >= self.back_to:
            for after, until in missed_stretches(self, entry):
                spans = without(spans, after, until)
        return spans + list(self.ran[index] if entry.flags & RAN_AHEAD else ())

    cdef tuple spans_to_pass(self, uint32_t index, list spans, dict walks, int64_t now):
        """Those still to come, less what a catch-up has yet to reach: it gives that up."""
        cdef Run* run
        cdef Walk walk
        for sibling in runs_of(self.table, index):
            run = run_at(self.table, sibling)
            walk = walks[sibling] if run.kind == CATCH_UP else None
            if walk is not None and walk.until > max(run.at, now - 1):
                spans = without(spans, max(run.at, now - 1), walk.until)
                walk.until = max(run.at, now - 1)
        return tuple(sorted([(first, last) for first, last in spans if last >= max(first, now)]))

    cdef int remember(self, uint32_t index, tuple spans) except -1:
        if spans:
            if len(self.equal_spans) >= MOST_EQUAL_SPANS:
                self.equal_spans.clear()
            self.ran[index] = self.equal_spans.setdefault(spans, spans)
            entry_at(self.table, index).flags |= RAN_AHEAD
        return 0

    cdef int64_t pass_over(self, uint32_t index, int64_t due) except? -1:
        """The first occurrence from `due` on that has not run."""
        cdef Entry* entry = entry_at(self.table, index)
        cdef int64_t first, last, furthest = NO_TIME
        for first, last in self.ran[index]:
            furthest = max(furthest, last)
            if first <= due <= last:
                due = timetable_of(self.table, entry).next_ms(last, entry.anchor)
                if policy_of(self.table, entry).custom:  # its next times are asked for from `prev`
                    entry.prev = max(entry.prev, last)
        if furthest <= entry.prev:
            del self.ran[index]
            entry.flags &= ~RAN_AHEAD
        return due

    cdef int64_t last_unrun(self, uint32_t index, int64_t due) except? -1:
        """How far the occurrences go from `due` on before one has run."""
        return min([first - 1 for first, _ in self.ran[index] if first > due], default=NEVER)


cdef list without(list spans, int64_t after, int64_t until):
    """The spans, less after < t <= until."""
    if after >= until:
        return spans
    before = [(first, min(last, after)) for first, last in spans if first <= after]
    return before + [(max(first, until + 1), last) for first, last in spans if last > until]


cdef list missed_stretches(ClockSteps self, Entry* entry):
    """(after, until) for each stretch ahead in which none of an entry's occurrences ran."""
    cdef Policy policy = policy_of(self.table, entry)
    cdef Timetable timetable = timetable_of(self.table, entry)
    cdef int64_t after, until, latest
    cdef list stretches = []
    for after, until in self.gaps_ahead if policy.misfire != MISFIRE_ALL else ():
        latest = timetable.latest_ms(after, min(until, policy.end), entry.anchor)
        if policy.custom and latest == NEVER:  # its earlier times are not kept
            latest = min(entry.prev, until)
        if policy.misfire == MISFIRE_SKIP and until - latest > policy.grace:
            latest = NEVER
        stretches.append((after, min(latest - 1, until - LATE_NOT_MISSED)))
    return stretches
