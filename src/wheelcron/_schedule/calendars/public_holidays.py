"""Public holidays from the `holidays` package. Only a caller that sets a calendar needs it."""

import re
import warnings
from collections import defaultdict
from datetime import date
from functools import lru_cache
from typing import Any, NamedTuple

from wheelcron._model.errors import OptionError
from wheelcron._model.extras import needing
from wheelcron._model.quoting import quoted

_FIRST_YEAR, _LAST_YEAR = 2000, 2100
_EPOCH = date(1970, 1, 1).toordinal()
# A holiday has run out if it came in each of `_USUAL_YEARS`, and then not in `_RAREST` years. One
# that stops before `_TABLES_REACH` was abolished.
_USUAL_YEARS, _RAREST, _TABLES_REACH = 4, 12, 2029


class PublicHolidays(NamedTuple):
    """The dates as one release of the package has them. Weekday 0 is Sunday."""

    code: str
    release: tuple[int, ...]
    last_year: int  # that they are known for
    weekend: tuple[int, ...]
    closed: tuple[int, ...]
    opened: tuple[int, ...]  # weekend days that are worked in exchange for a holiday


def day_number(day: date) -> int:
    return day.toordinal() - _EPOCH


def date_from(number: int) -> date:
    return date.fromordinal(number + _EPOCH)


def checked_code(code: object) -> str:
    if not isinstance(code, str) or not re.fullmatch(r"[A-Za-z]\w{1,9}(-.{1,40})?", code.strip()):
        raise OptionError(f"holidays must be a code such as 'DE' or 'DE-BY', not {quoted(code)}")
    return code.strip().upper()


@lru_cache(maxsize=256)
def look_up(code: str) -> PublicHolidays:
    """`code` is a country, perhaps with a subdivision, or a stock exchange."""
    with needing("holidays"):
        import holidays
        from holidays.version import __version__
    place, _, part = code.partition("-")
    try:
        make = type(holidays.country_holidays(place))
    except NotImplementedError:
        try:
            make = type(holidays.financial_holidays(place))
        except NotImplementedError:
            raise OptionError(
                f"the holidays package knows no country or exchange {place!r}; "
                "use an ISO 3166 code, such as 'DE' or 'DE-BY'"
            ) from None
    parts = {name.upper(): name for name in (*make.subdivisions, *make.subdivisions_aliases)}
    if part and part not in parts:
        known = ", ".join(make.subdivisions) or "none"
        raise OptionError(f"{place} has no subdivision {part!r}; it has {known}")
    last = min(make.end_year, _LAST_YEAR)
    with warnings.catch_warnings():  # of years that it lacks, which `last_year` tells of
        warnings.simplefilter("ignore")
        found = make(subdiv=parts.get(part), years=range(_FIRST_YEAR, last + 1), language="en_US")
    return PublicHolidays(
        code,
        tuple(map(int, re.findall(r"\d+", __version__)[:3])),
        _last_whole_year(found, last),
        tuple(sorted((weekday + 1) % 7 for weekday in found.weekend)),
        tuple(sorted(map(day_number, found))),
        tuple(sorted(map(day_number, found.weekend_workdays))),
    )


def _last_whole_year(found: Any, last: int) -> int:
    """A holiday that the package takes from a table just stops coming when the table ends."""
    years_of: defaultdict[str, set[int]] = defaultdict(set)
    for day in found:
        for name in found.get_list(day):
            years_of[name.partition("(")[0].strip()].add(day.year)
    ends = (
        end
        for years in years_of.values()
        if _TABLES_REACH <= (end := max(years)) < last - _RAREST
        and years.issuperset(range(end - _USUAL_YEARS, end))
    )
    return min(ends, default=last)
