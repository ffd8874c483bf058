"""The supervisor's handle on one worker process."""

import math
import os
import selectors
import socket
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import islice
from time import monotonic
from typing import Any

from wheelcron._engine.engine import Engine
from wheelcron._engine.runs import ASYNC, PLAIN, THREADED
from wheelcron._model.rows import Message
from wheelcron._runtime.channel import PolledChannel
from wheelcron._runtime.host import open_shared_memory
from wheelcron._runtime.supervisor.dispatch import Dispatcher
from wheelcron._runtime.supervisor.lanes import rooms_of
from wheelcron._runtime.supervisor.stopper import Stopper
from wheelcron._runtime.supervisor.templates import BootFailure, Template

LARGEST_BATCH = 1024
_CLEAN_UP_SECONDS = 5
_BATCH_NAMES = {PLAIN: "plain", ASYNC: "async", THREADED: "threaded"}


class Worker:
    """`rouse` is called with it whenever there is news: a message, or its end."""

    def __init__(
        self,
        number: int,
        is_spare: bool,
        template: Template,
        settings: dict[str, Any],
        engine: Engine,
        selector: selectors.BaseSelector,
        emit: Callable[[Message], None],
        rouse: Callable[["Worker"], None],
    ) -> None:
        self.number = number
        self.is_spare = is_spare
        self.ready = self.leaving = self.dismissed = False
        self.is_surplus = False  # it was dismissed because the pool shrank
        self.is_stale = False  # code that it imported has changed on disk
        self.lane = PLAIN
        self.born_at = self.offered_at = self.busy_at = monotonic()
        self.ready_at = self.kill_at = math.inf
        self.boot_failure: BootFailure | None = None
        self._verdict: tuple[int, bytes] | None = None
        self._most_runs: float = settings["max_runs_per_worker"] or math.inf
        self._engine = engine
        self._emit = emit
        self._rouse = rouse
        self._rooms = rooms_of(settings)
        capacity = max(LARGEST_BATCH + self._rooms.get(THREADED, 0), settings["concurrency"])
        with ExitStack() as handed_over:
            ours, theirs = map(handed_over.enter_context, socket.socketpair())
            memory = open_shared_memory()
            handed_over.callback(os.close, memory)
            self.board = Dispatcher(memory, capacity, engine)
            self.fork = template.fork(number, (theirs.fileno(), memory), lambda: rouse(self))
            self.channel = PolledChannel(ours.detach(), selector, self._hear)
        self.stopper = Stopper(self.board, engine, self.channel.send, self.fork.send_signal)
        own = {"number": number, "capacity": capacity, "born": template.born}
        self.channel.send(("settings", settings | own))

    @property
    def runs_left(self) -> float:
        """How many more it may finish before it is replaced."""
        return self._most_runs - self.board.finished

    def takes_runs(self) -> bool:
        return self.ready and not (self.leaving or self.board.retiring)

    def offer(self, lane: int, most: int, now: float) -> bool:
        batch = self.board.offer(lane, int(min(most, self.runs_left - self.board.busy)))
        if batch:
            self._set_lane(lane)
            self.offered_at = self.busy_at = now
            self.channel.send((_BATCH_NAMES[lane], *batch))
        return batch is not None

    def dismiss(self, now: float) -> None:
        """Lets a worker with no runs clean up and exit."""
        if not self.leaving:
            self.dismissed = True
            self.leaving, self.kill_at = True, now + _CLEAN_UP_SECONDS
            self.channel.send(("quit",))
            if not self.ready:
                self.kill_at = now + 1

    def kill(self, verdict: tuple[int, bytes] | None = None) -> None:
        """Kills it, and what its jobs started. `verdict` is how its runs are to be reported."""
        self.leaving, self.kill_at = True, math.inf
        self._verdict = self._verdict or verdict
        self.board.take_back()
        self.fork.kill_group()

    def bury(self) -> None:
        """Accounts for the runs of a worker that has exited."""
        self.kill()
        self.channel.drain()
        self.channel.close()
        self.stopper.bury(str(self.fork.ending), self._verdict)

    def _hear(self, message: Message) -> None:
        match message:
            case ("failure", ticket, outcome, text):
                self.stopper.note_failure(ticket, outcome, text)
            case ("result", ticket, text):
                self.board.results[ticket] = text
            case ("stack", ticket, stack):
                self.stopper.note_stack(ticket, stack)
            case ("call" | "log" | "note", *_):
                self._emit(message)
            case ("awaits", ticket, job):
                self._note_awaiting(ticket, job)
            case ("is_async", job):
                self.board.learn_async(0, job)
                self._return_async_runs()
            case ("ready",):
                self.ready, self.ready_at = True, monotonic()
            case ("failed", text, error):
                self.boot_failure = BootFailure(text, error)
            case ("stale",):
                self.is_stale = True
        self._rouse(self)

    def _note_awaiting(self, ticket: int, job: int) -> None:
        self.board.learn_async(ticket, job)
        if self.lane == THREADED:
            self.channel.send(("adopt",))
        elif job:
            self._return_async_runs()
            self._set_lane(ASYNC)

    def _return_async_runs(self) -> None:
        self.board.take_back()
        # Looking through the old lane moves the job's other runs to their new one. It looks past
        # plain runs, since no worker may be free to take those for a long time.
        takes = iter(partial(self._engine.take, self.lane), 0)
        for run in reversed([*islice(takes, LARGEST_BATCH if self.lane == PLAIN else 1)]):
            self._engine.give_back(run)

    def _set_lane(self, lane: int) -> None:
        self.lane, self.board.shares = lane, self._rooms[lane] > 1
