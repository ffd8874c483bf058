"""The caller's end of the pipe to a supervisor. Any thread may use it, and a signal handler too."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from queue import SimpleQueue
from typing import Any
from weakref import WeakSet

from wheelcron._api.hosting import fit_for_threads, has_green_threads, refuse_unfit_host
from wheelcron._model.errors import SchedulerError
from wheelcron._model.rows import Message
from wheelcron._runtime.channel import Channel
from wheelcron._runtime.processes import SIGNAL_CHECK_SECONDS, describe_exit, launch

_FRAME_MESSAGES = 1000
_UNSENT_BYTES = 8 * 1024 * 1024  # past this, `tell` waits for the supervisor
_WRITE_BYTES = 2 * 1024 * 1024
_MESSAGE_BYTES = 200
_links: "WeakSet[SupervisorLink]" = WeakSet()


class _Answer:
    def __init__(self) -> None:
        self.value: Any = None
        self.given = False
        self.arrival = threading.Lock()
        self.arrival.acquire()


class SupervisorLink:
    """Messages wait here until `launch`, which whatever needs an answer calls."""

    def __init__(
        self,
        settings: Callable[[], dict[str, Any]],
        hear: Callable[[Message], None],
        on_end: Callable[[], None],
    ) -> None:
        self.launched = self._begun = False
        self.closed: str | None = None  # why no more can be sent
        self.ended = threading.Event()
        self.died = self.inherited = False
        self._settings = settings
        self._hear = hear
        self._on_end = on_end
        self._outbox: SimpleQueue[Message | list[bytes] | None] = SimpleQueue()
        self._weight = 0
        self._numbers = count()
        self._answers: dict[int, _Answer] = {}
        self._launching = threading.RLock()
        self._channel: Channel | None = None
        self._booted = threading.Event()
        self._fault = ""
        _links.add(self)

    def tell(self, message: Message | list[bytes], size: int = 0, /) -> None:
        """A list of frames is taken whole, even if the wait for room is interrupted."""
        if self.closed:
            raise SchedulerError(self.closed)
        self._outbox.put(message)
        self._weight += size + _MESSAGE_BYTES
        if self._weight > _UNSENT_BYTES:
            self._weight = 0
            self.call("ask", ("ping",))

    def post(self, message: Message) -> None:
        """As `tell`, but it never waits or raises."""
        if not self.closed:
            self._outbox.put(message)

    def call(self, name: str, *arguments: Any) -> Any:
        """Sends (name, number, *arguments), and waits for the reply with that number."""
        number, answer = next(self._numbers), _Answer()
        self._answers[number] = answer
        try:
            self.tell((name, number, *arguments))
            self.launch()
            while not answer.arrival.acquire(timeout=SIGNAL_CHECK_SECONDS):
                pass
        finally:
            del self._answers[number]
        if not answer.given:
            raise SchedulerError(self.closed)
        return answer.value

    def launch(self) -> None:
        with self._launching:
            if self._begun or self.closed:
                return
            self._begun = True  # a signal handler may call this again, on this thread
            try:
                refuse_unfit_host()
                settings = self._settings()
                # In a session of its own, it is spared the signals that a terminal sends.
                self._process, fd = launch(
                    "wheelcron._runtime.supervisor.process", "supervisor", start_new_session=True
                )
            except BaseException:
                self._begun = False
                raise
            self._channel = channel = _channel_on(fd)
            self._outbox = fit_for_threads(self._outbox)
            self.launched = True
            self._writer = threading.Thread(
                target=self._write, args=(channel, settings), name="wheelcron writer", daemon=True
            )
            self._writer.start()
            threading.Thread(
                target=self._read, args=(channel,), name="wheelcron reader", daemon=True
            ).start()

    def launch_for_stop(self) -> None:
        """If this host can have no supervisor, which `start` has said, there is none to stop."""
        try:
            self.launch()
        except SchedulerError:
            self.closed = "the scheduler has stopped"
            self._on_end()
            self.ended.set()

    def kill(self) -> None:
        if self.launched and not self.inherited:
            self._process.kill()

    def leave_to(self, owner: str) -> None:
        """Another process has the supervisor."""
        self.inherited = True
        self.closed = (
            f"this scheduler belongs to {owner}. Give it a store, and every process can edit and "
            "read its entries; or create it after the fork"
        )

    def _write(self, channel: Channel, settings: dict[str, Any]) -> None:
        if not has_green_threads():  # or the mask would be that of the application's own thread
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
        with self._fatal_on_error():
            channel.send(settings)
            self._booted.wait()
            self._write_frames(channel)

    @contextmanager
    def _fatal_on_error(self) -> Iterator[None]:
        """Without this thread, calls would wait for ever."""
        try:
            yield
        except Exception as error:
            self._fault = f"was ended, because a message failed: {error!r}"
            self.kill()

    def _write_frames(self, channel: Channel) -> None:
        messages: list[Message] = []
        while (item := self._outbox.get()) is not None:
            if isinstance(item, tuple):
                messages.append(item)
                if len(messages) < _FRAME_MESSAGES and not self._outbox.empty():
                    continue
            if messages:
                channel.hold(messages)
                messages.clear()
            if isinstance(item, list):
                channel.hold_frames(item)
            # After each write, this thread may wait 5 ms for the GIL, so the writes are large.
            if self._outbox.empty() or len(channel.unsent) > _WRITE_BYTES:
                channel.flush()

    def _read(self, channel: Channel) -> None:
        stopped = False
        with self._fatal_on_error(), suppress(EOFError):
            while not stopped:
                for (message,) in channel.receive():
                    name, *arguments = message
                    stopped = name == "stopped"
                    if name == "booted":
                        self._booted.set()
                    elif name in ("reply", "part"):
                        self._take_answer(name == "reply", *arguments)
                    else:
                        self._hear(message)
        if self.inherited:  # unlike a real thread, one of gevent's lives on in a forked child
            threading.Event().wait()  # `threading` has forgotten it, and would fail at its end
        if stopped:
            self.closed = "the scheduler has stopped"
        ending = describe_exit(self._process.wait())
        if not stopped:
            self.died, self.closed = True, f"the scheduler's supervisor {self._fault or ending}"
        self._outbox.put(None)
        self._booted.set()
        self._writer.join()
        channel.close()
        for answer in [*self._answers.values()]:
            if not answer.given:
                answer.arrival.release()
        self._on_end()
        self.ended.set()

    def _take_answer(self, is_last: bool, number: int, value: Any) -> None:
        if answer := self._answers.get(number):
            if answer.value is None:
                answer.value = value
            elif value:
                answer.value += value
            if is_last:
                answer.given = True
                answer.arrival.release()

    def _disown(self) -> None:
        """In a forked child. A link that has no supervisor yet can be the child's own."""
        self._launching = threading.RLock()
        if self._channel:
            self._channel.close()
            self.leave_to("the process that this one was forked from, as by gunicorn's --preload")


def _channel_on(fd: int) -> Channel:
    if not has_green_threads():
        return Channel(fd)
    from wheelcron._api.green_channel import GreenChannel

    return GreenChannel(fd)


def _after_fork() -> None:
    for link in _links:
        link._disown()


os.register_at_fork(after_in_child=_after_fork)
