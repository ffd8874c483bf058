"""Forecasts and predictions for pages. Each is made on a thread, so that no page waits long."""

import logging
import threading
from collections.abc import Callable
from datetime import datetime, timedelta
from time import monotonic
from typing import Generic, NamedTuple, TypeVar

from wheelcron._api.prediction import TOLERATED_SECONDS
from wheelcron._api.service import Service
from wheelcron._model.records import Forecast
from wheelcron._model.times import from_ms
from wheelcron.web.dashboards.source import Source

T = TypeVar("T")

_log = logging.getLogger("wheelcron")
_WAIT_SECONDS = 0.05
_TOO_MANY_TO_WAIT = 200_000  # entries, which are never counted in that time
# Times as long as the last count took; and the same, once a tenth of the entries are new or gone.
_REST, _SHORT_REST = 30, 3
_USELESS_SECONDS = 600


class Counted(NamedTuple, Generic[T]):
    """It has neither a value nor a failure while the first is being counted."""

    value: T | None = None
    failure: str = ""
    at: datetime | None = None  # when the count began


class Recounted(Generic[T]):
    """A figure that is slow to count, and so is counted again only after a rest."""

    def __init__(self, service: Service, count: Callable[[], T], least_rest: float = 0) -> None:
        self._now, self._count, self._least_rest = service.now, count, least_rest
        self._counted: Counted[T] = Counted()
        self._ended, self._took = -float("inf"), 0.0
        self._entries: int | None = None
        self._counting = threading.Lock()

    @property
    def rest(self) -> float:
        return max(_REST * self._took, self._least_rest)

    def latest(self, entries: int | None = None) -> Counted[T]:
        """Give the number of entries where it is known: a large change cuts the rest short."""
        if self._is_due(entries) and self._counting.acquire(blocking=False):
            self._entries = entries
            is_quick = (entries or 0) < _TOO_MANY_TO_WAIT and self._took < 2 * _WAIT_SECONDS
            thread = threading.Thread(target=self._recount, name="wheelcron forecast", daemon=True)
            thread.start()
            thread.join(_WAIT_SECONDS * is_quick)
        is_useless = monotonic() > self._ended + self.rest + _USELESS_SECONDS
        return Counted() if is_useless else self._counted

    def _is_due(self, entries: int | None) -> bool:
        before = self._entries = entries if self._entries is None else self._entries
        has_changed = entries is not None and 10 * abs(entries - (before or 0)) > (before or 0)
        is_urgent = has_changed or self._counted.failure
        return monotonic() > self._ended + (_SHORT_REST * self._took if is_urgent else self.rest)

    def _recount(self) -> None:
        began, at = monotonic(), from_ms(self._now())
        try:
            self._counted = Counted(self._count(), "", at)
        except Exception as error:  # a custom schedule may raise anything
            _log.debug("a forecast failed", exc_info=True)
            self._counted = Counted(None, str(error) or repr(error), at)
        finally:
            self._ended = monotonic()
            self._took = self._ended - began
            self._counting.release()


class Verdict(NamedTuple):
    """A prediction in words. The prediction itself holds every entry that comes due."""

    words: str
    is_trouble: bool


class Reading(NamedTuple):
    forecast: Forecast | None
    failure: str
    at: datetime | None
    prediction: Counted[Verdict]


class ForecastCache:
    def __init__(self, source: Source, length: timedelta, step: timedelta) -> None:
        self._source, self._length, self._step = source, length, step
        self._forecast = Recounted(source.service, self._count)
        self._prediction = Recounted(source.service, self._predict)

    def latest(self, entries: int | None = None) -> Reading:
        """The prediction takes longer, so it does not hold up the first chart."""
        forecast = self._forecast.latest(entries)
        has_load = forecast.value and forecast.value.peaks
        return Reading(*forecast, self._prediction.latest(entries) if has_load else Counted())

    def _count(self) -> Forecast:
        start = self._source.now().replace(second=0, microsecond=0)
        return self._source.handle.forecast(start, start + self._length, self._step)

    def _predict(self) -> Verdict:
        now = self._source.now()
        found = self._source.handle.predict(now, now + self._length)
        is_trouble = found.max_lateness > TOLERATED_SECONDS or found.skipped > 0
        return Verdict(found.describe(), is_trouble and found.has_durations)
