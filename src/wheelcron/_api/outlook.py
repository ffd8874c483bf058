"""`Entry.describe` and `Entry.upcoming`."""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta, timezone, tzinfo
from itertools import islice
from typing import NamedTuple

from wheelcron._model.checks import whole_number
from wheelcron._model.options import options_of
from wheelcron._model.records import Entry
from wheelcron._model.rows import NEVER, Plain
from wheelcron._model.times import from_ms, to_us
from wheelcron._model.wording import counted, local_time
from wheelcron._schedule import describe_packed
from wheelcron._schedule.caching import cached_by_size
from wheelcron._schedule.calendars.bindings import bound, warn_past_holidays
from wheelcron._schedule.calendars.english import calendar_clause
from wheelcron._schedule.zones import zone_of

_MOST_TIMES = 100_000
_SKIPS_NAMED = 3
_described = cached_by_size(2**22)(describe_packed)


class Outlook(NamedTuple):
    """The parts of an EntryRow that an Entry does not show, and when it was read."""

    packed: bytes
    options: Plain
    anchor: int
    binding: Plain | None
    now: int
    custom: Callable[[int], int] | None  # the time after one, past those that are packed

    def describe(self, entry: Entry) -> str:
        from wheelcron._schedule.english import date_and_time, listing

        def words(moment: datetime) -> str:
            return date_and_time(local_time(moment, zone_of(entry.tz)))

        text = _described(self.packed) + calendar_clause(options_of(self.options))
        if entry.start and _ms(entry.start) > self.now:
            text += f", from {words(entry.start)}"
        if entry.end:
            text += f", until {words(entry.end)}"
        if entry.remaining:
            text += f", {counted(entry.remaining, 'more time')}"
        if skips := [skip for skip in entry.skips if _ms(skip) > self.now]:
            more = [counted(len(skips) - _SKIPS_NAMED, "other")] * (len(skips) > _SKIPS_NAMED)
            text += f"; skipping {listing([*map(words, skips[:_SKIPS_NAMED]), *more])}"
        if entry.paused:
            text += (
                f"; paused until {words(entry.paused_until)}" if entry.paused_until else "; paused"
            )
        elif entry.next is None:
            text += "; no run is coming"
        return text

    def upcoming(self, entry: Entry, count: int) -> list[datetime]:
        count, zone = whole_number("count", count, 0, _MOST_TIMES), zone_of(entry.tz)
        times = [_with_offset(time, zone) for time in islice(self._times(entry), count)]
        if times and entry.calendar:
            warn_past_holidays(entry.calendar, bound(self.packed, self.binding), times[-1].year)
        return times

    def _times(self, entry: Entry) -> Iterator[int]:
        if entry.next is None:
            return
        timetable, options = bound(self.packed, self.binding), options_of(self.options)
        due, skips = _ms(entry.next), {*map(_ms, entry.skips)}
        left = NEVER if entry.remaining is None else entry.remaining
        end = NEVER - 1 if options.end is None else options.end

        def following(after: int) -> int:
            found = timetable.next_ms(after, self.anchor)
            return self.custom(after) if self.custom and found == NEVER else found

        if due < self.now:  # nothing has fired it yet, and what it catches up on counts as runs
            if entry.remaining is not None:
                count, latest = timetable.count(due - 1, self.now - 1, self.anchor)
                count -= sum(due <= skip < self.now for skip in skips)
                runs_once = options.misfire == "once" or self.now - latest <= options.grace
                left -= count if options.misfire == "all" else runs_once
            due = following(self.now - 1)
        while left > 0 and due <= end:
            if due not in skips:
                yield due
                left -= 1
            due = following(due)


def _ms(moment: datetime) -> int:
    return to_us(moment) // 1000


def _with_offset(time: int, zone: tzinfo) -> datetime:
    """A fixed one, since a time that a named zone repeats equals no time of another zone."""
    local = local_time(from_ms(time), zone)
    return local.replace(tzinfo=timezone(local.utcoffset() or timedelta()), fold=0)
