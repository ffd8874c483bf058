"""The SQLite store.

Each `add` is a commit that is synced to the disk, here and in APScheduler's SQLAlchemy store on
SQLite. APScheduler is paused, which is its best case: no thread wakes to look at each new job. The
restart is of a store with a million entries that have each been loaded once. It counts from making
the `Scheduler` until every shard has fired an entry that was overdue, and its peer is APScheduler
adding and starting a tenth as many in memory. The burst is that of the section on bursts, with two
workers; each run is written to the store before it starts, and again with its outcome. "Folded" is
when its history and progress have moved on from the journal to their tables.
"""

import time
from datetime import UTC, datetime
from itertools import count

import jobs
import processes
import workload
from peers import apscheduler3
from support.waiting import wait_for
from timing import all_ok, sleep_until, with_lead

import wheelcron
from wheelcron._engine.persistence.journal import SHARDS, shard_of

SMALL, MEDIUM, LARGE = workload.SIZES


def is_settled(scheduler):
    """Whether every edit has been applied, and the journal folded."""

    def look(database):
        return not (
            database.main.query("SELECT 1 FROM @changes LIMIT 1")
            or database.live.query("SELECT 1 FROM @journal LIMIT 1")
        )

    return scheduler._store.read(look)


def test_single_adds(figures, scaled, tmp_path):
    rows = workload.mixed(scaled(3000, 10))
    with wheelcron.Client(f"sqlite:///{tmp_path}/ours.db") as client:
        began = time.perf_counter()
        for schedule, zone, id, tenant, number in rows:
            client.add(schedule, jobs.nothing, args=(number,), id=id, tz=zone, tenant=tenant)
        ours = len(rows) / (time.perf_counter() - began)
        assert client.stats().entries == len(rows)
    theirs = processes.apart(apscheduler3.stored_adds, rows, f"sqlite:///{tmp_path}/theirs.db")
    figures.ours("Durable `add`", ours, "/s")
    figures.peer("Durable `add`", apscheduler3.NAME, theirs, times=4)
    figures.peer("Durable `add_many` of a million", "APScheduler's `add_job`", theirs, times=200)


def test_bulk_add_and_restart(figures, scaled, tmp_path):
    url, rows = f"sqlite:///{tmp_path}/ours.db", workload.dormant(scaled(LARGE))
    with wheelcron.Client(url) as client:
        began = time.perf_counter()
        client.add_many(workload.new_entries(rows))
        rate = len(rows) / (time.perf_counter() - began)
        figures.ours("Durable `add_many` of a million", rate, "/s")
        with wheelcron.Scheduler(2, store=url) as scheduler:
            wait_for(lambda: is_settled(scheduler), "the first load", timeout=120)
        overdue = {}
        for id in (f"overdue:{number}" for number in count()):
            overdue[shard_of(id.encode())] = id
            if len(overdue) == SHARDS:
                break
        now = datetime.now(UTC)
        client.add_many(
            wheelcron.NewEntry(now, jobs.nothing, args=(0,), id=id) for id in overdue.values()
        )

    runs, began = [], time.time()
    scheduler = wheelcron.Scheduler(2, store=url)
    scheduler.subscribe(runs.append)
    with scheduler:
        wait_for(lambda: len(runs) == SHARDS, "every shard to fire", timeout=120)
        assert all_ok(scheduler, SHARDS).entries == len(rows)
    measure = "Restart with a million entries, until overdue runs start"
    figures.ours(measure, max(run.started_at.timestamp() for run in runs) - began, "s")
    theirs = processes.apart(apscheduler3.hold, rows[: scaled(MEDIUM)], workload.mixed(1, LARGE))
    figures.peer(measure, "APScheduler, 100,000 in memory", theirs[0], times=1)


def test_burst(figures, scaled, tmp_path):
    size = scaled(MEDIUM)

    def attempt(due, store):
        with wheelcron.Scheduler(2, store=store, namespace=f"at{due}") as scheduler:
            scheduler.add_many(workload.new_entries(workload.burst(size, due)))
            if store:
                wait_for(lambda: is_settled(scheduler), "the entries to load")
            if not sleep_until(due):
                return None
            time.sleep(size * 1e-5)  # with a store, asking for stats is work too
            last = all_ok(scheduler, size).lateness.max
            if store:
                wait_for(lambda: is_settled(scheduler), "the fold", timeout=120)
            folded = time.time() - due
            assert len(scheduler.history(limit=1000)) == min(size, 1000)
            return last, folded

    plain, _ = with_lead(size * 8e-6, lambda due: attempt(due, None))
    url = f"sqlite:///{tmp_path}/ours.db"
    stored, folded = with_lead(2 + size * 3e-5, lambda due: attempt(due, url))
    figures.ours("The last job of a burst of 100,000 starts", stored, "s", at_most=4 * plain)
    figures.peer("The last job of a burst of 100,000 starts", "no store", plain)
    figures.ours("That burst is folded", folded, "s")
