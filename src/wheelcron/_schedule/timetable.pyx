"""The occurrences of a packed schedule, with the answers that its entries share."""

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t
from libc.string cimport memcmp

cimport cython

from wheelcron._schedule.civil cimport FIRST_SECOND, LAST_SECOND
from wheelcron._schedule.layout cimport Simple, read_simple

from wheelcron._model.errors import ScheduleError
from wheelcron._schedule.cron.search import CronSearch
from wheelcron._schedule.intervals import Instants, Interval, LocalDays
from wheelcron._schedule.layout import DAMAGED, read
from wheelcron._schedule.recurrence.search import recurrence
from wheelcron._schedule.union import Union
from wheelcron._schedule.zones import load_zone

# By kind, as in kinds.py: what makes a Rule from a part's value and zone, or raises ValueError.
cdef dict RULES = {0: CronSearch, 1: LocalDays, 2: Interval, 3: Instants, 4: recurrence}

cdef int64_t FIRST_MS = FIRST_SECOND * 1000
cdef int64_t LAST_MS = LAST_SECOND * 1000 + 999


cdef inline int64_t clamp(int64_t time) noexcept:
    return min(max(time, FIRST_MS - 1), LAST_MS)


cdef inline int64_t lower(start) except? -1:
    return INT64_MIN if start is None else <int64_t>start


cdef inline int64_t upper(end) except? -1:
    return INT64_MAX if end is None else <int64_t>end


cdef inline bint recalls(const Memo* memo, int64_t after, int64_t until, int64_t anchor) noexcept:
    return memo.after == after and memo.until == until and memo.anchor == anchor


cdef Memos* memos_of(Timetable self) noexcept:
    """NULL if memory has run out. A new memo is of an empty span, which nobody asks about."""
    if self.memos == NULL:
        self.memos = <Memos*>PyMem_Calloc(1, sizeof(Memos))
    return self.memos


cdef Rule rule_of(kind, value, str zone_name):
    zone = load_zone(zone_name) if zone_name else None
    try:
        return RULES[kind](value, zone)
    except (KeyError, ValueError):
        raise ScheduleError(DAMAGED) from None


def rule_in(list parts, str zone_name, zone):
    """The Rule of parts that are known to be sound, with `zone` in place of the named one."""
    rules = [
        RULES[kind](value, zone) if name == zone_name else rule_of(kind, value, name)
        for kind, value, name in parts
    ]
    return rules[0] if len(rules) == 1 else Union(rules)


@cython.final
@cython.no_gc
cdef class Timetable:
    def __cinit__(self, bytes packed not None):
        cdef const char* start = packed
        cdef Simple simple
        cdef Rule rule
        cdef bint one_shot
        if read_simple(packed, &simple):
            one_shot, self.source_start = simple.one_shot, simple.source_start
            rule = rule_of(
                simple.kind,
                start[simple.value_start:simple.value_end],
                start[simple.zone_start:simple.source_start].decode("latin-1"),
            )
        else:
            _zone, parts, one_shot, self.source_start = read(packed)
            rules = [rule_of(kind, value, zone) for kind, value, zone in parts]
            rule = rules[0] if len(rules) == 1 else Union(rules)
        self.packed, self.rule, self.cost, self.period = packed, rule, rule.cost, rule.period
        self.finite, self.anchored = rule.finite, rule.anchored
        self.instant = rule.next(FIRST_MS - 1, 0) if one_shot else INT64_MAX

    def __dealloc__(self):
        PyMem_Free(self.memos)

    cpdef int64_t next_ms(self, int64_t after, int64_t anchor) noexcept:
        """The first occurrence later than `after`. Intervals fall on anchor + k * period."""
        anchor *= self.anchored
        if not (self.known_after <= after < self.known_next and anchor == self.known_anchor):
            self.known_next = self._next(clamp(after), anchor)
            self.known_after, self.known_anchor = after, anchor
        return self.known_next

    cdef int64_t anchor_ms(self, int64_t at, int64_t start) noexcept:
        return self.rule.anchor_for(at, start)

    cdef int64_t first_due_ms(
        self, int64_t at, int64_t anchor, int64_t start, int64_t end
    ) noexcept:
        return self.next_due_ms(at if self.instant == INT64_MAX else INT64_MIN, anchor, start, end)

    cdef int64_t next_due_ms(
        self, int64_t after, int64_t anchor, int64_t start, int64_t end
    ) noexcept:
        cdef int64_t due = self.next_ms(start - 1 if start > after else after, anchor)
        return due if due <= end else INT64_MAX

    def anchor_for(self, at, start):
        """Where an entry that is added at `at` counts from. Here and below, a bound may be None."""
        return self.anchor_ms(at, lower(start))

    def first_due(self, at, anchor, start, end):
        """When an entry that is added at `at` is due. A lone instant is, even if it has passed."""
        return self.first_due_ms(at, anchor, lower(start), upper(end))

    def next_due(self, after, anchor, start, end):
        """An entry's first occurrence later than `after`, within its start and its end."""
        return self.next_due_ms(after, anchor, lower(start), upper(end))

    cpdef int64_t latest_ms(self, int64_t after, int64_t until, int64_t anchor) noexcept:
        """The last occurrence in after < t <= until, or INT64_MAX. It is cheap over any span."""
        cdef int64_t latest = self.next_ms(after, anchor)
        until, anchor = clamp(until), anchor * self.anchored
        if latest > until:
            return INT64_MAX
        if self.memos and recalls(&self.memos.latest, after, until, anchor):
            return self.memos.latest.answer
        cdef int64_t found = self.rule.latest(latest, until, anchor)
        if found > latest and memos_of(self):
            self.memos.latest = Memo(after, until, anchor, found)
        return found

    cdef int64_t count_some(
        self, int64_t after, int64_t until, int64_t anchor, int64_t* reached, int64_t* budget
    ) noexcept:
        """Counts after < t <= `reached`, which is `until` unless the budget runs out first.

        It always makes progress, and takes its work off the budget.
        """
        cdef int64_t first = self.next_ms(after, anchor), last = clamp(until), count = 0, done
        reached[0], anchor = until, anchor * self.anchored
        budget[0] -= self.cost
        if self.memos and recalls(&self.memos.count, after, last, anchor):
            return self.memos.count.answer
        while first <= last:
            if count and budget[0] <= 0:
                reached[0] = first - 1
                return count
            count += self._count_stretch(first, last, anchor, &done, budget)
            first = self._next(done, anchor) if done < last else INT64_MAX
        if count > 1 and memos_of(self):
            self.memos.count = Memo(after, last, anchor, count)
        return count

    def count_slice(self, int64_t after, int64_t until, int64_t anchor, int64_t budget):
        """`count_some`, as the count and the time that it reached."""
        cdef int64_t reached
        cdef int64_t count = self.count_some(after, until, anchor, &reached, &budget)
        return count, reached

    def count(self, after, until, anchor):
        """How many occurrences lie in after < t <= until, and the latest. It has no budget."""
        count, _reached = self.count_slice(after, until, anchor, INT64_MAX)
        return count, self.latest_ms(after, until, anchor)

    cpdef bint same_times(self, Timetable other):
        """Whether both have the same rules and zones, however they were spelt."""
        return (
            other is not None
            and other.source_start == self.source_start
            and memcmp(<char*>self.packed, <char*>other.packed, self.source_start) == 0
        )

    cdef int64_t _next(self, int64_t after, int64_t anchor) noexcept:
        cdef int64_t found = self.rule.next(after, anchor)
        return found if found <= LAST_MS else INT64_MAX

    cdef int64_t _count_stretch(
        self, int64_t first, int64_t until, int64_t anchor, int64_t* reached, int64_t* budget
    ) noexcept:
        """Counts from the occurrence `first` to `reached`: as far as 1 ms of work allows."""
        reached[0] = until
        budget[0] -= 2 * self.cost
        return self.rule.count(first, reached, anchor, budget)
