"""Beside other schedulers on PostgreSQL.

All share one server on the same machine, with `initdb`'s settings, and take turns. Each has a
database of its own, durable tables, two worker processes, and a job that does nothing. They do
different work for a run:

- wheelcron works out the next time, commits the run before it starts and its outcome after, and
  files it in history. Many runs share each commit. The job runs in a process that can be killed.
- pgqueuer inserts a row, marks it picked and deletes it, and logs each step, all in batches. It has
  asyncpg, uvloop, batches of 2,000 and its own autovacuum settings.
- procrastinate inserts rows in batches. It then fetches and finishes each job in a commit of its
  own, and logs each step. It has uvloop, and 30 jobs at once in each worker.
- DBOS has a thread for each schedule in each process. It enqueues, starts and ends each run as a
  durable workflow, in several commits. Its queue is polled every 50 ms.

For the sustained rate, wheelcron is given 205,000 entries that are due every second, and the figure
is the rate at which runs reach history over 35 s. The backlog is of runs that wait in the journal,
at its largest in each half. pgqueuer and procrastinate keep no schedule for each customer, so one
process feeds them jobs as fast as they end, and they work out no times. DBOS is given more and more
schedules for every second until it falls behind, and its best rate counts. Each peer is timed for
12 s or less, before its tables have grown.

"Commit to start" is from the return of the call that adds a job that is due now, until the job
starts, about 40 times a second. The queues have one worker for this.

The last rows are of 10,000 entries of the usual workload, of which 500 are added one by one. DBOS's
one call has only 2,000. wheelcron's load includes starting its processes. django-celery-beat's
leaves out starting Django, and it loads only what may be due within two hours. It is given a join
that saves it a query for each task. It looks for edits without a pause, not every five seconds, and
is timed once, and only until it would send the task to a broker.
"""

import time
from statistics import median

import pytest
import workload
from peers import celery_beat
from peers.queues import commit_to_start as queue_commit_to_start
from peers.queues import own_database, sustained_rate
from processes import apart
from support.postgres import PostgresServer
from support.waiting import wait_for
from test_history import measure_sustained_runs
from test_postgres import are_loaded
from test_postgres_writes import add, commit_to_start, is_settled, seconds_for
from timing import p99

import wheelcron

QUEUES = {"pgqueuer_asyncpg": 5000, "procrastinate_psycopg": 100}  # the jobs that are fed at a time


@pytest.fixture(scope="module")
def cluster():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def server(cluster):
    yield cluster
    clear(cluster)


def clear(server):
    """So that no contender pays for vacuuming or writing out what the last one left."""
    server.sql("DROP SCHEMA IF EXISTS wheelcron CASCADE")
    server.sql("CHECKPOINT")


def driver(name):
    return pytest.importorskip(f"peers.{name}", reason="`make bench` installs the peers")


@pytest.mark.timeout(600)
def test_sustained_runs(figures, scaled, server):
    measure, rates = measure_sustained_runs(figures, scaled, server), {}
    clear(server)
    for name, lot in QUEUES.items():
        with own_database(server, queue := driver(name)) as url:
            rates[queue.NAME] = sustained_rate(queue, url, scaled(12), scaled(lot, 10))
    with own_database(server, dbos := driver("dbos_schedules")) as url:
        rates[dbos.NAME] = dbos.sustained_rate(url, scaled(50, 2), scaled(4, 2), scaled(10))
    for name, rate in rates.items():
        figures.peer(measure, name, rate, times=10 if rate == max(rates.values()) else None)


def test_commit_to_start(figures, scaled, server):
    typical, worst = "Commit to start when idle, p50", "Commit to start when idle, p99"
    with wheelcron.Scheduler(2, store=server.url) as scheduler:
        wait_for(lambda: is_settled(scheduler, server), "the shards to load")
        waits = commit_to_start(server, scaled(5))
    figures.ours(typical, median(waits), "s", at_most=0.003)
    figures.ours(worst, p99(waits), "s")
    for name in QUEUES:
        with own_database(server, queue := driver(name)) as url:
            waits = queue_commit_to_start(queue, url, len(waits))
        figures.peer(typical, queue.NAME, median(waits), times=1 if "pgqueuer" in name else None)
        figures.peer(worst, queue.NAME, p99(waits))


@pytest.mark.timeout(600)
def test_schedules(figures, scaled, server):
    rows, singles = workload.mixed(scaled(10_000, 20)), scaled(500, 5)
    first, rest = rows[:singles], rows[singles:]
    with wheelcron.Client(server.url) as client:
        client.count()  # connects, and creates the tables
        single = seconds_for(lambda: [add(client, row) for row in first])
        bulk = seconds_for(client.add_many, workload.new_entries(rest))
    began = time.perf_counter()
    with wheelcron.Scheduler(2, store=server.url) as scheduler:
        wait_for(lambda: are_loaded(scheduler, 1), "the shards to load")
        loading = time.perf_counter() - began
        wait_for(lambda: is_settled(scheduler, server), "the edits to be applied")
        live = median(commit_to_start(server, 1))
    # A tenth of the entries are due every five minutes, and beat takes minutes to get past them.
    wait_for(lambda: -time.time() % 300 > scaled(100), "a quiet stretch", timeout=120)
    with own_database(server) as url:
        beat = apart(celery_beat.measure, url, rows, singles)
    one_by_one, in_bulk = "Schedules added one by one", "Schedules added in one call"
    for measure, ours, unit, theirs in (
        (one_by_one, len(first) / single, "/s", beat.single_adds),
        (in_bulk, len(rest) / bulk, "/s", beat.bulk_adds),
        ("Loading 10,000 schedules", loading, "s", beat.loading),
        ("A new one that is due starts, among 10,000", live, "s", beat.live_add),
    ):
        figures.ours(measure, ours, unit)
        figures.peer(measure, celery_beat.NAME, theirs)
    with own_database(server, dbos := driver("dbos_schedules")) as url:
        figures.peer(one_by_one, dbos.NAME, dbos.single_adds(url, first))
        figures.peer(in_bulk, dbos.NAME, dbos.bulk_adds(url, rest[: scaled(2000, 5)]))
