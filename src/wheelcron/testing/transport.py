"""Carries a handle's messages to an engine in the same process, and its records back."""

import logging
import marshal
import threading
from collections.abc import Callable
from typing import Any

from wheelcron._api.custom_schedules import CustomSchedules
from wheelcron._api.reporting import Reporter
from wheelcron._api.subscribers import Subscribers
from wheelcron._api.views import run_from
from wheelcron._engine.commands import Commands
from wheelcron._engine.engine import Engine
from wheelcron._engine.ledger import rows
from wheelcron._model.errors import SchedulerError
from wheelcron._model.operations import REFUSED_AT_STOP
from wheelcron._model.records import Run
from wheelcron._model.rows import Message
from wheelcron._runtime.supervisor.monitor import Monitor
from wheelcron.testing.timeline import FakeTimeline

_log = logging.getLogger("wheelcron")


class LocalTransport:
    def __init__(
        self, engine: Engine, timeline: Callable[[], FakeTimeline], pool_sizes: dict[str, Any]
    ) -> None:
        self.subscribers = Subscribers(threaded=False)
        self.custom = CustomSchedules(lambda: engine.now, self._work, self.ask)
        self._engine = engine
        self._emitted: list[Message] = []
        self._commands = Commands(engine, self._emitted.append)
        self._commands.pool_sizes = pool_sizes
        handlers, monitor = self._commands.handlers, Monitor(engine)
        handlers["stats"] = lambda: self._commands.measure(timeline().running, 0)
        handlers["running"] = lambda tenant: monitor.active_rows(timeline().in_progress(), tenant)
        handlers["status"] = lambda: monitor.status(handlers["stats"](), {})
        self._monitor, self._reporter = monitor, Reporter()
        self._unread: list[bytes] = []
        self._working = threading.RLock()
        self._publishing = threading.Lock()

    def tell(self, message: Message | list[bytes], size: int = 0, /) -> None:
        self.refuse_if_stopped()
        if isinstance(message, list):
            self._work(*(each for frame in message for each in marshal.loads(frame)))
        else:
            self._work(message)
        self.publish()

    def ask(self, message: Message, /) -> Any:
        name, *_ = message
        if name in REFUSED_AT_STOP:
            self.refuse_if_stopped()
        with self._working:
            first = len(self._emitted)
            self._work(("ask", 0, message))
            while self._commands.reads:
                self._commands.read()
            *parts, (_, _, reply) = self._emitted[first:]
            del self._emitted[first:]
        self.publish()
        return [item for _, _, part in parts for item in part] if parts else reply

    def publish(self) -> None:
        """Hands on what the engine has to say. If a callback causes more, that comes after."""
        if not self._publishing.acquire(blocking=False):
            return
        try:
            while self._publish_once():
                pass
        finally:
            self._publishing.release()

    def take_runs(self) -> list[Run]:
        """The runs that were published since the last call."""
        chunks, self._unread = self._unread, []
        return [run_from(row) for row in rows(b"".join(chunks))]

    def refuse_if_stopped(self) -> None:
        if self._engine.stopping:
            raise SchedulerError("the scheduler has stopped")

    def _publish_once(self) -> bool:
        with self._working:
            chunk = self._commands.collect()
            self._monitor.record(chunk)
            while self._commands.reads:
                self._commands.read()
            messages = self._emitted[:]
            self._emitted.clear()
        for message in messages:
            match message:
                case "refill", requests:
                    self.custom.answer(requests)
                case "note", level, text:
                    _log.log(level, "%s", text)
        if chunk:
            self._unread.append(chunk)
            self._reporter.report(chunk)
            self._reporter.summarise()
            self.subscribers.deliver(chunk)
        return bool(chunk or messages)

    def _work(self, *messages: Message) -> None:
        with self._working:
            self._commands.inbox += messages
            while self._commands.inbox:
                self._commands.work()
