"""Blocking jobs, each in a process of its own.

1,000 jobs that each block for 200 ms are due in the same second, with `workers=8,
max_workers=400`, and the figure is the time from then until the last one ends. With 400 at once,
0.6 s is the least possible. The jobs' module sets up Django and is preloaded. The pool starts at 8
workers, and has never seen the job. Where the entries are added as they come due,
it cannot grow beforehand, and the time includes the adding. APScheduler has a process pool of 400,
which is warmed up first. Memory is what a worker that has run jobs shares with no other process.
The jobs that do nothing are new to the pool too, so it has grown for them in vain. Both pools
have Django set up, and most of that time goes on checking its connections around each run.
"""

import statistics
from datetime import UTC, datetime

import processes
import pytest
import workload
from peers import apscheduler3
from support.processes import of_each, titled
from timing import all_ok, sleep_to, sleep_until, with_lead

import wheelcron

MEASURE = "1,000 isolated jobs that block for 200 ms have all ended"
COUNT, QUICK, MOST_WORKERS = 1000, 300_000, 400
JOB, PRELOAD = "django_jobs:block_200_ms", ["django_jobs"]


def elastic(scaled):
    return wheelcron.Scheduler(8, max_workers=scaled(MOST_WORKERS, 8), preload=PRELOAD)


def last_end(scheduler, count, due):
    sleep_to(due + 1)  # asking is work for the scheduler
    all_ok(scheduler, count)
    return max(run.finished_at for run in scheduler.history(limit=count)).timestamp() - due


def test_wheelcron(figures, scaled):
    def attempt(due):
        with elastic(scaled) as scheduler:
            scheduler.add_many(workload.new_entries(workload.burst(scaled(COUNT), due), JOB))
            if not sleep_until(due):
                return None
            seconds = last_end(scheduler, scaled(COUNT), due)
            private = of_each(titled("wheelcron: worker"), lambda one: one.memory_full_info().uss)
            return seconds, statistics.mean(private.values())

    seconds, memory = with_lead(5, attempt)
    figures.ours(MEASURE, seconds, "s", at_most=1)
    figures.ours("Private memory of each worker, with Django", memory, "B", at_most=3e6)


def test_with_no_warning(figures, scaled):
    with elastic(scaled) as scheduler:
        due = datetime.now(UTC)
        rows = [(due, *rest) for _, *rest in workload.burst(scaled(COUNT), 0)]
        scheduler.add_many(workload.new_entries(rows, JOB))
        seconds = last_end(scheduler, len(rows), due.timestamp())
    figures.ours("The same, when they are added as they come due", seconds, "s")


@pytest.mark.parametrize("grows", [False, True])
def test_quick_runs_after_a_false_alarm(figures, scaled, grows):
    def attempt(due):
        with elastic(scaled) if grows else wheelcron.Scheduler(8, preload=PRELOAD) as scheduler:
            scheduler.add_many(workload.new_entries(workload.burst(scaled(QUICK), due)))
            return all_ok(scheduler, scaled(QUICK)).lateness.max if sleep_until(due) else None

    measure = f"The last of {QUICK:,} jobs that do nothing starts, on the grown pool"
    if grows:
        figures.ours(measure, with_lead(3, attempt), "s")
    else:
        figures.peer(measure, "a pool of 8", with_lead(1, attempt))


def test_apscheduler(figures, scaled):
    def attempt(due):
        rows = workload.burst(scaled(COUNT), due)
        return processes.apart(apscheduler3.isolated_burst, rows, due, JOB, scaled(MOST_WORKERS, 8))

    figures.peer(MEASURE, apscheduler3.NAME, with_lead(1 + scaled(MOST_WORKERS) / 80, attempt))
