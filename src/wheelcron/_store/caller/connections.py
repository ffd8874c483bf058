"""A caller's connections to a store, for any number of threads."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from threading import RLock, get_ident
from time import monotonic, sleep
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakValueDictionary, finalize

from wheelcron._model.errors import StoreError
from wheelcron._model.rows import Plain
from wheelcron._store.caller import connection_limit
from wheelcron._store.caller.adding import add_new
from wheelcron._store.caller.connection_limit import ConnectionLimit
from wheelcron._store.caller.group_commit import GroupCommit, PendingAdd
from wheelcron._store.drivers.address import Address, address_of
from wheelcron._store.drivers.database import Database, RetryableError, ServerFullError
from wheelcron._store.drivers.joined.lenders import Lender, lender_of

if TYPE_CHECKING:
    from wheelcron._store.drivers.joined.database import JoinedDatabase

T = TypeVar("T")
_TRIES = 3
_FULL_SERVER_PAUSE_SECONDS = 0.2
_FORK_WAIT_SECONDS = 60


class ConnectionPool:
    """Opens connections as they are needed, within the process's limit, and again after `close`."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self._limit = _fork_gate.limit_of(address.url)
        self._owner = object()  # not `self`, which its idle connections would keep alive
        self._adds: dict[int, GroupCommit] = {}  # by process: a fork leaves its threads behind
        finalize(self, self._limit.close, self._owner)

    def use(self, work: Callable[[Database], T], *, edits: bool = False) -> T:
        """`work` may be called again, if it failed without effect."""
        return self._use_by(work, monotonic() + connection_limit.WAIT_SECONDS, edits)

    def add(self, row: Plain) -> PendingAdd:
        """Tries the short way of adding.py for a simple NewRow."""
        pid = os.getpid()
        adds = self._adds.get(pid) or self._adds.setdefault(pid, GroupCommit())
        return adds.add(row, self._use_by)

    def take(self) -> Database:
        """A connection for long work, outside the limit. The caller closes it."""
        return self.address.open()

    @contextmanager
    def committing(self) -> Iterator["ConnectionPool"]:
        """Connections whose writes the replicas see at once."""
        yield self

    def close(self) -> None:
        self._limit.close(self._owner)

    def _use_by(self, work: Callable[[Database], T], deadline: float, edits: bool = True) -> T:
        line = self._limit.edits if edits else self._limit.reads
        line.enter(deadline)
        try:
            with _fork_gate:
                for _ in range(_TRIES - 1):
                    try:
                        return self._attempt(work, deadline)
                    except RetryableError:
                        self.close()  # what ended one idle connection has ended the others
                return self._attempt(work, deadline)
        finally:
            line.leave()

    def _attempt(self, work: Callable[[Database], T], deadline: float) -> T:
        database = self._connect(deadline)
        try:
            result = work(database)
        except BaseException:
            database.close()
            raise
        self._limit.keep(self._owner, database)
        return result

    def _connect(self, deadline: float) -> Database:
        while True:
            try:
                return self._limit.take(self._owner) or self.address.open()
            except ServerFullError:  # until it has room, or one of our own falls idle
                if monotonic() > deadline:
                    raise
                sleep(_FULL_SERVER_PAUSE_SECONDS)


class Borrowed:
    """The application's own PostgreSQL connection, and so its own transaction.

    It is looked up for each call: Django has one for each thread, and a session one for each
    transaction.
    """

    def __init__(self, lender: Lender, namespace: str) -> None:
        self.is_async = lender.is_async
        self._lend, self._namespace = lender.lend, namespace

    def use(self, work: Callable[[Database], T], *, edits: bool = False) -> T:
        with self._borrowing() as database:
            with database.shielding():
                database.prepare()  # each time, because a rollback may have undone it
                if not edits:
                    return work(database)
            return work(database)  # an edit makes its own savepoint

    def add(self, row: Plain) -> PendingAdd:
        """Tries the short way of adding.py for a simple NewRow."""
        pending = PendingAdd(row)
        with self._borrowing() as database:
            [pending.is_added] = add_new(database, [row])
        return pending

    def take(self) -> Database:
        return self.use(lambda database: database)

    @contextmanager
    def committing(self) -> Iterator[ConnectionPool]:
        """Connections like the application's, but outside its transaction."""
        with self._borrowing() as database:
            address = Address(database.conninfo(), self._namespace)
        with closing(ConnectionPool(address)) as pool:
            yield pool

    def close(self) -> None:
        """The connection is the application's to close."""

    @contextmanager
    def _borrowing(self) -> Iterator["JoinedDatabase"]:
        with self._holding(), self._lend(self._namespace) as db, _fork_gate.turn_on(db.raw):
            yield db

    def _holding(self) -> AbstractContextManager[None]:
        if not self.is_async:
            return nullcontext()
        from wheelcron._store.drivers.joined.bridge import current_bridge  # it imports asyncio

        return current_bridge.get().holding()


def connections_to(store: object, namespace: str) -> ConnectionPool | Borrowed:
    if isinstance(store, str):
        return ConnectionPool(address_of(store, namespace))
    if isinstance(store, ConnectionPool):  # from wheelcron.django
        return store
    if isinstance(store, Lender):  # from an AsyncClient
        return Borrowed(store, namespace)
    if (lender := lender_of(store)).is_async:
        raise StoreError(f"this {type(store).__name__} is async: give it to wheelcron.AsyncClient")
    return Borrowed(lender, namespace)


class _ForkGate:
    """Neither database allows a connection to be carried into a child, so a fork waits for the
    calls under way and closes the rest. In SQLite, the child would inherit a lock never released.
    """

    def __init__(self) -> None:
        self._limits: WeakValueDictionary[str, ConnectionLimit] = WeakValueDictionary()
        self.reset()

    def reset(self) -> None:
        self._lock = RLock()
        self._callers: list[int] = []
        self._turns: WeakValueDictionary[int, RLock] = WeakValueDictionary()
        for each in self._limits.values():  # the threads that were in their lines are gone
            each.reset()

    def limit_of(self, url: str) -> ConnectionLimit:
        with self._lock:
            return self._limits.setdefault(url, ConnectionLimit())

    def turn_on(self, borrowed: object) -> RLock:
        """The lock of a borrowed connection, on which two calls' savepoints must not interleave."""
        with self._lock:
            return self._turns.setdefault(id(borrowed), RLock())

    def __enter__(self) -> None:
        with self._lock:
            self._callers.append(get_ident())

    def __exit__(self, *_: object) -> None:
        with suppress(ValueError):  # in a child that was forked meanwhile
            self._callers.remove(get_ident())

    def close(self) -> None:
        self._lock.acquire()
        until = monotonic() + _FORK_WAIT_SECONDS
        while set(self._callers) - {get_ident()} and monotonic() < until:
            sleep(0.001)
        for each in list(self._limits.values()):
            each.close_all()

    def open(self) -> None:
        self._lock.release()


_fork_gate = _ForkGate()
os.register_at_fork(
    before=_fork_gate.close, after_in_parent=_fork_gate.open, after_in_child=_fork_gate.reset
)
