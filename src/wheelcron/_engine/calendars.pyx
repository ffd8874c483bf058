"""Gives an entry that has a calendar the timetable that follows it.

Such a timetable is shared under the key (packed schedule, Binding). Its `packed` is the plain one.
"""

from functools import partial

from libc.stdint cimport int64_t, uint32_t

from wheelcron._engine.table cimport *
from wheelcron._engine.wheel cimport Wheel
from wheelcron._schedule.timetable cimport Timetable

from wheelcron._model.options import options_of
from wheelcron._schedule.calendars.bindings import (
    binding_at, binding_for_backfill, bound, entry_binding, next_unaccounted, settled_until,
)
from wheelcron._schedule.calendars.rules import next_dropped

NO_CALENDAR = "its calendar is missing from the store, or cannot be read; set it again"

cdef Policy last_policy
cdef tuple last_versions, last_binding
cdef int last_passed  # how many of those versions were no news to the entry
cdef tuple settled_versions
cdef int64_t settled  # the last answer of `settled_until`, which was for those versions


cdef tuple versions_of(Table table, Policy policy):
    name, _, _ = policy.calendar
    _, versions = table.calendars.get(name) or (None, None)
    return versions


cdef int hold(Table table, Entry* entry, key) except -1:
    cdef uint32_t held = table.timetables.acquire(key)
    table.timetables.release(entry.timetable)
    entry.timetable = held
    return 0


cdef bint bind(Table table, uint32_t index) except -1:
    """Call it once the entry's timing is set. False if the engine lacks its calendar."""
    cdef Entry* entry = entry_at(table, index)
    cdef Policy policy = policy_of(table, entry)
    cdef tuple versions = versions_of(table, policy)
    if versions is None:
        return False
    packed = timetable_of(table, entry).packed
    hold(table, entry, (packed, binding_for(entry, policy, versions, packed)))
    return True


cdef tuple binding_for(Entry* entry, Policy policy, tuple versions, bytes packed):
    """As `entry_binding`. Entries come in crowds that are alike, so the last answer is kept."""
    global last_policy, last_versions, last_passed, last_binding
    cdef int64_t since = 0, epoch = entry.since
    cdef int passed = 0
    if entry.prev != NO_TIME:
        epoch = min(epoch, entry.prev)
    for since, _ in versions:
        passed += since <= epoch
    if passed < len(versions) and entry.prev > since:  # it may have outrun the last change
        options, timetable_by = options_of(policy.spec), partial(bound, packed)
        return entry_binding(versions, options, entry.since, entry.prev, entry.anchor, timetable_by)
    if policy is not last_policy or versions is not last_versions or passed != last_passed:
        last_binding = binding_at(versions, options_of(policy.spec), epoch)
        last_policy, last_versions, last_passed = policy, versions, passed
    return last_binding


cdef int unbind(Table table, uint32_t index) except -1:
    cdef Entry* entry = entry_at(table, index)
    return hold(table, entry, timetable_of(table, entry).packed)


cdef int64_t due_by_calendar(Table table, uint32_t index, int64_t due) except? -1:
    """Binds the entry, and corrects a `due` that may have been worked out from other days."""
    global settled_versions, settled
    cdef Entry* entry = entry_at(table, index)
    if not bind(table, index):
        return due
    cdef Policy policy = policy_of(table, entry)
    cdef Timetable timetable = timetable_of(table, entry)
    cdef tuple versions = versions_of(table, policy)
    cdef int64_t after = max(entry.since, entry.prev)
    if after < due and timetable.instant == NEVER:  # the usual case, without the cost of that call
        if versions is not settled_versions:
            settled_versions, settled = versions, settled_until(versions)
        after = max(after, min(due - 1, settled))
        return timetable.next_due_ms(after, entry.anchor, policy.start, policy.end)
    options = options_of(policy.spec)
    return next_unaccounted(
        timetable, versions, options, entry.since, entry.prev, entry.anchor, due
    )


cdef Timetable for_walk(Table table, uint32_t index, Timetable timetable, int kind, int64_t at):
    """The timetable of a backfill, or of a catch-up that has got as far as `at`."""
    cdef Entry* entry = entry_at(table, index)
    cdef Policy policy = policy_of(table, entry)
    cdef tuple versions = versions_of(table, policy)
    if versions is None:
        return timetable
    options = options_of(policy.spec)
    if kind == BACKFILL:
        return bound(timetable.packed, binding_for_backfill(versions, options))
    return bound(timetable.packed, binding_at(versions, options, min(entry.since, at - 1)))


cdef bint lies_dormant(Table table, uint32_t index, int64_t now) except -1:
    """Whether an entry with no `next` stays, because a change of its calendar could give it one."""
    cdef Entry* entry = entry_at(table, index)
    cdef Policy policy = policy_of(table, entry)
    cdef Timetable timetable = timetable_of(table, entry)
    cdef int64_t after = max(now, entry.prev), dropped
    if remaining_of(table, index) <= 0:
        return False
    if versions_of(table, policy) is None:
        return True
    if timetable.next_due_ms(after, entry.anchor, policy.start, policy.end) != NEVER:
        return False  # it is paused past its end
    if policy.start > after:
        after = policy.start - 1
    dropped = next_dropped(timetable, after, entry.anchor)
    if dropped == NEVER or dropped > policy.end:
        _, roll, _ = policy.calendar
        if roll == "skip" or policy.end <= now or timetable.next_ms(after, entry.anchor) == NEVER:
            return False
        dropped = policy.end  # what lands past that may yet be rolled to before it
    if table.dormant is None:
        table.dormant = Wheel()
    (<Wheel>table.dormant).insert(index, dropped)
    return True
