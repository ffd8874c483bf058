"""For the tests' main scripts."""

import json
import logging
import os
import threading
from datetime import UTC, datetime
from pathlib import Path

import wheelcron


def show(value):
    os.write(1, f"{json.dumps(value, default=str)}\n".encode())


def run_each(jobs, more_runs=0, **settings):
    """Runs {id: (job, options)} once, for the tenant acme. Returns the Runs by id."""
    logging.getLogger("wheelcron").addHandler(logging.NullHandler())
    runs, ended = {}, threading.Semaphore(0)
    scheduler = wheelcron.Scheduler(1, threads=2, concurrency=2, **settings)
    scheduler.subscribe(lambda run: (runs.update({run.entry_id: run}), ended.release()))
    with scheduler:
        for id, (job, options) in jobs.items():
            scheduler.add(datetime.now(UTC), job, id=id, tenant="acme", **options)
        for _ in range(len(jobs) + more_runs):
            assert ended.acquire(timeout=60)
    return runs


def set_up_django(last_line):
    """With settings that end in that line."""
    import django

    Path("settings.py").write_text(f"SECRET_KEY = 'x'\n{last_line}")
    os.environ["DJANGO_SETTINGS_MODULE"] = "settings"
    django.setup()


def in_each_lane(job, async_job):
    return {"plain": (job, {"isolated": True}), "threaded": (job, {}), "async": (async_job, {})}
