"""Restarting on a store.

Every entry runs once in 1,000 seconds, at evenly spread times, so a million make 1,000 runs a
second and ten million make 10,000. One real entry is multiplied by SQL, into the rows that such
entries have once they have run. The store's files are in the system's cache, and PostgreSQL has
`initdb`'s settings. A replica with two workers runs until it has caught up, and stops. A second
later another starts.

Times count from making that `Scheduler`. Due runs have started once every run that was due by then
has. Lateness during the load is of the runs that are due from then until the last entry is loaded,
and lateness after it is of the next 5 seconds for each million entries, up to 20. Memory is the
proportional size of the supervisor, the store process, the template and the workers together, at
its largest. Every occurrence must have run exactly once.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import timedelta
from functools import partial

import jobs
import pytest
from support.postgres import PostgresServer
from support.processes import of_each, titled
from support.waiting import wait_for
from timing import p99, sleep_to

import wheelcron
from wheelcron._engine import ledger
from wheelcron._engine.persistence.journal import SHARDS, shard_of
from wheelcron._engine.persistence.news import pack_run
from wheelcron._model.history_query import HistoryQuery
from wheelcron._model.rows import RunRow
from wheelcron._store import journal
from wheelcron._store.drivers.address import address_of
from wheelcron._store.history.search import Search

PERIOD = 1_000_000  # ms
SCATTER = 7919  # a prime, so that entries which are due together lie apart
FILL_SECONDS = {"SQLite": 9e-6, "PostgreSQL": 9e-6}  # for an entry; a wrong guess only costs time
# The numbers from 0, as `k`; the shard of entry `n`, from a byte for each; and a JSON list of ids.
SQL = {
    "SQLite": (
        "(WITH RECURSIVE s (k) AS (SELECT 0 UNION ALL SELECT k + 1 FROM s LIMIT {})"
        " SELECT k FROM s)",
        f"instr(x'{bytes(range(SHARDS)).hex()}', substr(?, n + 1, 1)) - 1",
        "json_group_array(id)",
    ),
    "PostgreSQL": (
        "(SELECT generate_series(0::int8, {} - 1) AS k)",
        "get_byte(?, n::int4)",
        "json_agg(id)::text",
    ),
}
ID = "'t' || (n / 10) || ':' || (n - n / 10 * 10)"


def modulo(value, size):
    return f"({value} - {value} / {size} * {size})"  # psycopg takes % for a parameter


def statements(kind, size, first_due):
    """By table, the SQL that fills it. Entry `n` is the `k`th to be due."""
    numbers, shard, _ = SQL[kind]
    source = f"FROM {numbers.format(size)} AS numbers"
    by_number = f"SELECT k AS n, {modulo(f'k * {pow(SCATTER, -1, size)}', size)} AS k {source}"
    by_due = f"SELECT {modulo(f'k * {SCATTER}', size)} AS n, k {source}"
    due = f"{first_due} + k * {PERIOD} / {size}"
    made, prev = f"{due} - {3 * PERIOD}", f"{due} - {PERIOD}"
    at = first_due - PERIOD
    run = pack_run(RunRow("", "t0", at, 0, at * 1000, at * 1000, 1, ledger.OK, "", 1, 0))
    return {
        "entries": (
            "INSERT INTO @entries (id, shard, tenant, args, schedule, anchored, job, options,"
            f" job_group, paused, since, anchor, due) SELECT {ID}, {shard}, 't' || (n / 10),"
            " replace(args, '0', '' || n), schedule, anchored, job, options, job_group, 0,"
            f" {made}, {made}, {made} + {PERIOD}"
            f" FROM (SELECT * FROM @entries LIMIT 1) AS model CROSS JOIN ({by_number}) AS each",
        ),
        "progress": (
            "INSERT INTO @progress (shard, id, since, due, prev, ended, runs, last_run,"
            f" last_success) SELECT {shard}, {ID}, {made}, {due}, {prev}, 0, ?, ?, ({prev}) * 1000"
            f" FROM ({by_due}) AS each",
            b"",
            run,
        ),
    }


@contextmanager
def indexed_afterwards(main, table):
    """PostgreSQL builds an index several times faster than it keeps one up."""
    pairs = main.query(
        "SELECT CASE WHEN indisprimary"
        " THEN concat('ALTER TABLE ', indrelid::regclass, ' DROP CONSTRAINT ', conname)"
        " ELSE concat('DROP INDEX ', indexrelid::regclass) END, CASE WHEN indisprimary"
        " THEN concat('ALTER TABLE ', indrelid::regclass, ' ADD ', pg_get_constraintdef(c.oid))"
        " ELSE pg_get_indexdef(indexrelid) END FROM pg_index LEFT JOIN pg_constraint c"
        f" ON conindid = indexrelid WHERE indrelid = 'wheelcron.{table}'::regclass"
    )
    main.execute("SET maintenance_work_mem = '1GB'; SET work_mem = '1GB'; SET jit = off")
    for drop, _ in pairs:
        main.execute(drop.decode())
    yield
    for _, create in pairs:
        main.execute(create.decode())
    main.execute(f"VACUUM ANALYZE @{table}")


def fill_table(url, kind, shards, table, statement):
    sql, *parameters = statement
    with closing(address_of(url, "wheelcron").open()) as database:
        main = database.main
        with main.writing() if kind == "SQLite" else indexed_afterwards(main, table):
            main.execute(sql, shards, *parameters)
            if table == "entries":
                main.execute("DELETE FROM @entries WHERE id = 'model'")
                main.execute("DELETE FROM @changes")
            else:
                main.execute(
                    f"INSERT INTO @agenda SELECT due / 1000 * 1000, shard, {SQL[kind][-1]}"
                    " FROM @progress GROUP BY 1, 2 ORDER BY 1, 2"
                )


def fill(url, kind, size):
    """Returns when the first entry is due, in ms."""
    with wheelcron.Client(url) as client:
        client.add(timedelta(milliseconds=PERIOD), jobs.nothing, args=(0,), id="model")
    shards = bytes(shard_of(b"t%d:%d" % divmod(n, 10)) for n in range(size))
    first_due = int((time.time() + size * FILL_SECONDS[kind]) * 1000)
    tables = statements(kind, size, first_due)
    with ThreadPoolExecutor(1 if kind == "SQLite" else 2) as pool:
        list(pool.map(partial(fill_table, url, kind, shards), tables, tables.values()))
    return first_due


def await_runs(scheduler, is_far_enough):
    def last_run_is():
        time.sleep(0.25)
        return any(map(is_far_enough, scheduler.history(limit=1)))

    wait_for(last_run_is, "the replica to catch up", timeout=300)


def catch_up(url, first_due):
    sleep_to(first_due / 1000 - 1)
    with wheelcron.Scheduler(2, store=url) as scheduler:
        await_runs(scheduler, lambda run: run.started_at - run.scheduled_at < timedelta(seconds=1))


def is_loaded(scheduler):
    held = scheduler._session.ask(("status",))["health"]["store"]
    return held["shards"] == SHARDS and not held["loading"]


def replica_bytes():
    sizes = of_each(titled("wheelcron: "), lambda process: process.memory_full_info().pss)
    return sum(sizes.values())


def starts(url):
    """(due, started) of each run, in seconds."""
    found, keys = [], set()

    def add(chunk):
        for run in map(RunRow._make, ledger.rows(chunk)):
            assert run.outcome == ledger.OK, run
            found.append((run.at / 1000, run.started / 1e6))
            keys.add(hash((run.id, run.at)))

    with closing(address_of(url, "wheelcron").open()) as database:
        list(journal.fold(database, journal.EVERY_SHARD, pytest.fail))
        Search(database.main, HistoryQuery(1), pytest.fail).scan(add)
    assert len(keys) == len(found)
    return found


def restart(figures, url, size, first_due, label, within):
    is_largest = label.startswith("ten")
    catch_up(url, first_due)
    time.sleep(1)
    began, memory = time.time(), 0
    with wheelcron.Scheduler(2, store=url) as scheduler:
        while not is_loaded(scheduler):
            assert time.time() < began + 1200, "the load did not end"
            time.sleep(min(max((time.time() - began) / 50, 0.05), 5))
            if time.time() > began + size * 5e-6:  # measuring takes time too
                memory = max(memory, replica_bytes())
        loaded = time.time()
        end = int(1000 * (loaded + min(size * 5e-6, 20)))
        sleep_to(end / 1000 + min(size * 1e-6, 1))
        await_runs(scheduler, lambda run: run.scheduled_at.timestamp() > end / 1000 + 0.5)
        memory = max(memory, replica_bytes())

    runs = [run for run in starts(url) if run[0] < end / 1000]
    caught_up = max(started for due, started in runs if due <= began)
    figures.ours(f"Due runs have started, {label}", caught_up - began, "s", at_most=within)
    figures.ours(f"All is loaded, {label}", loaded - began, "s")
    for when, first, last in (("during", caught_up, loaded), ("after", loaded, end)):
        if late := [started - due for due, started in runs if first <= due < last]:
            target = {"at_most": 0.01} if when == "after" and is_largest else {}
            figures.ours(f"Lateness {when} the load, p99, {label}", p99(late), "s", **target)
    figures.ours(f"Memory of the replica, {label}", memory, "B", at_most=2e9)
    assert len(runs) == -((first_due - end) * size // PERIOD)


def test_a_million_on_sqlite(figures, scaled, tmp_path):
    url, size = f"sqlite:///{tmp_path}/ours.db", scaled(1_000_000, 10_000)
    restart(figures, url, size, fill(url, "SQLite", size), "a million on SQLite", within=1)


@pytest.mark.timeout(1800)
@pytest.mark.parametrize(
    ("size", "words", "within"), [(1_000_000, "a million", 1), (10_000_000, "ten million", 2)]
)
def test_on_postgres(figures, scaled, size, words, within):
    with PostgresServer() as server:
        size = scaled(size, 10_000)
        first_due = fill(server.url, "PostgreSQL", size)
        server.sql("CHECKPOINT")
        restart(figures, server.url, size, first_due, f"{words} on PostgreSQL", within)
