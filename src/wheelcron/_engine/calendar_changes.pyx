"""The engine's calendars. A change sweeps over the entries in slices, and arms those it moves."""

from datetime import UTC, datetime

from libc.stdint cimport int64_t, uint32_t

cimport cython

from wheelcron._engine.calendars cimport due_by_calendar
from wheelcron._engine.table cimport *
from wheelcron._engine.wheel cimport Wheel

from wheelcron._engine.calendars import NO_CALENDAR
from wheelcron._model.times import to_us
from wheelcron._schedule.calendars.bindings import running_out
from wheelcron._schedule.calendars.days import last_year_of
from wheelcron._schedule.calendars.definitions import changed

cdef enum:
    SCANNED_FOR_ONE = 16  # so many entries are passed over for the effort of firing one
    MOST_EFFORT = 300
    WARN_EVERY = 86_400_000


@cython.final
cdef class Calendars:
    def __cinit__(self, Timers timers):
        self.timers, self.runs, self.table = timers, timers.runs, timers.table
        self.changed, self.warn_at = set(), NEVER

    def install(self, str name not None, tuple row not None):
        """Takes a CalendarRow as a store, or Redis, has it."""
        _, versions = row
        _, old_versions = self.table.calendars.get(name) or (None, None)
        self.table.calendars[name], self.warn_at = row, NO_TIME
        if versions != old_versions and self.table.count:
            self.changed.add(name)
            self.sweep_from = 1

    def define(self, str name not None, tuple definition not None, int64_t at):
        self.install(name, changed(self.table.calendars.get(name), definition, at))

    def remove(self, str name not None):
        """How many entries use it, and the id of one. It is removed only if that is none."""
        cdef uint32_t index, example = 0, count = 0
        cdef Entry* entry
        for index in range(1, self.table.entries.end):
            entry = entry_at(self.table, index)
            if is_live(entry) and name_of(policy_of(self.table, entry)) == name:
                example, count = index, count + 1
        if not count and name in self.table.calendars:
            _, versions = self.table.calendars[name]
            self.table.calendars[name] = None, versions
        return count, self.table.entries.name(example) if count else b""

    def rows(self, str name=None):
        """The CalendarRows by name: all, or that one. Those that were removed are left out."""
        found = {}
        for each in self.table.calendars if name is None else (name,):
            definition, _ = row = self.table.calendars.get(each) or (None, None)
            if definition:
                found[each] = row
        return found

    def warnings(self):
        """Of each calendar whose holidays end within three months, once a day."""
        if self.runs.now < self.warn_at:
            return ()
        found, self.warn_at = [], NEVER
        for name, (_, versions) in self.rows().items():
            *_, (_, days) = versions
            first = to_us(datetime(last_year_of(days), 10, 1, tzinfo=UTC)) // 1000
            if first <= self.runs.now:
                found.append(running_out(name, last_year_of(days)))
            self.warn_at = min(self.warn_at, max(first, self.runs.now + WARN_EVERY))
        return found

    cpdef int advance(self, Py_ssize_t budget) except -1:
        cdef int64_t index
        if self.sweep_from:
            self._sweep(min(budget, <Py_ssize_t>MOST_EFFORT))
        if self.table.dormant is None or self.sweep_from:
            return 0
        while (index := (<Wheel>self.table.dormant).pop(self.runs.now, &budget)) >= 0:
            if is_live(entry_at(self.table, index)):  # if it is another by now, no harm is done
                self.runs.tidy(index)
        return 0

    cdef int64_t next_wake(self) except? -1:
        if self.sweep_from:
            return self.runs.now
        return NEVER if self.table.dormant is None else (<Wheel>self.table.dormant).next_wake()

    cdef int _sweep(self, Py_ssize_t budget) except -1:
        cdef Entry* entry
        cdef uint32_t index
        budget *= SCANNED_FOR_ONE
        while budget > 0 and self.sweep_from < self.table.entries.end:
            index, self.sweep_from, budget = self.sweep_from, self.sweep_from + 1, budget - 1
            entry = entry_at(self.table, index)
            if is_live(entry) and name_of(policy_of(self.table, entry)) in self.changed:
                budget -= SCANNED_FOR_ONE * (1 + timetable_of(self.table, entry).cost // 50)
                self._move(index)
        if self.sweep_from >= self.table.entries.end:
            self.sweep_from = 0
            self.changed.clear()
        return 0

    cdef int _move(self, uint32_t index) except -1:
        cdef Entry* entry = entry_at(self.table, index)
        cdef int64_t before = entry.next, due = due_by_calendar(self.table, index, entry.next)
        if self.runs.aside and self.runs.aside.get(index) == NO_CALENDAR:
            del self.runs.aside[index]
            for run in runs_of(self.table, index):
                if run_at(self.table, run).state == PARKED:
                    self.runs.loosen(run)
                    self.runs.move_on(run)
        elif due == before != NEVER:
            return 0
        if due < self.runs.now - STALL:
            entry.flags |= BEHIND
        else:
            entry.flags &= ~BEHIND
        self.timers.arm(index, due)
        if entry.next != before:
            self.runs.touch(index)
        return self.runs.tidy(index)


cdef inline str name_of(Policy policy):
    if policy.calendar is None:
        return None
    name, _, _ = policy.calendar
    return name
