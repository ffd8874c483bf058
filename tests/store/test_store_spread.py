"""Replicas place entries with `spread` by the load of the whole store."""

from datetime import UTC, datetime, timedelta

from support.waiting import wait_for

from wheelcron import NewEntry
from wheelcron._api.handle import service_of
from wheelcron._model import operations
from wheelcron.testing import FakeScheduler


def crowd(due):
    daily = f"{due.second} {due.minute} {due.hour} * * *"
    return [
        NewEntry(daily, "time:time", id=f"{name}{number}", spread=spread)
        for name, spread in (("fixed", 0), ("movable", 3))
        for number in range(30)
    ]


def test_a_store_has_the_same_load_profile_as_memory(client):
    fake = FakeScheduler()
    due = fake.now + timedelta(hours=1)
    given = [
        *crowd(due),
        NewEntry("*/7 * * * 1-5", "time:time", id="tick", tz="Asia/Tokyo", jitter=30),
    ]
    profiles = []
    for handle in (client, fake):
        handle.add_many(given)
        profiles.append(service_of(handle).execute(operations.load_profile, service_of(fake).now()))
    assert len({*profiles}) == 1
    assert any(profiles[0])
    [peak, *_] = client.forecast(due, due + timedelta(seconds=1), 1).peaks
    assert {(0, 30), (3, 30)} <= {(share.spread, share.count) for share in peak.schedules}


def test_two_replicas_run_each_once_and_none_before_its_place(store, client):
    with store.scheduler(), store.scheduler():
        now = datetime.now(UTC).replace(microsecond=0)
        given = crowd(now + timedelta(seconds=3))
        client.add_many(given)
        wait_for(lambda: len(client.history(limit=100)) >= 60, "every run")
    fake = FakeScheduler(now)
    fake.add_many(given)
    places = {run.entry_id: run.started_at for run in fake.advance(10)}
    runs = client.history(limit=100)
    assert sorted(run.entry_id for run in runs) == sorted(places)
    assert [run for run in runs if run.started_at < places[run.entry_id] - timedelta(0, 0.01)] == []
