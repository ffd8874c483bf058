"""Adds that threads make at the same moment share a commit.

One caller at a time leads: it commits its own row with all that are waiting, and hands the lead
to the first who came meanwhile. So a lone caller waits for nobody, and there is no thread.

The main thread commits alone. A signal's handler may stop it at any point, for any time, and may
even wait for the threads that would be waiting for it.
"""

from collections.abc import Callable
from copy import copy
from threading import Lock, RLock, get_ident, main_thread
from time import monotonic

from wheelcron._model.errors import StoreError
from wheelcron._model.rows import Plain
from wheelcron._store.caller import connection_limit
from wheelcron._store.caller.adding import add_new
from wheelcron._store.drivers.database import Database, InDoubtError

# It does some work on a connection, for which it waits until a deadline.
Use = Callable[[Callable[[Database], list[bool]], float], list[bool]]
_LARGEST_GROUP = 256


class PendingAdd:
    """If it ends neither added nor with an error, its caller must take the long way."""

    __slots__ = ("error", "in_doubt", "is_added", "is_over", "row", "thread", "wake")

    def __init__(self, row: Plain) -> None:
        self.row, self.thread = row, get_ident()
        self.is_over = self.is_added = False
        self.in_doubt = False  # a try may have been committed, though no answer came
        self.error: StoreError | None = None
        self.wake = Lock()  # released once it is over, or is to lead
        self.wake.acquire()


class GroupCommit:
    def __init__(self) -> None:
        self._lock = RLock()
        self._waiting: list[PendingAdd] = []
        self._threads: dict[int, PendingAdd] = {}
        self._leader: PendingAdd | None = None

    def add(self, row: Plain, use: Use) -> PendingAdd:
        """Takes a simple NewRow, and returns after the commit."""
        own, deadline = PendingAdd(row), monotonic() + connection_limit.WAIT_SECONDS
        if own.thread == main_thread().ident:
            _commit([own], use, deadline)
            return own
        try:
            with self._lock:
                if own.thread in self._threads:  # a finalizer, which must not wait for it
                    return own
                self._threads[own.thread] = own
                self._waiting.append(own)
                leader = self._leader = self._leader or own
            if leader is not own:
                own.wake.acquire()
            if not own.is_over:
                self._lead(use, deadline)
        finally:
            self._leave(own)
        return own

    def _lead(self, use: Use, deadline: float) -> None:
        group: list[PendingAdd] = []
        try:
            with self._lock:
                group += self._waiting[:_LARGEST_GROUP]
                del self._waiting[:_LARGEST_GROUP]
            _commit(group, use, deadline)
        finally:
            for each in group:
                each.is_over = True
                if each is not self._leader:
                    each.wake.release()

    def _leave(self, own: PendingAdd) -> None:
        with self._lock:
            if self._threads.get(own.thread) is own:
                del self._threads[own.thread]
            if not own.is_over and own in self._waiting:  # it was interrupted
                self._waiting.remove(own)
            if self._leader is own:
                self._leader = self._waiting[0] if self._waiting else None
                if self._leader:
                    self._leader.wake.release()


def _commit(group: list[PendingAdd], use: Use, deadline: float) -> None:
    def attempt(database: Database) -> list[bool]:
        try:
            return add_new(database, [each.row for each in group])
        except InDoubtError:
            _doubt(group)
            raise

    try:
        for each, is_added in zip(group, use(attempt, deadline), strict=True):
            each.is_added = is_added
    except StoreError as error:
        for each in group:
            each.error = copy(error)
            each.error.__cause__ = error.__cause__
    except BaseException:  # such as a greenlet's timeout, which is the leader's alone
        _doubt(group)
        raise


def _doubt(group: list[PendingAdd]) -> None:
    for each in group:
        each.in_doubt = True
