"""Predictions, against what then happens on the fake clock."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wheelcron
from wheelcron import AsyncClient, LateTenant, LateTime, NewEntry, OptionError
from wheelcron._engine.prediction import planner
from wheelcron.testing import FakeScheduler

NOW = datetime(2031, 1, 6, 8, 0, 30, tzinfo=UTC)
NINE = datetime(2031, 1, 6, 9, tzinfo=UTC)
MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)


class Rig:
    def __init__(self, **settings):
        self.scheduler = scheduler = FakeScheduler(NOW, **settings)
        self.ids = []

        def work(seconds):
            scheduler.spend(seconds)

        async def awaited(seconds):
            scheduler.spend(seconds)

        self.work, self.awaited = work, awaited

    def add(self, count, seconds, schedule="0 9 * * *", job=None, **options):
        entries = [
            NewEntry(schedule, job or self.work, id=f"e{number}", args=[seconds], **options)
            for number in range(len(self.ids), len(self.ids) + count)
        ]
        self.ids += self.scheduler.add_many(entries)

    def rehearse(self):
        """Runs each entry once, so that it has a duration."""
        for id in self.ids:
            self.scheduler.run_now(id)
        self.scheduler.advance(NINE - MINUTE - self.scheduler.now)

    def predict(self, span=HOUR, **given):
        return self.scheduler.predict(NINE, NINE + span, **given)

    def outcome(self):
        """The worst lateness, and the skips, of the hour from nine."""
        runs = self.scheduler.advance(3 * HOUR)
        runs = [run for run in runs if NINE <= run.scheduled_at < NINE + HOUR]
        waits = [run.started_at - run.scheduled_at for run in runs if run.started_at]
        skipped = sum(run.count for run in runs if run.outcome == "skipped")
        return max(waits).total_seconds(), skipped


def crowd(count=100, seconds=2, workers=4, **options):
    rig = Rig(workers=workers)
    rig.add(count, seconds, **options)
    rig.rehearse()
    return rig


def nothing():
    pass


GROUPS = st.tuples(
    st.integers(1, 12),
    st.sampled_from([0.31, 1.7, 4.3]),
    st.sampled_from(["0 9 * * *", "0-3 9 * * *", "*/7 0 9 * * *", "H 0 9 * * *"]),
    st.sampled_from([None, "acme", "globex"]),
    st.sampled_from([{}, {"overlap": "queue"}, {"overlap": "allow"}, {"throttle": "api"}]),
)


@settings(max_examples=30, derandomize=True)
@given(
    st.lists(GROUPS, min_size=1, max_size=4),
    st.integers(1, 4),
    st.sampled_from([{}, {"threads": 3}, {"tenant_limit": 2}]),
    st.sampled_from([{}, {"weight": 4}, {"limit": 1}, {"rate": (3, 5)}]),
)
def test_a_prediction_is_what_then_happens(groups, workers, pool, plan):
    rig = Rig(workers=workers, max_workers=workers, **pool)
    rig.scheduler.set_throttle("api", limit=2)
    rig.scheduler.set_tenant("acme", **plan)
    for count, seconds, schedule, tenant, options in groups:
        rig.add(count, seconds, schedule, tenant=tenant, **options)
    rig.rehearse()
    prediction = rig.predict()
    lateness, skipped = rig.outcome()
    # Runs that are due together may be taken in another order.
    longest = max(seconds for _, seconds, *_ in groups)
    assert prediction.max_lateness == pytest.approx(lateness, rel=0.15, abs=2 * longest)
    assert prediction.skipped == pytest.approx(skipped, rel=0.15, abs=3)


def test_a_peak_and_the_workers_that_it_needs():
    rig = crowd(tenant="acme", workers=1)
    prediction = rig.predict(workers=4)
    late = pytest.approx(48, abs=0.1)
    assert (prediction.occurrences, prediction.workers, prediction.cause) == (100, 4, "workers")
    assert prediction.worst_times == (LateTime(NINE, late, 0),)
    assert prediction.worst_tenants == (LateTenant("acme", late, 0),)
    assert (prediction.workers_needed(11), prediction.workers_needed(0)) == (17, 100)
    assert rig.predict(workers=17).max_lateness <= 11 < rig.predict(workers=16).max_lateness
    assert prediction.describe("Europe/Berlin", 11) == (
        "10:00 will start up to 48 s late; 17 workers would keep it under 11 s."
    )
    assert prediction.describe(lateness=60) == "Every run will start within 48 s."


@pytest.mark.parametrize(
    ("limit", "whose"),
    [
        (lambda scheduler: scheduler.set_tenant("acme", limit=2), "tenant 'acme'"),
        (lambda scheduler: scheduler.set_tenant_defaults(rate=(1, 1)), "tenant 'acme'"),
        (lambda scheduler: scheduler.set_throttle("api", limit=2), "throttle 'api'"),
    ],
)
def test_a_limit_is_named_when_more_workers_would_not_help(limit, whose):
    rig = crowd(tenant="acme", throttle="api")
    limit(rig.scheduler)
    prediction = rig.predict()
    assert (prediction.cause, prediction.workers_needed()) == ("limit", 2)
    assert prediction.max_lateness == pytest.approx(rig.outcome()[0], abs=0.2)
    assert prediction.describe().endswith(
        f"the cause is the limit or rate of {whose}, so more workers would not help."
    )


def test_a_job_that_outlasts_its_gap_is_not_blamed_on_the_pool():
    rig = crowd(1, 90, schedule="* 9 * * *")
    prediction = rig.predict()
    assert (prediction.skipped, prediction.cause) == (rig.outcome()[1], "overlap")
    assert prediction.describe().startswith("30 occurrences will be skipped, around 09:01; the")


def test_it_says_when_it_has_no_durations():
    rig = Rig(workers=1)
    assert rig.predict().describe() == "Nothing is due."
    rig.add(10, 1)
    prediction = rig.predict()
    assert (prediction.has_durations, prediction.workers_needed()) == (False, None)
    assert "no job that is due has a recorded duration" in prediction.describe()
    rig.rehearse()
    rig.scheduler.add(NINE, nothing)
    [name] = rig.predict().unknown_jobs
    assert name.endswith("nothing")
    assert f"No duration is recorded for {name}, so it may be worse" in rig.predict().describe()


def test_an_entry_that_has_never_run_takes_as_long_as_its_job_has():
    rig = crowd(1, workers=1)
    rig.scheduler.remove("e0")
    rig.add(11, 2, NINE)
    assert rig.predict().max_lateness == pytest.approx(20, abs=0.1)


def test_async_runs_share_a_worker():
    rig = Rig(workers=1, concurrency=10)
    rig.add(50, 1, job=rig.awaited)
    rig.rehearse()
    assert rig.predict().max_lateness == pytest.approx(rig.outcome()[0], abs=0.1)


@pytest.mark.parametrize("delay", ["jitter", "spread"])
def test_a_chosen_delay_is_not_lateness(delay):
    assert crowd(**{delay: 600}).predict().max_lateness < 2


def test_a_fake_with_no_workers_given_has_enough():
    prediction = crowd(workers=None).predict()
    assert (prediction.workers, prediction.max_lateness, prediction.cause) == (None, 0, None)
    assert prediction.describe() == "Every run will start on time."


def test_what_will_not_run_is_left_out():
    rig = Rig(workers=1)
    rig.add(3, 1, "*/10 9 * * *")
    rig.add(1, 1, "*/10 9 * * *", max_runs=2)
    rig.add(1, 1, "*/10 9 * * *", end=NINE + 25 * MINUTE)
    rig.add(5, 1, tenant="gone")
    rig.scheduler.pause("e0")
    rig.scheduler.skip("e1", NINE + 10 * MINUTE)
    rig.scheduler.suspend("gone")
    counted = sum(rig.scheduler.forecast(NINE, NINE + HOUR, 60).counts)
    assert rig.predict().occurrences == counted == 5 + 6 + 2 + 3
    assert rig.scheduler.predict(NOW - DAY, NOW - HOUR).occurrences == 0


def test_a_large_load_is_replayed_in_stretches_with_the_same_result(monkeypatch):
    rig = Rig(workers=2, max_workers=2)
    rig.add(20, 1, "*/10 9-17 * * *", tenant="acme")
    rig.add(60, 2, "0 13 * * *", tenant="globex")
    rig.add(1, 15, "*/10 30 9-17 * * *")
    rig.rehearse()
    whole = rig.predict(2 * DAY)
    needed = whole.workers_needed()
    monkeypatch.setattr(planner, "_SMALL", 0)
    parts = rig.predict(2 * DAY)
    assert parts.max_lateness == pytest.approx(whole.max_lateness, abs=1)
    assert (parts.skipped, parts.workers_needed()) == (whole.skipped, needed)
    assert {each.at for each in parts.worst_times[:2]} == {NINE + 4 * HOUR, NINE + 28 * HOUR}


def test_a_job_and_an_async_client_can_predict():
    rig, found = crowd(), []
    rig.scheduler.add(
        NINE - MINUTE / 2,
        lambda: found.append(wheelcron.current().scheduler.predict(NINE, NINE + HOUR)),
    )
    rig.scheduler.advance(40)
    assert found == [asyncio.run(AsyncClient(rig.scheduler).predict(NINE, NINE + HOUR))]
    assert found[0].max_lateness > 40


@pytest.mark.parametrize(
    ("start", "end", "workers", "cause"),
    [
        (NINE.replace(tzinfo=None), NINE, None, "start is naive"),
        (NINE, NINE, None, "end must be later than start"),
        (NINE, NINE + 32 * DAY, None, "31 days"),
        (NINE, NINE + DAY, 0, "workers"),
        (NINE, NINE + DAY, "4", "workers"),
    ],
)
def test_bad_arguments_are_refused(start, end, workers, cause):
    with pytest.raises(OptionError, match=cause):
        FakeScheduler(NOW).predict(start, end, workers)
