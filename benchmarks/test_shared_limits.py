"""Limits across replicas.

Three replicas, with two workers each, share a store or a Redis on the same machine. Under
`rate=(1000, 1)`, 5,000 runs fall due at once, on one replica or on all three. The share used is one
second over the mean time from a start to the thousandth after it. Under `limit=1`, 300 runs of
10 ms are spread over the three, and a hand-over is a gap between runs on different replicas. All
times are those that the workers recorded.

For the last rows, a lone replica on SQLite runs one entry for each of 100,000 tenants, all due at
once. Each has a limit and a rate, and so needs an allotment; the peer is the same with neither.
"""

import time
from bisect import bisect_left
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import partial
from itertools import count, islice, pairwise
from statistics import fmean

import jobs
import pytest
from support.postgres import PostgresServer
from support.servers import RedisServer
from support.waiting import wait_for

import wheelcron
from wheelcron._engine.persistence.journal import SHARDS, shard_of
from wheelcron._store.caller.surveys import shards_by_owner


@pytest.fixture(params=["SQLite", "PostgreSQL", "Redis"])
def fleet(request, tmp_path):
    with ExitStack() as stack:
        if request.param == "Redis":
            server = RedisServer(tmp_path)
            stack.callback(server.stop)
            server.start()
            settings = {"redis": server.url}
        elif request.param == "PostgreSQL":
            settings = {"store": stack.enter_context(PostgresServer()).url}
        else:
            settings = {"store": f"sqlite:///{tmp_path / 'limits.db'}"}
        yield Fleet(request.param, stack.enter_context(started(3, settings)))


@contextmanager
def started(size, settings):
    with ExitStack() as stack:
        replicas = [stack.enter_context(wheelcron.Scheduler(2, **settings)) for _ in range(size)]
        if "store" in settings:
            wait_for(lambda: are_even(replicas), "the shards to load")
        yield replicas


def are_even(replicas):
    rows = replicas[0]._store.replicas()
    held = [row["status"]["health"]["store"] for row in rows if row["status"]]
    loaded = [each["shards"] - each["loading"] for each in held]
    return len(loaded) == len(replicas) and min(loaded) >= SHARDS // len(replicas)


class Fleet:
    def __init__(self, name, replicas):
        self.name, self.replicas = name, replicas

    def run(self, tenant, settings, size, busy, job, argument):
        """Has `busy` of the replicas make `size` runs. Returns (start, end, replica), in order."""
        runs, first = [], self.replicas[0]
        for number, replica in enumerate(self.replicas):
            if replica is first or self.name == "Redis":
                replica.set_tenant(tenant, **settings)
            replica.subscribe(partial(note, runs, tenant, number))
        ids = (f"{tenant}:{number}" for number in count())
        if self.name != "Redis":
            shares = [*first._store.connections.use(shards_by_owner).values()]
            shards = {shard for share in shares[:busy] for shard in share}
            ids = (id for id in ids if shard_of(id.encode()) in shards)
        due = datetime.fromtimestamp(time.time() + 0.5 + size / 5000, UTC)
        new = partial(wheelcron.NewEntry, due, job, args=(argument,), tenant=tenant, singleton=True)
        entries = [new(id=id) for id in islice(ids, size)]
        for replica in self.replicas[: busy if self.name == "Redis" else 1]:
            replica.add_many(entries)
        wait_for(lambda: len(runs) == size, "every run", timeout=60)
        return sorted(runs)


def note(runs, tenant, replica, run):
    if run.tenant == tenant and run.outcome == "ok":
        runs.append((run.started_at.timestamp(), run.finished_at.timestamp(), replica))


def test_three_replicas(figures, scaled, fleet):
    most = scaled(1000, 10)
    window = 1 if most == 1000 else 0.2
    for busy, where in ((1, "on one replica"), (3, "spread")):
        runs = fleet.run(where, {"rate": (most, window)}, 5 * most, busy, jobs.nothing, 0)
        starts = [start for start, _, _ in runs]
        fullest = max(bisect_left(starts, at + window) - place for place, at in enumerate(starts))
        used = window / fmean(b - a for a, b in zip(starts, starts[most:], strict=False))
        figures.ours(f"{fleet.name}: most starts in a second, {where}", fullest, "", at_most=most)
        figures.ours(f"{fleet.name}: rate used, {where}", 100 * used, "%", at_least=90)
        assert fullest <= most
    runs = fleet.run("single", {"limit": 1}, scaled(300, 12), 3, time.sleep, 0.01)
    gaps = [(start - end, one != other) for (_, end, one), (start, _, other) in pairwise(runs)]
    overlaps = sum(gap < 0 for gap, _ in gaps)
    hand_overs = [gap for gap, has_moved in gaps if has_moved] or [0]
    figures.ours(f"{fleet.name}: overlaps under `limit=1`", overlaps, "", at_most=0)
    figures.ours(f"{fleet.name}: longest gap under `limit=1`", max(gaps)[0], "s", at_most=0.05)
    figures.ours(f"{fleet.name}: mean hand-over", fmean(hand_overs), "s")
    assert not overlaps


def burst_seconds(url, size, **defaults):
    with started(1, {"store": url}) as [scheduler]:
        if defaults:
            scheduler.set_tenant_defaults(**defaults)
        due = time.time() + 0.5 + size / 25_000
        new = partial(wheelcron.NewEntry, datetime.fromtimestamp(due, UTC), jobs.nothing, args=(0,))
        scheduler.add_many(new(id=str(number), tenant=f"t{number}") for number in range(size))
        ended = []
        scheduler.subscribe(lambda run: ended.append(run.finished_at))
        wait_for(lambda: len(ended) == size, "every run", timeout=120)
        return max(ended).timestamp() - due


def test_a_lone_replica_with_many_tenants(figures, scaled, tmp_path):
    size, measure = scaled(100_000, 100), "A burst of 100,000 tenants with limits"
    limited = burst_seconds(f"sqlite:///{tmp_path / 'limited.db'}", size, limit=5, rate=(100, 60))
    figures.ours(measure, limited, "s")
    figures.peer(measure, "With none", burst_seconds(f"sqlite:///{tmp_path / 'free.db'}", size))
