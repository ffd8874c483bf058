"""Async runs, as tasks on the worker's one event loop."""

import asyncio
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass
from inspect import isawaitable
from typing import Any

from wheelcron._engine.ledger import ERROR, NOT_LOADED
from wheelcron._jobs.arguments import unpack_arguments
from wheelcron._jobs.context import Running
from wheelcron._jobs.loading import refuse_unrun, see_through
from wheelcron._jobs.stopping import describe_awaits
from wheelcron._model.errors import Interrupted
from wheelcron._runtime.worker.baseline import touched
from wheelcron._runtime.worker.programs import POLL_SECONDS, has_programs
from wheelcron._runtime.worker.runner import Failure, JobRunner, end_fork, flush_streams
from wheelcron._runtime.worker.ticket import Ticket

_EXTRA_THREADS = 32  # beyond one for each run: for name look-ups, and calls that outlive their runs


@dataclass(slots=True)
class _Started:
    ticket: Ticket
    steps: Coroutine[Any, Any, Failure | None]


class Tasks:
    def __init__(self, runner: JobRunner, concurrency: int) -> None:
        self._owner = asyncio.Runner()
        self.loop = self._owner.get_loop()
        self._runner = runner
        self._guard = runner.guard
        self._concurrency = concurrency
        self._waiting: deque[Ticket] = deque()
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._started: dict[int, _Started] = {}  # oldest first
        self._in_job: set[int] = set()  # those that are neither loading nor reporting
        self._in_threads: dict[int, Ticket] = {}  # whose call each executor's thread has
        self._idling = self._ringing = False
        self.loop.set_default_executor(ThreadPoolExecutor(concurrency + _EXTRA_THREADS, "asyncio"))
        self._run_in_executor = self.loop.run_in_executor
        self.loop.run_in_executor = self._track_call  # type: ignore[method-assign,assignment]

    def run_until_woken(self) -> None:
        self._idling = True
        asyncio.set_event_loop(self.loop)  # a plain job's asyncio.run() unsets it
        try:
            self.loop.run_forever()
        except (SystemExit, KeyboardInterrupt):
            pass  # from a task that a job started; whoever awaits that task gets it too
        finally:
            self._idling = False

    def wake(self) -> None:
        if self._idling:
            self.loop.stop()

    def complete(self, awaitable: Awaitable[Any]) -> Any:
        return self.loop.run_until_complete(awaitable)

    def close(self) -> None:
        self._owner.close()

    def accept(self, tickets: list[Ticket]) -> None:
        if len(self._tasks) + len(tickets) > self._concurrency:
            # A job that cancels every task ends some before their first step, so before clean-up.
            self._tasks = {number: task for number, task in self._tasks.items() if not task.done()}
        self._waiting += tickets
        self._fill()
        self.loop.call_soon(self._catch_up)

    def adopt(
        self, ticket: Ticket, awaitable: Awaitable[Any], context: Context, shares: bool
    ) -> None:
        """Takes a run that was sent as plain. Unless it `shares` the worker, waits for its end."""
        task = self.loop.create_task(self._run(ticket, awaitable, shares), context=context)
        self._tasks[ticket.number] = task
        while not shares and not task.done():
            with suppress(SystemExit, KeyboardInterrupt):
                self.loop.run_until_complete(task)

    def cancel_stopping(self) -> None:
        for number, run in self._started.items():
            if run.ticket.stop_reason and not run.ticket.noticed:
                self._runner.send(("stack", number, describe_awaits(run.steps)))
                flush_streams()
                run.ticket.notice()
                self._tasks[number].cancel()

    def blocking(self) -> Ticket | None:
        """The run whose job is executing, if it has kept the loop from cancelling it."""
        number = self._runner.board.stepping
        ticket = self._started[number].ticket if number in self._in_job else None
        return ticket if ticket and ticket.insists else None

    def _catch_up(self) -> None:
        """The supervisor sends no more until it knows that the loop is not blocked."""
        self._runner.board.batch_seen()
        self._ring_soon()

    def _fill(self) -> None:
        while self._waiting and len(self._tasks) < self._concurrency:
            ticket = self._waiting.popleft()
            if ticket.offered:
                run = self._run(ticket, None, self._concurrency > 1)
                context = self._guard.fresh_context()
                self._tasks[ticket.number] = self.loop.create_task(run, context=context)

    async def _run(self, ticket: Ticket, begun: Awaitable[Any] | None, shares: bool) -> None:
        # Starting only now leaves the run free to go elsewhere if another blocks the loop.
        runner, number = self._runner, ticket.number
        if begun is not None or ticket.start(ticket.job in runner.calls, True):
            Running.task.set(ticket)
            if not shares:
                runner.board.alone = ticket
            runner.show(ticket.job)
            touched.set(runner.shared_runs.setdefault(number, set()))
            steps = self._perform(ticket, begun)
            self._started[number] = _Started(ticket, steps)
            failure = await ticket.watch(steps)
            if self._in_threads:
                await self._outwait_threads(ticket)
            if shares and ticket.noticed:
                await _outwait_programs(ticket)
            del self._started[number]
            if failure or not ticket.succeed():
                runner.end(ticket, failure)
            runner.board.alone = None
            touched.set(None)
            if not self._started:
                self._guard.note_end()
            runner.leave_shared(number, not failure)
        del self._tasks[number]
        self._fill()
        if not self._waiting:
            self._ring_soon()

    async def _perform(self, ticket: Ticket, begun: Awaitable[Any] | None) -> Failure | None:
        outcome = NOT_LOADED
        result: object = begun
        try:
            if begun is None:
                call = self._runner.calls.get(ticket.job) or self._runner.load(ticket)
                args, kwargs = unpack_arguments(ticket.args)
            outcome = ERROR
            self._in_job.add(ticket.number)
            if begun is None:
                result = call(*args, **kwargs)
            if isawaitable(result):
                result = await see_through(result)
            else:
                refuse_unrun(result)
        except BaseException as error:
            self._in_job.discard(ticket.number)
            stops = asyncio.CancelledError, Interrupted
            return self._runner.failure_of(ticket, outcome, error, *stops)
        self._in_job.discard(ticket.number)
        if self._guard.forked:
            end_fork(None)
        if result is not None and ticket.keeps_result:
            self._runner.keep_result(ticket, result)
        return None

    def _track_call(
        self, executor: Executor | None, function: Callable[..., Any], *args: Any
    ) -> "asyncio.Future[Any]":
        """Stands in for the loop's `run_in_executor`, since cancelling a task leaves its thread."""
        ticket = Running.task.get()
        if type(ticket) is Ticket and isinstance(executor, ThreadPoolExecutor | None):
            return self._run_in_executor(executor, self._call_for, ticket, function, *args)
        return self._run_in_executor(executor, function, *args)

    def _call_for(self, ticket: Ticket, function: Callable[..., Any], *args: Any) -> Any:
        self._in_threads[threading.get_ident()] = ticket
        ticket.set_thread(True)
        try:
            return function(*args)
        finally:
            ticket.set_thread(False)
            del self._in_threads[threading.get_ident()]

    async def _outwait_threads(self, ticket: Ticket) -> None:
        """A stopped run lasts as long as its threads, so the supervisor sees if they are stuck."""
        while ticket.noticed and ticket in self._in_threads.values():
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(POLL_SECONDS)
        if ticket in self._in_threads.values():  # the job itself gave up on a call
            owners = [*self._in_threads.values()]
            strays = sum(owner is ticket or owner.number not in self._started for owner in owners)
            if strays >= _EXTRA_THREADS // 2:
                self._runner.board.retire()

    def _ring_soon(self) -> None:
        if not self._ringing:
            self._ringing = True
            self.loop.call_soon(self._ring)

    def _ring(self) -> None:
        self._ringing = False
        if self._guard.unchecked and not self._runner.shared_runs:
            self._runner.tidy()
        self._runner.ring()
        self._runner.show(next((run.ticket.job for run in self._started.values()), 0))


async def _outwait_programs(ticket: Ticket) -> None:
    """A stopped run lasts as long as its programs, so that its retry cannot overlap them."""
    while has_programs(ticket):
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(POLL_SECONDS)
