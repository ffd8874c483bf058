"""The threads on which an AsyncClient's calls run, so that the event loop never waits."""

import asyncio
import gc
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from typing import TypeVar

from wheelcron._store.caller.connection_limit import READS_AT_ONCE
from wheelcron._store.drivers.joined.bridge import Bridge, CallCancelled, current_bridge

T = TypeVar("T")
_EDITING_THREADS = 32  # more than there are connections, since adds that wait share a commit
_UNREACHED_THRESHOLD = 2**31 - 1


class CallThreads:
    """They are not the loop's own, which calls that wait for a lock would use up.

    Edits and reads have separate threads for the same reason. A joined connection has one thread,
    which it shares with no other: the call that would free a lock must never wait for a thread.
    """

    def __init__(self, *, joined: bool) -> None:
        self._joined = joined
        self._pools: dict[tuple[int, bool], ThreadPoolExecutor] = {}

    async def run(self, work: Callable[[], T], *, edits: bool) -> T:
        """Cancelling drops work that has not begun. Work on a joined connection is unwound, and
        waited for, since the application is about to use that connection.
        """
        context = copy_context()
        if not self._joined:
            return await asyncio.wrap_future(self._pool(edits).submit(context.run, work))
        context.run(current_bridge.set, bridge := Bridge())
        return await _see_out(self._pool(True).submit(context.run, work), bridge)

    async def close(self) -> None:
        """Waits for the calls that have been made. A later one starts a new thread."""
        pools, self._pools = self._pools, {}
        for (pid, _), pool in pools.items():
            if pid == os.getpid():
                await asyncio.to_thread(pool.shutdown)

    def _pool(self, edits: bool) -> ThreadPoolExecutor:
        key = os.getpid(), edits  # a fork leaves the threads behind
        if pool := self._pools.get(key):
            return pool
        size = 1 if self._joined else _EDITING_THREADS if edits else READS_AT_ONCE
        return self._pools.setdefault(key, ThreadPoolExecutor(size, "wheelcron calls"))


@contextmanager
def no_full_collections() -> Iterator[None]:
    """Making many rows would set one off, which stops the loop while it walks the whole heap."""
    young, middle, oldest = gc.get_threshold()
    if oldest == _UNREACHED_THRESHOLD:  # another call has put them off
        yield
        return
    gc.set_threshold(young, middle, _UNREACHED_THRESHOLD)
    try:
        yield
    finally:
        young, middle, _ = gc.get_threshold()
        gc.set_threshold(young, middle, oldest)


async def _see_out(call: Future[T], bridge: Bridge) -> T:
    ended = asyncio.wrap_future(call)
    try:
        await asyncio.wait([ended])
    except asyncio.CancelledError:
        if not call.cancel() and bridge.cancel():
            while not ended.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([ended])
        if not ended.cancel() and not ended.cancelled():
            ended.exception()  # or asyncio would log it
        raise
    try:
        return ended.result()
    except CallCancelled:  # something cancelled the statement's own task
        raise asyncio.CancelledError from None
