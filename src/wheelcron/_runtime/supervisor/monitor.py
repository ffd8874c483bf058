"""What a supervisor says of itself to dashboards, metrics and other replicas. It is all JSON."""

import os
import socket
from collections import deque
from collections.abc import Iterable
from typing import Any

from wheelcron._engine.engine import Engine
from wheelcron._engine.ledger import OUTCOMES, bucket_top
from wheelcron._engine.runs import ASYNC, PLAIN, THREADED
from wheelcron._engine.waiting import OverdueSurvey, RequestedSkips, tenant_limit_of
from wheelcron._model.rows import ActiveRow, Plain
from wheelcron._runtime.supervisor.lanes import rooms_of
from wheelcron._runtime.supervisor.pool import Pool
from wheelcron._runtime.supervisor.workers import Worker

SLOTS = 60
SLOT_SECONDS = (10, 60)
# A slot is its start in Unix seconds, the count of each outcome, and then these. Times are µs.
START = 0
ASKED_SKIPS, STARTED, LATENESS_SUM, WORST_LATENESS, MOST_READY = range(OUTCOMES + 1, OUTCOMES + 6)
_RUNS_SHOWN = 3  # of each worker
_SURVEY_SLICE = 10_000  # runs
_SURVEYED_A_SECOND = 50_000  # so a long queue is surveyed less often


def merge_slot(slot: list[int], other: list[int]) -> None:
    for place in range(START + 1, len(slot)):
        pair = slot[place], other[place]
        slot[place] = max(pair) if place >= WORST_LATENESS else sum(pair)


class Monitor:
    """Reads the ledger's totals once a second, so that a run pays nothing for being counted."""

    def __init__(self, engine: Engine, pool: Pool | None = None) -> None:
        self._engine = engine
        self._pool = pool
        self._boot = os.urandom(3).hex()  # tells apart the replicas of one host
        self._second = engine.now // 1000
        self._ready = self._most_ready = 0  # runs that lack only a worker
        self._overdue, self._surveyed_at = OverdueSurvey(engine), self._second
        self._asked_skips = RequestedSkips(engine)
        self.record = self._asked_skips.note  # takes each of the ledger's chunks
        self._totals = [0] * (OUTCOMES + 3)
        self._lateness: dict[int, int] = {}
        self._timelines: dict[int, deque[list[int]]] = {
            seconds: deque(maxlen=SLOTS) for seconds in SLOT_SECONDS
        }

    def poll(self) -> bool:
        """Called on each turn of the loop. Says whether it has more to do at once."""
        if self._engine.now // 1000 != self._second:
            self._sample()
        elif self._engine.table.runs.used > self._most_ready:
            self._most_ready = max(self._most_ready, self._count_ready())
        if not self._overdue.is_under_way:
            return False
        self._overdue.advance(_SURVEY_SLICE)
        return True

    def status(self, stats: dict[str, Any], health: dict[str, Any]) -> dict[str, Any]:
        self._sample()
        ledger, runs = self._engine.ledger, self._engine.table.runs.used
        if runs <= _SURVEY_SLICE or self._pool is None:  # with no pool, no loop polls
            self._overdue.begin()
            self._overdue.advance(runs + 1)
        return {
            "host": socket.gethostname(),
            "boot": self._boot,
            "pid": os.getppid(),
            "time": self._engine.now / 1000,
            "firing": self._engine.firing,
            "stopping": self._engine.stopping,
            "stats": stats,
            "health": health,
            "ready": self._ready,
            "overdue": self._overdue.found,
            "settings": {
                "timeout": self._engine.default_timeout / 1000,
                "stop_grace": self._engine.default_stop_grace / 1000,
                "tenant_limit": tenant_limit_of(self._engine),
                "room": max(rooms_of(self._pool.settings).values()) if self._pool else 1,
            },
            "lateness_sum": ledger.lateness.total,
            "duration": ledger.duration.filled(),
            "duration_sum": ledger.duration.total,
            "restarts": self._pool.restarts if self._pool else 0,
            "workers": [_describe(w) for w in sorted(self._workers(), key=lambda w: w.number)],
            "timelines": {
                str(seconds): [slot[:] for slot in slots]
                for seconds, slots in self._timelines.items()
            },
        }

    def running(self, tenant: bytes | None = None) -> list[Plain]:
        """The pool's runs in progress, as ActiveRows."""
        runs = (
            (run, started, worker.number)
            for worker in self._workers()
            for run, started in worker.board.in_progress()
        )
        return self.active_rows(runs, tenant)

    def active_rows(
        self, runs: Iterable[tuple[int, int, int]], tenant: bytes | None
    ) -> list[Plain]:
        """From the engine's run, its start in µs and its worker's number."""
        replica, rows = f"{socket.gethostname()}-{self._boot}", []
        for run, started, worker in runs:
            row = ActiveRow(started, *self._engine.identify(run), replica, worker)
            if tenant is None or row.tenant == tenant.decode():
                rows.append(tuple(row))
        return rows

    def _workers(self) -> list[Worker]:
        return self._pool.workers if self._pool else []

    def _count_ready(self) -> int:
        queue, offered = self._engine.ready, self._pool.unstarted if self._pool else 0
        return sum(map(queue.available, (PLAIN, ASYNC, THREADED))) + offered

    def _sample(self) -> None:
        engine = self._engine
        lateness = engine.ledger.lateness
        totals = [*engine.ledger.counts(), self._asked_skips.count, lateness.count, lateness.total]
        fresh = [now - before for now, before in zip(totals, self._totals, strict=True)]
        self._ready = ready = self._count_ready()
        most, self._most_ready = max(ready, self._most_ready), 0
        if most or any(fresh):
            figures = [*fresh, self._worst_fresh_lateness(), most]
            second = max(self._second, engine.now // 1000 - 1)
            for seconds, slots in self._timelines.items():
                start = second - second % seconds
                while slots and slots[-1][START] > start + seconds:  # the clock has been set back
                    slots.pop()
                if slots and slots[-1][START] >= start:
                    merge_slot(slots[-1], [start, *figures])
                else:
                    slots.append([start, *figures])
        self._totals, self._second = totals, engine.now // 1000
        rested = abs(self._second - self._surveyed_at) > engine.table.runs.used / _SURVEYED_A_SECOND
        if rested and not self._overdue.is_under_way:
            self._surveyed_at = self._second
            self._overdue.begin()

    def _worst_fresh_lateness(self) -> int:
        before, worst = self._lateness, 0
        self._lateness = {}
        for value, count in self._engine.ledger.lateness.filled():
            self._lateness[bucket_top(value)] = count
            if count != before.get(bucket_top(value)):
                worst = value
        return worst


def _describe(worker: Worker) -> dict[str, Any]:
    runs = sorted(worker.board.current(), key=lambda run: run.started)
    return {
        "number": worker.number,
        "pid": worker.fork.pid,
        "state": "leaving" if worker.leaving else "ready" if worker.ready else "starting",
        "finished": worker.board.finished,
        "running": len(runs),
        "runs": [(run.entry_id.decode(), run.job, run.started) for run in runs[:_RUNS_SHOWN]],
    }
