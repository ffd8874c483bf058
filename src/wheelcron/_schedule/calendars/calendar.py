"""The public view of a calendar."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, datetime

from wheelcron._model.errors import OptionError
from wheelcron._model.names import encoded_name
from wheelcron._model.quoting import quoted
from wheelcron._model.rows import Plain
from wheelcron._schedule.calendars.days import is_open_on
from wheelcron._schedule.calendars.definitions import WEEKDAYS, Definition, checked_definition
from wheelcron._schedule.calendars.public_holidays import date_from, day_number


@dataclass(frozen=True, slots=True, init=False)
class Calendar:
    """A named set of open and closed days, with the arguments of `set_calendar`.

    A scheduler's `calendar` gives a copy of one that is set. Make one yourself for `parse`, or for
    a job file. `known_until` is the last day that its public holidays are known for, or None if
    it has none.
    """

    name: str
    holidays: str | None
    weekend: tuple[str, ...]
    closed: tuple[date, ...]
    open: tuple[date, ...]
    known_until: date | None
    _definition: Plain = field(repr=False, compare=False)
    _days: bytes = field(repr=False)

    def __init__(
        self,
        name: str,
        *,
        holidays: str | None = None,
        weekend: Iterable[str] | None = None,
        closed: Iterable[date] = (),
        open: Iterable[date] = (),
    ) -> None:
        name = encoded_name("calendar", name).decode()
        _fill(self, name, checked_definition(holidays, weekend, closed, open))

    def is_open(self, day: date) -> bool:
        """Whether this local day is a working day."""
        if not isinstance(day, date) or isinstance(day, datetime):
            raise OptionError(f"day must be a datetime.date, not {quoted(day)}")
        return is_open_on(self._days, day_number(day))


def calendar_from(name: str, definition: Plain) -> Calendar:
    return _fill(object.__new__(Calendar), name, Definition._make(definition))


def _fill(calendar: Calendar, name: str, definition: Definition) -> Calendar:
    public, from_monday = definition.public, (1, 2, 3, 4, 5, 6, 0)
    weekend = (WEEKDAYS[day].upper() for day in from_monday if day in definition.weekend_in_force)
    for attribute, value in {
        "name": name,
        "holidays": public and public.code,
        "weekend": tuple(weekend),
        "closed": tuple(map(date_from, definition.closed)),
        "open": tuple(map(date_from, definition.opened)),
        "known_until": public and date(public.last_year, 12, 31),
        "_definition": tuple(definition),
        "_days": definition.days(),
    }.items():
        object.__setattr__(calendar, attribute, value)
    return calendar
