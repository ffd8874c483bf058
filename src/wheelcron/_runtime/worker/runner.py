"""Loads jobs, runs plain ones, and reports how each run ended."""

import logging
import os
import pickle
import sys
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from functools import cache
from importlib import invalidate_caches
from inspect import isawaitable
from signal import SIGKILL
from time import time
from typing import Any, NamedTuple, NoReturn

from setproctitle import setproctitle

from wheelcron._engine.ledger import ERROR, NOT_LOADED, OK
from wheelcron._jobs.arguments import unpack_arguments
from wheelcron._jobs.context import JobContext, Running, build_context
from wheelcron._jobs.loading import (
    assemble,
    code_changed_since,
    describe_failure,
    refuse_unrun,
    resolve,
)
from wheelcron._jobs.quick_arguments import scalars_of
from wheelcron._model.errors import Interrupted
from wheelcron._model.results import pack_result, why_not_kept
from wheelcron._model.rows import JobSpec, Message, Plain
from wheelcron._model.times import key_of
from wheelcron._runtime.channel import Channel
from wheelcron._runtime.host import resident_bytes
from wheelcron._runtime.processes import restore_signals
from wheelcron._runtime.worker.baseline import Baseline
from wheelcron._runtime.worker.endings import ending_of
from wheelcron._runtime.worker.hooks import with_hooks
from wheelcron._runtime.worker.job_threads import JobThread
from wheelcron._runtime.worker.lifeline import has_children
from wheelcron._runtime.worker.logs import Forwarder
from wheelcron._runtime.worker.observers.watching import observed
from wheelcron._runtime.worker.outlet import Outlet
from wheelcron._runtime.worker.programs import has_programs
from wheelcron._runtime.worker.ticket import Ticket, Tickets

_STALE_CHECK_SECONDS = 1


class Failure(NamedTuple):
    outcome: int
    text: bytes


class Declined(Exception):
    """A job that was sent to a thread has turned out to be async."""


class SharedRuns(dict[int, set[str]]):
    """The parts of the process that each run in progress has changed, by its task or thread."""

    def uses(self, part: str) -> bool:
        runs = [*self.values()]
        # Nothing tells which run replaced a stream.
        return any(part in touched or part == "streams" for touched in runs)


class JobRunner:
    def __init__(
        self, channel: Channel, board: Tickets, baseline: Baseline, settings: dict[str, Any]
    ) -> None:
        self.board = board
        self.baseline = baseline
        self.guard = baseline.guard
        self.main = JobThread(self.guard)
        self.logs = Forwarder()
        Outlet.send = self.send
        self.app: Any = None
        self.wrappers: list[Callable[..., Any]] = []
        self.calls: dict[int, Callable[..., Any]] = {}
        self.awaited: set[int] = set()  # the jobs that are async
        self.shared_runs = SharedRuns()
        self._specs: dict[int, JobSpec] = {}
        self._earlier_specs: dict[int, JobSpec] = {}  # for runs that waited as they were forgotten
        self._loading: dict[int, threading.Lock] = {}
        self._channel = channel
        self._sending = threading.RLock()
        self._tidying = threading.Lock()
        self._unsent: deque[Message] = deque()
        self._aliases: dict[str, str] = settings["aliases"]
        self._born: float = settings["born"]
        self._stale_check_at = 0.0
        self._shares_loop = settings["concurrency"] > 1
        self._title = f"wheelcron: worker {settings['number']}"
        self._shown = 0
        self.own_threads: set[threading.Thread] = set()
        self._most_memory: int | None = settings["max_worker_memory"]
        self._had_children = self._writing = self._damaged = self._in_batch = False
        board.build_context = self._context_of
        Running.alone = lambda: run() if (run := board.alone) else None
        Running.scheduler = cache(lambda: resolve(settings["handle"])(self.send))
        os.register_at_fork(after_in_child=self._after_fork)

    def send(self, message: Message) -> bool:
        if self.guard.forked:
            return False
        with self._sending:
            self._unsent.append(message)
            # A signal's handler may send in the middle of a write, which must end first.
            if not self._writing:
                try:
                    self._writing = True
                    while self._unsent:
                        self._channel.send(self._unsent.popleft())
                finally:
                    self._writing = False
        return True

    def note_booted(self) -> None:
        self.logs.attach()
        self._had_children = has_children()
        self.own_threads.update(threading.enumerate())
        self.baseline.take()

    def may_have_leftovers(self, is_alone: bool) -> bool:
        """Stopping a run stops neither the threads nor the programs that it started."""
        return has_children() or (is_alone and not self.own_threads >= {*threading.enumerate()})

    def open_batch(self, batch: bytes, specs: dict[int, Plain], forget: bool) -> list[Ticket]:
        if forget:
            self._earlier_specs, self._specs = self._specs, {}
            self.calls.clear()
            self.awaited.clear()
            self._loading.clear()
        for job, spec in specs.items():
            self._specs[job] = JobSpec._make(spec)
        return self.board.read(batch)

    def run_batch(
        self, tickets: list[Ticket], adopt: Callable[[Ticket, Awaitable[Any], Any, bool], None]
    ) -> None:
        """Runs each in turn, with this process to itself. `adopt` takes those that await."""
        board, calls, guard, main = self.board, self.calls, self.guard, self.main
        later = tickets[::-1]
        with self._tidying:  # a thread may still be at it, after the last shared run
            self._in_batch = True
        if guard.suspect:
            self.tidy()
        while later:
            ticket = later.pop()
            call = calls.get(ticket.job)
            if not ticket.start(call is not None):
                continue
            result = self.run_plain(main, ticket, call, later)
            ticket = main.ticket
            if result is None:
                if not ticket.succeed():
                    self.end(ticket, None, main)
            elif type(result) is Failure:
                self.end(ticket, result, main)
            else:
                changes_lane = ticket.job in self.awaited and not ticket.isolated
                shares = changes_lane and self._shares_loop
                ticket.set_thread(False)
                self.send(("awaits", ticket.number, ticket.job if changes_lane else 0))
                adopt(ticket, result, main.context, shares)
                if shares:
                    break  # no plain job may run beside it, so the rest go back
            result = None
            if guard.suspect:
                self.tidy()
            if self._most_memory:
                self.check_memory()
        else:
            if guard.unchecked:
                self.tidy()
        board.alone, self._in_batch = None, False
        board.batch_seen()
        self.ring()
        self.show(0)

    def run_plain(
        self,
        thread: JobThread,
        ticket: Ticket,
        call: Callable[..., Any] | None,
        later: list[Ticket],
    ) -> Any:
        """Calls a started run's job, and perhaps that of some `later` ones.

        It returns what became of `thread.ticket`: None if all is well, a Failure or an awaitable.
        """
        thread.begin(ticket)
        if ticket.job != self._shown:
            self.show(ticket.job)
        outcome = NOT_LOADED
        try:
            if call and (scalars := scalars_of(ticket.args)) is not None:
                outcome = ERROR
                result = thread.call_alike(call, scalars, [] if self._most_memory else later)
            else:
                if call is None:
                    call = thread.prepare(self.load, ticket)
                    if thread is not self.main and ticket.job in self.awaited and ticket.decline():
                        raise Declined
                args, kwargs = unpack_arguments(ticket.args)
                outcome = ERROR
                result = thread.call(call, args, kwargs)
            if result is not None and not isawaitable(result):
                refuse_unrun(result)
                if thread.ticket.keeps_result:
                    self.keep_result(thread.ticket, result)
                result = None
        except Declined:
            raise
        except BaseException as error:
            return self.failure_of(thread.ticket, outcome, error, Interrupted)
        if self.guard.forked:
            end_fork(None)
        return result

    def keep_result(self, ticket: Ticket, value: object) -> None:
        """It is sent before the run ends, so that this worker's death cannot part the two."""
        text = pack_result(value)
        if self.send(("result", ticket.number, text)):
            ticket.announce_result()
            if reason := why_not_kept(text):
                id, _, at, nonce, _ = ticket.identity()
                self.send(("note", logging.WARNING, f"run {key_of(id, at, nonce)!r}: {reason}"))

    def load(self, ticket: Ticket) -> Callable[..., Any]:
        with self._loading.setdefault(ticket.job, threading.Lock()):  # wrappers are applied once
            try:
                call = self.calls.get(ticket.job) or self._assemble(ticket.job)
            except ImportError:
                # The module may be new on disk. Doing this first would cost every worker 1 MB.
                invalidate_caches()
                call = None
            call = call or self._assemble(ticket.job)
        if not ticket.loaded():
            ticket.notice()
            raise Interrupted(str(ticket.stop_reason))
        if ticket.timeout:
            self.ring()
        return call

    def _assemble(self, serial: int) -> Callable[..., Any]:
        spec = self._specs.get(serial) or self._earlier_specs[serial]
        job, wrappers, takes_context = pickle.loads(spec.payload)
        wrappers = [*self.wrappers, *wrappers]
        with self.baseline.adopting() if wrappers else nullcontext():
            call, awaits = assemble(job, wrappers, takes_context, self._aliases)
        call = observed(with_hooks(call, awaits), spec.name)
        self.logs.attach(has_job=True)
        if awaits:
            self.awaited.add(serial)
        self.calls[serial] = call
        return call

    def failure_of(
        self, ticket: Ticket, outcome: int, error: BaseException, *ours: type[BaseException]
    ) -> Failure:
        """A stop raises one of `ours`. Its stack has been sent already, so it needs no text."""
        if self.guard.forked:
            end_fork(error)
        if ticket.noticed and isinstance(error, ours):
            return Failure(outcome, b"")
        return Failure(*ending_of(outcome, error))

    def end(self, ticket: Ticket, failure: Failure | None, thread: JobThread | None = None) -> None:
        """Reports a run that failed or was told to stop. A task has no `thread`."""
        outcome, text = failure or Failure(OK, b"")
        report = ("failure", ticket.number, outcome, text)
        self.guard.suspect = True
        if ticket.noticed:
            flush_streams()
            is_alone = self.board.alone is ticket
            if self.may_have_leftovers(is_alone):
                self.board.retire()
                if thread is self.main or (is_alone and has_programs(ticket)):
                    # The run stays on the board, so its entry's next cannot overlap what it left.
                    self.send(report)
                    os.killpg(0, SIGKILL)
        # Only the end of this process's group is sure to end what the job left running.
        elif not self._had_children and has_children():
            self.board.retire()
        if outcome == NOT_LOADED and time() >= self._stale_check_at:
            # A module is imported once, so only a new process would see what a deploy added to it.
            self._stale_check_at = time() + _STALE_CHECK_SECONDS
            if code_changed_since(self._born):
                self.send(("stale",))
                self.board.retire()
        ticket.fail()
        self.send(report)

    def leave_shared(self, key: int, succeeded: bool, more_wait: bool = False) -> None:
        """After a run in a shared worker. What the other runs have changed is left to them."""
        has_touched = bool(self.shared_runs.pop(key))
        is_last = not (self.shared_runs or more_wait)
        if has_touched or not succeeded or (is_last and self.guard.suspect):
            with self._tidying:
                if not self._in_batch:
                    self.tidy(succeeded and not is_last)
            self.guard.suspect |= not is_last
        if self._most_memory:
            self.check_memory()

    def tidy(self, may_hold_files: bool = False) -> None:
        """Undoes what runs left in this process, or has the process replaced."""
        damage = self.baseline.restore(self.shared_runs.uses)
        damage = damage or (None if may_hold_files else self.baseline.find_leak())
        if damage and not self._damaged:
            self._damaged = True
            self.board.retire()
            job = self._specs[self._shown].name if self._shown in self._specs else "a job"
            self.send(("note", logging.WARNING, f"a worker is replaced, because {job} {damage}"))

    def check_memory(self) -> None:
        if self._most_memory and resident_bytes() > self._most_memory:
            self.board.retire()

    def ring(self) -> None:
        """Has the supervisor look at the board."""
        self.send(("bell",))

    def show(self, job: int) -> None:
        if job != self._shown:
            self._shown = job
            spec = self._specs.get(job)
            setproctitle(f"{self._title}: {spec.name}" if spec else self._title)

    def _context_of(self, ticket: Ticket) -> JobContext:
        return build_context(ticket.identity(), ticket.started, ticket.timeout, self.app)

    def _after_fork(self) -> None:
        self.guard.forked = self.guard.suspect = True
        self._channel.close()
        restore_signals()


def flush_streams() -> None:
    """Writes out a line that a job has not ended, in case a kill follows."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):  # it may be closed, missing, or in the middle of a write
            stream.flush()


def end_fork(error: BaseException | None) -> NoReturn:
    """A process that a job forked has come back from the job. It must not go on as a worker."""
    status = 0
    if isinstance(error, SystemExit) and isinstance(error.code or 0, int):
        status = int(error.code or 0)
    elif error:
        status = 1
        print(describe_failure(error).decode(), file=sys.stderr)
    try:
        sys.stdout.flush()
    finally:
        os._exit(status)
