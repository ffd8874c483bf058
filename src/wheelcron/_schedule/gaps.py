"""Whether two occurrences of a schedule come too close together."""

from contextlib import suppress
from datetime import timedelta
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from wheelcron._model.rows import NEVER, Plain
from wheelcron._model.times import from_ms
from wheelcron._schedule import layout
from wheelcron._schedule.caching import cached_by_size
from wheelcron._schedule.calendars.bindings import bound
from wheelcron._schedule.cron.rule import CronRule
from wheelcron._schedule.packing import unpack
from wheelcron._schedule.recurrence.pattern import DAILY, Pattern
from wheelcron._schedule.timetable import Timetable
from wheelcron._schedule.zones import zone_of

_DAY = 86_400_000
_LONGEST_SHIFT = 2 * 3_600_000  # of a zone's clocks


class _Shape(NamedTuple):
    timetable: Timetable
    part_count: int
    floor: int  # a length that no gap is under, or 0
    is_steady: bool  # its gaps are the same at whatever time of a day it is added


class _Search(NamedTuple):
    span: int  # it ends once it is this far on, and has seen `_FEWEST_SEEN`
    effort: int  # or when it has spent this, in units of a timetable's cost


_FEWEST_SEEN = 100
_LONGEST_SHORT = 1000  # in bytes. Few answers are kept for longer schedules.
# One rule repeats itself within a year. Two may meet only when weekdays and dates line up.
_ONE_RULE, _SEVERAL_RULES = _Search(400 * _DAY, 50_000), _Search(28 * 366 * _DAY, 1_200_000)


def short_gap(
    packed: bytes,
    least: int,
    at: int,
    start: int | None,
    end: int | None,
    binding: Plain | None = None,
) -> int | None:
    """The first gap shorter than `least` ms, for an entry that is added at `at`.

    A gap that is short only because the clocks change does not count, or else no daily
    schedule would be a day apart.
    """
    timetable, _, floor, is_steady = _shape_of(packed)
    if floor >= least and not binding:
        return None
    anchor = timetable.anchor_for(at, start) if timetable.anchored else 0
    if is_steady and end is None:  # entries can then share the answer
        at -= at % _DAY
        anchor = at if anchor else 0
    search = _search_short if len(packed) <= _LONGEST_SHORT else _search_long
    after = at if start is None else max(at, start - 1)
    return search(packed, least, after, anchor, end, binding)


@cached_by_size(2**22)
def _shape_of(packed: bytes) -> _Shape:
    _, parts, one_shot, _ = layout.read(packed)
    timetable, floor = unpack(packed), NEVER if one_shot else 0
    follows_anchor = timetable.anchored and len(parts) > 1
    match parts:
        case [(layout.INTERVAL, period, _)]:
            floor = period
        case [(layout.CRON, masks, zone)]:
            floor = _least_on_the_clock(CronRule(masks, zone))
        case [(layout.RECURRENCE, rule, _)] if timetable.anchored:
            pattern = Pattern.of(rule)  # the time of the add settles which periods its parts meet
            follows_anchor = (
                pattern.frequency < DAILY and pattern.interval > 1 and bool(pattern.terms)
            )
    return _Shape(timetable, len(parts), floor, not (timetable.finite or follows_anchor))


def _least_on_the_clock(rule: CronRule) -> int:
    """The shortest gap that the rule would have if it fired on every day."""
    least, spread = _DAY, 0  # from the first to the last time, within one unit of the field
    for values, unit in ((rule.seconds, 1000), (rule.minutes, 60_000), (rule.hours, 3_600_000)):
        steps = ((later - earlier) * unit - spread for earlier, later in pairwise(sorted(values)))
        least = min([least, *steps])
        spread += (max(values) - min(values)) * unit
    return min(least, _DAY - spread)


def _search(
    packed: bytes, least: int, after: int, anchor: int, end: int | None, binding: Plain | None
) -> int | None:
    timetable, part_count, _, _ = _shape_of(packed)
    timetable = bound(packed, binding) if binding else timetable
    span, effort = _ONE_RULE if part_count == 1 else _SEVERAL_RULES
    following, last = timetable.next_ms, NEVER - 1 if end is None else end
    earlier = following(after, anchor)
    far = NEVER if timetable.finite else earlier + span
    for seen in range(max(effort // timetable.cost, _FEWEST_SEEN)):
        later = following(earlier, anchor)
        if later > last or (earlier > far and seen > _FEWEST_SEEN):
            break
        gap = later - earlier
        if gap < least and not _is_by_a_clock_change(packed, earlier, later, least):
            return gap
        earlier = later
    return None


_search_short, _search_long = lru_cache(2**16)(_search), lru_cache(16)(_search)


def _is_by_a_clock_change(packed: bytes, earlier: int, later: int, least: int) -> bool:
    """Whether the gap lost time that the clocks skipped, or is between two passes of one time."""
    _, parts, _, _ = layout.read(packed)
    for zone in {zone_of(name) for _, _, name in parts if name}:
        with suppress(OverflowError):  # at an end of the calendar
            # A time that was skipped has run just after the change.
            before, after = (
                from_ms(time).astimezone(zone).utcoffset() or timedelta()
                for time in (earlier - _LONGEST_SHIFT, later)
            )
            shift = (after - before) // timedelta(milliseconds=1)
            if later - earlier + shift >= least or later - earlier + shift == 0:
                return True
    return False
