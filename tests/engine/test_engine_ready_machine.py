"""The ready queue beside a plain model: lists of runs, and of starts."""

import math
from collections import Counter
from dataclasses import dataclass

from engine_rig import Rig
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from wheelcron._engine.runs import PLAIN
from wheelcron._model.tenants import UNLIMITED, Plan, Throttle, in_force

TENANTS, THROTTLES = ["", "a", "b", "c"], ["mail", "db"]
WINDOW = 1000
ROUND = 100  # the longest that a throttle waits for a tenant to use its turn

tenants, named = st.sampled_from(TENANTS), st.sampled_from(TENANTS[1:])
limits = st.none() | st.integers(1, 3)
rates = st.none() | st.tuples(st.integers(1, 4), st.just(WINDOW))
plans = st.builds(
    Plan, st.none() | st.integers(1, 4), limits | st.just(UNLIMITED), rates | st.just(UNLIMITED)
)
picks = st.integers(0, 100)


@dataclass
class ModelRun:
    id: str
    tenant: str
    priority: int
    throttle: str | None
    index: int = 0
    started: int | None = None
    came_back: bool = False

    def gates(self):
        return [("tenant", self.tenant), ("throttle", self.throttle)]


class ReadyMachine(RuleBasedStateMachine):
    @initialize(tenant_limit=st.sampled_from([0, 0, 2]))
    def begin(self, tenant_limit):
        self.rig, self.tenant_limit = Rig(tenant_limit=tenant_limit), tenant_limit
        self.engine = self.rig.engine
        self.waiting, self.out, self.starts, self.ids = [], [], [], []
        self.plans, self.default, self.throttles, self.suspended = {}, Plan(), {}, set()

    def bounds(self, gate):
        kind, name = gate
        if kind == "throttle":
            return self.throttles.get(name, Throttle())
        return in_force(self.plans.get(name, Plan()), self.default) if name else Plan()

    def lacks(self, gate):
        bounds, out = self.bounds(gate), [run for run in self.out if gate in run.gates()]
        limit = bounds.limit or math.inf
        if gate[0] == "tenant" and gate[1]:
            limit = min(limit, self.tenant_limit or math.inf)
        if len(out) >= limit:
            return "limit"
        recent = sum(key == gate and at + WINDOW > self.rig.now for key, at in self.starts)
        if bounds.rate and recent + sum(run.started is None for run in out) >= bounds.rate[0]:
            return "rate"
        return None

    def cause(self, run):
        tenant, throttle = run.gates()
        return self.lacks(tenant) or ("throttle" if self.lacks(throttle) else "worker")

    def after_a_change(self):
        self.starts = [(gate, at) for gate, at in self.starts if self.bounds(gate).rate]
        self.waiting = [run for run in self.waiting if run.tenant not in self.suspended]
        self.rig.move_to(self.rig.now)

    @rule(
        tenant=tenants,
        count=st.integers(1, 4),
        priority=st.sampled_from([0, 0, -5, 1, 7]),
        throttle=st.none() | st.sampled_from(THROTTLES),
    )
    def queue(self, tenant, count, priority, throttle):
        for id in self.rig.queue(tenant, count, priority=priority, throttle=throttle):
            self.ids.append(id)
            self.waiting.append(ModelRun(id, tenant, priority, throttle))
        self.after_a_change()

    @rule(tenant=named, plan=plans)
    def set_plan(self, tenant, plan):
        self.plans[tenant] = plan
        self.rig.plan(tenant, **plan._asdict())
        self.after_a_change()

    @rule(plan=plans)
    def set_defaults(self, plan):
        self.default = plan
        self.rig.defaults(**plan._asdict())
        self.after_a_change()

    @rule(name=st.sampled_from(THROTTLES), limit=limits, rate=rates)
    def set_throttle(self, name, limit, rate):
        self.throttles[name] = Throttle(limit, rate)
        self.rig.throttle(name, limit=limit, rate=rate)
        self.after_a_change()

    @rule(tenant=named, suspend=st.sampled_from([True, False, False]))
    def set_suspended(self, tenant, suspend):
        (self.suspended.add if suspend else self.suspended.discard)(tenant)
        self.rig.spans(tenant, *[(self.rig.now, None)][:suspend])
        self.after_a_change()

    @rule(ms=st.sampled_from([1, 30, ROUND, 400, WINDOW]))
    def wait(self, ms):
        self.rig.move_to(self.rig.now + ms)

    @rule(count=st.integers(1, 5), start=st.booleans())
    def take(self, count, start):
        for _ in range(count):
            free = [run for run in self.waiting if self.cause(run) == "worker"]
            index = self.engine.take(PLAIN)
            assert bool(index) == bool(free)
            if not index:
                return
            id, *_ = self.engine.identify(index)
            [run] = [run for run in free if run.id == id]
            self.check_order(run, [other for other in free if other.tenant == run.tenant])
            self.waiting.remove(run)
            self.out.append(run)
            run.index = index
            if start:
                self.note_start(run)

    def check_order(self, run, own):
        """Whether a run of another throttle goes first depends on whose turn it is there."""
        line = [other for other in own if other.throttle == run.throttle]
        assert run is max(line, key=lambda other: other.priority)
        rivals = [other for other in own if other.throttle not in self.throttles or other is run]
        best = max(rivals, key=lambda other: other.priority)
        assert run is best or (run.priority == best.priority and run.came_back)

    def note_start(self, run):
        if run.started is None:
            run.started = self.rig.now
            self.engine.ready.start(run.index, run.started)
            self.starts += [(gate, run.started) for gate in run.gates() if self.bounds(gate).rate]

    @precondition(lambda self: self.out)
    @rule(pick=picks, finish=st.booleans())
    def go_on(self, pick, finish):
        run = self.out[pick % len(self.out)]
        self.note_start(run)
        if finish:
            self.out.remove(run)
            self.rig.finish(run.index, run.started)

    @precondition(lambda self: self.out)
    @rule(pick=picks)
    def give_back(self, pick):
        run = self.out[pick % len(self.out)]
        if run.started is None:
            self.out.remove(run)
            self.waiting.insert(0, run)
            run.came_back = True
            self.engine.give_back(run.index)
            self.after_a_change()

    @precondition(lambda self: self.waiting)
    @rule(pick=picks)
    def remove(self, pick):
        run = self.waiting.pop(pick % len(self.waiting))
        self.engine.edits.remove(run.id.encode(), self.engine.now)

    @precondition(lambda self: self.waiting)
    @rule(pick=picks, tenant=tenants, throttle=st.sampled_from(THROTTLES))
    def edit(self, pick, tenant, throttle):
        run = self.waiting.pop(pick % len(self.waiting))
        self.waiting.append(ModelRun(run.id, tenant, (run.priority + 1) % 9, throttle))
        self.rig.add(run.id, tenant, "@yearly", priority=(run.priority + 1) % 9, throttle=throttle)
        self.after_a_change()

    @invariant()
    def says_what_waits(self):
        free = sum(self.cause(run) == "worker" for run in self.waiting)
        assert min(free, 1) <= self.engine.ready.available(PLAIN) <= free
        for tenant in TENANTS:
            out = [run for run in self.out if run.tenant == tenant]
            causes = Counter(self.cause(run) for run in self.waiting if run.tenant == tenant)
            causes.update("worker" for run in out if run.started is None)
            running = sum(run.started is not None for run in out)
            assert self.rig.describe(tenant) == (running, causes)

    def teardown(self):
        if not hasattr(self, "rig"):
            return
        for id in self.ids:
            self.engine.edits.remove(id.encode(), self.engine.now)
        for run in self.out:
            self.rig.finish(run.index, self.rig.now)
        assert Counter(run.id for run in self.rig.records()) == Counter(self.ids)
        for tenant in TENANTS[1:]:
            self.rig.plan(tenant)
            self.rig.spans(tenant)
        self.rig.move_to(self.rig.now + WINDOW)
        table = self.engine.table
        assert (table.tenants.used, table.lines.used, table.levels.used) == (0, 0, 0)
        assert self.engine.next_wake() is None


TestReadyQueue = ReadyMachine.TestCase
TestReadyQueue.settings = settings(max_examples=50, stateful_step_count=60)
