"""A Client's calls, awaited."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import nullcontext, suppress
from datetime import tzinfo
from functools import partial, wraps
from time import monotonic
from typing import Any, Concatenate, ParamSpec, Self, TypeAlias, TypeVar

from wheelcron._api.call_threads import CallThreads, no_full_collections
from wheelcron._api.client import Client
from wheelcron._api.handle import Handle, service_of
from wheelcron._api.waiting import checked_wait, timed_out
from wheelcron._model.errors import OptionError, StoreError
from wheelcron._model.options import Duration
from wheelcron._model.records import Run
from wheelcron._model.settings import checked_namespace
from wheelcron._store.caller.connections import Borrowed
from wheelcron._store.drivers.joined.lenders import lender_of

_POLL_SECONDS = 0.1
P = ParamSpec("P")
T = TypeVar("T")
_Method: TypeAlias = Callable[Concatenate[Handle, P], T]
_Awaited: TypeAlias = Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]


def _awaited(method: _Method[P, T], *, edits: bool = False, bulk: bool = False) -> _Awaited[P, T]:
    """The method with its own signature and docstring."""

    @wraps(method, assigned=("__name__", "__doc__"))
    async def call(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        def work(handle: Handle) -> T:
            result: T = getattr(handle, method.__name__)(*args, **kwargs)
            return result

        with no_full_collections() if bulk else nullcontext():
            return await self._call(work, edits=edits)

    call.__qualname__ = f"AsyncClient.{method.__name__}"
    return call


class AsyncClient:
    """A Client whose calls are awaited. None of them blocks the event loop.

    `store` is one of these:

    - A store's URL. The first call, or `async with`, opens it and reports what is wrong with it.
    - An async connection of psycopg or asyncpg, or SQLAlchemy's AsyncSession or AsyncConnection. An
      edit is then part of its transaction, which the client never commits.
    - A Scheduler, FakeScheduler or Client of this process, or a job's `current().scheduler`. Its
      own `tz` and `namespace` hold, and closing the client does not stop it.

    Any number of tasks may call it, on asyncio's loop or uvloop's. Trio does not work. Six edits
    and four reads run at once, and the rest wait their turn.

    An edit that is cancelled is made whole or not at all. On your own connection that is settled
    when CancelledError is raised, and the transaction is usable. Otherwise an edit that has begun
    goes on, and `close` waits for it.
    """

    def __init__(
        self, store: str | object, *, tz: str | tzinfo = "UTC", namespace: str = "wheelcron"
    ) -> None:
        self._handles: list[Handle] = []  # the first is the one in use
        self._is_own = not isinstance(store, Handle)
        self._is_fake = self._is_in_job = joined = False
        if isinstance(store, Handle):
            if (tz, namespace) != ("UTC", "wheelcron"):
                raise OptionError(f"give tz= and namespace= to the {type(store).__name__} itself")
            service = service_of(store)
            if service.store and isinstance(service.store.connections, Borrowed):
                raise _not_async("Client's connection")
            self._handles.append(store)
            self._is_fake = service.transport is not None and service.session is None
            self._is_in_job = service.transport is None and service.store is None
        elif not isinstance(store, str):
            if not (lender := lender_of(store)).is_async:
                raise _not_async(type(store).__name__)
            store, joined = lender, True
        self._open = partial(Client, store, tz=tz, namespace=checked_namespace(namespace))
        self._threads = CallThreads(joined=joined)

    add = _awaited(Handle.add, edits=True)
    add_many = _awaited(Handle.add_many, edits=True, bulk=True)
    update = _awaited(Handle.update, edits=True)
    remove = _awaited(Handle.remove, edits=True)
    pause = _awaited(Handle.pause, edits=True)
    resume = _awaited(Handle.resume, edits=True)
    skip = _awaited(Handle.skip, edits=True)
    unskip = _awaited(Handle.unskip, edits=True)
    run_now = _awaited(Handle.run_now, edits=True)
    backfill = _awaited(Handle.backfill, edits=True)
    cancel = _awaited(Handle.cancel, edits=True)
    set_tenant = _awaited(Handle.set_tenant, edits=True)
    set_tenant_defaults = _awaited(Handle.set_tenant_defaults, edits=True)
    set_throttle = _awaited(Handle.set_throttle, edits=True)
    set_calendar = _awaited(Handle.set_calendar, edits=True)
    remove_calendar = _awaited(Handle.remove_calendar, edits=True)
    suspend = _awaited(Handle.suspend, edits=True)
    unsuspend = _awaited(Handle.unsuspend, edits=True)

    entry = _awaited(Handle.entry)
    entries = _awaited(Handle.entries)
    count = _awaited(Handle.count)
    history = _awaited(Handle.history)
    running = _awaited(Handle.running)
    stats = _awaited(Handle.stats)
    forecast = _awaited(Handle.forecast)
    predict = _awaited(Handle.predict)
    calendar = _awaited(Handle.calendar)
    calendars = _awaited(Handle.calendars)
    tenant = _awaited(Handle.tenant)
    tenants = _awaited(Handle.tenants)

    async def wait(self, key: str, timeout: Duration | None = 60) -> Run:
        """As `Client.wait`. It holds no thread, and cancelling it leaves the run alone."""
        if self._is_fake:
            return self._handle().wait(key, timeout)
        if self._is_in_job:
            return await self._poll(key, timeout)
        over: Future[None] = Future()

        def begin(handle: Handle) -> Future[Run]:
            ending = service_of(handle).waits.begin(key, timeout)
            over.add_done_callback(lambda _: ending.cancel())
            return ending

        try:
            return await asyncio.wrap_future(await self._call(begin))
        finally:
            over.cancel()

    async def close(self) -> None:
        """Waits for the calls under way, and closes the connections that this client opened."""
        await self._threads.close()
        for handle in self._handles[:1]:
            if self._is_own and isinstance(handle, Client):
                await asyncio.to_thread(handle.close)

    async def __aenter__(self) -> Self:
        try:
            await self._call(lambda _: None)
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _call(self, work: Callable[[Handle], T], *, edits: bool = False) -> T:
        if self._is_fake:  # it never waits, and is for one thread
            return work(self._handle())
        return await self._threads.run(lambda: work(self._handle()), edits=edits)

    async def _poll(self, key: str, timeout: Duration | None) -> Run:
        """A job has no way to be told when a run ends, so it asks the scheduler again."""
        keys, seconds = checked_wait(key, timeout)
        deadline = monotonic() + seconds
        while True:
            with suppress(TimeoutError):
                return await self._call(lambda handle: handle.wait(key, 0))
            if (left := deadline - monotonic()) <= 0:
                raise timed_out(keys, seconds)
            await asyncio.sleep(min(left, _POLL_SECONDS))

    def _handle(self) -> Handle:
        """Threads may race to open it, so that none waits out another's failure to connect."""
        if not self._handles:
            self._handles.append(opened := self._open())
            if self._handles[0] is not opened:
                self._handles.remove(opened)
                opened.close()
        return self._handles[0]


def _not_async(what: str) -> StoreError:
    return StoreError(
        f"this {what} is not async, so an awaited call could not be part of its transaction. Call "
        "a Client where that transaction runs, or give AsyncClient the database's URL"
    )
