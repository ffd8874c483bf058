"""A CalendarRow as JSON, for stores, dumps and Redis."""

import json
import zlib
from base64 import b64decode, b64encode
from typing import Any

from wheelcron._model.rows import Plain
from wheelcron._model.times import LAST_MS
from wheelcron._schedule.calendars.days import last_year_of
from wheelcron._schedule.calendars.definitions import CalendarRow, Definition
from wheelcron._schedule.calendars.public_holidays import PublicHolidays

_DAMAGE = (ValueError, TypeError, KeyError, AttributeError, OverflowError, zlib.error)
_LARGEST_DAYS = 20_000  # bytes
_DAYS = range(-1, 85_000)  # to the year 2200


def fields_of(row: Plain) -> dict[str, Any]:
    definition, versions = row
    packed = [[since, b64encode(zlib.compress(days)).decode()] for since, days in versions]
    return {"definition": definition, "versions": packed}


def text_of(row: Plain) -> str:
    return json.dumps(fields_of(row), separators=(",", ":"))


def row_from(written: dict[str, Any] | bytes) -> Plain:
    """Takes the fields or the text. Raises ValueError if they are damaged."""
    try:
        fields = written if isinstance(written, dict) else json.loads(written)
        versions = tuple((int(since), _days(text)) for since, text in fields["versions"])
        times = [since for since, _ in versions]
        if times != sorted({*times}) or not 0 <= min(times) <= max(times) <= LAST_MS:
            raise ValueError("its versions are out of order")
        given = fields["definition"]
        return tuple(CalendarRow(None if given is None else _definition(*given), versions))
    except _DAMAGE as error:
        raise ValueError(f"its dates are damaged ({error})") from None


def _days(text: str) -> bytes:
    days = zlib.decompressobj().decompress(b64decode(text), _LARGEST_DAYS)
    last_year_of(days)
    return days


def _definition(weekend: Any, closed: Any, opened: Any, holidays: Any) -> Plain:
    if holidays is not None:
        code, release, last_year, days_off, shut, worked = holidays
        dates = _within(days_off, range(7)), _within(shut, _DAYS), _within(worked, _DAYS)
        [year] = _within([last_year], range(1970, 10_000))
        holidays = tuple(PublicHolidays(str(code), tuple(map(int, release)), year, *dates))
    weekend = None if weekend is None else _within(weekend, range(7))
    definition = Definition(weekend, _within(closed, _DAYS), _within(opened, _DAYS), holidays)
    return tuple(definition)


def _within(numbers: Any, allowed: range) -> tuple[int, ...]:
    if not all(type(number) is int and number in allowed for number in numbers):
        raise ValueError("a day is out of range")
    return tuple(numbers)
