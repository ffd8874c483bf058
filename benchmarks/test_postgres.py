"""Replicas on PostgreSQL.

The server is on the same machine, with `initdb`'s settings, and holds a million entries that are
not due. One, two or four replicas boot together on it, each with one worker. They idle, and then
share 10,000 runs a second, ten in each millisecond, for 12 s. All share the machine's cores with
the server, so the figures show how the work divides and what it costs, and no gain in speed.

Memory is the resident size of a supervisor and its store process. Processor time is a share of one
core. Statements are counted by `pg_stat_statements`, and the log is the write-ahead log. Lateness
is that of the worst replica. Every occurrence must run.
"""

import math
import time
from contextlib import ExitStack
from typing import NamedTuple

import psutil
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


class Costs(NamedTuple):
    statements: float
    log: float
    server_seconds: float
    replica_seconds: float


def costs_of_a_second(server, seconds):
    """Over the next so many. Its own queries are outside the processor time that it counts."""

    def counts():
        statements = one(server, "SELECT sum(calls) FROM pg_stat_statements")
        return statements, one(server, "SELECT pg_current_wal_lsn() - '0/0'")

    def times():
        postmaster = psutil.Process(server.process.pid)
        return [
            sum(of_each(processes, lambda process: sum(process.cpu_times()[:4])).values())
            for processes in ([postmaster, *postmaster.children()], titled("wheelcron: "))
        ]

    before, began = (*counts(), *times()), time.monotonic()
    time.sleep(seconds)
    spent, elapsed = times(), time.monotonic() - began
    return Costs(*((b - a) / elapsed for a, b in zip(before, (*counts(), *spent), strict=True)))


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


@pytest.mark.timeout(600)
def test_replicas(figures, scaled, server):
    stored, size, seconds = scaled(LARGE), scaled(10_000, 100), scaled(10)
    with wheelcron.Client(server.url) as client:
        client.add_many(workload.new_entries(workload.dormant(stored)))
    kept = one(server, "SELECT pg_total_relation_size('wheelcron.entries')")
    figures.ours("Disk for each entry", kept / stored, "B")
    found = {}
    for count in (1, 2, 4):
        with ExitStack() as stack:
            replicas = boot_together(server, count, stack)
            memory = resident_bytes() / count
            if count == 1:
                settle(server)
            idle = costs_of_a_second(server, scaled(4))
            start = math.ceil(time.time()) + scaled(2)
            replicas[0].add_many(workload.evenly_every_second(size, start, seconds + 2, stored))
            sleep_to(start + 1.5)
            busy = costs_of_a_second(server, seconds)
            stats = stats_after(replicas, size * (seconds + 2))
        runs = [each.ok for each in stats]
        for measure, value, unit in (
            ("The busiest replica's share of the runs", 100 * max(runs) / sum(runs), "%"),
            ("Memory of each replica", memory, "B"),
            ("Idle: statements a second", idle.statements, ""),
            ("Idle: the server's processor time", 100 * idle.server_seconds, "%"),
            ("Busy: statements a second", busy.statements, ""),
            ("Busy: the server's processor time", 100 * busy.server_seconds, "%"),
            ("Busy: each replica's processor time", 100 * busy.replica_seconds / count, "%"),
            ("Busy: log written for each run", busy.log / size, "B"),
            ("Busy: lateness, p99", max(each.lateness.p99 for each in stats), "s"),
        ):
            found.setdefault(measure, []).append((f"{measure}, with {count}", value, unit))
    for rows in found.values():
        for row in rows:
            figures.ours(*row)


def settle(server):
    """Finishes the work that follows a million adds, which is no cost of being idle."""
    wait_for(lambda: not server.sql("SELECT 1 FROM wheelcron.changes LIMIT 1"), timeout=120)
    server.sql("VACUUM ANALYZE")
    server.sql("CHECKPOINT")


def stats_after(replicas, runs):
    wait_for(lambda: sum(each.stats().ok for each in replicas) >= runs, "every run", timeout=120)
    stats = [replica.stats() for replica in replicas]
    assert sum(each.ok for each in stats) == runs
    return stats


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
    return replicas


def resident_bytes():
    processes = titled("wheelcron: supervisor") | titled("wheelcron: store")
    return sum(of_each(processes, lambda process: process.memory_info().rss).values())
