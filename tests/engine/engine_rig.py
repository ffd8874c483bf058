"""An engine with workers on a fake clock, for the tests of tenants and throttles."""

from collections import Counter
from itertools import count
from typing import NamedTuple

from engine_model import EPOCH

from wheelcron._engine.engine import Engine
from wheelcron._engine.ledger import OK, rows
from wheelcron._engine.runs import PLAIN
from wheelcron._model.options import entry_options
from wheelcron._model.rows import NEVER, RunRow
from wheelcron._model.tenants import Plan, Throttle
from wheelcron._schedule import pack, unpack

JOB = ("jobs:work", (), b"", False)


class Flight(NamedTuple):
    ends: int
    run: int
    started: int
    id: str
    tenant: str


class Rig:
    """Times are ms from EPOCH."""

    def __init__(self, workers=1, tenant_limit=0):
        self.engine = Engine(unpack, tenant_limit)
        self.workers, self.now = workers, 0
        self.flights, self.started, self.lengths = [], [], {}
        self._numbers = count(1)
        self.engine.set_time(EPOCH, 0)
        self.engine.start()

    def plan(self, tenant, **settings):
        self.engine.tenants.set_plan(tenant.encode(), tuple(Plan(**settings)))

    def defaults(self, **settings):
        self.engine.tenants.set_defaults(tuple(Plan(**settings)))

    def throttle(self, name, **settings):
        self.engine.tenants.set_throttle(name.encode(), tuple(Throttle(**settings)))

    def spans(self, tenant, *spans):
        spans = [(EPOCH + since, NEVER if end is None else EPOCH + end) for since, end in spans]
        self.engine.tenants.set_spans(tenant.encode(), spans)

    def add(self, id, tenant, schedule, length=0, **options):
        self.lengths[id] = length
        packed, options = pack(schedule, "UTC", None), entry_options(options)
        self.engine.edits.put(
            (id.encode(), tenant.encode(), packed, JOB, options, b"", self.engine.now)
        )

    def queue(self, tenant, runs=1, length=0, **options):
        """Makes runs that are due now, each of an entry of its own. Returns the ids."""
        ids = [f"{tenant}:{next(self._numbers)}" for _ in range(runs)]
        for id in ids:
            self.add(id, tenant, "@yearly", length, **options)
            self.engine.edits.run_now(id.encode(), self.engine.now, 1)
        return ids

    def move_to(self, now):
        self.now = now
        self.engine.set_time(EPOCH + now, now)
        self.engine.advance(NEVER)

    def finish(self, run, started, outcome=OK):
        self.engine.finish(run, outcome, (EPOCH + started) * 1000, self.engine.now * 1000, b"")

    def play(self, length, outcome=OK):
        """Keeps the workers busy, waking only when a run ends or the engine asks."""
        end = self.now + length
        self.move_to(self.now)
        while True:
            for flight in [flight for flight in self.flights if flight.ends <= self.now]:
                self.flights.remove(flight)
                self.finish(flight.run, flight.started, outcome)
            while len(self.flights) < self.workers and (run := self.engine.take(PLAIN)):
                self.engine.ready.start(run, self.now)
                id, tenant, *_ = self.engine.identify(run)
                self.flights.append(Flight(self.now + self.lengths[id], run, self.now, id, tenant))
                self.started.append(self.flights[-1])
            wake = (self.engine.next_wake() or NEVER) - EPOCH
            wake = max(min([wake, *(flight.ends for flight in self.flights)]), self.now)
            self.move_to(min(wake, end))
            if wake > end:
                return

    def starts(self, tenant=None):
        return [flight.started for flight in self.started if tenant in (None, flight.tenant)]

    def time_by_tenant(self, since=0):
        spent = Counter()
        for flight in self.started:
            spent[flight.tenant] += max(min(flight.ends, self.now) - max(flight.started, since), 0)
        return spent

    def records(self):
        return [*map(RunRow._make, rows(self.engine.ledger.flush()))]

    def describe(self, tenant):
        return self.engine.tenants.describe(tenant.encode())
