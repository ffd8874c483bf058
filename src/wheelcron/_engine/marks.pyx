"""Keeps entries' Marks beside the table, as plain tuples, with the Marking of each."""

from bisect import bisect_left

from libc.stdint cimport int64_t, uint32_t

from wheelcron._engine.table cimport *

from wheelcron._model.marks import NO_MARKS

cdef tuple BLANK = tuple(NO_MARKS)
cdef tuple latest = BLANK  # a tenant's entries are paused alike, and then share one tuple


cdef int set_marks(Table table, uint32_t index, tuple marks) except -1:
    global latest
    _, _, timed, skips, _ = marks
    if not timed:
        table.waiting_out.discard(index)
    if marks == BLANK:
        table.marks.pop(index, None)
        return table.set_marking(index, UNMARKED)
    latest = table.marks[index] = latest if marks == latest else marks
    return table.set_marking(index, WATCHED if timed or skips else MARKED)


cdef int mark_pause(Table table, uint32_t index, int64_t at, int64_t until, bint goes_on) except -1:
    """A pause that `goes_on` from an earlier one keeps its start."""
    since, _, _, skips, series = table.marks.get(index, BLANK)
    return set_marks(table, index, (since if goes_on else at, until, until != NEVER, skips, series))


cdef int mark_resume(Table table, uint32_t index, int64_t at) except -1:
    since, _, _, skips, series = table.marks.get(index, BLANK)
    return set_marks(table, index, (since, at, False, skips, series))


cdef int64_t end_of_pause(Table table, uint32_t index) except? -1:
    """Of a timed pause, unless the entry's timing has been set since then; otherwise NO_TIME."""
    if not is_watched(table, index):
        return NO_TIME
    _, until, timed, _, _ = table.marks[index]
    return until if timed and until > entry_at(table, index).since else NO_TIME


cdef bint is_paused(Table table, uint32_t index, int64_t at) except -1:
    return entry_at(table, index).flags & PAUSED != 0 or at < end_of_pause(table, index)


cdef tuple skips_of(Table table, uint32_t index):
    if not is_watched(table, index):
        return ()
    _, _, _, skips, _ = table.marks[index]
    return skips


cdef int64_t series_of(Table table, uint32_t index) except? -1:
    _, _, _, _, series = table.marks.get(index, BLANK)
    return series


cdef int64_t next_skip(Table table, uint32_t index, int64_t due) except? -1:
    """The first skip from `due` on, or NEVER."""
    cdef tuple skips = skips_of(table, index)
    cdef Py_ssize_t place = bisect_left(skips, due)
    return skips[place] if place < len(skips) else NEVER
