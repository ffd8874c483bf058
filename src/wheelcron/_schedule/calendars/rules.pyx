"""A rule that follows a calendar: it drops the occurrences of closed days, or moves them.

A calendar is a list of versions, each in force after its `since`. The times are a function of that
whole list, so it makes no difference when, or how often, a replica works them out.
"""

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t

cimport cython

from wheelcron._schedule.calendars.clocks cimport (
    DAY_MS, first_instant, local_day, span_round, wall_reached,
)
from wheelcron._schedule.calendars.days cimport Days, days_in, is_closed, open_day
from wheelcron._schedule.civil cimport DAY, FIRST_SECOND, LAST_SECOND, floor_div
from wheelcron._schedule.offsets cimport Span, Zone
from wheelcron._schedule.rule cimport Rule
from wheelcron._schedule.timetable cimport Timetable

from wheelcron._schedule import layout
from wheelcron._schedule.timetable import rule_in
from wheelcron._schedule.zones import load_zone

cdef enum:
    MOST_CLOSED_IN_A_ROW = 600  # then a rule is taken to fall only on weekends
    LONGEST_GAP = 7_200_000  # of a zone's clocks

cdef int64_t FIRST_MS = FIRST_SECOND * 1000, LAST_MS = LAST_SECOND * 1000 + 999
cdef int RECURRENCE = layout.RECURRENCE
cdef tuple INTERVALS = (layout.INTERVAL, layout.LOCAL_DAYS)

cdef struct Version:
    int64_t since
    int64_t day  # the local day of `since`
    int64_t time  # and its time of that day
    const Days* days

# One look-up: the best occurrence that is later than `after`, so far.
cdef struct Search:
    int64_t after
    int64_t anchor
    int64_t best
    int64_t day  # whose occurrences are being placed


def timetable_with(bytes packed not None, tuple binding not None):
    """The timetable of a schedule under a Binding."""
    _, step, _ = binding
    zone_name, parts, _, _ = layout.read(packed)
    cdef Timetable timetable = Timetable(packed)
    cdef Following rule = Rolling() if step else Skipping()
    rule.set_up(timetable.rule, zone_name, parts, binding)
    timetable.rule, timetable.cost, timetable.period = rule, rule.cost, 0
    if timetable.instant != INT64_MAX:
        timetable.instant = rule.next(FIRST_MS - 1, 0)
    return timetable


cpdef tuple binding_of(Timetable timetable):
    """None if it follows no calendar."""
    return (<Following>timetable.rule).binding if isinstance(timetable.rule, Following) else None


cpdef int64_t next_dropped(Timetable timetable, int64_t after, int64_t anchor) noexcept:
    """For a timetable with no occurrence left: the next that another calendar might bring back."""
    cdef Following following = <Following>timetable.rule
    if following.step < 0:  # it is still to come only because it has run early
        return INT64_MAX
    cdef int64_t found = following.rule.next(min(after, LAST_MS), anchor * timetable.anchored)
    return found if found <= LAST_MS else INT64_MAX


@cython.no_gc
cdef class Following(Rule):
    cdef Rule rule
    cdef Zone zone
    cdef tuple binding  # which owns the versions' days
    cdef Version* versions
    cdef int size, step

    def __dealloc__(self):
        PyMem_Free(self.versions)

    cdef int set_up(self, Rule rule, str zone_name, list parts, tuple binding) except -1:
        cdef int place
        cdef int64_t wall, day
        versions, self.step, _ = binding
        self.rule, self.zone, self.binding = rule, load_zone(zone_name), binding
        self.finite, self.anchored, self.in_seconds = rule.finite, rule.anchored, rule.in_seconds
        self.cost, self.size = 2 + 2 * rule.cost, len(versions)
        self.versions = <Version*>PyMem_Calloc(self.size, sizeof(Version))
        if self.versions == NULL:
            raise MemoryError
        for place, (since, days) in enumerate(versions):
            wall = wall_reached(self.zone, since) if place else 0
            day = floor_div(wall, DAY_MS)
            self.versions[place] = Version(since, day, wall - day * DAY_MS, days_in(days))
        return 0

    cdef int64_t anchor_for(self, int64_t at, int64_t start) noexcept:
        return self.rule.anchor_for(at, start)

    cdef inline int version_at(self, int64_t time) noexcept:
        cdef int place = self.size - 1
        while place and self.versions[place].since >= time:
            place -= 1
        return place

    cdef inline int64_t last_of(self, int place) noexcept:
        return self.versions[place + 1].since if place + 1 < self.size else INT64_MAX

    cdef inline int64_t start_of(self, int64_t day) noexcept:
        return first_instant(self.zone, day * DAY_MS)


@cython.final
@cython.no_gc
cdef class Skipping(Following):
    """An occurrence is judged by the version that is in force when it is due."""

    cdef int64_t next(self, int64_t after, int64_t anchor) noexcept:
        cdef int64_t found, day
        cdef int place, dropped = 0
        cdef const Days* days
        while after < LAST_MS and (found := self.rule.next(after, anchor)) <= LAST_MS:
            place, day = self.version_at(found), local_day(self.zone, found)
            days = self.versions[place].days
            if not is_closed(days, day):
                return found
            dropped += place + 1 == self.size and day > days.last_opened
            if dropped > MOST_CLOSED_IN_A_ROW:
                break
            after = max(found, min(self.start_of(open_day(days, day, 1)) - 1, self.last_of(place)))
        return INT64_MAX

    cdef int64_t count(
        self, int64_t first, int64_t* until, int64_t anchor, int64_t* budget
    ) noexcept:
        cdef int64_t midnight = self.start_of(local_day(self.zone, first) + 1)
        until[0] = max(first, min(until[0], midnight - 1, self.last_of(self.version_at(first))))
        return self.rule.count(first, until, anchor, budget)


@cython.final
@cython.no_gc
cdef class Rolling(Following):
    """An occurrence lands on the `step`th open day from its own, at the same wall time.

    A new version moves only those that have not come due yet. If it would put one in the past,
    that one lands on the first open day on which its time is still to come.
    """

    cdef str zone_name
    cdef list parts
    cdef int reach  # no occurrence lands more days than this before its own
    cdef int64_t lead  # an occurrence earlier than the anchor plus this is not moved, but dropped
    cdef bint keeps_offset  # a wall time in a gap is read with the offset from before, as in RRULEs
    cdef dict unbroken  # rules for the days when the clocks go forward: see `without_gap`

    cdef int set_up(self, Rule rule, str zone_name, list parts, tuple binding) except -1:
        cdef int place, closure = 0
        Following.set_up(self, rule, zone_name, parts, binding)
        _, _, lead = binding
        self.zone_name, self.parts, self.lead, self.keeps_offset = zone_name, parts, INT64_MIN, True
        for kind, _, _ in parts:
            self.keeps_offset &= kind == RECURRENCE
            if lead is not None and kind in INTERVALS:  # an interval has no first time of its own
                self.lead = lead
        for place in range(self.size):
            closure = max(closure, self.versions[place].days.longest_closure)
        self.reach = max(-self.step, 0) * (closure + 1)
        self.cost = min(<int64_t>(3 + closure + 2 * abs(self.step)) * (2 + rule.cost), 1_000_000)
        return 0

    cdef int64_t next(self, int64_t after, int64_t anchor) noexcept:
        cdef int first = self.version_at(after + 1), start
        cdef Search search = Search(after, anchor, INT64_MAX, self.first_pending(first, after))
        cdef int64_t found
        while True:
            found = max(self.start_of(search.day), FIRST_MS) - 1
            if found >= LAST_MS or (found := self.rule.next(found, anchor)) > LAST_MS:
                break
            # A time that the clocks skip may be due on the day after its own.
            search.day = max(search.day, local_day(self.zone, found - LONGEST_GAP))
            if not self.may_better(first, &search):
                break
            start = self.size - 1
            while start and self.versions[start].day >= search.day - self.reach:
                start -= 1
            self.follow(&search, start, self.landing(start, search.day), 0, DAY_MS)
            search.day += 1
        return search.best

    cdef inline int64_t landing(self, int place, int64_t day) noexcept:
        return open_day(self.versions[place].days, day, self.step)

    cdef int64_t first_pending(self, int place, int64_t after) noexcept:
        """No earlier day has an occurrence that lands later than `after`."""
        cdef int64_t day = local_day(self.zone, after), first = INT64_MAX
        cdef Version* version
        while True:
            version = &self.versions[place]
            if self.step > 0:
                first = min(first, open_day(version.days, day - 1, -self.step) + 1)
            else:
                first = min(first, open_day(version.days, day, -self.step))
            if not place or open_day(version.days, version.day + 1, 1) < day:
                return first
            day, place = version.day, place - 1  # what this version put off may still be waiting

    cdef bint may_better(self, int first, Search* search) noexcept:
        """Whether an occurrence of this day, or of a later one, may land before the best."""
        if search.best == INT64_MAX:
            return True
        cdef int64_t day = local_day(self.zone, search.best)
        cdef int place
        for place in range(first, max(first, self.version_at(search.best)) + 1):
            if self.landing(place, search.day) <= day:
                return True
        return False

    cdef void follow(
        self, Search* search, int place, int64_t target, int64_t low, int64_t high
    ) noexcept:
        """Follows the times of day low <= t < high, which a version has put on `target`."""
        if low >= high:
            return
        if place + 1 == self.size or target < self.versions[place + 1].day:
            self.land(search, target, low, high)
            return
        cdef Version* change = &self.versions[place + 1]
        cdef int64_t coming = min(max(change.time + 1, low), high)
        if target == change.day:
            self.land(search, target, low, coming)
            low = coming
        target = self.landing(place + 1, search.day)
        if target < change.day:
            target = open_day(change.days, change.day, 1)
        if target == change.day:
            self.follow(search, place + 1, open_day(change.days, target + 1, 1), low, coming)
            low = coming
        self.follow(search, place + 1, target, low, high)

    cdef void land(self, Search* search, int64_t target, int64_t low, int64_t high) noexcept:
        cdef int64_t found, end
        if low >= high or (target + 2) * DAY_MS < search.after:
            return
        if target != search.day:
            search.best = min(search.best, self.moved(search, target, low, high))
            return
        found = max(first_instant(self.zone, target * DAY_MS + low) - 1, search.after)
        end = first_instant(self.zone, target * DAY_MS + high)
        if found < end and (found := self.rule.next(found, search.anchor)) < end:
            search.best = min(search.best, found)
        elif found < search.best and span_round(self.zone, end).start == end // 1000:
            if self.moved(search, target, low, high) == found:  # the clocks skipped to midnight
                search.best = found

    cdef int64_t moved(self, Search* search, int64_t target, int64_t low, int64_t high) noexcept:
        """The first instant past `after` at which one of the day's times falls on `target`."""
        cdef int64_t shift = (target - search.day) * DAY_MS, best = INT64_MAX
        cdef int64_t offset, before, start, first, end, wall
        cdef Span span = self.zone.span_at((target - 1) * DAY)
        low, high = target * DAY_MS + low, target * DAY_MS + high
        while True:
            offset, before = span.offset * 1000, span.offset_before * 1000
            start = max(span.start, (target - 2) * DAY) * 1000
            if offset > before and (self.keeps_offset or search.after < start):
                first = max(low, max(start, search.after + 1) + before)
                wall = self.first_wall(search, first - shift, min(high, start + offset) - shift)
                if wall != INT64_MAX:
                    best = min(best, wall + shift - before if self.keeps_offset else start)
            # Of a wall time that the clocks repeat, only the first pass counts.
            first = max(low, start + max(offset, before), search.after + 1 + offset)
            end = min(high, min(span.end, (target + 3) * DAY) * 1000 + offset)
            if (wall := self.first_wall(search, first - shift, end - shift)) != INT64_MAX:
                best = min(best, wall + shift - offset)
            if span.end > (target + 2) * DAY:
                return best
            span = self.zone.span_at(span.end)

    cdef int64_t first_wall(self, Search* search, int64_t low, int64_t high) noexcept:
        """The earliest wall time in low <= t < high that the rule names."""
        if low >= high:
            return INT64_MAX
        cdef int64_t best = INT64_MAX, offset, before, start, end, gap_end
        cdef Span span = self.zone.span_at((search.day - 1) * DAY)
        while True:
            offset, before = span.offset * 1000, span.offset_before * 1000
            start = max(span.start, (search.day - 2) * DAY) * 1000
            gap_end = start + offset - before
            if offset > before and self.named(self.rule, search, start, gap_end, 0) != INT64_MAX:
                # These instants stand both for skipped times and for those that follow the gap.
                for offset in (before, span.offset * 1000):
                    best = min(best, self.named(
                        self.without_gap(span.start, offset, search.anchor), search,
                        max(start, low - offset), min(gap_end, high - offset), offset,
                    ))
                start = gap_end
            end = min(min(span.end, (search.day + 3) * DAY) * 1000, high - offset)
            best = min(best, self.named(self.rule, search, max(start, low - offset), end, offset))
            if span.end > (search.day + 2) * DAY:
                return best
            span = self.zone.span_at(span.end)

    cdef int64_t named(
        self, Rule rule, Search* search, int64_t first, int64_t end, int64_t offset
    ) noexcept:
        """The first occurrence in first <= t < end, plus `offset`."""
        if self.lead != INT64_MIN:
            first = max(first, search.anchor + self.lead)
        if first >= end or first > LAST_MS:
            return INT64_MAX
        cdef int64_t found = rule.next(max(first, FIRST_MS) - 1, search.anchor)
        return found + offset if found < end else INT64_MAX

    cdef Rule without_gap(self, int64_t change, int64_t offset, int64_t anchor) noexcept:
        """The rule in a zone that keeps one offset round a change, and the anchor's elsewhere."""
        anchor = min(max(anchor, FIRST_MS), LAST_MS)
        cdef int usual = span_round(self.zone, anchor).offset
        key = change, offset, usual
        if self.unbroken is None or len(self.unbroken) > 8:
            self.unbroken = {}
        if key not in self.unbroken:
            hours = [change - 4 * 3600, change + 6 * 3600]
            zone = Zone(hours, [usual, offset // 1000, usual], ())
            self.unbroken[key] = rule_in(self.parts, self.zone_name, zone)
        return self.unbroken[key]
