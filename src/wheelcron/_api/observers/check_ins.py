"""Check-ins to Sentry's cron monitors, for entries that have the wrapper `check_in`."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from hashlib import blake2b
from itertools import pairwise, takewhile
from typing import Any, Literal
from zoneinfo import ZoneInfo

from croniter import croniter
from sentry_sdk.crons import capture_checkin

from wheelcron._api.observers.recent import RecentRuns
from wheelcron._model.errors import WheelcronError
from wheelcron._model.records import Entry, Run
from wheelcron._runtime.worker.outlet import RunLabel

_LONGEST_SLUG = 50
_MOST_RUNS = 100_000
_COMPARED = 40  # occurrences
_MINUTE = timedelta(minutes=1)
_PLAIN_CRON = re.compile(r"(?:[\d*,/-]+ ){3}[\w*,/-]+ [\w*,/-]+")
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


class CheckIns:
    def __init__(self, find_entry: Callable[[str], Entry | None]) -> None:
        self._find_entry = find_entry
        self._in_progress: RecentRuns[Literal[True]] = RecentRuns(_MOST_RUNS)

    def send(self, run: RunLabel, status: str) -> None:
        if status != "in_progress":
            self._in_progress.pop(run)
            _check_in(run, status)
            return
        self._in_progress.put(run, True)
        monitor = None
        with suppress(WheelcronError):  # the scheduler has stopped, or its store is away
            if entry := self._find_entry(run.entry_id):
                monitor = _monitor_of(entry)
        _check_in(run, status, monitor)

    def end(self, run: Run) -> None:
        """Of a run that did not succeed."""
        if self._in_progress.pop(run) and not run.will_retry:
            _check_in(run, "error")


def _check_in(run: Run | RunLabel, status: str, monitor: Any = None) -> None:
    # Every attempt at an occurrence has the same id, on whichever replica it runs.
    id = blake2b(run.key.encode(), digest_size=16).hexdigest()
    capture_checkin(_slug_of(run.entry_id), id, status, monitor_config=monitor)


def _slug_of(id: str) -> str:
    """An id that is no slug gets a hash, so that two entries never share a monitor."""
    slug = re.sub(r"[^a-z0-9_]+", "-", id.lower()).strip("-")
    if slug == id and len(slug) <= _LONGEST_SLUG and not slug.isdigit():
        return slug
    mark = blake2b(id.encode(), digest_size=4).hexdigest()
    return f"{slug[: _LONGEST_SLUG - len(mark) - 1] or 'entry'}-{mark}"


def _monitor_of(entry: Entry) -> dict[str, Any] | None:
    try:
        ZoneInfo(entry.tz)
    except (ValueError, KeyError):  # an offset, which Sentry does not take
        return None
    if entry.calendar or not (schedule := _schedule_of(entry)):
        return None
    monitor = {
        "schedule": schedule,
        "timezone": entry.tz,
        "checkin_margin": math.ceil((entry.grace + entry.jitter + entry.spread) / 60) or 1,
    }
    if entry.timeout:
        monitor["max_runtime"] = math.ceil(entry.timeout * (entry.retries + 1) / 60) + 1
    return monitor


def _schedule_of(entry: Entry) -> dict[str, Any] | None:
    """Only one for which Sentry would expect the entry's own times, or it would report misses."""
    times = [time.astimezone(ZoneInfo(entry.tz)) for time in entry.upcoming(_COMPARED)]
    if len(times) < 2:
        return None
    text = " ".join(entry.schedule.split()) if isinstance(entry.schedule, str) else ""
    text = _NICKNAMES.get(text, text)
    if _PLAIN_CRON.fullmatch(text) and croniter.is_valid(text) and _has_same_days(text, times):
        return {"type": "crontab", "value": text}
    gap, *others = {later.timestamp() - sooner.timestamp() for sooner, later in pairwise(times)}
    if others or gap % 60 or len(times) < _COMPARED:
        return None
    return {"type": "interval", "value": int(gap // 60), "unit": "minute"}


def _has_same_days(expression: str, times: list[datetime]) -> bool:
    """Hours are not compared, since libraries differ on them when the clocks change."""
    first, *_, last = times
    theirs = takewhile(last.__ge__, croniter(expression, first - _MINUTE).all_next(datetime))
    return {time.date() for time in theirs} == {time.date() for time in times}
