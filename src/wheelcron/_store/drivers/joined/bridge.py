"""How an awaited call, which runs on a thread, uses a connection that belongs to an event loop."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Lock
from typing import Any, TypeVar

from wheelcron._model.errors import StoreError

T = TypeVar("T")
_LOOP_CHECK_SECONDS = 1.0


class CallCancelled(BaseException):
    """Unwinds the thread of a call whose task was cancelled."""


class Bridge:
    """For one call. Once it is cancelled, only the statements that tidy up get across."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._lock = Lock()
        self._cancelled = False
        self._holds = 0
        self._interruptible: asyncio.Task[None] | None = None

    def cancel(self) -> bool:
        """On the loop. Says whether the thread has the connection, and so must be waited for."""
        with self._lock:
            if self._interruptible and not self._cancelled:
                self._interruptible.cancel()
            self._cancelled = True
            return self._holds > 0

    @contextmanager
    def holding(self) -> Iterator[None]:
        """On the thread, around each use of the connection."""
        with self._lock:
            if self._cancelled:
                raise CallCancelled
            self._holds += 1
        try:
            yield
        finally:
            with self._lock:
                self._holds -= 1

    def wait(self, step: Callable[[], Awaitable[T]], *, interruptible: bool) -> T:
        """On the thread: has the loop await the step, and gives its result."""
        outcome: Future[T] = Future()
        try:
            self._loop.call_soon_threadsafe(self._start, step, interruptible, outcome)
        except RuntimeError:
            raise _loop_closed() from None
        while True:
            try:
                outcome.exception(_LOOP_CHECK_SECONDS)
            except TimeoutError:
                if self._loop.is_closed():
                    raise _loop_closed() from None
            else:
                return outcome.result()

    def _start(
        self, step: Callable[[], Awaitable[T]], interruptible: bool, outcome: Future[T]
    ) -> None:
        if interruptible and self._cancelled:
            outcome.set_exception(CallCancelled())
            return

        async def perform() -> None:
            try:
                outcome.set_result(await step())
            except Exception as error:
                outcome.set_exception(error)

        def settle(_task: object) -> None:
            _tasks.discard(task)
            if not outcome.done():
                outcome.set_exception(CallCancelled())

        task = self._loop.create_task(perform())
        task.add_done_callback(settle)
        _tasks.add(task)
        self._interruptible = task if interruptible else None


def _loop_closed() -> StoreError:
    return StoreError("the event loop of the store's connection has closed")


current_bridge: ContextVar[Bridge] = ContextVar("wheelcron bridge")
_tasks: set["asyncio.Task[Any]"] = set()  # a loop holds its tasks only weakly
