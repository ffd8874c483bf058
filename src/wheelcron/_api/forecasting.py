"""A forecast's arguments on the way in, and its rows on the way out."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from wheelcron._api.views import schedule_from
from wheelcron._engine.attribution import ShareRow
from wheelcron._engine.surveys import Window
from wheelcron._model.checks import duration, instant
from wheelcron._model.errors import OptionError
from wheelcron._model.records import Forecast, Peak, PeakShare
from wheelcron._model.rows import Plain
from wheelcron._model.times import from_ms

_MOST_STEPS = 100_000
_LONGEST_MS = 3660 * 86_400_000


def checked_window(start: object, end: object, step: object, now: int) -> Window:
    opens, closes = instant("start", start), instant("end", end)
    length = duration("step", step)
    if not length:
        raise OptionError("step must be more than 0 seconds")
    if not 0 < closes - opens <= _LONGEST_MS:
        raise OptionError("end must be later than start, by ten years at most")
    if (steps := -((opens - closes) // length)) > _MOST_STEPS:
        raise OptionError(
            f"a forecast may have {_MOST_STEPS:,} steps, not {steps:,}; "
            "take a longer step or an earlier end"
        )
    return opens, now, closes, length


def forecast_from(row: Plain, window: Window, custom: Callable[[int], Any]) -> Forecast:
    (counts, busiest), (start, _, _, step) = row, window
    peaks = [
        Peak(
            from_ms(start + place * step),
            counts[place],
            tuple(_share_from(share, custom) for share in shares),
        )
        for place, shares in busiest
    ]
    return Forecast(from_ms(start), timedelta(milliseconds=step), tuple(counts), tuple(peaks))


def _share_from(row: ShareRow, custom: Callable[[int], Any]) -> PeakShare:
    packed, zones, jitter, entries, count, spread = row
    if not packed:
        return PeakShare(None, None, jitter / 1000, entries, count, spread / 1000)
    schedule, zone = schedule_from(packed, custom)
    tz = zone if zones == 1 else None
    return PeakShare(schedule, tz, jitter / 1000, entries, count, spread / 1000)
