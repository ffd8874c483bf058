"""10,000 runs a second on PostgreSQL, and how that ages.

One replica with two workers has 10,000 entries that are due every second, ten in each millisecond.
The server is on the same machine, with `initdb`'s settings. Its log's files are made beforehand, as
on a server that is in use, since to make one holds up commits for some 40 ms. Lateness is that of
every run in 15 s, and is rounded up by an eighth at most. The pages are read afterwards, under the
same load.

Ageing is measured twice, each time with another transaction open throughout, and each figure is of
the second and the last quarter of the time. First the clock is compressed: an hour's 36,000,000
runs are made up, and filed as fast as they go, with a retention of ten minutes. Then the replica
runs for 80 s with a retention of a sixth of that; `--ageing 3600` makes it a real hour.
"""

import statistics
import time
from collections import Counter
from contextlib import closing, contextmanager
from datetime import timedelta

import jobs
import pytest
import workload
from support.postgres import PostgresServer
from test_history import PAGE, SECOND, TIMES, firing, names, record_end
from test_postgres import one
from timing import sleep_to

import wheelcron
from wheelcron._api.views import stats_from
from wheelcron._store.drivers.address import address_of
from wheelcron._store.history.expiry import expire
from wheelcron._store.history.filing import Filing
from wheelcron._store.history.joining import Joiner
from wheelcron._store.history.parts import Ring

RATE = 10_000
STORE_BYTES = (
    "SELECT sum(pg_total_relation_size(oid)) FROM pg_class"
    " WHERE relkind = 'r' AND relnamespace = 'wheelcron'::regnamespace"
)


@pytest.fixture
def server(scaled):
    with PostgresServer() as server:
        for _ in range(scaled(40)):
            server.sql("SELECT txid_current(), pg_switch_wal()")
        server.sql("CHECKPOINT")
        yield server


@contextmanager
def long_transaction(server):
    with server.connect() as elsewhere:
        elsewhere.execute("SELECT txid_current()")
        yield


def steady_load(server, size, **settings):
    def new_entries(start):
        # Being held up for a second must show as lateness, not as skipped or missed runs.
        for _, _, id, tenant, number in workload.every_second(size):
            yield wheelcron.NewEntry(
                "@every 1s", jobs.nothing, args=(number,), id=id, tenant=tenant, overlap="queue",
                misfire="all", start=start + timedelta(milliseconds=number % 1000),
            )  # fmt: skip

    return firing(server, size, new_entries, **settings)


def measures_at(scheduler, instant):
    """`stats` would also count the store's entries, which is a load itself."""
    sleep_to(instant)
    return scheduler._session.ask(("stats",))


def stats_between(before, after):
    lateness = Counter(dict(after["lateness"])) - Counter(dict(before["lateness"]))
    outcomes = [new - old for old, new in zip(before["outcomes"], after["outcomes"], strict=True)]
    return stats_from(after | {"lateness": sorted(lateness.items()), "outcomes": outcomes})


def second_and_last_quarter(samples):
    quarter = (len(samples) - 1) // 4
    return {"second": samples[quarter : 2 * quarter + 1], "last": samples[-quarter - 1 :]}.items()


def test_lateness(figures, scaled, server):
    with steady_load(server, scaled(RATE)) as (scheduler, start):
        before = measures_at(scheduler, start + scaled(2))
        stats = stats_between(before, measures_at(scheduler, start + scaled(17, 2)))
        figures.ours("Lateness, p50", stats.lateness.p50, "s")
        figures.ours("Lateness, p99", stats.lateness.p99, "s", at_most=0.01)
        for whose, filters in {"entry": {"id": "t0:0"}, "tenant": {"tenant": "t0"}}.items():
            times = []
            for _ in range(scaled(40)):
                began = time.perf_counter()
                assert scheduler.history(**filters, limit=PAGE)
                times.append(time.perf_counter() - began)
            figures.ours(f"A page of one {whose}'s runs, under load", statistics.median(times), "s")


def test_an_hour_by_a_compressed_clock(figures, scaled, server):
    ends, joiner = [record_end(*each) for each in names(scaled(RATE))], Joiner(pytest.fail)
    lot, retention, samples = 10 * SECOND, 600 * SECOND, []
    began = (int(time.time()) - 3600) * SECOND
    with (
        closing(address_of(server.url, "wheelcron").open(replica=True)) as database,
        long_transaction(server),
    ):
        main = database.main
        for first in range(began, began + scaled(360, 4) * lot + 1, lot):
            chunks = [second_of_runs(ends, at) for at in range(first, first + lot, SECOND)]
            filing_began = time.perf_counter()
            with main.writing():
                Filing(chunks, pytest.fail).write(main)
            while expire(main, Ring.SUCCESSES, first + lot - retention, retention, pytest.fail):
                pass
            while joiner.step(main):
                pass
            database.drop_dead_rows(first / SECOND)
            samples.append((time.perf_counter() - filing_began, one(server, STORE_BYTES)))
    for name, part in second_and_last_quarter(samples):
        times, sizes = zip(*part, strict=True)
        rate = len(ends) * lot / SECOND / statistics.mean(times)
        figures.ours(f"An hour compressed, {name} quarter: runs filed", rate, "/s")
        figures.ours(f"An hour compressed, {name} quarter: the largest size", max(sizes), "B")


def second_of_runs(ends, at):
    times = range(at + 5000, at + 5000 + SECOND, SECOND // len(ends))
    pairs = zip(times, ends, strict=False)
    return b"".join([TIMES.pack(t // 1000 - 5, 0, t - 9, t, 1) + end for t, end in pairs])


@pytest.mark.timeout(0)
def test_a_replica_ages(figures, scaled, server, request):
    seconds = scaled(request.config.getoption("ageing"), 4)
    with (
        long_transaction(server),
        steady_load(server, scaled(RATE), retention=max(seconds / 6, 1)) as (scheduler, start),
    ):
        samples = [
            (measures_at(scheduler, start + second), time.time(), one(server, STORE_BYTES))
            for second in range(seconds + 1)
        ]
    for name, part in second_and_last_quarter(samples):
        measures, times, sizes = zip(*part, strict=True)
        stats, label = stats_between(measures[0], measures[-1]), f"A replica, {name} quarter"
        figures.ours(f"{label}: runs", stats.ok / (times[-1] - times[0]), "/s")
        figures.ours(f"{label}: lateness, p50", stats.lateness.p50, "s")
        figures.ours(f"{label}: lateness, p99", stats.lateness.p99, "s")
        figures.ours(f"{label}: the largest size", max(sizes), "B")
