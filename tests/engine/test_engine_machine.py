"""Drives the engine with edits, results, claims and clock steps, beside a plain model."""

import os
from collections import Counter
from dataclasses import dataclass
from itertools import count

from engine_model import ANY_ENTRY, EPOCH, Debt, ModelEntry, Timing
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from wheelcron._engine.claims import ClaimQueue
from wheelcron._engine.commands import Commands
from wheelcron._engine.engine import Engine
from wheelcron._engine.ledger import CANCELLED, CRASHED, ERROR, MISSED, OK, SKIPPED, TIMEOUT, rows
from wheelcron._engine.listing import entries
from wheelcron._engine.runs import ASYNC, PERMIT, PLAIN
from wheelcron._model.options import entry_options
from wheelcron._model.rows import NEVER
from wheelcron._model.times import from_ms
from wheelcron._schedule import unpack

ids = st.sampled_from([b"a", b"b", b"c"])
tenants = st.sampled_from([b"acme", b"zeta", b""])
picks = st.integers(0, 7)
offsets = st.sampled_from([-5001, 0, 777, 2500, 9003])
schedules = st.one_of(
    st.tuples(st.just("interval"), st.sampled_from([400, 1000, 3000])),
    st.tuples(st.just("cron"), st.sampled_from([1000, 2000])),
    st.tuples(st.just("instants"), st.lists(offsets, min_size=1, max_size=3, unique=True)),
)
bounds = st.sampled_from([(None, None)] * 4 + [(-4000, None), (1500, 6000), (None, 3000)])
options = st.fixed_dictionaries(
    {
        "overlap": st.sampled_from(["skip", "allow", "queue", "replace"]),
        "misfire": st.sampled_from(["once", "all", "skip"]),
        "grace": st.sampled_from([60, 0.2]),
        "retries": st.sampled_from([2, 0]),
        "jitter": st.sampled_from([0, 0, 1.5]),
        "singleton": st.booleans(),
    }
)


@dataclass
class Held:
    """A run that the test has in hand, as a worker or the claims would."""

    id: bytes
    tenant: bytes
    at: int
    nonce: int = 0
    attempt: int = 1
    withdrawn: bool = False


class EngineMachine(RuleBasedStateMachine):
    @initialize(
        limit=st.sampled_from([1, 2, 0]),
        started=st.sampled_from([True, True, False]),
        first=st.tuples(options, options, options),
    )
    def build(self, limit, started, first):
        """It begins with runs under way, since few random sequences would get that far."""
        self.limit = limit
        self.engine = Engine(unpack, limit)
        self.claim_queue = ClaimQueue(self.engine)
        self.commands = Commands(self.engine, lambda message: None)
        self.entries = {}
        self.running, self.claiming = {}, {}
        self.leases = Counter()
        self.retries = {}
        self.serials = count(1)
        self.now, self.steady = EPOCH, 0
        self.pass_time(0, 0)
        for id, given in zip((b"a", b"b", b"c"), first, strict=True):
            self.add(id, b"acme", ("interval", 400), (None, None), given, False)
        if started:
            self.engine.start()
            self.tick(999, 2, "dispatch")

    def pass_time(self, wall, steady):
        self.now += wall
        self.steady += steady
        self.engine.set_time(self.now, self.steady)

    def tell(self, *message):
        self.commands.inbox.append(message)
        while self.commands.inbox:
            self.commands.work()

    def live(self, id):
        entry = self.entries.get(id)
        return None if entry is None or entry.removed else entry

    def fire(self, budget=10**6):
        self.engine.advance(budget)
        for id, entry in self.entries.items():
            if not entry.removed:
                row = self.engine.table.get(id)
                entry.pass_until(min(self.now, (row[0] if row else NEVER) - 1))
                assert entry.next > self.now or budget < 10 or not self.engine.firing
        self.account()

    @rule(id=ids, tenant=tenants, schedule=schedules, bounds=bounds, given=options, a=st.booleans())
    def add(self, id, tenant, schedule, bounds, given, a):
        kind, value = schedule
        if kind == "instants":
            value = tuple(sorted(self.now + offset for offset in value))
        start, end = (None if offset is None else self.now + offset for offset in bounds)
        self.put(id, tenant, Timing(kind, value, start, end), given, a)

    @rule(id=ids, tenant=tenants, given=options, is_async=st.booleans())
    def save_again(self, id, tenant, given, is_async):
        if entry := self.live(id):
            self.put(id, tenant, entry.timing, given, is_async)

    @rule(id=ids, tenant=tenants)
    def move_once_claimed(self, id, tenant):
        self.claim_all()
        if entry := self.live(id):
            self.put(id, tenant, entry.timing, entry.options, entry.is_async)

    def put(self, id, tenant, timing, given, is_async):
        entry = self.entries.setdefault(id, ModelEntry())
        same = not entry.removed and timing == entry.timing
        if same and timing.kind == "interval" and timing.start is None:
            same = given["singleton"] == entry.options["singleton"]
        if not same:
            entry.pass_until(self.now)
        entry.options, entry.tenant, entry.is_async = given, tenant, is_async
        entry.args, entry.removed = b"%d" % next(self.serials), False
        entry.may_overlap |= given["overlap"] == "allow"
        if not same:
            entry.retime(timing, self.now)
        limits = {"start": timing.start, "end": timing.end}
        checked = entry_options(given | {k: v and from_ms(v) for k, v in limits.items()})
        job = ("jobs:work", (), b"", is_async)
        self.tell("put", (id, tenant, timing.packed(), job, checked, entry.args, self.now))

    @rule(action=st.sampled_from(["pause", "resume", "remove"]), id=ids)
    def edit(self, action, id):
        self.tell(action, id, self.now)
        self.edited(action, [id] if self.live(id) else [])

    @rule(action=st.sampled_from(["pause", "resume", "remove"]), tenant=st.just(b"acme"))
    def edit_tenant(self, action, tenant):
        self.tell("edit_tenant", action, tenant, self.now)
        self.edited(
            action, [id for id, e in self.entries.items() if e.tenant == tenant and not e.removed]
        )

    @rule(id=ids, length=st.sampled_from([700, 2500]))
    def pause_until(self, id, length):
        self.tell("pause", id, self.now, "", self.now + length)
        if entry := self.live(id):
            self.edited("pause", [id])
            entry.paused, entry.resumes = False, self.now + length
            entry.arm(self.now)

    @rule(id=ids, undoes=st.sampled_from([False, False, True]))
    def skip(self, id, undoes):
        call = self.commands.handlers
        answer = call["unskip"](id, None, 0) if undoes else call["skip"](id, None, False, 0)
        entry = self.live(id)
        assert bool(answer) == bool(entry)
        if answer and (time := answer[0]) != NEVER:
            assert time > self.now
            assert entry.timing.after(time - 1, entry.anchor) == time
            assert (time in entry.skips) == undoes
            entry.skips ^= {time}

    def edited(self, action, ids):
        halted = []
        for id in ids:
            entry = self.entries[id]
            if action == "resume":
                if entry.is_paused(self.now):
                    entry.paused, entry.resumes = False, 0
                    entry.arm(self.now)
            elif action == "pause" and entry.is_paused(self.now):
                entry.next, entry.paused, entry.resumes = NEVER, True, 0
            else:
                entry.pass_until(self.now)
                entry.resumes = 0
                if action == "remove":
                    entry.skips = set()
                entry.next, entry.paused, entry.removed = (
                    NEVER,
                    action == "pause",
                    action != "pause",
                )
                halted.append((id, entry))
        self.account()
        for id, entry in halted:
            in_hand = [run for run in self.in_hand() if run.id == id]
            assert sorted(debt.at for debt in entry.debts) == sorted(run.at for run in in_hand)
            for run in in_hand:
                run.withdrawn = True

    def in_hand(self):
        return [*self.running.values(), *self.claiming.values()]

    @rule(id=ids)
    def run_now(self, id):
        nonce = next(self.serials)
        self.tell("run_now", id, self.now, nonce)
        if entry := self.live(id):
            entry.debts.append(Debt(self.now, -1, nonce))

    @rule(id=ids)
    def backfill(self, id):
        after = EPOCH - 10**7 - next(self.serials) * 10_000
        self.tell("backfill", id, after, after + 3000, None)
        if entry := self.live(id):
            entry.owe_between(after, after + 3000)

    @rule(
        step=st.sampled_from([400, 999, 1]),
        times=st.integers(1, 4),
        then=st.sampled_from(["dispatch", "claim", "nothing"]),
    )
    def tick(self, step, times, then):
        for _ in range(times):
            self.pass_time(step, step)
            self.fire()
            if then != "nothing":
                self.claim_all()
            if then == "dispatch":
                self.dispatch(PLAIN, 3)
                self.dispatch(ASYNC, 3)

    def claim_all(self):
        self.ask_for_claims(3)
        while self.claiming:
            self.answer_a_claim(0, "grant")

    @rule(step=st.sampled_from([500, 7000, -300, -7000]), budget=st.sampled_from([0, 1, 3, 10**6]))
    def step_the_clock(self, step, budget):
        self.pass_time(step, 0)
        if budget:
            self.fire(budget)

    @rule(firing=st.sampled_from([True, True, False]))
    def switch(self, firing):
        (self.engine.start if firing else self.engine.standby)()

    @rule(lane=st.sampled_from([PLAIN, ASYNC]), most=st.integers(1, 3))
    def dispatch(self, lane, most):
        for _ in range(most):
            if not (index := self.engine.take(lane)):
                assert not self.engine.ready.available(lane)
                return
            at, nonce, attempt, _, job, row = self.engine.describe(index)
            id, entry = row[1], self.entries[row[1]]
            assert index not in self.running
            assert entry.owes(at, nonce)
            assert not entry.removed
            assert (row[2], row[6], job[3]) == (entry.tenant, entry.args, entry.is_async)
            assert entry.is_async == (lane == ASYNC)
            assert self.engine.firing or self.leases[id, at]
            assert entry.may_overlap or id not in [run.id for run in self.running.values()]
            if attempt > 1:
                assert self.steady >= self.retries[id, at, nonce, attempt]
            self.running[index] = Held(id, entry.tenant, at, nonce, attempt)

    @precondition(lambda self: self.running)
    @rule(pick=picks, outcome=st.sampled_from([ERROR, OK, TIMEOUT, CRASHED]))
    def finish(self, pick, outcome):
        index = list(self.running)[pick % len(self.running)]
        run, aborted = self.running.pop(index), self.engine.abort_reason(index)
        retries = self.entries[run.id].options["retries"]
        again = outcome != OK and run.attempt <= retries
        again &= not (run.withdrawn or aborted or self.engine.stopping)
        self.engine.finish(index, outcome, self.now * 1000, self.now * 1000, b"")
        record = self.account()[0]
        expected = (run.id.decode(), run.tenant.decode(), run.at, run.nonce, run.attempt, outcome)
        assert (*record[:4], *record[6:8], record[10]) == (*expected, again)
        if again:
            key = run.id, run.at, run.nonce, run.attempt + 1
            wait = self.steady + 1000 * 2 ** (run.attempt - 1)
            self.retries[key] = min(wait, self.retries.get(key, wait))

    @precondition(lambda self: self.running)
    @rule(started=st.integers(0, 2))
    def lose_a_worker(self, started):
        for index in reversed(list(self.running)[started:]):
            run = self.running.pop(index)
            self.engine.give_back(index)
            ended = [record[2] for record in self.account() if record[7] == CANCELLED]
            assert run.at in ended or not run.withdrawn
        while self.running:
            self.finish(0, CRASHED)

    @precondition(lambda self: self.engine.ready.available(PERMIT))
    @rule(most=st.integers(1, 3))
    def ask_for_claims(self, most):
        for index, id, at, *_ in self.claim_queue.take(most):
            assert self.engine.firing
            assert self.entries[id].owes(at, 0)
            self.claiming[index] = Held(id, self.entries[id].tenant, at)

    @precondition(lambda self: self.claiming)
    @rule(
        pick=picks, answer=st.sampled_from(["grant", "grant", "yield", "refuse", "defer", 0, 500])
    )
    def answer_a_claim(self, pick, answer):
        index = list(self.claiming)[pick % len(self.claiming)]
        run = self.claiming.pop(index)
        if answer == "grant":
            self.leases[run.id, run.at] += 1
            self.claim_queue.grant(index)
        elif answer == "yield":
            self.entries[run.id].settle(run.at, 0, 1)
            self.claim_queue.concede(index)
        elif answer == "refuse":
            self.claim_queue.refuse(index, SKIPPED, b"it is running elsewhere")
        elif answer == "defer":
            self.claim_queue.defer(index, b"no answer")
        else:
            self.claim_queue.postpone(index, answer)
        self.account()

    def account(self):
        records = rows(self.commands.collect())
        for id, _, at, nonce, started, _, _, outcome, text, how_many, will_retry in records:
            entry = self.entries[id.encode()]
            assert entry.owes(at, nonce)
            assert bool(started) != (outcome in (SKIPPED, MISSED, CANCELLED))
            assert started or text
            assert ("on request" not in text) or at in entry.skips or entry.removed
            if not will_retry:
                entry.settle(at, nonce, how_many)
        for lease in self.claim_queue.released:
            assert self.leases[lease]
            self.leases[lease] -= 1
        self.claim_queue.released.clear()
        for id, entry in list(self.entries.items()):
            if not entry.debts:
                entry.may_overlap = entry.options["overlap"] == "allow"
                # It may wait out a pause until the engine is next advanced.
                waits = entry.is_paused(self.now) or (entry.resumes and self.engine.table.has(id))
                if entry.next == NEVER and not waits:
                    del self.entries[id]
        return records

    @invariant()
    def the_engine_agrees_with_the_model(self):
        self.account()
        live = {id: entry for id, entry in self.entries.items() if not entry.removed}
        found = {
            row[1]: row for part in entries(self.engine.table, ANY_ENTRY, None) for row in part
        }
        assert {id: (row[0], row[2], row[7], row[8]) for id, row in found.items()} == {
            id: (entry.next_shown(), entry.tenant, entry.prev, entry.paused)
            for id, entry in live.items()
        }
        assert self.engine.table.count == len(live)
        assert self.engine.table.entries.used == len(self.entries)

    @invariant()
    def no_tenant_is_over_its_limit(self):
        slots = Counter(run.tenant for run in self.in_hand() if run.tenant)
        assert not self.limit or max(slots.values(), default=0) <= self.limit

    @invariant()
    def it_wakes_in_time(self):
        soonest = min((entry.next for entry in self.entries.values()), default=NEVER)
        if self.engine.firing and soonest != NEVER:
            assert self.engine.next_wake() <= soonest

    def serve(self):
        """Runs whatever can run, until nothing more can."""
        while self.in_hand() or any(map(self.engine.ready.available, (PLAIN, ASYNC, PERMIT))):
            self.claim_all()
            self.dispatch(PLAIN, 3)
            self.dispatch(ASYNC, 3)
            while self.running:
                self.finish(0, OK)

    @rule()
    def drain(self):
        """A leaked slot would leave a run that never starts."""
        self.engine.start()
        for _ in range(50):
            self.pass_time(0, 5000)
            self.fire()
            self.serve()
            if not self.engine.table.runs.used:
                break
        assert not [entry for entry in self.entries.values() if entry.debts]

    def teardown(self):
        if not hasattr(self, "engine"):
            return
        self.engine.stop()
        for entry in self.entries.values():
            entry.pass_until(self.now)
        self.account()
        self.serve()
        self.engine.cancel_waiting()
        self.account()
        assert not [entry for entry in self.entries.values() if entry.debts]
        assert not +self.leases
        for id in list(self.entries):
            self.edit("remove", id)
        table = self.engine.table
        assert (table.entries.used, table.tenants.used, table.runs.used, table.count) == (0,) * 4
        assert (len(table.timetables), len(table.jobs), len(table.policies)) == (0, 0, 0)
        assert self.engine.ready.permitted_size == 0


TestEngine = EngineMachine.TestCase
TestEngine.settings = settings(
    max_examples=int(os.environ.get("WHEELCRON_TEST_EXAMPLES", "200")),
    stateful_step_count=80,
    report_multiple_bugs=False,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
