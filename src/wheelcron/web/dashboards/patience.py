"""Calls that may never return, such as those to a stalled loop or a lost store."""

import threading
from collections.abc import Callable
from typing import TypeVar

import anyio

T = TypeVar("T")
SECONDS = 5.0
_MOST_CALLS = 8


class Patience:
    """Gives up on a call with a TimeoutError. Few threads are ever left waiting for an answer."""

    def __init__(self) -> None:
        self._calls = threading.Semaphore(_MOST_CALLS)
        # Its own, so that it never takes the threads of the application that it is mounted in.
        self._threads = anyio.CapacityLimiter(_MOST_CALLS)

    async def call(self, function: Callable[[], T], seconds: float | None = None) -> T:
        def bounded() -> T:
            if not self._calls.acquire(timeout=SECONDS):
                raise TimeoutError
            try:
                return function()
            finally:
                self._calls.release()

        with anyio.fail_after(min(seconds or SECONDS, SECONDS)):
            return await anyio.to_thread.run_sync(
                bounded, abandon_on_cancel=True, limiter=self._threads
            )
