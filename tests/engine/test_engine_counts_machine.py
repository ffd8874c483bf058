"""However an entry is edited, and whatever befalls its runs, exactly `max_runs` of them start."""

import os

from engine_model import EPOCH, Timing
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from wheelcron._engine.cancelling import cancel
from wheelcron._engine.engine import Engine
from wheelcron._engine.ledger import ERROR, OK
from wheelcron._engine.runs import PLAIN
from wheelcron._engine.skips import handlers
from wheelcron._model.options import entry_options
from wheelcron._model.rows import NEVER
from wheelcron._schedule import unpack

ID, JOB = b"a", ("jobs:work", (), b"", False)
additions = st.fixed_dictionaries(
    {
        "period": st.sampled_from([1000, 1000, 2000]),
        "max_runs": st.sampled_from([2, 5, 9, 14]),
        "overlap": st.sampled_from(["skip", "allow", "queue", "replace"]),
        "misfire": st.sampled_from(["once", "all", "all", "skip"]),
        "retries": st.sampled_from([0, 1]),
        "jitter": st.sampled_from([0, 0, 1.5]),
    }
)


class CountMachine(RuleBasedStateMachine):
    @initialize(given=additions)
    def build(self, given):
        self.engine = Engine(unpack)
        self.now, self.steady = EPOCH, 0
        self.engine.set_time(self.now, 0)
        self.engine.start()
        self.started, self.skipped, self.running = set(), set(), {}
        self.add(given)

    @rule(given=additions)
    def add(self, given):
        options = dict(given)
        packed = Timing("cron", options.pop("period"), None, None).packed()
        self.most = options["max_runs"]
        if not self.engine.table.has(ID):
            self.skipped.clear()
        self.engine.edits.put((ID, b"", packed, JOB, entry_options(options), b"", self.now))

    @rule(step=st.sampled_from([999, 999, 400, 6000]), times=st.integers(1, 3))
    def tick(self, step, times):
        for _ in range(times):
            self.now, self.steady = self.now + step, self.steady + step
            self.engine.set_time(self.now, self.steady)
            self.engine.advance(NEVER)

    @rule(firing=st.sampled_from([True, True, False]))
    def switch(self, firing):
        (self.engine.start if firing else self.engine.standby)()

    @rule(length=st.sampled_from([None, 2500]), resumes=st.booleans())
    def pause(self, length, resumes):
        self.engine.edits.pause(ID, self.now, "", self.now + length if length else NEVER)
        if resumes:
            self.engine.edits.resume(ID, self.now)

    @rule(undoes=st.sampled_from([False, False, True]))
    def skip(self, undoes):
        call = handlers(self.engine)
        answer = call["unskip"](ID, None, 0) if undoes else call["skip"](ID, None, False, 0)
        if answer:
            (self.skipped.discard if undoes else self.skipped.add)(answer[0])

    @rule(ago=st.integers(0, 6))
    def cancel(self, ago):
        cancel(self.engine, ID, (self.now // 1000 - ago) * 1000, 0, b"by hand")

    @rule()
    def run_now(self):
        self.engine.edits.run_now(ID, self.now, 1)

    @rule(begins=st.sampled_from([True, True, False]))
    def dispatch(self, begins):
        if not (index := self.engine.take(PLAIN)):
            return
        if not begins:
            self.engine.give_back(index)
            return
        at, nonce, *_ = self.running[index] = self.engine.describe(index)
        if not nonce and at not in self.started:
            assert len(self.started) < self.most
            assert at not in self.skipped
            self.started.add(at)

    @precondition(lambda self: self.running)
    @rule(outcome=st.sampled_from([OK, ERROR]))
    def finish(self, outcome):
        index, _ = self.running.popitem()
        self.engine.finish(index, outcome, self.now * 1000, self.now * 1000, b"")

    @invariant()
    def with_no_run_under_way_the_count_is_of_those_that_started(self):
        course = self.engine.table.course(ID)
        if course and not self.engine.table.runs.used:
            assert course.spent == len(self.started)

    def teardown(self):
        if not hasattr(self, "engine"):
            return
        self.engine.start()
        self.engine.edits.resume(ID, self.now)
        for _ in range(200):
            self.dispatch(True)
            while self.running:
                self.finish(OK)
                self.dispatch(True)
            if not self.engine.table.has(ID):
                break
            self.tick(999, 1)
        assert len(self.started) >= self.most
        assert self.engine.table.entries.used == 0


TestCounts = CountMachine.TestCase
TestCounts.settings = settings(
    max_examples=int(os.environ.get("WHEELCRON_TEST_EXAMPLES", "150")),
    stateful_step_count=50,
    report_multiple_bugs=False,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
