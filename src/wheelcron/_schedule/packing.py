"""Turns whatever `add` takes as a schedule into packed bytes, and reads them back."""

from __future__ import annotations

import sys
from array import array
from collections.abc import Callable, Iterable, Sequence, Sized
from datetime import datetime, timedelta, tzinfo
from functools import cache, lru_cache
from typing import TYPE_CHECKING, TypeAlias

from wheelcron._model.errors import ScheduleError
from wheelcron._model.quoting import shortened
from wheelcron._model.rows import Plain
from wheelcron._model.times import FIRST_MS, LAST_MS, from_us
from wheelcron._schedule.calendars.rules import binding_of
from wheelcron._schedule.layout import (
    CRON,
    INSTANTS,
    INTERVAL,
    LOCAL_DAYS,
    RECURRENCE,
    bytes_of,
    read,
    write,
)
from wheelcron._schedule.occurrences import Occurrences, microseconds_of
from wheelcron._schedule.recurrence import MOST_RECURRENCES
from wheelcron._schedule.timetable import Timetable
from wheelcron._schedule.zones import zone_name

if TYPE_CHECKING:
    from wheelcron._schedule.text import Text

Item: TypeAlias = str | timedelta | datetime
Source: TypeAlias = Item | tuple[Item, ...] | int

# A source is a tag and then its value. The items of a list each follow a separator.
_TEXT, _INTERVAL, _INSTANT, _NOTE, _SEPARATOR = "T", "I", "D", "N", "\0"

# These bound the work of one look-up or one slice of a count, in the supervisor's loop.
MOST_ITEMS, MOST_TEXTS, MOST_INTERVALS = 10_000, 1000, 10
MOST_CHARACTERS = 2_000_000
_LONGEST_CACHED = 1000

_MICROSECOND = timedelta(microseconds=1)
_NATIVE = (str, timedelta, datetime, Occurrences)

unpack = Timetable


def is_native(schedule: object) -> bool:
    """Whether `pack` takes values of this type, or of every type in this list.

    A list that is too long is refused here, before anything walks it.
    """
    if isinstance(schedule, _NATIVE):
        return True
    if not isinstance(schedule, (list, tuple)):
        return is_dateutil_rule(schedule)
    check_length(schedule)
    return all(isinstance(item, _NATIVE) or is_dateutil_rule(item) for item in schedule)


def is_dateutil_rule(schedule: object) -> bool:
    module = sys.modules.get("dateutil.rrule")
    return module is not None and isinstance(schedule, (module.rrule, module.rruleset))


def check_length(items: Sized) -> None:
    _check_count(len(items), MOST_ITEMS, "items")


def pack(schedule: object, tz: str | tzinfo, key: str | None, format_1: bool = False) -> bytes:
    """Compiles a schedule to bytes that mean the same in every process.

    With `format_1`, it has the meaning that it had in that format, where lists had no limits.
    """
    if type(tz) is not str:
        tz = zone_name(tz)
    if isinstance(schedule, str):
        pack_text = _pack_text if len(schedule) <= _LONGEST_CACHED else _pack_text.__wrapped__
        return pack_text(schedule, tz, (), format_1) or _pack_hashed(schedule, tz, key, format_1)
    if isinstance(schedule, datetime):
        return _pack_instant(schedule, zone_name(tz))
    if isinstance(schedule, timedelta):
        return _pack_interval(schedule, tz)
    if isinstance(schedule, Occurrences):
        zone_name(tz)  # the schedule's own zone wins, but a mistake is still reported
        if binding_of(schedule._timetable):
            raise ScheduleError(
                "a schedule that was parsed with a calendar is only a preview: "
                "give add the text, and the calendar's name as calendar="
            )
        return schedule._timetable.packed
    if isinstance(schedule, (list, tuple)):
        return _pack_list(schedule, zone_name(tz), key, format_1)
    if is_dateutil_rule(schedule):
        from wheelcron._schedule.recurrence.dateutil_rules import text_of

        return pack(text_of(schedule), tz, key, format_1)
    raise ScheduleError(
        "a schedule must be text, a timedelta, an aware datetime, an rrule or a list of those, "
        f"not {type(schedule).__name__}"
    )


def needs_key(text: str) -> bool:
    """Whether the text has an H."""
    expression = _read(text, False).expression
    return expression is not None and expression.needs_key


def parts_of_text(text: str) -> tuple[bytes, ...]:
    """What follows each of `parts_of_zone` in the packed text; nothing unless that always holds."""
    source, prefix_zone, _, expression = _read(text, False)
    if not expression or prefix_zone or expression.needs_key or expression.may_fall_in_gaps:
        return ()
    ((_, cron, _),) = expression("UTC")
    return cron, (_TEXT + source).encode()


def parts_of_zone(tz: str) -> tuple[bytes, bytes]:
    """What comes before a single expression, and what comes between it and its source."""
    before, _, after = write(zone := zone_name(tz), [(CRON, b"?!", zone)], "").partition(b"?!")
    return before, after


def pack_instants(instants: Sequence[int], tz: str | tzinfo, note: int) -> bytes:
    """Packs due times, in milliseconds, that the caller worked out ahead."""
    times = array("q", sorted(set(instants))).tobytes()
    return write(zone_name(tz), [(INSTANTS, times, "")], f"{_NOTE}{note}")


def spelling_of(packed: bytes) -> tuple[str, str]:
    """Its zone, and a text that is the same for schedules that were given alike."""
    zone, _, _, source_start = read(packed)
    return zone, packed[source_start:].decode()


def source_of(packed: bytes) -> tuple[Source, str]:
    """The schedule as it was given, or the note of `pack_instants`; and the name of its zone."""
    zone, source = spelling_of(packed)
    if source[0] == _NOTE:
        return int(source[1:]), zone
    if source[0] == _SEPARATOR:
        return tuple(map(_read_item, source[1:].split(_SEPARATOR))), zone
    return _read_item(source), zone


def _read_item(source: str) -> Item:
    if source[0] == _TEXT:
        return source[1:]
    microseconds = int(source[1:])
    return microseconds * _MICROSECOND if source[0] == _INTERVAL else from_us(microseconds)


@lru_cache(maxsize=2**17)
def _pack_text(text: str, tz: str, choices: tuple[int, ...], format_1: bool) -> bytes:
    """Empty if the text has an H and nothing has been chosen for it."""
    zone = zone_name(tz)
    source, own_zone, parts_in, expression = _read(text, format_1)
    if expression and expression.needs_key and not choices:
        return b""
    zone = own_zone or zone
    try:
        parts = parts_in(zone, choices) if choices else parts_in(zone)
    except ScheduleError as error:
        raise _refusal(text, error) from None
    return write(zone, parts, _TEXT + source, not expression and _is_one_shot(parts))


def _is_one_shot(parts: Iterable[Plain]) -> bool:
    return [kind == INSTANTS and len(value) == 8 for kind, value, _ in parts] == [True]


def _read(text: str, format_1: bool) -> Text:
    return (_parse if len(text) <= _LONGEST_CACHED else _parse.__wrapped__)(text, format_1)


def load_parser() -> None:
    """Imports what the first text would, for a caller who has time to spare now."""
    _reader()


@cache
def _reader() -> Callable[[str, bool], Text]:
    """It loads on first use, and an import statement is too slow to repeat for each text."""
    from wheelcron._schedule.kinds import read

    return read


@lru_cache(maxsize=2**14)
def _parse(text: str, format_1: bool) -> Text:
    try:
        return _reader()(text, format_1)
    except ScheduleError as error:
        raise _refusal(text, error) from None


def _pack_hashed(text: str, tz: str, key: str | None, format_1: bool) -> bytes:
    expression = _read(text, format_1).expression
    if not (expression and isinstance(key, str)):
        raise _refusal(text, "H picks its value from a string: give id= to add, or key= to parse")
    return _pack_text(text, tz, expression.choose(key), format_1)


def _refusal(text: str, cause: object) -> ScheduleError:
    shown = text if len(text) <= 80 else text[:77] + "..."
    return ScheduleError(f"bad schedule {shown!r}: {shortened(cause, 400)}")


def _pack_instant(moment: datetime, zone: str) -> bytes:
    microseconds = microseconds_of(moment)
    instant = -(-microseconds // 1000)
    if microseconds < FIRST_MS * 1000 or instant > LAST_MS:
        raise ScheduleError(f"the datetime {moment} lies outside the years 1-9999 in UTC")
    return write(zone, [(INSTANTS, bytes_of(instant), "")], f"{_INSTANT}{microseconds}", True)


@lru_cache(maxsize=2**14)
def _pack_interval(interval: timedelta, tz: str) -> bytes:
    from wheelcron._schedule.text import checked_period

    microseconds = interval // _MICROSECOND
    period = checked_period(-(-microseconds // 1000))
    return write(zone_name(tz), [(INTERVAL, period, "")], f"{_INTERVAL}{microseconds}")


def _pack_list(items: Sequence[object], zone: str, key: str | None, format_1: bool) -> bytes:
    if not items:
        raise ScheduleError("the list of schedules is empty")
    if not format_1:
        check_length(items)
        _check_count(sum(isinstance(i, (str, Occurrences)) for i in items), MOST_TEXTS, "texts")
        _check_count(
            sum(len(i) for i in items if isinstance(i, str)), MOST_CHARACTERS, "characters"
        )
    if any(isinstance(item, (list, tuple)) for item in items):
        raise ScheduleError("a list of schedules cannot hold another list")
    union, sources = set(), []
    for item in items:
        own_zone, parts, _, source_start = read(packed := pack(item, zone, key, format_1))
        source, zone = packed[source_start:].decode(), own_zone if len(items) == 1 else zone
        if own_zone != zone and not _read(source[1:], True).zone:
            source = f"{_TEXT}CRON_TZ={own_zone} {source[1:]}"  # a parsed Schedule's own zone
        union.update(parts)
        sources.append(_SEPARATOR + source)
    if not format_1:
        intervals = sum(kind in (INTERVAL, LOCAL_DAYS) for kind, _, _ in union)
        _check_count(intervals, MOST_INTERVALS, "intervals")
    _check_count(sum(kind == RECURRENCE for kind, _, _ in union), MOST_RECURRENCES, "RRULEs")
    return write(zone, list(union), "".join(sources), _is_one_shot(union))


def _check_count(count: int, most: int, what: str) -> None:
    if count > most:
        raise ScheduleError(
            f"a list of schedules may have {most:,} {what}, not {count:,}; "
            "share them among several entries"
        )
