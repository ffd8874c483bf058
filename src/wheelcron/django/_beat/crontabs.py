"""A Celery crontab as a schedule's text.

It starts from the values that Celery has parsed, since the two read some fields differently.
"""

from collections.abc import Set
from itertools import groupby
from typing import Any

_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")


def text_of(crontab: Any) -> str:
    """A cron expression; or systemd's form, in which both day fields must match, as in Celery."""
    needs_both = len(crontab.day_of_month) < 31 and len(crontab.day_of_week) < 7
    dash = ".." if needs_both else "-"
    minutes = _field(crontab.minute, range(60), dash)
    hours = _field(crontab.hour, range(24), dash)
    days = _field(crontab.day_of_month, range(1, 32), dash)
    months = _field(crontab.month_of_year, range(1, 13), dash)
    spans = (dash.join(_WEEKDAYS[day] for day in ends) for ends in _spans(crontab.day_of_week))
    weekdays = "*" if len(crontab.day_of_week) == 7 else ",".join(spans)
    if needs_both:
        return f"{weekdays.title()} *-{months}-{days} {hours}:{minutes}"
    return f"{minutes} {hours} {days} {months} {weekdays}"


def _field(values: Set[int], whole: range, dash: str) -> str:
    for step in range(1, len(whole) // 2 + 1):
        if values == {*whole[::step]} and len(values) > 2:
            return "*" if step == 1 else f"*/{step}"
    return ",".join(dash.join(map(str, ends)) for ends in _spans(values))


def _spans(values: Set[int]) -> list[tuple[int, ...]]:
    """Each run of consecutive values, as its first and last; or as one value."""
    spans: list[tuple[int, ...]] = []
    places = {value: place for place, value in enumerate(sorted(values))}
    for _, run in groupby(places, lambda value: value - places[value]):
        first, *rest = run
        spans.append((first, *rest[-1:]))
    return spans
