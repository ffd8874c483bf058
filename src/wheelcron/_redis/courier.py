"""A thread that talks to Redis, so that the supervisor's loop never waits for it."""

import os
import selectors
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any


class Courier:
    """It makes one call at a time, and wakes the selector when the answer is in."""

    def __init__(self, selector: selectors.BaseSelector, describe: Callable[[Exception], str]):
        self._describe = describe
        self._calls: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self._answers: SimpleQueue[object] = SimpleQueue()
        self.send = self._calls.put
        bell, self._rope = os.pipe()
        selector.register(bell, selectors.EVENT_READ, lambda _events: os.read(bell, 4096))
        threading.Thread(target=self._carry, name="redis", daemon=True).start()

    def receive(self) -> Any:
        """What the call returned, the cause of its failure as a str, or None as yet."""
        return None if self._answers.empty() else self._answers.get()

    def _carry(self) -> None:
        while True:
            try:
                self._answers.put(self._calls.get()())
            except Exception as error:
                self._answers.put(self._describe(error))
            os.write(self._rope, b"\0")
