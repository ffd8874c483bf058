"""Counts what entries have spent of their `max_runs`.

An occurrence is charged when it gets a run, so the count is saved with that run, before it can
start. A run that is dropped is refunded only while it is UNBEGUN: known never to have started.
An entry with nothing left has no `next`, and ends with its last run as any other does.
"""

from libc.stdint cimport int64_t, uint32_t

cimport cython

from wheelcron._engine.marks cimport series_of
from wheelcron._engine.table cimport *

cdef enum:
    ENDED_KEPT = 100_000  # at least, with no store


@cython.final
cdef class Counts:
    def __cinit__(self, Table table):
        self.table, self.ended, self.ended_earlier = table, {}, {}
        self.keys, self.keys_earlier = {}, {}

    cdef int forget_tenant(self, bytes tenant) except -1:
        """Removing a tenant's entries also removes those that have ended."""
        for ended, keys in ((self.ended, self.keys), (self.ended_earlier, self.keys_earlier)):
            for key in keys.pop(tenant, ()):
                _, owner = ended.get(key, (0, b""))
                if owner == tenant:
                    del ended[key]
        return 0

    cdef int charge(self, uint32_t index, int64_t count) except -1:
        """For a new run, or the `count` occurrences of a new catch-up."""
        cdef Run* run = run_at(self.table, index)
        run.flags |= COUNTED | UNBEGUN
        self.table.spent[run.entry] = self.table.spent.get(run.entry, 0) + count
        return 0

    cdef int refund(self, uint32_t owner, int64_t count) except -1:
        cdef bint had_none = remaining_of(self.table, owner) <= 0
        if owner in self.table.spent:
            self.table.spent[owner] = max(self.table.spent[owner] - count, 0)
        if had_none and remaining_of(self.table, owner) > 0:
            self.go_on(owner)
        return 0

    cdef int begin(self, uint32_t owner) except -1:
        """Gives an entry that has been added the count that it ended with, if it had one."""
        cdef Entry* entry = entry_at(self.table, owner)
        key = self.table.entries.name(owner), series_of(self.table, owner)
        spent, tenant = self.ended.get(key) or self.ended_earlier.get(key) or (0, b"")
        self.drop(owner)
        if spent and policy_of(self.table, entry).max_runs:
            if not tenant or tenant == self.table.tenants.name(entry.tenant):
                self.table.spent[owner] = spent
        if not self.stored:
            self.forget(self.table.entries.name(owner))
        return 0

    cdef int drop(self, uint32_t owner) except -1:
        if self.table.spent.pop(owner, None) is not None:
            for index in runs_of(self.table, owner):
                run_at(self.table, index).flags &= ~(COUNTED | UNBEGUN)
        return 0

    cdef int note_end(self, uint32_t owner) except -1:
        """Keeps the count of an entry that has ended, for when it is added again."""
        if not (spent := self.table.spent.get(owner)):
            return 0
        id = self.table.entries.name(owner)
        if self.stored:
            return self.remember(id, series_of(self.table, owner), spent)
        if max(len(self.ended), len(self.keys)) >= ENDED_KEPT:
            self.age()
        key, tenant = (id, 0), self.table.tenants.name(entry_at(self.table, owner).tenant)
        self.ended[key] = spent, tenant
        if tenant:
            self.keys.setdefault(tenant, set()).add(key)
        return 0

    cdef int remember(self, bytes id, int64_t series, int64_t spent) except -1:
        """A store's copy may be the older one. Each end of a series has at least the last's."""
        key = id, series
        known, _ = self.ended.get(key) or self.ended_earlier.get(key) or (0, b"")
        self.ended[key] = max(known, spent), b""
        return 0

    cdef int forget(self, bytes id) except -1:
        """With no store. In one, an entry that is added anew has a new series."""
        self.ended.pop((id, 0), None)
        self.ended_earlier.pop((id, 0), None)
        return 0

    cdef int age(self) except -1:
        self.ended_earlier, self.ended = self.ended, {}
        self.keys_earlier, self.keys = self.keys, {}
        return 0


cdef int64_t count_between(
    Timetable timetable, int64_t after, int64_t until, int64_t anchor
) except -1:
    """The occurrences in after < t <= until."""
    cdef int64_t reached, budget = NEVER
    return timetable.count_some(after, until, anchor, &reached, &budget) if after < until else 0


cdef int64_t last_of_first(
    Timetable timetable, int64_t first, int64_t until, int64_t anchor, int64_t* most
) noexcept:
    """Takes up to `most` occurrences from `first` to `until`, and at least `first`.

    Returns the last of them, and leaves in `most` how many more it could have taken.
    """
    cdef int64_t more, following
    most[0] -= 1
    if timetable.period:
        more = max(min(most[0], (until - first) // timetable.period), 0)
        most[0] -= more
        return first + more * timetable.period
    while most[0] > 0 and (following := timetable.next_ms(first, anchor)) <= until:
        first = following
        most[0] -= 1
    return first
