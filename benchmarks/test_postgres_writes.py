"""Writing to PostgreSQL.

The server is on the same machine, with `initdb`'s settings, so `fsync` is on. A bare commit is
psycopg's prepared `INSERT` of an id and a text into a table with one index; it takes turns with
`add`, 100 at a time. Bare `COPY` sends bytes that were made beforehand: the same rows, in the same
order, into a copy of `entries` with its indexes. It is the most that `add_many` could reach.

The steady load is 10,000 entries that each run every second, ten in each millisecond, on two
workers. "Commit to start" is from the return of a `Client`'s `add` of an entry that is due now,
until the job starts on a replica. The burst is that of the section on bursts, with two workers.
"""

import asyncio
import math
import random
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from statistics import median

import jobs
import pytest
import workload
from support.postgres import PostgresServer
from support.waiting import wait_for
from timing import all_ok, p99, sleep_to, sleep_until, with_lead

import wheelcron
from wheelcron._engine.persistence.journal import SHARDS

CALLERS, TURN = 32, 100


@pytest.fixture(scope="module")
def cluster():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def server(cluster):
    yield cluster
    cluster.sql("DROP SCHEMA IF EXISTS wheelcron CASCADE")
    cluster.sql("CHECKPOINT")


def add(client, row):
    schedule, zone, id, tenant, number = row
    return client.add(schedule, jobs.nothing, args=(number,), id=id, tz=zone, tenant=tenant)


def seconds_for(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def test_single_adds(figures, scaled, server):
    rows = workload.mixed(scaled(10_000, TURN))
    with wheelcron.Client(server.url) as client, server.connect(autocommit=True) as bare:
        bare.execute("CREATE TABLE wheelcron.bare (id text PRIMARY KEY, body text)")

        def add_each(some):
            for row in some:
                add(client, row)

        def commit_each(some):
            for schedule, _, id, _, _ in some:
                bare.execute("INSERT INTO wheelcron.bare VALUES (%s, %s)", (id, schedule))

        ours = theirs = 0
        for first in range(0, len(rows), TURN):
            ours += seconds_for(add_each, rows[first : first + TURN])
            theirs += seconds_for(commit_each, rows[first : first + TURN])
        assert client.count() == len(rows)
    figures.ours("`add`, from one thread", len(rows) / ours, "/s")
    figures.peer("`add`, from one thread", "bare commits", len(rows) / theirs, times=0.7)


def test_adds_from_threads(figures, scaled, server):
    rows = workload.mixed(scaled(16_000, CALLERS))
    with wheelcron.Client(server.url) as client, ThreadPoolExecutor(CALLERS) as threads:

        def add_share(first):
            for row in rows[first::CALLERS]:
                add(client, row)

        seconds = seconds_for(lambda: list(threads.map(add_share, range(CALLERS))))
        assert client.count() == len(rows)
    figures.ours(f"`add`, from {CALLERS} threads", len(rows) / seconds, "/s", at_least=5000)


def test_adds_from_tasks(figures, scaled, server):
    rows = workload.mixed(scaled(16_000, CALLERS))

    async def add_share(client, first):
        for row in rows[first::CALLERS]:
            await add(client, row)

    async def measure():
        async with wheelcron.AsyncClient(server.url) as client:
            began = time.perf_counter()
            await asyncio.gather(*(add_share(client, first) for first in range(CALLERS)))
            seconds = time.perf_counter() - began
            assert await client.count() == len(rows)
        return len(rows) / seconds

    figures.ours(f"`add`, from {CALLERS} tasks", asyncio.run(measure()), "/s", at_least=5000)


def test_add_many(figures, scaled, server):
    rows = workload.dormant(scaled(workload.SIZES[-1]))
    with wheelcron.Client(server.url) as client:
        ours = seconds_for(client.add_many, workload.new_entries(rows))
    with server.connect(autocommit=True) as bare, bare.cursor() as cursor:
        bare.execute("CREATE TABLE wheelcron.bare (LIKE wheelcron.entries INCLUDING ALL)")
        in_order = "SELECT * FROM wheelcron.entries ORDER BY id"
        with cursor.copy(f"COPY ({in_order}) TO STDOUT (FORMAT BINARY)") as copy:
            data = b"".join(copy)
        bare.execute("CHECKPOINT")
        began = time.perf_counter()
        with cursor.copy("COPY wheelcron.bare FROM STDIN (FORMAT BINARY)") as copy:
            copy.write(data)
        theirs = time.perf_counter() - began
        assert cursor.rowcount == len(rows)
    figures.ours("`add_many` of a million", len(rows) / ours, "/s", at_least=200_000)
    figures.peer("`add_many` of a million", "bare `COPY`", len(rows) / theirs)


def is_settled(scheduler, server):
    """Whether every shard is loaded, and every edit applied."""
    held = [
        row["status"]["health"]["store"] for row in scheduler._store.replicas() if row["status"]
    ]
    is_loaded = [each["shards"] - each["loading"] for each in held] == [SHARDS]
    return is_loaded and not server.sql("SELECT 1 FROM wheelcron.changes LIMIT 1")


def commit_to_start(server, seconds):
    """Adds about 40 entries a second, for this long. Gives each one's wait."""
    committed, until, chance = {}, time.time() + seconds, random.Random(0)
    with wheelcron.Client(server.url) as client:
        while time.time() < until:
            id = f"now:{len(committed)}"
            client.add(datetime.now(UTC), jobs.nothing, args=(0,), id=id, tenant="now")
            committed[id] = time.time()
            time.sleep(chance.uniform(0.01, 0.04))
        time.sleep(1)  # reading history is work too

        def runs():
            return client.history(tenant="now", limit=len(committed))

        wait_for(lambda: len(runs()) == len(committed), "every run")
        return [run.started_at.timestamp() - committed[run.entry_id] for run in runs()]


def test_steady_load(figures, scaled, server):
    size, seconds = scaled(10_000), scaled(20, 2)
    with wheelcron.Scheduler(2, store=server.url) as scheduler:
        wait_for(lambda: is_settled(scheduler, server), "the shards to load")
        start = math.ceil(time.time()) + scaled(2)
        first, last = (datetime.fromtimestamp(at, UTC) for at in (start, start + seconds - 0.001))
        # Being held up for a second must show as lateness, not as skipped or missed runs.
        options = {"end": last, "overlap": "queue", "misfire": "all"}
        scheduler.add_many(
            wheelcron.NewEntry(
                "@every 1s", jobs.nothing, args=(number,), id=id, tenant=tenant,
                start=first + timedelta(milliseconds=number % 1000), **options,
            )
            for _, _, id, tenant, number in workload.every_second(size)
        )  # fmt: skip
        sleep_to(start)
        waits = commit_to_start(server, seconds)
        lateness = all_ok(scheduler, size * seconds + len(waits)).lateness
    figures.ours("Lateness at 10,000 runs a second, p50", lateness.p50, "s")
    figures.ours("Lateness at 10,000 runs a second, p99", lateness.p99, "s", at_most=0.01)
    figures.ours("Commit to start at that rate, p50", median(waits), "s")
    figures.ours("Commit to start at that rate, p99", p99(waits), "s", at_most=0.02)


def test_burst(figures, scaled, server):
    size = scaled(workload.SIZES[1])

    def attempt(due, store):
        server.sql("DROP SCHEMA IF EXISTS wheelcron CASCADE")
        with wheelcron.Scheduler(2, store=store) as scheduler:
            scheduler.add_many(workload.new_entries(workload.burst(size, due)))
            if store:
                wait_for(lambda: is_settled(scheduler, server), "the entries to load")
            if not sleep_until(due):
                return None
            time.sleep(size * 1e-5)  # with a store, asking for stats is work too
            return all_ok(scheduler, size).lateness.max

    plain = with_lead(size * 8e-6, lambda due: attempt(due, None))
    stored = with_lead(2 + size * 3e-5, lambda due: attempt(due, server.url))
    figures.ours("The last job of a burst of 100,000 starts", stored, "s", at_most=3 * plain)
    figures.peer("The last job of a burst of 100,000 starts", "no store", plain)
