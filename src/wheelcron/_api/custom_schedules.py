"""Custom schedules. They stay in the caller, which sends their due times ahead."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timezone, tzinfo
from itertools import count
from typing import Any

from wheelcron._engine.clock_steps import LEAST_CORRECTION
from wheelcron._model.errors import ConflictError, QuotaError, ScheduleError
from wheelcron._model.options import Options
from wheelcron._model.quoting import quoted
from wheelcron._model.rows import NEVER, EntryRow, Message, NewRow, Plain
from wheelcron._model.times import from_ms
from wheelcron._schedule.occurrences import microseconds_of
from wheelcron._schedule.packing import is_native, pack, pack_instants, unpack
from wheelcron._schedule.timetable import Timetable
from wheelcron._schedule.zones import zone_name, zone_of

_log = logging.getLogger("wheelcron")
_FEWEST_AHEAD = 8
_AHEAD_MS = 10_000
_RETRY_MS = 5000
_LONGEST_BACKFILL = 1_000_000


@dataclass(slots=True)
class _Series:
    """The due times of one custom schedule, as far as they have been worked out."""

    id: bytes
    source: Any
    zone: str
    customs: list[Any]
    native: Timetable | None
    anchor: int
    start: int | None
    extended_at: int = 0
    times: list[int] = field(default_factory=list)
    ended: bool = False
    tenant: bytes = b""

    def following(self, after: int) -> int:
        found = self.native.next_ms(after, self.anchor) if self.native else NEVER
        local = from_ms(after).astimezone(zone_of(self.zone))
        # With a fixed offset, adding a timedelta moves by real time.
        local = local.replace(tzinfo=timezone(local.utcoffset()), fold=0)  # type: ignore[arg-type]
        for custom in self.customs:
            due = custom.next(local)
            if due is None:
                continue
            if not isinstance(due, datetime) or due.utcoffset() is None:
                raise ScheduleError(
                    f"{quoted(custom)}.next must return an aware datetime, not {quoted(due)}"
                )
            instant = -(-microseconds_of(due) // 1000)
            if instant <= after:
                raise ScheduleError(
                    f"{quoted(custom)}.next({local}) must be later than that, not {due}"
                )
            found = min(found, instant)
        return found

    def extend(self, after: int, now: int) -> None:
        """Keeps the times that were sent, since asking again might give others."""
        if now < self.extended_at - LEAST_CORRECTION:  # those times followed a clock that was ahead
            self.times, self.ended = [], False
        if self.start is not None:
            after = max(after, self.start - 1)
        self.extended_at = now
        times = self.times = [time for time in self.times if time > after]
        coming = sum(time > now for time in times)
        while not self.ended and (coming < _FEWEST_AHEAD or times[-1] < now + _AHEAD_MS):
            due = self.following(times[-1] if times else after)
            if due == NEVER:
                self.ended = True
            else:
                times.append(due)
                coming += due > now


class CustomSchedules:
    """`post` and `ask` reach the engine. A Client has none, and never opens a schedule."""

    def __init__(
        self,
        clock: Callable[[], int],
        post: Callable[[Message], None] = lambda _: None,
        ask: Callable[[Message], Any] = lambda _: None,
    ) -> None:
        self.in_use = False
        self._clock, self._post, self._ask = clock, post, ask
        self._tokens = count(1)
        self._by_token: dict[int, _Series] = {}
        self._latest: dict[bytes, int] = {}
        self._failed: dict[int, tuple[int, int]] = {}
        self._lock = threading.RLock()

    def open(
        self,
        id: bytes,
        key: str | None,
        schedule: Any,
        source: Any,
        tz: str | tzinfo,
        start: int | None,
        at: int,
    ) -> tuple[bytes, int]:
        """The first times, packed, and the token that stands for the schedule."""
        items = schedule if isinstance(schedule, (list, tuple)) else [schedule]
        customs = [item for item in items if callable(getattr(item, "next", None))]
        customs = [item for item in customs if not is_native(item)]
        natives = [item for item in items if not any(item is custom for custom in customs)]
        native = unpack(pack(natives, tz, key)) if natives else None
        anchor = at if start is None else start
        series = _Series(id, source, zone_name(tz), customs, native, anchor, start)
        old = self._by_token.get(self._latest.get(id, 0))
        if old and (old.source, old.zone) == (source, series.zone) and start in (None, old.anchor):
            series.times, series.anchor, series.extended_at = (
                old.times[:],
                old.anchor,
                old.extended_at,
            )
        series.extend(at, at)
        if not series.times:
            raise ScheduleError(f"bad schedule {quoted(source)}: it never fires")
        token = next(self._tokens)
        self._by_token[token] = series
        self.in_use = True
        return pack_instants(series.times, series.zone, token), token

    def put(self, row: Plain, put: Callable[[Plain], None]) -> None:
        """Adds any NewRow through `put`. It may have a custom schedule, or replace one."""
        self.catch_up(NewRow._make(row).id)
        try:
            put(row)
        except (ConflictError, QuotaError):
            self.abandon(row)
            raise
        self.commit(row)

    def commit(self, row: Plain) -> None:
        """Call this once the engine has been sent the row."""
        new, token = NewRow._make(row), _token_of(row)
        if series := self._by_token.get(token):  # another thread may have removed the entry already
            self._latest[new.id] = token
            self._send(token, series)
            series.tenant = new.tenant

    def abandon(self, row: Plain) -> None:
        self._by_token.pop(_token_of(row), None)

    def source_of(self, token: int) -> Any:
        series = self._by_token.get(token)
        return series and series.source

    def between(self, id: bytes, after: int, until: int) -> bytes | None:
        """The occurrences for a backfill, if this entry has a custom schedule."""
        token = self._latest.get(id, 0)
        if not (series := self._by_token.get(token)):
            return None
        times = []
        while (after := series.following(after)) <= until:
            times.append(after)
            if len(times) > _LONGEST_BACKFILL:
                raise ScheduleError("a custom schedule may give 1,000,000 occurrences at once")
        return pack_instants(times or [until + 1], series.zone, token)

    def has_time(self, id: bytes, time: int) -> bool:
        """Whether this entry has a custom schedule that gives `time`."""
        series = self._by_token.get(self._latest.get(id, 0))
        return series is not None and series.following(time - 1) == time

    def following_of(self, token: int) -> Callable[[int], int] | None:
        """What gives the time after one."""
        series = self._by_token.get(token)
        return series.following if series else None

    def all_between(self, after: int, until: int) -> dict[int, bytes]:
        """The occurrences of every custom schedule, by its token."""
        latest = self._latest.copy().items()
        return {token: times for id, token in latest if (times := self.between(id, after, until))}

    def answer(self, requests: list[tuple[int, int]]) -> None:
        """Takes the engine's requests for times. NEVER says that the entry is gone."""
        with self._lock:
            for token, after in requests:
                self._failed.pop(token, None)
                if series := self._by_token.get(token):
                    self._refill(token, series, after)

    def retry(self) -> None:
        """Asks again the schedules that raised."""
        now = self._clock()
        self.answer([(token, after) for token, (after, at) in [*self._failed.items()] if at <= now])

    def catch_up(self, id: bytes | None = None, tenant: bytes | None = None) -> None:
        """Precedes an edit or a stop, which can account only for the times that were sent."""
        now = self._clock()
        for token in [*self._latest.values()] if id is None else [self._latest.get(id, 0)]:
            series = self._by_token.get(token)
            if (
                not series
                or series.ended
                or not series.times
                or tenant not in (None, series.tenant)
            ):
                continue
            if series.times[-1] <= now and (plain := self._ask(("entry", series.id))):
                row = EntryRow._make(plain)
                if not row.paused:  # paused time has no occurrences
                    self.answer([(token, min(row.next - 1, series.times[-1]))])

    def _refill(self, token: int, series: _Series, after: int) -> None:
        if after == NEVER:
            del self._by_token[token]
            if self._latest.get(series.id) == token:
                del self._latest[series.id]
            return
        try:
            series.extend(after, self._clock())
        except Exception:
            _log.exception("the schedule of entry %r failed; it is asked again", series.id.decode())
            self._failed[token] = after, self._clock() + _RETRY_MS
        else:
            self._send(token, series)

    def _send(self, token: int, series: _Series) -> None:
        now, times = self._clock(), series.times
        coming = [time for time in times if time > now] or times
        ask_at = NEVER if series.ended else coming[len(coming) // 2]
        self._post(
            ("set_times", series.id, token, pack_instants(times or [0], series.zone, token), ask_at)
        )


def _token_of(row: Plain) -> int:
    return Options._make(NewRow._make(row).options).custom
