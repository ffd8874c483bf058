"""Predictions from a store: its entries, their last runs, and its replicas' pools."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from support.waiting import wait_for

from wheelcron import AsyncClient, NewEntry, Scheduler, SchedulerError
from wheelcron._api import predicting
from wheelcron._api.handle import service_of
from wheelcron._engine.persistence.journal import shard_of
from wheelcron._engine.prediction.shapes import PoolRow
from wheelcron._model.settings import checked_settings
from wheelcron._runtime.supervisor.lanes import sizes_of
from wheelcron.testing import FakeScheduler

NINE = datetime(2100, 1, 4, 9, tzinfo=UTC)
WINDOW = NINE, NINE + timedelta(hours=1)


def naps(count, **options):
    return [
        NewEntry("0 9 * * *", "time:sleep", id=str(n), args=[0.05], **options) for n in range(count)
    ]


def test_a_store_has_the_same_occurrences_as_memory(client):
    found = []
    for handle in (client, FakeScheduler()):
        for id in ("paused", "skipping", "plain"):
            handle.add("*/10 * * * *", "time:time", id=id, start=NINE)
        handle.add("*/10 * * * *", "time:time", id="twice", start=NINE, max_runs=2)
        handle.add(timedelta(minutes=25), "time:time", id="spread", start=NINE, spread=60)
        handle.add_many(naps(5, tenant="gone"))
        handle.pause("paused")
        handle.skip("skipping", NINE + timedelta(minutes=10))
        handle.suspend("gone")
        prediction = handle.predict(*WINDOW, workers=1)
        assert not prediction.has_durations
        found += [prediction.occurrences, sum(handle.forecast(*WINDOW, 60).counts)]
    assert found == [5 + 6 + 2 + 3] * 4


def test_a_client_predicts_with_the_live_replicas_and_then_with_what_they_recorded(store, client):
    def shared_out():
        owned = [replica["owned"] for replica in service_of(client).store.replicas()]
        return [*map(len, owned)] == [64, 64] and owned

    client.add_many(naps(101, tenant="acme"))
    with store.scheduler(workers=1) as first, store.scheduler(workers=1):
        client.wait(client.run_now(client.entries(limit=1)[0].id))
        wait_for(lambda: client.predict(*WINDOW).has_durations, "a duration")
        owned = wait_for(shared_out, "both replicas to have their shards")
        assert first.predict(*WINDOW).workers == 2
        prediction = asyncio.run(AsyncClient(client).predict(*WINDOW))
    run = client.history()[0]
    took = (run.finished_at - run.started_at).total_seconds()
    most = max(sum(shard_of(b"%d" % n) in shards for n in range(101)) for shards in owned)
    assert prediction.max_lateness == pytest.approx((most - 1) * took, rel=0.02)
    assert 2 * most - 1 <= prediction.workers_needed(0) <= 2 * most + 1
    with pytest.raises(SchedulerError, match="no replica is firing"):
        client.predict(*WINDOW)
    client.set_tenant("acme", limit=1)
    limited = client.predict(*WINDOW, workers=8)
    assert (limited.max_lateness, limited.cause) == (pytest.approx(100 * took, rel=0.02), "limit")


def test_a_replica_cannot_help_with_the_entries_of_another(monkeypatch):
    sizes = sizes_of(checked_settings({"workers": 2}, cpus=1))
    timings = [("time:time", False, [60_000_000])]
    pools = [PoolRow(sizes, timings, True, range(half, 128, 2)) for half in (0, 1)]
    monkeypatch.setattr(predicting, "_pools", lambda _: pools)
    scheduler = FakeScheduler()
    for id in [id for id in map(str, range(50)) if shard_of(id.encode()) % 2][:4]:
        scheduler.add("0 9 * * *", "time:time", id=id, tenant="acme")
    prediction = scheduler.predict(*WINDOW)
    assert (prediction.workers, round(prediction.max_lateness)) == (4, 60)
    assert scheduler.predict(*WINDOW, prediction.workers_needed()).max_lateness == 0


def test_a_scheduler_without_a_store_predicts_from_its_own_runs():
    with Scheduler(1) as scheduler:
        [id, *_] = scheduler.add_many(naps(11, tenant="acme"))
        scheduler.set_tenant("acme", weight=2)
        run = scheduler.wait(scheduler.run_now(id))
        prediction = scheduler.predict(*WINDOW)
    took = (run.finished_at - run.started_at).total_seconds()
    assert prediction.max_lateness == pytest.approx(10 * took, rel=0.02)
    assert prediction.workers_needed(0) == 11
