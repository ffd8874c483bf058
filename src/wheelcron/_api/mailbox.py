"""A thread with a bounded queue, so that slow code of the user's holds up nothing else."""

import logging
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue
from time import monotonic

from wheelcron._api.hosting import fit_for_threads

_LARGEST_BACKLOG = 32 * 1024 * 1024
_TICK_SECONDS = 1.0


class Mailbox:
    """It makes the calls that one thread puts, and `tick` about once a second and last of all."""

    def __init__(self, name: str, tick: Callable[[], None] | None = None) -> None:
        self._tick = tick
        self._queue: SimpleQueue[tuple[Callable[[], None], int] | None] = SimpleQueue()
        self._put = self._taken = 0
        self._name = f"wheelcron {name}"
        self._thread: threading.Thread | None = None

    @property
    def busy(self) -> bool:
        """Whether it has yet to end. Its own thread cannot wait for that, so is told no."""
        thread = self._thread
        return bool(thread and thread.is_alive() and thread is not threading.current_thread())

    @property
    def backlog(self) -> int:
        """In bytes."""
        return self._put - self._taken

    def start(self) -> None:
        if not self._thread:
            self._queue = fit_for_threads(self._queue)
            self._thread = threading.Thread(target=self._serve, name=self._name, daemon=True)
            self._thread.start()

    def put(self, call: Callable[[], None], size: int) -> bool:
        """False if there is no room."""
        if self.backlog > _LARGEST_BACKLOG:
            return False
        self._put += size
        self._queue.put((call, size))
        return True

    def close(self) -> None:
        """The thread ends after what it has been given."""
        self._queue.put(None)

    def _serve(self) -> None:
        tick_at = monotonic() + _TICK_SECONDS
        while True:
            try:
                letter = self._queue.get(timeout=_TICK_SECONDS if self._tick else None)
            except Empty:
                pass
            else:
                if letter is None:
                    break
                call, size = letter
                _guarded(call)
                self._taken += size
            if self._tick and monotonic() >= tick_at:
                _guarded(self._tick)
                tick_at = monotonic() + 0.9 * _TICK_SECONDS
        if self._tick:
            _guarded(self._tick)


def _guarded(function: Callable[[], None]) -> None:
    try:
        function()
    except BaseException:
        logging.getLogger("wheelcron").exception("%s failed", threading.current_thread().name)
