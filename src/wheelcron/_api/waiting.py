"""A handle's calls of `wait`. One thread looks for them all, for as long as there are any."""

import math
import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from time import monotonic
from typing import TYPE_CHECKING

from wheelcron._api.backend import Backend
from wheelcron._api.endings import Look, endings_among, look_in_memory, search_history
from wheelcron._api.views import run_from
from wheelcron._model import checks, operations
from wheelcron._model.errors import SchedulerError, StoreError
from wheelcron._model.keys import Key, read_key
from wheelcron._model.records import Run
from wheelcron._model.rows import EntryRow, LastRow, Plain
from wheelcron._model.times import key_of, now_ms

if TYPE_CHECKING:
    from concurrent.futures import Future

    from wheelcron._api.service import Service
    from wheelcron._store.caller.connections import ConnectionPool

# Looks are a tenth of the youngest wait apart, within these seconds.
_MEMORY_PAUSES, _STORE_PAUSES = (0.002, 0.05), (0.01, 0.25)
_LAST_LOOK_SECONDS = 5  # past its timeout, a caller gives up on a look that is not answered
_LEAST_RETENTION_MS = 1000


def checked_wait(key: object, timeout: object) -> tuple[list[Key], float]:
    """What the key may mean, and the timeout in seconds."""
    is_endless = timeout is None or timeout == math.inf
    return read_key(key), math.inf if is_endless else checks.duration("timeout", timeout) / 1000


def timed_out(keys: list[Key], seconds: float) -> TimeoutError:
    (id, at, nonce), *_ = keys
    return TimeoutError(
        f"the run {key_of(id.decode(), at, nonce)!r} did not end within {seconds:g} s, and was not "
        "stopped. It may be running, or waiting for a retry, a worker or a started scheduler"
    )


@dataclass(eq=False, slots=True)
class _Wait:
    keys: list[Key]
    seconds: float
    began: float
    future: "Future[Run]"

    def end(self, ending: Run | BaseException) -> None:
        if not self.future.done() and self.future.set_running_or_notify_cancel():
            if isinstance(ending, Run):
                self.future.set_result(ending)
            else:
                self.future.set_exception(ending)


class Waits:
    def __init__(self, service: "Service") -> None:
        self._service = weakref.ref(service)  # a circle would keep its connections open
        self._reset()

    def _reset(self) -> None:
        self._pid, self._lock, self._arrival = os.getpid(), threading.RLock(), threading.Event()
        self._new: list[_Wait] = []
        self._is_served = False

    def wait(self, key: object, timeout: object) -> Run:
        wait = self._begin(key, timeout)
        try:
            while not wait.future.done():
                if monotonic() > wait.began + wait.seconds + _LAST_LOOK_SECONDS:
                    silence = TimeoutError("the store or the supervisor has not answered")
                    raise timed_out(wait.keys, wait.seconds) from silence
                with suppress(TimeoutError):
                    wait.future.exception(1)
            return wait.future.result()
        finally:
            wait.future.cancel()

    def begin(self, key: object, timeout: object) -> "Future[Run]":
        """As `wait`, but it never blocks. Cancelling the future ends the wait."""
        return self._begin(key, timeout).future

    def _begin(self, key: object, timeout: object) -> _Wait:
        from concurrent.futures import Future

        wait = _Wait(*checked_wait(key, timeout), monotonic(), Future())
        if self._pid != os.getpid():  # a fork leaves the thread behind
            self._reset()
        service = self._service()
        assert service
        source = service, _connections_of(service)
        with self._lock:
            if not self._is_served:
                name = "wheelcron waits"
                threading.Thread(target=self._serve, args=source, name=name, daemon=True).start()
                self._is_served = True
            self._new.append(wait)
        self._arrival.set()
        return wait

    def _serve(self, service: "Service", connections: "ConnectionPool | None") -> None:
        waits: list[_Wait] = []
        while self._stays():
            try:
                with _source_of(service, connections) as (backend, look):
                    self._look_until_idle(service, backend, look, waits)
            except BaseException as error:
                for wait in (*waits, *self._take_new()):
                    wait.end(error)
                waits.clear()

    def _stays(self) -> bool:
        with self._lock:
            self._is_served = bool(self._new)
            return self._is_served

    def _take_new(self) -> list[_Wait]:
        with self._lock:
            self._arrival.clear()
            new, self._new = self._new, []
        return new

    def _look_until_idle(
        self, service: "Service", backend: Backend, look: Look, waits: list[_Wait]
    ) -> None:
        shortest, longest = _STORE_PAUSES if service.stored else _MEMORY_PAUSES
        watched: set[Key] = set()
        while (new := self._take_new()) or waits or watched:
            waits += new
            keys, began = {key for wait in waits for key in wait.keys}, monotonic()
            added = {key for wait in new for key in wait.keys}
            dropped, watched = watched - keys, keys
            trouble = None
            try:
                rows = look([*map(tuple, added)], [*map(tuple, dropped)])
            except StoreError as error:
                rows, trouble = [], error
                for wait in new:  # the others have seen the store work, and outlast its outage
                    wait.end(error)
            except SchedulerError:  # it has stopped, but left its history
                rows = [row for key in keys for row in search_history(backend, key, now_ms())]
                _end_found(backend, keys, rows, waits)
                raise
            _end_found(backend, keys, rows, waits)
            for wait in waits:
                if began >= wait.began + wait.seconds:
                    late = timed_out(wait.keys, wait.seconds)
                    late.__cause__ = trouble
                    wait.end(late)
            waits[:] = [wait for wait in waits if not wait.future.done()]
            if waits:
                now, deadline = monotonic(), min(wait.began + wait.seconds for wait in waits)
                pause = min(max((now - waits[-1].began) / 10, shortest), longest)
                self._arrival.wait(min(pause, deadline - now))


def _end_found(backend: Backend, keys: set[Key], rows: list[Plain], waits: list[_Wait]) -> None:
    if found := endings_among(backend, keys, rows):
        for wait in waits:
            if row := next(filter(None, map(found.get, wait.keys)), None):
                wait.end(run_from(row))


def _connections_of(service: "Service") -> "ConnectionPool | None":
    """The application's own connection serves only its thread, and may not see later commits."""
    if service.store is None:
        return None
    with service.store.connections.committing() as connections:
        return connections  # which open again as they are needed


@contextmanager
def _source_of(
    service: "Service", connections: "ConnectionPool | None"
) -> Iterator[tuple[Backend, Look]]:
    if not (service.store and connections):
        yield service.backend, look_in_memory(service.backend)
        return
    from wheelcron._store.caller.backend import StoreBackend
    from wheelcron._store.caller.lookout import Lookout

    backend = StoreBackend(connections)
    try:
        yield backend, Lookout(connections, lambda key: _search_store(backend, key)).look
    finally:
        if connections is not service.store.connections:
            connections.close()


def _search_store(backend: Backend, key: Key) -> list[Plain]:
    """An entry's last run outlives the history."""
    now = now_ms()
    if (found := search_history(backend, key, now)) or key.at > now - _LEAST_RETENTION_MS:
        return found
    row = backend.execute(operations.entry, key.id)
    last = row and EntryRow._make(row).last
    return [LastRow._make(last).run] if last else []
