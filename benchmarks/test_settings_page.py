"""A settings page on PostgreSQL.

One `Client` makes each call 300 times, at places spread over the whole store, and the figure is the
median. The store holds the mixed workload and one more tenant with a twentieth as many entries, of
which one in ten is paused. Every entry has a last run with a result. History has a run for every
fifth entry and for each of the large tenant's, in random order, and one in ten of those failed. The
51 runs of each small tenant that is asked for lie scattered among them. A replica runs the entries
meanwhile. The server is on the same machine, with `fsync` on, so an `update` includes its commit.
"""

import random
import statistics
import time
from itertools import islice

import jobs
import pytest
import workload
from store import history_rig
from support.postgres import PostgresServer
from support.waiting import wait_for
from test_postgres import are_loaded

import wheelcron
from wheelcron._engine.persistence.news import pack_run
from wheelcron._model.outcomes import Outcome
from wheelcron._model.paging import cursor_at

PAGE = 50
RUN_GAP = 2500  # µs, so 400 runs a second


def add_entries(client, server, size):
    """Gives the id and tenant of each entry of the mixed workload, and of the large tenant."""
    rows = workload.mixed(size)
    ids = client.add_many(workload.new_entries(rows, keep_result=True))
    large = client.add_many(
        wheelcron.NewEntry("@daily", jobs.nothing, id=f"{id}+", tenant="large") for id in ids[::20]
    )
    server.sql("UPDATE wheelcron.entries SET paused = 1 WHERE id = ANY(%s)", large[::10])
    server.sql("TRUNCATE wheelcron.changes")  # as if a replica had applied them long ago
    return [(id, tenant) for _, _, id, tenant, _ in rows], [(id, "large") for id in large]


def add_last_runs(server, tenants):
    ended = history_rig.BEGAN - 3600 * 10**6
    runs = [pack_run(history_rig.row("", ended, name, text='{"sent":12}')) for name in tenants]
    server.sql(
        "INSERT INTO wheelcron.progress"
        " (shard, id, since, due, prev, ended, runs, last_run, last_success)"
        " SELECT shard, id, since, due, %s, 0, '', run, %s FROM wheelcron.entries"
        " JOIN unnest(%b::text[], %b::bytea[]) AS last (tenant, run) USING (tenant)",
        *(ended // 1000, ended, tenants, runs),
    )


def add_history(client, owners):
    codes = [Outcome.OK.code] * 9 + [Outcome.ERROR.code]
    first = history_rig.BEGAN - len(owners) * RUN_GAP
    runs = (
        history_rig.row(id, first + number * RUN_GAP, tenant, codes[number % 10])
        for number, (id, tenant) in enumerate(owners)
    )
    while some := [*islice(runs, 50_000)]:
        client._store.read(lambda database, some=some: history_rig.append(database, some))
        client._store.read(history_rig.fold)
    client._store.read(history_rig.join)


def fill(client, server, size, chance):
    """Gives the ids, and the small tenants that have a page of history."""
    mixed, large = add_entries(client, server, size)
    busy = chance.sample(mixed, min(size // 100, 100))
    owners = mixed[::5] + large + busy * (PAGE + 1)
    chance.shuffle(owners)
    add_history(client, owners)  # first, or its fold would write last runs one by one
    add_last_runs(server, sorted({tenant for _, tenant in mixed + large}))
    server.sql("VACUUM ANALYZE")  # as in a store that is in use
    return [id for id, _ in mixed], [tenant for _, tenant in busy]


def median_seconds(call, places):
    times = []
    for place in places:
        began = time.perf_counter()
        call(place)
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def history_cursors(client, count):
    cursors, page = [None], client.history(tenant="large", limit=PAGE)
    while page.cursor and len(cursors) < count:
        cursors.append(page.cursor)
        page = client.history(tenant="large", limit=PAGE, before=page.cursor)
    return cursors


def calls_of(client, ids, busy, chance, count):
    """Each measure's call, and what to call it with."""

    def page(**filters):
        return lambda id: client.entries(
            order="id", limit=PAGE, after=cursor_at("entries()", id), **filters
        )

    anywhere = chance.choices(ids, k=count)
    return {
        "A page of 50 entries": (page(), anywhere),
        "A page of one tenant's entries": (page(tenant="large"), anywhere),
        "A page of paused entries": (page(paused=True), anywhere),
        "An `update`": (lambda id: client.update(id, schedule="7 7 * * *"), anywhere),
        "A page of a large tenant's history": (
            lambda cursor: client.history(tenant="large", limit=PAGE, before=cursor),
            chance.choices(history_cursors(client, count), k=count),
        ),
        "A page of a small tenant's history": (
            lambda tenant: client.history(tenant=tenant, limit=PAGE),
            chance.choices(busy, k=count),
        ),
    }


@pytest.mark.parametrize("size", workload.SIZES[1:])
def test_calls(figures, scaled, size):
    chance = random.Random(0)
    with PostgresServer() as server, wheelcron.Client(server.url) as client:
        ids, busy = fill(client, server, scaled(size), chance)
        page = client.entries(order="id", limit=PAGE)
        assert [entry.last_run.result for entry in page] == [{"sent": 12}] * PAGE
        assert len(client.history(tenant=busy[0], limit=PAGE)) == PAGE
        with wheelcron.Scheduler(1, store=server.url) as scheduler:
            wait_for(lambda: are_loaded(scheduler, 1), "the shards to load", timeout=120)
            calls = calls_of(client, ids, busy, chance, scaled(300, 3))
            for measure, (call, places) in calls.items():
                figures.ours(measure, median_seconds(call, places), "s", size=size, at_most=0.005)
