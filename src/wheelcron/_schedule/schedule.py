"""The public view of a schedule."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from datetime import datetime, tzinfo
from typing import TYPE_CHECKING

from wheelcron._model.errors import OptionError, ScheduleError
from wheelcron._model.options import Options, entry_options, options_of
from wheelcron._model.quoting import quoted
from wheelcron._schedule import layout
from wheelcron._schedule.calendars.bindings import binding_at, bound, warn_past_holidays
from wheelcron._schedule.calendars.calendar import Calendar
from wheelcron._schedule.calendars.english import calendar_clause
from wheelcron._schedule.calendars.rules import binding_of
from wheelcron._schedule.occurrences import Occurrences
from wheelcron._schedule.packing import is_dateutil_rule, pack, source_of, unpack
from wheelcron._schedule.zones import load_zone

if TYPE_CHECKING:
    from wheelcron._schedule.kinds import Rules


class Schedule(Occurrences):
    """A cron expression, a recurrence rule or an interval, in a time zone. `parse` makes one.

    `after` must be aware, and an interval counts from it. Each time has its zone's fixed offset, so
    the two 01:30s of a repeated hour differ. Schedules can be pickled and hashed, and are equal
    when their rules and zones are, however they were spelt.
    """

    __slots__ = ()

    def describe(self) -> str:
        """The schedule in English, for people to read. The wording may change between releases."""
        return describe_packed(self._timetable.packed)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Schedule):
            return NotImplemented
        ours, theirs = self._timetable, other._timetable
        return ours.same_times(theirs) and binding_of(ours) == binding_of(theirs)

    def __hash__(self) -> int:
        _, parts, _, _ = layout.read(self._timetable.packed)
        return hash(tuple(parts))

    def __repr__(self) -> str:
        text, zone = source_of(self._timetable.packed)
        return f"<Schedule {text!r} in {zone}>"

    def __reduce__(self) -> tuple[Callable[..., Schedule], tuple[object, ...]]:
        return _from_packed, (self._timetable.packed,)


class _Preview(Schedule):
    """A schedule under a calendar."""

    __slots__ = ("_calendar", "_options")
    _calendar: Calendar
    _options: Options

    def next(self, after: datetime) -> datetime | None:
        return next(iter(self.upcoming(after, 1)), None)

    def upcoming(self, after: datetime, count: int) -> list[datetime]:
        if times := super().upcoming(after, count):
            warn_past_holidays(self._calendar.name, self._timetable, times[-1].year)
        return times

    def describe(self) -> str:
        return super().describe() + calendar_clause(self._options)

    def __reduce__(self) -> tuple[Callable[..., Schedule], tuple[object, ...]]:
        return _preview, (self._timetable.packed, self._calendar, self._options)


def parse(
    text: str | Iterable[datetime],
    tz: str | tzinfo = "UTC",
    *,
    key: str | None = None,
    calendar: Calendar | None = None,
    roll: str = "skip",
    working_day: int = 1,
) -> Schedule:
    """Reads a schedule's text, or a dateutil rule. `key` settles what each H in it stands for.

    With a Calendar, it previews an entry that has these three options. `add` takes no such preview.
    """
    if not isinstance(text, str) and not is_dateutil_rule(text):
        raise ScheduleError(f"a schedule's text must be a str, not {type(text).__name__}")
    packed = pack(text, tz, key)
    if calendar is None and (roll, working_day) == ("skip", 1):
        return _from_packed(packed)
    if not isinstance(calendar, Calendar):
        raise OptionError(
            f"calendar must be a Calendar, such as scheduler.calendar(name), not {quoted(calendar)}"
        )
    given = {"calendar": calendar.name, "roll": roll, "working_day": working_day}
    return _preview(packed, calendar, options_of(entry_options(given)))


def rules_of(packed: bytes, anchor: int = 0) -> Rules:
    from wheelcron._schedule.kinds import KINDS, Rules

    zone, parts, _, _ = layout.read(packed)
    rules = Rules(zone)
    for kind, value, own_zone in parts:
        KINDS[kind].export(value, own_zone, anchor, rules)
    return rules


def describe_packed(packed: bytes) -> str:
    """Any packed schedule in English."""
    from wheelcron._schedule.kinds import KINDS

    source, _ = source_of(packed)
    if isinstance(source, int):
        return "On a custom schedule"
    _, parts, _, _ = layout.read(packed)
    sentence = "; also ".join(KINDS[kind].describe(value, zone) for kind, value, zone in parts)
    return sentence[0].upper() + sentence[1:]


def _from_packed(packed: bytes) -> Schedule:
    _, zone = source_of(packed)
    return Schedule(unpack(packed), load_zone(zone))


def _preview(packed: bytes, calendar: Calendar, options: Options) -> Schedule:
    _, zone = source_of(packed)
    binding = binding_at(((0, calendar._days),), options, 0)
    preview = _Preview(bound(packed, binding), load_zone(zone))
    preview._calendar, preview._options = calendar, options
    return preview
