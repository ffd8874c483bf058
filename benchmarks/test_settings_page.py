"""A settings page on PostgreSQL.

One `Client` makes each call 300 times, at places spread over the whole store, and the figure is the
median. The store holds the mixed workload and one more tenant with a twentieth as many entries, of
which one in ten is paused. History has a run for every fifth entry, and one in ten of those failed.
A replica runs the entries meanwhile, but few of them have a last run yet. The server is on the same
machine, with `fsync` on, so an `update` includes its commit.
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
from wheelcron._model.outcomes import Outcome
from wheelcron._model.paging import cursor_at

PAGE = 50


def fill(client, server, size):
    """Gives the ids, and those of the large tenant."""
    rows = workload.mixed(size)
    ids = client.add_many(workload.new_entries(rows))
    large = client.add_many(
        wheelcron.NewEntry("@daily", jobs.nothing, id=f"{id}+", tenant="large") for id in ids[::20]
    )
    server.sql("UPDATE wheelcron.entries SET paused = 1 WHERE id = ANY(%s)", large[::10])
    owners = [(id, tenant) for _, _, id, tenant, _ in rows[::5]] + [(id, "large") for id in large]
    codes = [Outcome.ERROR.code] + [Outcome.OK.code] * 9
    runs = (
        history_rig.row(id, history_rig.BEGAN - number * 1000, tenant, codes[number % 10])
        for number, (id, tenant) in enumerate(owners)
    )
    while some := [*islice(runs, 50_000)]:
        client._store.read(lambda database, some=some: history_rig.append(database, some))
        client._store.read(history_rig.fold)
    return ids, large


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


@pytest.mark.parametrize("size", workload.SIZES[1:])
def test_calls(figures, scaled, size):
    chance, count = random.Random(0), scaled(300, 3)
    with PostgresServer() as server, wheelcron.Client(server.url) as client:
        ids, large = fill(client, server, scaled(size))
        with wheelcron.Scheduler(1, store=server.url) as scheduler:
            wait_for(lambda: are_loaded(scheduler, 1), "the shards to load", timeout=120)
            wait_for(lambda: not server.sql("SELECT 1 FROM wheelcron.changes LIMIT 1"), timeout=120)
            server.sql("VACUUM ANALYZE")  # as in a store that is in use

            def page(**filters):
                return lambda id: client.entries(
                    order="id", limit=PAGE, after=cursor_at("entries()", id), **filters
                )

            assert len(client.entries(order="id", limit=PAGE)) == PAGE
            anywhere, cursors = chance.choices(ids, k=count), history_cursors(client, count)
            calls = {
                "A page of 50 entries": (page(), anywhere),
                "A page of one tenant's entries": (page(tenant="large"), anywhere),
                "A page of paused entries": (page(paused=True), anywhere),
                "An `update`": (lambda id: client.update(id, schedule="7 7 * * *"), anywhere),
                "A page of one tenant's history": (
                    lambda cursor: client.history(tenant="large", limit=PAGE, before=cursor),
                    chance.choices(cursors, k=count),
                ),
            }
            for measure, (call, places) in calls.items():
                figures.ours(measure, median_seconds(call, places), "s", size=size, at_most=0.005)
            assert client.count(tenant="large") == len(large)
