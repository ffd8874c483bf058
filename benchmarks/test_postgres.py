"""The PostgreSQL store.

The server is on the same machine, with `initdb`'s settings, so `fsync` is on. For the sustained
rate, one replica with two workers fires 32,000 entries every second, with history on. The rate is
that at which runs reach history, over 15 seconds, and every occurrence
must run. The backlog is of records that wait in the journal, at its largest in each half.
Statements are counted by `pg_stat_statements`,
and bytes written are those of the write-ahead log. The peers' rates are as their authors published
them, on other hardware.

Memory is the resident size of a replica's supervisor and store process, for replicas that boot
together on a million entries. An idle replica has none due.
"""

import math
import time
from contextlib import ExitStack
from datetime import UTC, datetime

import jobs
import pytest
import workload
from support.postgres import PostgresServer
from support.processes import of_each, titled
from support.waiting import wait_for
from timing import sleep_to

import wheelcron
from wheelcron._engine.ledger import select
from wheelcron._engine.persistence.journal import SHARDS
from wheelcron._model.history_query import EVERY_OUTCOME
from wheelcron._store.history import blocks
from wheelcron._store.history.index import read_nodes
from wheelcron._store.history.nodes import Node
from wheelcron._store.history.parts import HISTORY_TABLES

LARGE = workload.SIZES[-1]


@pytest.fixture
def server():
    with PostgresServer(shared_preload_libraries="pg_stat_statements") as server:
        server.sql("CREATE EXTENSION pg_stat_statements")
        yield server


def one(server, sql):
    return float(server.sql(sql)[0][0])


def statements(server):
    return one(server, "SELECT sum(calls) FROM pg_stat_statements")


def counters(server):
    """Seconds, statements, bytes of log, and runs in history."""
    log = one(server, "SELECT pg_current_wal_lsn() - '0/0'")
    return (
        time.time(),
        statements(server),
        log,
        filed_runs(server),
    )


def filed_runs(server):
    """Those in history, with none counted twice or missed as it moves from block to leaf."""
    sql = (
        "SELECT roots, NULL FROM wheelcron.history_parts"
        " UNION ALL SELECT NULL, body FROM wheelcron.history_staged"
    )
    count = 0
    for roots, block in server.sql(sql):
        count += sum(Node._make(root).records for root in read_nodes(roots or b""))
        count += select(blocks.unpack(block), EVERY_OUTCOME)[1] if block else 0
    return count


def history_bytes(server):
    sizes = (f"pg_total_relation_size('wheelcron.{table}')" for table in HISTORY_TABLES)
    return one(server, f"SELECT {' + '.join(sizes)}")


def backlog(server):
    """In runs, by the size of those in one row, since to read them all would be a load itself."""
    unfolded = "FROM wheelcron.journal WHERE carried = 0 AND length(records) > 0"
    sql = f"SELECT records, (SELECT sum(length(records)) {unfolded}) {unfolded} LIMIT 1"
    return sum(
        round(size * select(row, EVERY_OUTCOME)[1] / len(row)) for row, size in server.sql(sql)
    )


def test_sustained_runs(figures, scaled, server):
    size, seconds = scaled(32_000), scaled(15, 2)
    with wheelcron.Scheduler(2, store=server.url) as scheduler:
        wait_for(lambda: are_loaded(scheduler, 1), "the shards to load")
        start = math.ceil(time.time()) + scaled(2)
        first, last = (datetime.fromtimestamp(at, UTC) for at in (start, start + seconds + 2))
        rows = workload.every_second(size)
        scheduler.add_many(workload.new_entries(rows, start=first, end=last))
        samples, backlogs = [], []
        for second in range(seconds + 1):
            sleep_to(start + 2.8 + second)
            if second in (0, seconds):
                samples.append(counters(server))
            backlogs.append(backlog(server))
        wait_for(lambda: not scheduler.stats().entries and not backlog(server), "every record")
        stats = scheduler.stats()
    assert counters(server)[3] >= stats.ok > 0
    elapsed, calls, log, runs = (after - before for before, after in zip(*samples, strict=True))
    measure = "Runs sustained, with history"
    figures.ours(measure, runs / elapsed, "/s", at_least=30_000)
    figures.peer(measure, "Oban, published", 16_700)
    figures.peer(measure, "db-scheduler, published", 11_800)
    figures.ours("Occurrences that did not run", size * (seconds + 3) - stats.ok, "", at_most=0)
    figures.ours("Backlog in the first half", max(backlogs[: seconds // 2]), "")
    figures.ours("Backlog in the second half", max(backlogs[seconds // 2 :]), "")
    figures.ours("Lateness at that rate, p99", stats.lateness.p99, "s")
    figures.ours("Statements for each run", calls / max(runs, 1), "")
    figures.ours("Log written for each run", log / max(runs, 1), "B")
    figures.ours("Disk for each run in history", history_bytes(server) / stats.ok, "B")


def test_single_adds(figures, scaled, server):
    rows = workload.mixed(scaled(1000, 10))
    with wheelcron.Client(server.url) as client:
        began = time.perf_counter()
        for schedule, zone, id, tenant, number in rows:
            client.add(schedule, jobs.nothing, args=(number,), id=id, tz=zone, tenant=tenant)
        figures.ours("Durable `add`", len(rows) / (time.perf_counter() - began), "/s")
        assert client.stats().entries == len(rows)


def test_a_million_entries(figures, scaled, server):
    rows = workload.dormant(scaled(LARGE))
    with wheelcron.Client(server.url) as client:
        began = time.perf_counter()
        client.add_many(workload.new_entries(rows))
        rate = len(rows) / (time.perf_counter() - began)
    figures.ours("Durable `add_many` of a million", rate, "/s")
    kept = one(server, "SELECT pg_total_relation_size('wheelcron.entries')")
    figures.ours("Disk for each entry", kept / len(rows), "B")
    for count in (1, 2, 4):
        with ExitStack() as stack:
            began = time.perf_counter()
            boot_together(server, count, stack)
            if count == 1:
                figures.ours("One replica loads a million", time.perf_counter() - began, "s")
                wait_for(lambda: not server.sql("SELECT 1 FROM wheelcron.changes"), timeout=120)
                before, seconds = statements(server), scaled(2)
                time.sleep(seconds)
                figures.ours(
                    "Statements a second when idle", (statements(server) - before) / seconds, ""
                )
            figures.ours(f"Memory of each replica, of {count}", resident_bytes() / count, "B")


def holdings(scheduler):
    alive = [row["status"] for row in scheduler._store.replicas() if row["alive"]]
    return [status["health"]["store"] for status in alive if status]


def are_loaded(scheduler, count):
    shares = [held["shards"] - held["loading"] for held in holdings(scheduler)]
    return shares == [SHARDS // count] * count


def boot_together(server, count, stack):
    """No shard can be taken until all have joined, as when a fleet starts at one moment."""
    server.sql("UPDATE wheelcron.shards SET owner = -1")
    replicas = [stack.enter_context(wheelcron.Scheduler(1, store=server.url)) for _ in range(count)]
    wait_for(lambda: len(holdings(replicas[0])) == count, "the replicas to join")
    server.sql("UPDATE wheelcron.shards SET owner = 0")
    wait_for(lambda: are_loaded(replicas[0], count), "the shards to load", timeout=120)


def resident_bytes():
    processes = titled("wheelcron: supervisor") | titled("wheelcron: store")
    return sum(of_each(processes, lambda process: process.memory_info().rss).values())
