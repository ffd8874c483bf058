"""Prediction.

Each of three workloads runs one round of real sleeps, which differ by up to 30% from run to run.
The next round is predicted, and then runs. The figure is how far the predicted worst lateness is
from the real one. The first workload is one peak of short and long jobs. The second has weights, a
limit and a throttle, with threaded and async jobs over a steady load. The third has three peaks
that run into each other, on two replicas of a SQLite store, and a `Client` predicts it.

The million entries are the mixed workload, which is firing meanwhile, and the time is that of
`predict` for the next day. Lateness is that of one more entry, which is due every 100 ms.
"""

import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import jobs
import pytest
import workload
from browsing import timed
from napping_jobs import nap, nap_async
from support.waiting import wait_for
from timing import p99, sleep_to

import wheelcron
from wheelcron import NewEntry
from wheelcron._api.handle import service_of

LARGE = workload.SIZES[-1]
ROUND = 7  # seconds


def one_peak(open_scheduler, _folder):
    scheduler = open_scheduler(8)
    crowds = [(500, 0.02, 0, 50, {}), (120, 0.1, 0, 40, {}), (20, 0.5, 0, 10, {})]
    return scheduler, [scheduler], crowds


def limits(open_scheduler, _folder):
    scheduler = open_scheduler(2, threads=8, concurrency=20)
    scheduler.set_tenant("t0", weight=4)
    scheduler.set_tenant("t1", limit=3)
    scheduler.set_throttle("api", limit=6)
    crowds = [
        (300, 0.06, 0, 4, {}),
        (150, 0.1, 0.5, 10, {"throttle": "api", "job": nap_async}),
        *((10, 0.05, tenths / 10, 10, {}) for tenths in range(0, 50, 2)),
    ]
    return scheduler, [scheduler], crowds


def replicas(open_scheduler, folder):
    store = f"sqlite:///{folder}/schedules.db"
    schedulers = [open_scheduler(4, store=store) for _ in range(2)]
    client = open_scheduler(store=store, kind=wheelcron.Client)
    wait_for(lambda: is_shared_out(schedulers), "both replicas to have their shards")
    return (
        client,
        schedulers,
        [(600, 0.03, 0, 60, {}), (300, 0.04, 1, 30, {}), (60, 0.15, 2, 6, {})],
    )


def is_shared_out(schedulers):
    stores = (service_of(scheduler).status()["health"]["store"] for scheduler in schedulers)
    return all(store["shards"] - store["loading"] == 64 for store in stores)


def entries_of(crowds, due, pace):
    """A crowd is its count, how long each sleeps, when it is due, its tenants, and options."""
    for number, (count, seconds, offset, tenants, options) in enumerate(crowds):
        for place in range(count):
            yield NewEntry(
                timedelta(seconds=ROUND * pace),
                **{"job": nap, **options},
                args=[seconds * pace],
                id=f"{number}:{place}",
                tenant=f"t{place % tenants}",
                start=due + timedelta(seconds=offset * pace),
            )


@pytest.mark.parametrize(
    ("name", "set_up"),
    [("one peak", one_peak), ("weights and limits", limits), ("two replicas", replicas)],
)
def test_accuracy(figures, scaled, tmp_path, name, set_up):
    pace, runs = scaled(100, 10) / 100, []
    with ExitStack() as stack:

        def open_scheduler(*arguments, kind=wheelcron.Scheduler, **settings):
            return stack.enter_context(kind(*arguments, **settings))

        front, schedulers, crowds = set_up(open_scheduler, tmp_path)
        for scheduler in schedulers:
            scheduler.subscribe(runs.append, "ok")
        first = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=2)
        second, third = (first + timedelta(seconds=n * ROUND * pace) for n in (1, 2))
        front.add_many(entries_of(crowds, first, pace))
        sleep_to(second.timestamp() - 0.5 * pace)
        prediction = front.predict(second, third)
        sleep_to(third.timestamp())
    due = [run for run in runs if second <= run.scheduled_at < third]
    real = max(run.started_at - run.scheduled_at for run in due).total_seconds()
    print(f"{name}: predicted {prediction.max_lateness:.2f} s, and it was {real:.2f} s")
    error = 100 * abs(prediction.max_lateness - real) / real
    figures.ours(f"Error in the worst lateness: {name}", error, "%", at_most=15)


@pytest.mark.parametrize("where", ["in memory", "on SQLite"])
def test_a_day_of_a_million_entries(figures, scaled, tmp_path, where):
    store = None if where == "in memory" else f"sqlite:///{tmp_path}/schedules.db"
    scheduler, ticks = wheelcron.Scheduler(2, store=store), []
    try:
        scheduler.add_many(workload.new_entries(workload.mixed(scaled(LARGE))))
        scheduler.add("@every 100ms", jobs.nothing, args=[0], id="tick", overlap="allow")
        scheduler.start()
        wait_for(lambda: is_loaded(scheduler, scaled(LARGE)), "every entry", timeout=120)
        scheduler.wait(scheduler.run_now("tick"))
        time.sleep(scaled(2000) / 1000)
        now = datetime.now(UTC)
        prediction, seconds = timed(scheduler.predict, now, now + timedelta(days=1))
        time.sleep(0.3)
        ticks = [run for run in scheduler.history("tick", limit=1000) if run.scheduled_at >= now]
    finally:
        scheduler.stop(timeout=0)
    assert prediction.has_durations
    assert prediction.occurrences > scaled(LARGE)
    figures.ours(f"A day of a million entries is predicted, {where}", seconds, "s", at_most=5)
    lateness = p99([(run.started_at - run.scheduled_at).total_seconds() for run in ticks])
    figures.ours(f"Lateness meanwhile, p99, {where}", lateness, "s")


def is_loaded(scheduler, entries):
    return service_of(scheduler).status()["stats"]["entries"] > entries
