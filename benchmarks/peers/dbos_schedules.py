"""DBOS, with a schedule for each entry, in its zone. It connects to nothing but the database."""

import math
import os
import signal
import time
from contextlib import contextmanager

import psycopg
import workload
from dbos import DBOS, DBOSClient
from timing import sleep_to

from peers.queues import with_version, workers

NAME = with_version("DBOS")
WORKERS, CONCURRENCY, POLL_SECONDS = 2, 100, 0.05
_APP, _QUEUE, _WORKFLOW = "benchmark", "scheduled", "nothing"
_SUCCEEDED = "SELECT count(*) FROM dbos.workflow_status WHERE status = 'SUCCESS'"


def work(url, ready, _starts):
    for name in [name for name in os.environ if name.startswith("DBOS")]:
        del os.environ[name]  # these could turn on its cloud console
    config = {"name": _APP, "system_database_url": url, "application_version": "1"}
    config |= {"executor_id": str(os.getpid()), "scheduler_polling_interval_sec": 1}
    DBOS(config=config | {"enable_otlp": False, "log_level": "ERROR"})

    @DBOS.workflow(name=_WORKFLOW)
    def nothing(scheduled_at, number):
        pass

    DBOS.launch()
    DBOS.register_queue(_QUEUE, worker_concurrency=CONCURRENCY, polling_interval_sec=POLL_SECONDS)
    ready.release()
    signal.pause()


def install(url):
    """A launch creates the tables and the queue."""
    with workers(work, url, 1):
        pass


@contextmanager
def _client(url):
    client = DBOSClient(system_database_url=url, application_name=_APP)
    try:
        yield client
    finally:
        client.destroy()


def _schedules(rows):
    shared = {"workflow_name": _WORKFLOW, "queue_name": _QUEUE}
    return [
        {"schedule_name": id, "schedule": cron, "cron_timezone": zone, "context": number, **shared}
        for cron, zone, id, _, number in rows
    ]


def sustained_rate(url, size, seconds, steps):
    """Its best rate, as schedules for every second grow by half at a time, until it falls behind.

    To give it far more than it can run would waste its time on queueing them.
    """
    best = added = 0
    with (
        workers(work, url, WORKERS),
        _client(url) as client,
        psycopg.connect(url, autocommit=True) as connection,
    ):
        for _ in range(steps):
            client.apply_schedules(_schedules(workload.every_second(size - added, added)))
            began, counts = math.ceil(time.time()) + 2, []
            for instant in (began, began + seconds):
                sleep_to(instant)
                counts += connection.execute(_SUCCEEDED).fetchone()
            before, after = counts
            best = max(best, rate := (after - before) / seconds)
            if rate < size * 0.9:
                break
            added, size = size, math.ceil(size * 1.5)
    return best


def single_adds(url, rows):
    first, *schedules = _schedules(rows)
    with _client(url) as client:
        client.create_schedule(**first)
        began = time.perf_counter()
        for schedule in schedules:
            client.create_schedule(**schedule)
        return len(schedules) / (time.perf_counter() - began)


def bulk_adds(url, rows):
    schedules = _schedules(rows)
    with _client(url) as client:
        began = time.perf_counter()
        client.apply_schedules(schedules)
        return len(schedules) / (time.perf_counter() - began)
