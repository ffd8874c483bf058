"""Calendars.

100,000 entries in 20 zones share a calendar with Bavaria's holidays. Each is due every day at a
time of its own, and rolls forward. The change closes the next four days, which moves every entry.
It is timed from the call until the entry that was added last has moved: with a store, until the
replica has stored that. Meanwhile an entry with no calendar is due every 10 ms, and the last rows
are its latest start.
"""

import time
from datetime import UTC, datetime, timedelta

import jobs
import pytest
import workload
from support.waiting import wait_for

import wheelcron
from wheelcron._api.handle import service_of
from wheelcron._engine.persistence.journal import SHARDS, shard_of
from wheelcron._model.rows import Progress
from wheelcron._store.caller.reading import recent_progress

SIZE = 100_000


def has_moved(scheduler, id, past):
    """A reader of a store works the new time out by itself, so this asks what the replica wrote."""
    if not (store := service_of(scheduler).store):
        return scheduler.entry(id).next > past

    def stored_dues(database):
        recent = recent_progress(database, id.encode()).values()
        sql = "SELECT due FROM @progress WHERE shard = ? AND id = ?"
        folded = database.main.query(sql, shard_of(id.encode()), id)
        return [Progress._make(each).due for each in recent] + [due for (due,) in folded]

    return max(store.read(stored_dues), default=0) > past.timestamp() * 1000


@pytest.mark.parametrize("where", ["in memory", "on SQLite"])
def test_a_change(figures, scaled, tmp_path, where):
    store = f"sqlite:///{tmp_path}/schedules.db" if where == "on SQLite" else None
    rows, now = workload.dormant(scaled(SIZE)), datetime.now(UTC)
    near = [(now + timedelta(days)).date() for days in range(-1, 5)]
    # A replica loads shard by shard, so its last entry is among those of the last shard.
    ids = [id for _, _, id, _, _ in rows]
    last = [ids[-1], *[id for id in ids if store and shard_of(id.encode()) == SHARDS - 1][-1:]]
    scheduler = wheelcron.Scheduler(1, store=store)
    scheduler.set_calendar("de", holidays="DE-BY", open=near)
    scheduler.add_many(workload.new_entries(rows, calendar="de", roll="forward"))
    with scheduler:
        scheduler.add(
            timedelta(milliseconds=10), jobs.tell_time, args=(0,), id="tick", overlap="allow"
        )
        wait_for(lambda: is_loaded(scheduler) and scheduler.stats().ok > 100, "steady firing")
        called, began = datetime.now(UTC), time.perf_counter()
        scheduler.set_calendar("de", holidays="DE-BY", closed=near)
        while not all(has_moved(scheduler, id, now + timedelta(days=2)) for id in last):
            time.sleep(0.005)
        took, ended = time.perf_counter() - began, datetime.now(UTC)
        wait_for(lambda: scheduler.history("tick", limit=1)[0].scheduled_at > ended, "a later run")
        ticks = [
            run for run in scheduler.history("tick", limit=10_000) if run.finished_at >= called
        ]
    assert {run.outcome for run in ticks} == {"ok"}
    late = max((run.started_at - run.scheduled_at).total_seconds() for run in ticks)
    figures.ours(f"Changing a calendar of 100,000 entries, {where}", took, "s", at_most=1)
    figures.ours(f"The latest start of another entry meanwhile, {where}", late, "s")


def is_loaded(scheduler):
    store = service_of(scheduler).status().get("store")
    return not store or (store["shards"] == SHARDS and not store["loading"])
