"""Calendars for replicas that share Redis and no store. It runs in the caller.

A singleton's claim is on a due time, so replicas that disagreed on a holiday would each run its
occurrence. Each therefore follows Redis's copy of the calendars that it has set.
"""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from typing import Any
from weakref import ref

from wheelcron._model.errors import SchedulerError
from wheelcron._model.rows import Plain
from wheelcron._redis.address import pool_for
from wheelcron._schedule.calendars.definitions import changed
from wheelcron._schedule.calendars.texts import row_from, text_of

_log = logging.getLogger("wheelcron")
_LOOK_SECONDS = 1.0


class SharedCalendars:
    """`install` gives a name and a CalendarRow to this replica's engine."""

    def __init__(self, url: str, namespace: str, install: Callable[[str, Plain], None]) -> None:
        self._url, self._install = url, install
        self._keys = f"{namespace}:calendars:dates", f"{namespace}:calendars:digests"
        self._rows: dict[str, Plain] = {}
        self._digests: dict[str, bytes] = {}
        self._unsent: dict[str, tuple[Plain, int]] = {}  # a Definition, and when it was set
        self._lock, self._closed = threading.RLock(), threading.Event()
        self._redis: Any = None

    def define(self, name: str, definition: Plain, at: int) -> None:
        with self._lock:
            if self._redis is None:
                from redis import Redis

                pool = pool_for(self._url)
                pool.connection_kwargs["decode_responses"] = False
                self._redis = Redis(connection_pool=pool)
                arguments = ref(self), self._closed
                threading.Thread(target=_follow, args=arguments, daemon=True).start()
            self._unsent[name] = definition, at
            if not self._tries(self._exchange, name):
                _log.warning("Redis is away, so the calendar %r is shared when it is back", name)
                self._take(name, changed(self._rows.get(name), definition, at))

    def drop(self, name: str) -> None:
        """Other replicas may still use it, so Redis keeps it."""
        with self._lock:
            for known in (self._rows, self._digests, self._unsent):
                known.pop(name, None)

    def close(self) -> None:
        self._closed.set()
        if self._redis:
            self._redis.connection_pool.disconnect()

    def look(self) -> None:
        with self._lock:
            if self._rows and not self._closed.is_set():
                self._tries(self._catch_up)

    def _catch_up(self) -> None:
        _, digests = self._keys
        names = [*self._rows]
        for name, digest in zip(names, self._redis.hmget(digests, names), strict=True):
            if digest != self._digests[name] or name in self._unsent:
                self._exchange(name)

    def _exchange(self, name: str) -> None:
        """Takes Redis's copy, with this replica's change. One that Redis has lost is put back."""
        dates, digests = self._keys

        def merge(pipe: Any) -> Plain | None:
            row = self._rows.get(name)
            with suppress(ValueError):
                row = row_from(pipe.hget(dates, name) or b"")
            if name in self._unsent:
                row = changed(row, *self._unsent[name])
            assert row
            pipe.multi()
            pipe.hset(dates, name, text_of(row)).hset(digests, name, _digest_of(row))
            return row

        row = self._redis.transaction(merge, dates, value_from_callable=True)
        self._unsent.pop(name, None)
        self._take(name, row)

    def _take(self, name: str, row: Plain) -> None:
        self._install(name, row)
        self._rows[name], self._digests[name] = row, _digest_of(row)

    def _tries(self, call: Callable[..., None], *arguments: object) -> bool:
        """The supervisor, which also uses Redis, is what reports an outage's cause."""
        from redis import RedisError

        try:
            call(*arguments)
        except RedisError:
            return False
        return True


def _digest_of(row: Plain) -> bytes:
    return sha256(repr(row).encode()).hexdigest().encode()


def _follow(shared: "ref[SharedCalendars]", closed: threading.Event) -> None:
    with suppress(SchedulerError):  # it has stopped
        while not closed.wait(_LOOK_SECONDS) and (alive := shared()):
            alive.look()
            del alive
