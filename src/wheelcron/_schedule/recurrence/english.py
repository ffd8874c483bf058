"""A recurrence rule in English."""

from wheelcron._model.rows import NEVER, NO_TIME
from wheelcron._model.times import from_ms
from wheelcron._schedule.cron.fields import MONTH_NAMES, WEEKDAY_NAMES
from wheelcron._schedule.english import (
    date_and_time,
    every,
    listing,
    on_weekdays,
    ordinal,
    spans_of,
    times_of_day,
)
from wheelcron._schedule.recurrence import pattern as parts
from wheelcron._schedule.recurrence.export import cron_of
from wheelcron._schedule.recurrence.pattern import Pattern, reading_of

_PERIODS = ("second", "minute", "hour", "day", "week", "month", "year")
_PLACES = ("first", "second", "third", "fourth", "fifth")
_SKIPS = ("", "or the nearest earlier date", "or the nearest later date")


def describe(packed: bytes, zone: str) -> str:
    pattern = Pattern.of(packed)
    if pattern.start != NO_TIME:
        pattern = pattern.spelt_out(reading_of(pattern.start))
    period = _PERIODS[pattern.frequency]
    clauses = [" ".join(filter(None, [every(pattern.interval, period), *_days(pattern)]))]
    if times := _times(pattern):
        joint = " " if times.startswith(("at", "from", "in")) else ", "
        clauses = [joint.join([*clauses, times])]
    if positions := pattern.by(parts.BY_POSITION):
        clauses.append(f"but only the {_places(positions)} of these in each {period}")
    return f"{', '.join([*clauses, *_bounds(pattern)])} ({zone})"


def _days(pattern: Pattern) -> list[str]:
    phrases = []
    if weekdays := pattern.weekdays():
        named = [f"on the {_place(n)} {WEEKDAY_NAMES[day]}" for day, n in weekdays if n]
        if plain := frozenset(day for day, n in weekdays if not n):
            words = on_weekdays(plain, alone=True)
            named.insert(0, words if words.startswith("on ") else f"on {words}")
        phrases.append(listing(named))
    if days := pattern.by(parts.BY_MONTH_DAY):
        words = f"the {_places(days, ordinals=True)}{' day' * (min(days) < 0)}"
        if pattern.frequency != parts.MONTHLY and not pattern.by(parts.BY_MONTH):
            words += " of the month"
        if pattern.skip and pattern.frequency >= parts.MONTHLY:
            words += f" ({_SKIPS[pattern.skip]})"
        phrases.append(f"if that is {words}" if phrases else f"on {words}")
    if days := pattern.by(parts.BY_YEAR_DAY):
        words = f"the {_places(days, ordinals=True)} day of the year"
        phrases.append(f"if that is {words}" if phrases else f"on {words}")
    if weeks := pattern.by(parts.BY_WEEK):
        phrases.append(f"in the {_places(weeks, ordinals=True)} week of the year")
    if months := pattern.by(parts.BY_MONTH):
        phrases.append(f"in {spans_of([month - 1 for month in months], MONTH_NAMES.__getitem__)}")
    return phrases


def _times(pattern: Pattern) -> str:
    hours, minutes, seconds = map(pattern.by, (parts.BY_HOUR, parts.BY_MINUTE, parts.BY_SECOND))
    if hours and minutes and pattern.frequency >= parts.DAILY:
        return times_of_day(cron_of(hours, minutes, seconds or [0], "UTC"))
    phrases = []
    if seconds and (seconds != [0] or pattern.frequency == parts.SECONDLY):
        phrases.append(f"at second {spans_of(seconds)}")
    if minutes and (minutes != [0] or pattern.frequency != parts.HOURLY):
        phrases.append(f"{'of' if phrases else 'at'} minute {spans_of(minutes)}")
    if hours:
        starts = spans_of(hours, "{:02}:00".format)
        phrases.append(f"in the hour{'s' * (len(hours) > 1)} starting at {starts}")
    return " ".join(phrases)


def _bounds(pattern: Pattern) -> list[str]:
    clauses = []
    if pattern.week_start != 1 and (pattern.interval > 1 or pattern.by(parts.BY_WEEK)):
        clauses.append(f"with weeks that start on {WEEKDAY_NAMES[pattern.week_start]}")
    if pattern.start == NO_TIME:
        clauses.append("counting from its start")
    else:
        start = date_and_time(reading_of(pattern.start))
        clauses.append(f"from {start if pattern.frequency < parts.DAILY else _date(start)}")
    if pattern.count:
        clauses.append("once" if pattern.count == 1 else f"{pattern.count:,} times")
    if pattern.until != NEVER:
        clauses.append(f"until {date_and_time(from_ms(pattern.until))} UTC")
    if pattern.until_wall != NEVER:
        until = date_and_time(reading_of(pattern.until_wall))
        clauses.append(f"until {until.removesuffix(' at 23:59:59')}")
    if pattern.exceptions:
        clauses.append(f"with {pattern.exceptions:,} exception{'s' * (pattern.exceptions > 1)}")
    return clauses


def _date(date_with_time: str) -> str:
    return date_with_time.partition(" at ")[0]


def _places(numbers: list[int], *, ordinals: bool = False) -> str:
    in_order = sorted(numbers, key=lambda n: (n < 0, n))
    return listing(ordinal(n) if ordinals and n > 0 else _place(n) for n in in_order)


def _place(n: int) -> str:
    if n < 0:
        return "last" if n == -1 else f"{_place(-n)} last"
    return _PLACES[n - 1] if n <= len(_PLACES) else ordinal(n)
