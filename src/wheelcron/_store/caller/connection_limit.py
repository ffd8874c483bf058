"""The few connections that one process may have to one database, however many Clients it has.

Edits and reads wait in separate lines, so that edits which wait for a lock hold up no read.
A replica's own connections are in its store process, and wait in neither.
"""

from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Lock, RLock, Thread
from time import monotonic
from typing import NamedTuple

from wheelcron._model.errors import StoreError
from wheelcron._model.uwsgi import is_uwsgi_about_to_fork
from wheelcron._store.drivers.database import Database

EDITS_AT_ONCE, READS_AT_ONCE = 6, 4
WAIT_SECONDS = 60.0
IDLE_SECONDS = 30.0


class Line:
    """Lets in a few threads at a time."""

    def __init__(self, size: int, what: str) -> None:
        self._size, self._what = size, what
        self._head = Lock()  # held while waiting, so that a thread that leaves cannot cut back in
        self._free: SimpleQueue[None] = SimpleQueue()
        for _ in range(size):
            self._free.put(None)

    def __len__(self) -> int:
        """How many are inside."""
        return self._size - self._free.qsize()

    def enter(self, deadline: float) -> None:
        if not self._await_room(deadline):
            raise StoreError(
                f"the store is busy: this call waited {WAIT_SECONDS:g} s behind other "
                f"{self._what} of this process, and did nothing"
            )

    def leave(self) -> None:
        self._free.put(None)

    def _await_room(self, deadline: float) -> bool:
        if not self._head.acquire(timeout=max(deadline - monotonic(), 0)):
            return False
        try:
            self._free.get(timeout=max(deadline - monotonic(), 0))
        except Empty:
            return False
        finally:
            self._head.release()
        return True


class _Idle(NamedTuple):
    owner: object
    database: Database
    closes_at: float


class ConnectionLimit:
    """A connection serves only the owner that opened it. A thread closes those left idle."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.edits = Line(EDITS_AT_ONCE, "edits")
        self.reads = Line(READS_AT_ONCE, "reads")
        self._lock = RLock()  # a finalizer may call `close` at any moment
        self._idle: list[_Idle] = []  # oldest first
        self._closer: Thread | None = None
        self._wake: SimpleQueue[None] = SimpleQueue()  # unlike an Event, safe in a finalizer

    def take(self, owner: object) -> Database | None:
        """During a turn. None means that there is now room to open one."""
        with self._lock:
            for idle in self._idle[::-1]:
                if idle.owner is owner:
                    self._idle.remove(idle)
                    return idle.database
            room = EDITS_AT_ONCE + READS_AT_ONCE - len(self.edits) - len(self.reads)
            self._close_each(self._idle[: max(len(self._idle) - room, 0)])
        return None

    def keep(self, owner: object, database: Database) -> None:
        if is_uwsgi_about_to_fork():  # no hook would close it first
            database.close()
            return
        with self._lock:
            self._idle.append(_Idle(owner, database, monotonic() + IDLE_SECONDS))
            if not self._closer:
                closer = Thread(target=self._close_idle, name="wheelcron-connections", daemon=True)
                try:
                    closer.start()
                    self._closer = closer
                except RuntimeError:  # as when the interpreter is exiting
                    self.close(owner)

    def close(self, owner: object) -> None:
        with self._lock:
            self._close_each([idle for idle in self._idle if idle.owner is owner])
            if self._closer and not self._idle:
                self._wake.put(None)

    def close_all(self) -> None:
        """While no call is under way. It leaves no thread."""
        with self._lock:
            closer = self._closer
            self._close_each(self._idle[:])
        if closer:
            self._wake.put(None)
            closer.join(IDLE_SECONDS)

    def _close_each(self, some: list[_Idle]) -> None:
        for idle in some:
            with suppress(ValueError):  # a finalizer came first
                self._idle.remove(idle)
                idle.database.close()

    def _close_idle(self) -> None:
        while True:
            with self._lock:
                now = monotonic()
                self._close_each([idle for idle in self._idle if idle.closes_at <= now])
                if (due := min((idle.closes_at for idle in self._idle), default=None)) is None:
                    self._closer = None
                    return
            with suppress(Empty):
                self._wake.get(timeout=max(due - monotonic(), 0))
