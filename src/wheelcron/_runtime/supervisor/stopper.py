"""Stops one worker's runs: first an interrupt, then a kill, at the least cost to its other runs."""

import math
import re
import signal
from collections.abc import Callable

from wheelcron._engine.engine import Engine
from wheelcron._engine.ledger import CANCELLED, CRASHED, ERROR, TIMEOUT
from wheelcron._engine.runs import REPLACED
from wheelcron._jobs import stopping
from wheelcron._jobs.stopping import OFFENDER, SUSPECT, QuarantineTerm, stop_text, with_stack
from wheelcron._model.rows import Message
from wheelcron._runtime.supervisor.dispatch import Dispatcher, StartedRun

LAPSED = b"it was killed, because its replica could not renew its lease on the store"
_REVIEW_SECONDS = 0.1
_LEAST_GRACE = 0.05  # for its stack to be taken
_LEAST_SHARED_GRACE = 0.25  # a busy worker is slow to pass an interrupt on
_FROZEN_SECONDS = 1  # a shared worker that an overdue run blocks for this long is killed
_DUMPED_FRAME = re.compile(rb'^  File "(.*)", line (\S+) in (.*)$', re.MULTILINE)
_OUR_FILE = re.compile(rb"/wheelcron/_(runtime|jobs)/")


class _Stop:
    def __init__(
        self, run: StartedRun, reason: str, cause: bytes, now: float, grace: float
    ) -> None:
        self.run, self.reason = run, reason
        self.cause = cause  # the engine's words, for a run that it aborted
        self.insist_at, self.ends_at = now + grace / 2, now + grace
        self.stack = b""
        self.is_overdue = False

    def ending(self, how: str, stack: bytes) -> tuple[int, bytes]:
        run = self.run
        text = self.cause or stop_text(self.reason, how, run.timeout, run.default_timeout)
        return TIMEOUT if self.reason == stopping.TIMED_OUT else CANCELLED, with_stack(text, stack)


class Stopper:
    def __init__(
        self,
        board: Dispatcher,
        engine: Engine,
        send: Callable[[Message], None],
        send_signal: Callable[[int], None],
    ) -> None:
        self.stops: dict[int, _Stop] = {}  # by ticket
        self._board = board
        self._engine = engine
        self._send = send
        self._send_signal = send_signal
        self._asked = 0  # "stop" messages, each of which the worker counts on the board
        self._asked_at = self._probe_at = 0.0
        self._freezer: StartedRun | None = None

    def stop_aborted(self, now: float) -> None:
        for run in self._board.aborted():
            cause = self._engine.abort_reason(run.run_index)
            reason = stopping.REPLACED if cause == REPLACED else stopping.CANCELLED
            self._begin(run, reason, now, cause)

    def stop_all(self, now: float) -> list[StartedRun]:
        """For the scheduler's own stop. Returns the runs that were not stopping already."""
        self._board.retire()
        return [run for run in self._board.started() if self._begin(run, stopping.SHUTDOWN, now)]

    def review(self, now: float) -> bool:
        """Call it after a harvest. Says whether the worker must be killed."""
        board = self._board
        if board.deadline <= now:
            for run in board.overdue():
                self._begin(run, stopping.TIMED_OUT, now)
            board.harvest()
        if board.review_at <= now:
            board.review_at = math.inf
            if self.stops and self._enforce(now):
                return True
        # Runs that would not end are all that is left.
        return 0 < board.busy <= board.lingering

    def note_stack(self, ticket: int, stack: bytes) -> None:
        if ticket in self.stops:
            self.stops[ticket].stack = stack

    def note_failure(self, ticket: int, outcome: int, text: bytes) -> None:
        """A run that ended by itself before its interrupt keeps its outcome, if it was in time."""
        if stop := self.stops.pop(ticket, None):
            noticed = self._board.has_noticed(stop.run.slot)
            if noticed or stop.reason == stopping.TIMED_OUT:
                how = "cancelled" if stop.run.is_async else "interrupted"
                how = how if noticed else f"too busy to be {how}"
                outcome, text = stop.ending(how, text or self._stack_of(stop))
        self._board.failures[ticket] = outcome, text

    def bury(self, ending: str, verdict: tuple[int, bytes] | None) -> None:
        """The worker is dead, and `ending` says how. A verdict is for runs that we killed."""
        board = self._board
        board.take_back()
        verdict = (CANCELLED, LAPSED) if board.expired else verdict
        runs = board.started()
        culprit = next((run for run in runs if run.ticket == board.culprit), None)
        runs = [run for run in runs if not run.is_recorded]
        if board.shares and not (verdict or self._freezer or (culprit and culprit.is_recorded)):
            for run in [culprit] if culprit else runs:
                self._quarantine(run, OFFENDER if culprit or len(runs) == 1 else SUSPECT)
        crash = f"its worker {ending}"
        for run in runs:
            if run.ticket in board.failures:
                continue
            if stop := self.stops.get(run.ticket):
                found = stop.ending("killed", self._stack_of(stop))
            elif run.has_failed:
                found = ERROR, f"the job failed, and then {crash}".encode()
            elif verdict:
                found = verdict
            elif self._freezer:
                text = f"its worker was killed, because {_name(self._freezer)} blocked it"
                found = CRASHED, text.encode()
            elif culprit and culprit is not run:
                found = CRASHED, f"{crash}, because of {_name(culprit)}".encode()
            else:
                stack = self._dumped(run.ticket) or (self._dumped(0) if len(runs) == 1 else b"")
                found = CRASHED, with_stack(crash.encode(), stack)
            board.failures[run.ticket] = found
        self.stops.clear()
        board.bury()

    def _begin(self, run: StartedRun, reason: str, now: float, cause: bytes = b"") -> bool:
        board = self._board
        if not board.stop(run.ticket, run.slot, stopping.REASONS.index(reason)):
            return False
        grace = max(run.grace / 1000, _LEAST_SHARED_GRACE if board.shares else _LEAST_GRACE)
        self.stops[run.ticket] = _Stop(run, reason, cause, now, grace)
        board.review_at = now
        return True

    def _enforce(self, now: float) -> bool:
        board = self._board
        is_blocked = board.stops_seen != self._asked
        blocker = board.blocker if is_blocked else 0
        overdue = [stop for stop in self.stops.values() if now >= stop.ends_at]
        if overdue:
            board.retire()
            if not board.shares:
                return True
            freezer = next((stop.run for stop in overdue if stop.run.ticket == blocker), None)
            if freezer and now - self._asked_at >= _FROZEN_SECONDS:
                self._freezer = freezer
            must_kill = bool(self._freezer) or len(overdue) >= board.busy
            for stop in overdue:
                if not stop.is_overdue:
                    self._give_up_on(stop, blocker, must_kill)
            if must_kill:
                self._freezer = self._freezer or overdue[0].run
                return True
        self._urge(now, is_blocked)
        times = (at for stop in self.stops.values() for at in (stop.insist_at, stop.ends_at))
        board.review_at = min([now + _REVIEW_SECONDS, *(at for at in times if at > now)])
        return False

    def _give_up_on(self, stop: _Stop, blocker: int, must_kill: bool) -> None:
        """It is recorded now, and keeps its overlap slot until it ends or its worker does."""
        board, guilty = self._board, stop.run
        stop.is_overdue = True
        if blocker and not board.has_noticed(stop.run.slot):
            guilty = next((run for run in board.started() if run.ticket == blocker), guilty)
        if stop.reason != stopping.SHUTDOWN and not guilty.is_recorded:
            self._quarantine(guilty, OFFENDER)
        if not must_kill:
            board.record(stop.run.ticket, *stop.ending(stopping.LEFT_BEHIND, self._stack_of(stop)))

    def _urge(self, now: float, is_blocked: bool) -> None:
        board = self._board
        if not is_blocked:
            self._asked, self._asked_at = self._asked + 1, now
            self._send(("stop",))
        unnoticed = [stop for stop in self.stops.values() if not board.has_noticed(stop.run.slot)]
        is_slow = any(now >= stop.insist_at for stop in unnoticed)
        is_slow |= is_blocked and now - self._asked_at >= _REVIEW_SECONDS
        if is_slow and (unnoticed or board.shares) and now >= self._probe_at:
            self._probe_at = now + _REVIEW_SECONDS / 2
            board.forget_blocker()
            self._send_signal(signal.SIGIO)
        for stop in unnoticed:
            if now >= stop.insist_at:
                board.insist(stop.run.slot)
        if unnoticed and (is_slow or not board.shares):
            self._send_signal(signal.SIGURG)

    def _quarantine(self, run: StartedRun, term: QuarantineTerm) -> None:
        self._engine.quarantine(run.run_index, term.runs, term.length)

    def _stack_of(self, stop: _Stop) -> bytes:
        return stop.stack or self._dumped(stop.run.ticket)

    def _dumped(self, ticket: int) -> bytes:
        """faulthandler's dump of a run, in the order and form of a traceback."""
        _, found, dump = self._board.read_stacks().rpartition(b"#%016x\n" % ticket)
        lines = []
        for file, line, function in _DUMPED_FRAME.findall(
            dump.partition(b"\0")[0] if found else b""
        ):
            if not _OUR_FILE.search(file):
                lines.append(b'  File "%s", line %s, in %s' % (file, line, function))
            elif function in stopping.CALLERS_OF_JOBS:
                break
        return b"\n".join(reversed(lines)).decode(errors="replace").encode()


def _name(run: StartedRun) -> str:
    return f"the run of {run.entry_id.decode()!r} ({run.job})"
