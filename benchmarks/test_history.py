"""History on PostgreSQL.

The server is on the same machine, with `initdb`'s settings. Ids are like `t1234:5`, with ten to a
tenant, and disk includes the index.

Past the highest rate, a replica with two workers has 100,000 entries that are each due four times a
second, for 30 s. The rate is that at which successes reach history, and the backlog is of runs that
wait in the journal, at its largest in each half. The fold alone is given the journal of 200,000
entries that run every second, and writes progress, usage, history and its index; that figure is
runs for each second of processor time, the server's included.

For disk and pages, history is filled with made-up runs, of which one in a thousand failed: a week
of a million daily entries, and 100 s of 100,000 that run every second. A page has up to 50 runs,
and its figure is the median for 200 entries, tenants or times.
"""

import math
import random
import statistics
import struct
import time
from collections import defaultdict
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

import psutil
import pytest
import workload
from support.postgres import PostgresServer
from support.waiting import wait_for
from test_postgres import are_loaded, backlog, filed_runs, history_bytes
from timing import sleep_to

import wheelcron
from wheelcron._engine.persistence.journal import shard_of
from wheelcron._model.times import from_us
from wheelcron._store import journal, usage
from wheelcron._store.drivers.address import address_of
from wheelcron._store.history.expiry import expire
from wheelcron._store.history.filing import Filing
from wheelcron._store.history.index import read_nodes
from wheelcron._store.history.joining import Joiner
from wheelcron._store.history.nodes import Node
from wheelcron._store.history.parts import Ring

SECOND, DAY = 10**6, 86_400 * 10**6
PAGE = 50
TIMES = struct.Struct("<5q")  # a record's at, nonce, started, finished and count
ERROR = b"Traceback (most recent call last):\n" + b"  File 'jobs.py', line 1, in send\n" * 9


@pytest.fixture
def server():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def database(server):
    with closing(address_of(server.url, "wheelcron").open(replica=True)) as database:
        yield database


def names(count):
    return [(id, tenant) for _, _, id, tenant, _ in workload.every_second(count)]


def record_end(id, tenant, error=b""):
    sizes = struct.pack("<I3H2B", len(error), len(id), len(tenant), 1, bool(error), 0)
    return sizes + id.encode() + tenant.encode() + error


@contextmanager
def firing(server, size, new_entries, **settings):
    """Gives a scheduler, and the second at which `new_entries(start)` are first due."""
    with wheelcron.Scheduler(2, store=server.url, **settings) as scheduler:
        wait_for(lambda: are_loaded(scheduler, 1), "the shards to load")
        start = math.ceil(time.time() + size / 20_000) + 1
        scheduler.add_many(new_entries(datetime.fromtimestamp(start, UTC)))
        yield scheduler, start
        scheduler.stop(timeout=0)


def filed_successes(server):
    """It leaves out the few that are staged."""
    parts = server.sql(f"SELECT roots FROM wheelcron.history_parts WHERE ring = {Ring.SUCCESSES:d}")
    return sum(Node._make(root).records for (roots,) in parts for root in read_nodes(roots))


def rate_and_backlogs(server, size, schedule, warm_up, seconds):
    """Successes that reach history in a second, and the largest backlog in each half."""

    def new_entries(start):
        rows = [(schedule, *rest) for _, *rest in workload.every_second(size)]
        return workload.new_entries(rows, start=start)

    with firing(server, size, new_entries) as (_, start):
        samples, backlogs = [], []
        for second in range(seconds + 1):
            sleep_to(start + warm_up + second)
            samples.append((time.time(), filed_successes(server)))
            backlogs.append(backlog(server))
    rate = statistics.linear_regression(*zip(*samples, strict=True)).slope
    return rate, {"first": max(backlogs[: seconds // 2]), "second": max(backlogs[seconds // 2 :])}


def measure_sustained_runs(figures, scaled, server):
    """205,000 entries are due every second, for 35 s. Returns the measure's label."""
    measure, size = "Runs sustained, with history keeping up", scaled(205_000)
    rate, backlogs = rate_and_backlogs(server, size, "* * * * * *", scaled(5), scaled(35, 2))
    figures.ours(measure, rate, "/s", at_least=200_000)
    for half, runs in backlogs.items():
        figures.ours(f"Backlog in the {half} half", runs, "")
    return measure


def test_past_the_highest_rate(figures, scaled, server):
    often = timedelta(milliseconds=250)
    rate, backlogs = rate_and_backlogs(server, scaled(100_000), often, scaled(2), scaled(28, 2))
    figures.ours("With 400,000 due a second: runs", rate, "/s")
    for half, runs in backlogs.items():
        figures.ours(f"With 400,000 due a second: backlog in the {half} half", runs, "")


def test_the_fold_alone(figures, scaled, server, database):
    def processor_seconds():
        return time.process_time() + sum(backend.cpu_times()[:2])

    size, seconds, rows = scaled(200_000), scaled(20, 2), defaultdict(list)
    backend = psutil.Process(*database.main.query("SELECT pg_backend_pid()")[0])
    for id, tenant in names(size):
        unfinished = struct.pack("<H", len(tenant)) + tenant.encode() + bytes(40)
        ends = (
            struct.pack("<IH", len(runs), len(id)) + id.encode() + runs
            for runs in (unfinished, b"")
        )
        rows[shard_of(id.encode())].append((*ends, record_end(id, tenant)))
    joiner, spent, began = Joiner(pytest.fail), 0, int(time.time()) * 1000
    for second in range(seconds):
        at = began + second * 1000
        state, written = struct.pack("<4q", began, at + 1000, at, 0), []
        for shard, entries in rows.items():
            for first in range(0, len(entries), 200):
                starts, ends, records = zip(*entries[first : first + 200], strict=True)
                times = range(at * 1000 + first * 600 + shard, (at + 9000) * 1000, 600)
                chunk = b"".join(
                    [
                        TIMES.pack(at, 0, t - 9, t, 1) + r
                        for t, r in zip(times, records, strict=False)
                    ]
                )
                written.append((shard, state + state.join(starts + ends), chunk, ""))
        database.live.insert("journal", written)
        spent -= processor_seconds()
        may_carry = {shard for shard in rows if shard % 60 != second}
        list(journal.fold(database, [*sorted(rows)], pytest.fail, may_carry))
        while joiner.step(database.main):
            pass
        if second == seconds - 1:
            usage.settle_usage(database.main)
        spent += processor_seconds()
    assert filed_runs(server) == size * seconds
    figures.ours("Runs that the fold alone takes", size * seconds / spent, "/s", at_least=200_000)


@pytest.mark.parametrize("shape", ["daily", "every second"])
def test_disk_and_pages(figures, scaled, server, database, shape):
    size, period, rounds = (10**6, DAY, 7) if shape == "daily" else (100_000, SECOND, 100)
    chance, entries, rounds = random.Random(0), names(scaled(size)), scaled(rounds, 2)
    chance.shuffle(entries)
    ends = [record_end(*each, ERROR * (n % 1000 == 0)) for n, each in enumerate(entries)]
    began, step = int(time.time()) * SECOND - rounds * period, period // len(ends)
    jitters = [chance.randrange(step) for _ in range(1009)]
    lengths = [int(chance.lognormvariate(11, 1)) for _ in range(1013)]  # about 60 ms
    joiner, main, lot = Joiner(pytest.fail), database.main, 8500 if shape == "daily" else len(ends)
    for turn in range(rounds):
        for first in range(0, len(ends), lot):
            records = []
            for n, end in enumerate(ends[first : first + lot], first):
                now = began + turn * period + n * step + jitters[n % 1009]
                started = now - lengths[n % 1013]
                records.append(TIMES.pack(started // SECOND * 1000, 0, started, now, 1) + end)
            with main.writing():
                Filing([b"".join(records)], pytest.fail).write(main)
            for ring in Ring:
                expire(main, ring, now - 7 * DAY, 7 * DAY, pytest.fail)
            while joiner.step(main):
                pass
    assert filed_runs(server) == len(ends) * rounds
    disk = history_bytes(server) / filed_runs(server)
    figures.ours(f"Disk for a run, {shape}", disk, "B", at_most=40)
    queries = {
        "one entry's runs": lambda id, _tenant, _time: {"id": id},
        "one tenant's runs": lambda _id, tenant, _time: {"tenant": tenant},
        "one tenant's runs, at any depth": lambda _, tenant, at: {"tenant": tenant, "until": at},
        "failures, at any depth": lambda _id, _tenant, at: {"outcome": "error", "until": at},
        "all runs, at any depth": lambda _id, _tenant, at: {"until": at},
    }
    with wheelcron.Client(server.url) as client:
        for what, filters in queries.items():
            times = []
            for id, tenant in chance.choices(entries, k=scaled(200, 3)):
                given = filters(id, tenant, from_us(chance.randrange(began + period, now)))
                start = time.perf_counter()
                assert client.history(**given, limit=PAGE)
                times.append(time.perf_counter() - start)
            figures.ours(f"A page of {what}, {shape}", statistics.median(times), "s", at_most=0.005)
