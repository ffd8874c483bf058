"""The supervisor's loop: pipes, the clock and signals in; batches, replies and records out."""

import logging
import math
import os
import selectors
import signal
import sys
from contextlib import suppress
from time import monotonic, sleep, time
from typing import Any

from wheelcron._engine.commands import Commands
from wheelcron._engine.coordinator import Coordinator
from wheelcron._engine.engine import Engine
from wheelcron._engine.ledger import CANCELLED, select
from wheelcron._jobs.stopping import SHUTDOWN, stop_text
from wheelcron._model.rows import Message
from wheelcron._runtime.channel import PolledChannel
from wheelcron._runtime.processes import working_directory
from wheelcron._runtime.supervisor.lanes import sizes_of
from wheelcron._runtime.supervisor.monitor import Monitor
from wheelcron._runtime.supervisor.pool import Pool
from wheelcron._schedule import unpack

_EXPIRY_SLICE = 2000
_EDIT_SECONDS = 0.002  # of each turn
_LONGEST_SLEEP = 0.5  # so that a step of the wall clock is soon noticed
_POLL_GRAIN = 0.0015  # selectors round a wait up to whole milliseconds
_REPEAT_SECONDS = 0.5  # a stop that comes sooner than this into the graces does not end them
_READS_WAIT_BYTES = 4 * 1024 * 1024
_DROP_BYTES = 64 * 1024 * 1024


class Supervisor:
    def __init__(self, fd: int, settings: dict[str, Any]) -> None:
        self._parent = os.getppid()
        self._settings = settings
        self._selector = selectors.DefaultSelector()
        self._caller = PolledChannel(fd, self._selector, self._receive)
        self.engine = Engine(unpack, settings["tenant_limit"])
        self.engine.default_timeout = settings["timeout"]
        self.engine.default_stop_grace = settings["stop_grace"]
        if settings["threads"] > 1:
            self.engine.use_threads()
        self.commands = Commands(self.engine, self.emit)
        self.commands.pool_sizes = sizes_of(settings)
        self.pool = Pool(self.engine, self._selector, settings["worker"], self.emit)
        self._monitor = Monitor(self.engine, self.pool)
        self.coordinator = self._make_coordinator()
        self.commands.handlers.update(
            start=self._start,
            standby=self._standby,
            stop=self._stop,
            stats=self._stats,
            status=self.status,
            running=self._monitor.running,
            ping=lambda: None,
            longest_turn=self._take_longest_turn,
            watch=self._watch,
            path=self._set_path,
            environment=self._set_environment,
            explain_wait=self._explain_wait,
        )
        self._starters: list[int] = []
        self._kill_at = self._interrupted_at = math.inf
        self._graces_end = 0.0
        self._outcomes = self._dropped = 0
        self._cancelling = True
        self._woke_at = self._longest_turn = 0.0
        self._debug = self._done = self._runs_ended = False
        self._watch_children()
        self._caller.send([("booted",)])

    def run(self) -> None:
        wake = 0.0
        while not self._done and not self._caller.ended and os.getppid() == self._parent:
            self._wait(wake)
            now = monotonic()
            self.engine.set_time(int(time() * 1000), int(now * 1000))
            is_surveying = self._monitor.poll()
            self._edit_until(now + _EDIT_SECONDS)
            if (fired := self.engine.advance(_EXPIRY_SLICE)) and self._debug:
                self.emit(("note", logging.DEBUG, f"wake: {fired:,} due"))
            wake = min(self.pool.poll(now), now if is_surveying else math.inf)
            self._publish()
            wake = min(wake, self.coordinator.poll(now))
            if self._starters or self.pool.boot_failures:
                wake = min(wake, self._review_boot())
            if self.engine.stopping:
                wake = min(wake, self._wind_down(now))
            if self.commands.reads and len(self._caller.unsent) < _READS_WAIT_BYTES:
                self.commands.read()
                wake = now

    def emit(self, message: Message) -> None:
        match message:
            case ("log", *_) if len(self._caller.unsent) > _DROP_BYTES:
                self._dropped += 1
            case _:
                self._caller.send([message])

    def status(self) -> dict[str, Any]:
        return self._monitor.status(self._stats(), self.coordinator.health())

    def _make_coordinator(self) -> Coordinator:
        settings = self._settings
        if settings["store"]:
            from wheelcron._runtime.supervisor.replica import Replica

            replica = Replica(
                self.engine,
                self.pool,
                self._selector,
                settings,
                self.emit,
                self._publish,
                lambda: self.status() | {"pools": self.commands.handlers["pools"]()},
                self._monitor.running,
            )
            self.commands.is_metered = False
            self.commands.ask_for_profile = replica.ask_for_profile
            self.commands.handlers["flush"] = replica.flush
            return replica
        if settings["redis"]:
            from wheelcron._redis.allotments import SingletonAllotments
            from wheelcron._redis.claims import Claims
            from wheelcron._redis.registry import Registry

            registry = Registry(settings["redis"], settings["namespace"])
            engine, selector = self.engine, self._selector
            allotments = SingletonAllotments(
                engine, settings, selector, registry.describe, self.emit
            )
            return Claims(engine, registry, allotments, selector, self.pool.vacancies, self.emit)
        return Coordinator()

    def _wait(self, wake: float) -> None:
        # While there is a backlog, the caller's writes wait in the socket, not in this process.
        self._caller.listen(not self.commands.inbox)
        left = min(wake - monotonic(), _LONGEST_SLEEP)
        due = self.engine.next_wake()
        until_due = math.inf if due is None else due / 1000 - time()
        if self.commands.inbox or self.engine.recall:
            left = 0
        if self._woke_at:
            self._longest_turn = max(self._longest_turn, monotonic() - self._woke_at)
        ready = self._selector.select(max(min(left, until_due - _POLL_GRAIN), 0))
        self._woke_at = monotonic()
        for key, events in ready:
            key.data(events)
        if not ready and 0 < until_due <= _POLL_GRAIN and left > 0:
            sleep(until_due)

    def _edit_until(self, deadline: float) -> None:
        if self.commands.inbox:
            self.commands.work(lambda: monotonic() < deadline)

    def _receive(self, messages: list[Message]) -> None:
        self.commands.inbox += messages

    def _publish(self) -> None:
        chunk = self.commands.collect()
        self.coordinator.record(chunk)
        if chunk:
            self._monitor.record(chunk)
            wanted, count = select(chunk, self._outcomes)
            if len(self._caller.unsent) > _DROP_BYTES:
                self._dropped += count
            elif count:
                self.emit(("records", wanted))

    def _watch_children(self) -> None:
        reading, writing = os.pipe()
        os.set_blocking(writing, False)
        signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

        def reap(_events: int) -> None:
            os.read(reading, 4096)
            self.pool.templates.reap()

        self._selector.register(reading, selectors.EVENT_READ, reap)

    def _start(self, number: int) -> None:
        self._starters.append(number)
        if self.engine.firing:
            self._answer_starters(None)
        elif not self.engine.stopping:
            self.pool.open()

    def _review_boot(self) -> float:
        """Answers `start` once every worker is ready, or one has failed."""
        failure = self.pool.boot_failures.popleft() if self.pool.boot_failures else None
        if not self._starters:
            if failure and self.pool.wanted:
                self.emit(("note", logging.ERROR, f"a worker could not start: {failure.text}"))
            return math.inf
        if failure:
            self.pool.close()
            self.pool.poll(monotonic())  # dismisses the rest, or they could fail the next attempt
        elif not self.engine.stopping:
            if not self.pool.ready:
                return math.inf
            self.engine.start()
            self.coordinator.start()
        self._answer_starters(failure and tuple(failure))
        return 0

    def _answer_starters(self, failure: object) -> None:
        for number in self._starters:
            self.emit(("reply", number, failure))
        self._starters.clear()

    def _standby(self) -> None:
        self._answer_starters(None)
        self.engine.standby()
        self.coordinator.standby()
        self.pool.poll(monotonic())  # takes back what has not started, before the reply

    def _stop(self, timeout: float | None) -> None:
        if timeout is not None:
            self._kill_at = min(self._kill_at, monotonic() + timeout)
        if timeout == 0 and monotonic() > self._interrupted_at + _REPEAT_SECONDS:
            self.pool.kill_runs(CANCELLED, stop_text(SHUTDOWN, "killed"))
        else:
            self._announce_graces()
        if not self.engine.stopping:
            self.engine.stop()
            self.coordinator.standby()

    def _announce_graces(self) -> None:
        """The caller would else take a long grace for a supervisor that does not answer."""
        if (left := self._graces_end - monotonic()) > 0:
            self.emit(("grace", left))

    def _explain_wait(self) -> None:
        self.pool.poll(monotonic())
        if busy := self.pool.busy:
            runs = "1 run" if busy == 1 else f"{busy:,} runs"
            text = f"stopping: waiting for {runs} to end; a second signal stops at once"
            self.emit(("note", logging.WARNING, text))

    def _wind_down(self, now: float) -> float:
        overdue = now >= self._kill_at
        if not self._runs_ended:
            if overdue and self._interrupted_at == math.inf:
                self.pool.close()
                self._interrupted_at, self._graces_end = now, self.pool.stop_runs(now)
                self._announce_graces()
                return now
            if not overdue and (self.engine.ready.permitted_size or not self.coordinator.settled()):
                return self._kill_at
            if self.pool.busy:
                return math.inf if overdue else self._kill_at
            self._runs_ended = True
            self._kill_at = max(self._kill_at, now)  # workers' clean-up counts from the graces' end
            self.pool.close()
            self.coordinator.abandon()
            return now
        if self._cancelling:
            if len(self._caller.unsent) > _READS_WAIT_BYTES and now < self._kill_at:
                return now + 0.05  # or sooner, when the caller has read some
            self._cancelling = self.engine.cancel_waiting(_EXPIRY_SLICE)
            return now
        if overdue:
            for worker in self.pool.workers:
                worker.kill_at = min(worker.kill_at, self._kill_at + 0.5)
        if self.coordinator.leave() and self.pool.is_empty and not self.commands.reads:
            stats = {**self._stats(), "longest_turn": self._longest_turn}
            self.emit(("stopped", stats, self.commands.history.chunks()))
            os.set_blocking(self._caller.fd, True)
            self._caller.flush()
            self._done = True
        return now + 0.05

    def _stats(self) -> dict[str, Any]:
        return self.commands.measure(self.pool.running, self._dropped)

    def _take_longest_turn(self) -> float:
        """In seconds, since it was last asked for."""
        longest, self._longest_turn = self._longest_turn, 0.0
        return longest

    def _watch(self, outcomes: int, debug: bool, levels: dict[str, int]) -> None:
        self._outcomes, self._debug = outcomes, debug
        if levels != self.pool.settings["levels"]:
            self.pool.tell_all("levels", levels)

    def _set_path(self, path: list[str]) -> None:
        sys.path[:] = path
        self.pool.tell_all("path", path)
        self.pool.templates.share_path()

    def _set_environment(self, folder: str, variables: dict[str, str], carried: object) -> None:
        before = working_directory(), dict(os.environ), self.pool.settings["carried"]
        self.pool.settings["carried"] = carried
        with suppress(OSError):
            os.chdir(folder)
        for name in os.environ.keys() - variables.keys():
            del os.environ[name]
        os.environ.update(variables.items() - os.environ.items())
        if before != (working_directory(), variables, carried):
            self.pool.templates.renew()  # what was preloaded may have read the old ones
