"""A calendar as engines and stores hold it: what was asked for, and the versions of its days."""

from collections.abc import Iterable
from datetime import date, datetime
from itertools import islice
from typing import NamedTuple, TypeAlias

from wheelcron._model.checks import choice
from wheelcron._model.errors import MissingExtraError, OptionError
from wheelcron._model.quoting import quoted
from wheelcron._model.rows import Plain
from wheelcron._model.wording import counted
from wheelcron._schedule.calendars.days import pack_days
from wheelcron._schedule.calendars.public_holidays import (
    PublicHolidays,
    checked_code,
    day_number,
    look_up,
)

WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_FULL_NAMES = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_USUAL_WEEKEND = (0, 6)
_YEARS = range(1970, 2200)
MOST_DATES = 20_000
_MOST_VERSIONS = 32  # time before the oldest that is kept goes by that one

# Each is in force after a time, and has packed days. The oldest comes first.
Versions: TypeAlias = tuple[tuple[int, bytes], ...]


class Definition(NamedTuple):
    """What `set_calendar` was given. Weekday 0 is Sunday, and days count from 1970-01-01."""

    weekend: tuple[int, ...] | None  # None for the usual one
    closed: tuple[int, ...]
    opened: tuple[int, ...]
    holidays: Plain | None  # PublicHolidays

    @property
    def public(self) -> PublicHolidays | None:
        return PublicHolidays._make(self.holidays) if self.holidays else None

    @property
    def weekend_in_force(self) -> tuple[int, ...]:
        if self.weekend is not None:
            return self.weekend
        return self.public.weekend if self.public else _USUAL_WEEKEND

    def days(self) -> bytes:
        """The user's own dates overrule the public ones."""
        if not (public := self.public):
            return pack_days(self.weekend_in_force, self.closed, self.opened)
        opened = {*public.opened} - {*self.closed} | {*self.opened}
        closed = {*public.closed, *self.closed}
        return pack_days(self.weekend_in_force, closed, opened, public.last_year)


class CalendarRow(NamedTuple):
    """A removed calendar keeps its versions, for edits of its entries that are replayed late."""

    definition: Plain | None  # None once it is removed
    versions: Versions


def checked_definition(
    holidays: object,
    weekend: object,
    closed: object,
    opened: object,
    old: Plain | None = None,
    *,
    keeps_dates: bool = False,
) -> Definition:
    """The public holidays of the `old` Definition do if it has the same code, and either
    `keeps_dates` is set or the `holidays` package is missing.
    """
    weekdays = None if weekend is None else _weekdays(weekend)
    shut, worked = _days("closed", closed), _days("open", opened)
    if both := {*shut} & {*worked}:
        raise OptionError(f"{min(both)} is in both closed and open")
    public = None
    if holidays is not None:
        code, known = checked_code(holidays), Definition._make(old).public if old else None
        public = known if known and known.code == code else None
        try:
            public = public if public and keeps_dates else look_up(code)
        except MissingExtraError:
            if not public:
                raise
    numbers = (tuple(map(day_number, days)) for days in (shut, worked))
    definition = Definition(weekdays, next(numbers), next(numbers), public and tuple(public))
    definition.days()
    return definition


def changed(old: Plain | None, given: Plain, at: int) -> Plain:
    """A CalendarRow, after a Definition is set at `at`.

    Dates from a later release of `holidays` stay, so replicas that differ do not take turns.
    """
    before, versions = old or (None, ())
    definition = Definition._make(given)
    theirs, ours = Definition._make(before).public if before else None, definition.public
    if ours and theirs and ours.code == theirs.code and ours.release <= theirs.release:
        definition = definition._replace(holidays=tuple(theirs))
    days = definition.days()
    if not versions:
        return tuple(definition), ((0, days),)
    *earlier, (since, last_days) = versions
    if days != last_days:
        versions = (
            (*earlier, (at, days)) if at == since else (*versions, (max(at, since + 1), days))
        )
    return tuple(definition), versions[-_MOST_VERSIONS:]


def unknown_calendar(name: str) -> OptionError:
    return OptionError(f"there is no calendar {quoted(name)}; make it with set_calendar first")


def calendar_in_use(name: str, count: int, example: bytes) -> OptionError:
    users = counted(count, "entry", "entries")
    return OptionError(
        f"the calendar {quoted(name)} cannot be removed while it is in use: by {users}, such as "
        f"{example.decode(errors='replace')!r}"
    )


def _listed(name: str, given: object, example: str) -> list[object]:
    if isinstance(given, (str, bytes)) or not isinstance(given, Iterable):
        raise OptionError(f"{name} must be a list, such as {example}, not {quoted(given)}")
    if len(items := [*islice(given, MOST_DATES + 1)]) > MOST_DATES:
        raise OptionError(f"{name} may have {MOST_DATES:,} items at most")
    return items


def _weekdays(given: object) -> tuple[int, ...]:
    found = set()
    for name in _listed("weekend", given, '("SAT", "SUN")'):
        if isinstance(name, str) and name.lower() in _FULL_NAMES:
            found.add(_FULL_NAMES.index(name.lower()))
        else:
            found.add(WEEKDAYS.index(choice("a day of weekend", name, WEEKDAYS)))
    return tuple(sorted(found))


def _days(name: str, given: object) -> list[date]:
    days = set()
    for day in _listed(name, given, "[date(2030, 12, 24)]"):
        if not isinstance(day, date) or isinstance(day, datetime):
            raise OptionError(f"each day of {name} must be a datetime.date, not {quoted(day)}")
        if day.year not in _YEARS:
            raise OptionError(f"{name} has {day}, outside the years {_YEARS[0]}-{_YEARS[-1]}")
        days.add(day)
    return sorted(days)
