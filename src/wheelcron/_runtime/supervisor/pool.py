"""Keeps as many workers alive as the sizing policy wants, and enforces their runs' deadlines."""

import logging
import math
import resource
import selectors
from collections import deque
from collections.abc import Callable
from itertools import count
from time import monotonic
from typing import Any

from wheelcron._engine.engine import Engine
from wheelcron._engine.runs import PERMIT, THREADED
from wheelcron._jobs.stopping import SHUTDOWN, stop_text
from wheelcron._model.rows import Message
from wheelcron._runtime.host import usable_cpus
from wheelcron._runtime.processes import make_room_for_descriptors
from wheelcron._runtime.supervisor.headcount import Headcount
from wheelcron._runtime.supervisor.lanes import rooms_of
from wheelcron._runtime.supervisor.roster import Roster, by_number
from wheelcron._runtime.supervisor.sharing import Sharing
from wheelcron._runtime.supervisor.spares import offer_to_spares
from wheelcron._runtime.supervisor.templates import BootFailure, Templates
from wheelcron._runtime.supervisor.workers import Worker

_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.1, 5.0
_SETTLED_SECONDS = 1  # a worker that dies by itself sooner than this is replaced after a backoff
# A worker with no run that reads no batch for this long is stuck in something a job left behind.
_UNRESPONSIVE_SECONDS = 30
_MOST_BOOTING = 32  # beyond `workers`
_MOST_DISMISSED = 8  # in one turn
_DISMISSAL_SECONDS = 0.02  # until the next are
_OWN_DESCRIPTORS = 48  # that the supervisor may need, beside one for each worker


class Pool:
    def __init__(
        self,
        engine: Engine,
        selector: selectors.BaseSelector,
        settings: dict[str, Any],
        emit: Callable[[Message], None],
    ) -> None:
        self.workers: list[Worker] = []
        self.wanted = 0  # the least size; 0 while the pool is closed
        self.restarts = 0
        self.boot_failures: deque[BootFailure] = deque()
        self.settings = settings
        self.templates = Templates(settings, selector, emit, self._note_boot_failure)
        self._engine = engine
        self._selector = selector
        self._emit = emit
        self._fit_descriptor_limit()
        self._lanes = tuple(rooms_of(settings))
        self._rooms = rooms_of(settings) | {PERMIT: 1}
        self._sharing = Sharing(engine, settings)
        self._roster = Roster()
        self._headcount = Headcount(engine, settings, self._rooms, self._roster)
        self._most_moving = max(settings["workers"], 4 * usable_cpus())
        self._lease = self._runs_end = 0.0
        self._launch_at = 0.0
        self._backoff = _FIRST_BACKOFF
        self._boots_fail = False

    @property
    def ready(self) -> bool:
        return sum(w.ready and not (w.leaving or w.is_spare) for w in self.workers) >= self.wanted

    @property
    def busy(self) -> int:
        """How many runs the workers have, started or not."""
        return len(self._roster.occupied) + sum(worker.board.busy for worker in self._roster.awake)

    @property
    def running(self) -> int:
        """A worker starts a run without a message, so the last harvest may not have seen it."""
        return sum(
            len(board.in_progress()) + board.lingering if board.unstarted else board.running
            for board in (worker.board for worker in self.workers)
        )

    @property
    def unstarted(self) -> int:
        return sum(worker.board.unstarted for worker in self._roster.awake)

    @property
    def is_empty(self) -> bool:
        return not (self.workers or self.templates.alive)

    def open(self) -> None:
        """Begins afresh, whatever became of an earlier attempt."""
        self.wanted = self.settings["workers"]
        self.boot_failures.clear()
        self._launch_at, self._backoff, self._boots_fail = 0.0, _FIRST_BACKOFF, False

    def close(self) -> None:
        """Workers leave as their runs end, and then the template does."""
        self.wanted = 0
        self.templates.close()

    def vacancies(self) -> int:
        """How many more runs the regular workers could start now; negative with a backlog."""
        threads: int = self.settings["threads"]
        total = len(self._roster.idle) * threads
        for worker in self._roster.awake:
            board = worker.board
            if worker.ready and not (worker.leaving or worker.is_spare or board.retiring):
                # The coming runs may be plain, so a worker's async slots count only as they fill.
                free = self._rooms[worker.lane] - board.busy
                if not board.busy:
                    total += threads
                elif worker.lane == THREADED:
                    total += free
                else:
                    total += min(max(free, 0), board.running) - board.unstarted
        return total

    def tell_all(self, name: str, value: object) -> None:
        self.settings[name] = value
        for worker in self.workers:
            worker.channel.send((name, value))

    def set_lease(self, ends: float, runs_end: float = 0.0) -> None:
        """No worker starts a run after `ends`, or goes on with one after `runs_end` (monotonic)."""
        self._lease, self._runs_end = ends, runs_end
        self.settings["leased"] = True
        for worker in self.workers:
            worker.board.set_lease(ends, runs_end)

    def kill_runs(self, outcome: int, text: bytes) -> None:
        self._roster.rouse_occupied()
        for worker in self._roster.awake:
            worker.board.take_back()
            if worker.board.busy and not worker.leaving:
                for run in worker.board.current():
                    self._warn(f"run of {run.entry_id.decode()!r}: {text.decode()}")
            if worker.board.busy:
                worker.kill((outcome, text))

    def stop_runs(self, now: float) -> float:
        """Interrupts every run, for the scheduler's stop. Returns when the last grace ends."""
        self._roster.rouse_occupied()
        ends_at = now
        for worker in self._roster.awake:
            if worker.board.busy and not worker.leaving:
                for run in worker.stopper.stop_all(now):
                    text = stop_text(SHUTDOWN, "interrupted").decode()
                    self._warn(f"run of {run.entry_id.decode()!r}: {text}")
                ends_at = max([ends_at, *(stop.ends_at for stop in worker.stopper.stops.values())])
        return ends_at

    def poll(self, now: float) -> float:
        """Collects results and hands out runs. Returns when it must be called again."""
        roster = self._roster
        roster.sweep(now)
        if not self.wanted:
            roster.rouse_all()
        if self._engine.recall:
            self._recall(now)
        for worker in [*roster.awake]:
            if worker.fork.ending:
                self._bury(worker, now)
            else:
                self._review(worker, now)
        may_start = now < (self._lease or math.inf)
        wake = self._dismiss_surplus(now)
        wake = min(wake, self._hand_out(now, may_start))
        if self.wanted:
            if may_start:
                wake = min(wake, self._headcount.review(self._sharing.lacking, now))
            wake = min(wake, self._launch_missing(now))
        for worker in roster.awake:
            wake = min(wake, worker.kill_at if worker.leaving else worker.board.deadline)
        return min(wake, roster.deadline, self.templates.poll(now))

    def _recall(self, now: float) -> None:
        self._engine.recall = False
        self._roster.rouse_occupied()
        for worker in self._roster.awake:
            if worker.board.busy:
                worker.board.take_back()
                worker.stopper.stop_aborted(now)

    def _review(self, worker: Worker, now: float) -> None:
        board = worker.board
        if worker.leaving:
            if now >= worker.kill_at:
                worker.kill()
            return
        if worker.is_stale:
            self.templates.renew(worker.fork.template)
        if board.busy:
            board.harvest()
            if board.retiring and board.unstarted:
                board.take_back()
            if (board.deadline <= now or board.lingering) and worker.stopper.review(now):
                worker.kill()
            elif worker.lane == THREADED and worker.runs_left <= board.running:
                board.retire()  # so that its last runs do not keep all its threads idle
        if worker.boot_failure:
            # It may never exit, if its context factory left a thread behind.
            self._note_boot_failure(worker.boot_failure)
            worker.dismiss(now)
        elif worker.channel.ended and worker.ready:
            worker.kill_at = min(worker.kill_at, now + 1)  # time to exit, and so show its status
            worker.leaving = True
        elif board.busy:
            worker.busy_at = now
        elif board.retiring or not self.wanted or worker.runs_left <= 0:
            worker.dismiss(now)
        elif not board.caught_up and now - worker.busy_at > _UNRESPONSIVE_SECONDS:
            self._warn(f"worker {worker.number} does not respond")
            worker.kill()

    def _bury(self, worker: Worker, now: float) -> None:
        dismissed, ending = worker.dismissed, worker.fork.ending
        worker.board.take_back()
        idle = not worker.board.busy  # so no run can have caused it
        worker.bury()
        self.workers.remove(worker)
        del self._roster.awake[worker]
        self.restarts += self.wanted > 0 and not worker.is_surplus
        if not worker.ready:
            if not dismissed:
                self._note_boot_failure(worker.boot_failure or BootFailure(f"it {ending}"))
            return
        if idle and not dismissed:
            self._warn(f"idle worker {worker.number} {ending}")
        if dismissed or not idle or now - worker.ready_at > _SETTLED_SECONDS:
            self._backoff = _FIRST_BACKOFF
        elif self._engine.firing:
            self._back_off()
        else:  # `start` might wait for ever for all of them to be ready at once
            self._note_boot_failure(BootFailure(f"it {ending} just after it was ready"))

    def _hand_out(self, now: float, may_start: bool) -> float:
        roster, available = self._roster, self._engine.ready.available
        wake = math.inf
        if may_start and (waiting := sum(map(available, self._lanes)) + self.unstarted):
            wanted = waiting + 1  # Sharing keeps the last idle worker for plain runs
            if len(self.workers) > self._most_moving:
                wake = roster.rouse_gradually(wanted, self._most_moving, now)
            else:
                roster.rouse_idle(wanted)
        serving = sorted(filter(Worker.takes_runs, roster.awake), key=by_number)
        wake = min(wake, self._sharing.share(serving, len(roster.occupied), now, may_start))
        spares = [worker for worker in serving if worker.is_spare and may_start]
        offer_to_spares(self._engine.ready, spares, self._rooms, now)
        if spares:
            self._headcount.note_offered(spares, now)
        roster.settle(serving)
        return wake

    def _dismiss_surplus(self, now: float) -> float:
        if len(self.workers) <= self.wanted:
            return math.inf
        surplus = self._headcount.surplus(self.wanted)
        for worker in surplus[-_MOST_DISMISSED:]:
            self._roster.rouse(worker)
            worker.is_surplus = True
            worker.dismiss(now)
        return now + _DISMISSAL_SECONDS if len(surplus) > _MOST_DISMISSED else math.inf

    def _launch_missing(self, now: float) -> float:
        # If the database has no more connections, one worker is enough to find that out again.
        missing = self._headcount.missing(1 if self._boots_fail else _MOST_BOOTING)
        if not missing:
            return math.inf
        taken = {worker.number for worker in self.workers if not worker.leaving}
        numbers = (number for number in count(1) if number not in taken)
        for is_spare, number in zip(missing, numbers, strict=False):
            if now < self._launch_at or not self._launch(number, is_spare):
                break
        return self._launch_at if self._launch_at > now else math.inf

    def _launch(self, number: int, is_spare: bool) -> bool:
        if not (template := self.templates.available()):
            return False
        try:
            worker = Worker(
                number,
                is_spare,
                template,
                self.settings,
                self._engine,
                self._selector,
                self._emit,
                self._rouse,
            )
        except OSError as error:
            self._note_boot_failure(BootFailure(str(error)))
            return False
        worker.board.set_lease(self._lease, self._runs_end)
        self.workers.append(worker)
        self._roster.awake[worker] = None
        return True

    def _rouse(self, worker: Worker) -> None:
        if self._boots_fail and worker.ready and worker.born_at >= self._launch_at:
            self._boots_fail = False
        self._roster.rouse(worker)

    def _note_boot_failure(self, failure: BootFailure) -> None:
        self.boot_failures.append(failure)
        self._boots_fail = True
        self._headcount.give_up()
        self._back_off()

    def _back_off(self) -> None:
        now = monotonic()
        if now >= self._launch_at:  # workers that die together count once
            self._launch_at = now + self._backoff
            self._backoff = min(2 * self._backoff, _LONGEST_BACKOFF)

    def _fit_descriptor_limit(self) -> None:
        settings = self.settings
        settings["descriptor_limits"] = resource.getrlimit(resource.RLIMIT_NOFILE)
        # Workers that drain or leave hold a descriptor too, though they do not count.
        limit = make_room_for_descriptors(2 * settings["max_workers"] + _OWN_DESCRIPTORS)
        most = max(limit - _OWN_DESCRIPTORS, settings["workers"])
        if most < settings["max_workers"]:
            if settings["elastic"]:
                self._warn(
                    f"the pool stops at {most:,} workers, not max_workers, because a process "
                    f"may open only {limit:,} files; raise `ulimit -n`"
                )
            settings["max_workers"] = most

    def _warn(self, text: str) -> None:
        self._emit(("note", logging.WARNING, text))
