"""Async jobs, several to a worker."""

import asyncio
import time
from collections import Counter
from itertools import accumulate

import async_samples as tasks
import pytest
import sample_jobs as jobs
import stopped_jobs
from rigs import now
from support.processes import titled, wait_until_gone
from support.waiting import wait_for

from wheelcron import NewEntry, Scheduler
from wheelcron._model.wording import cause_of


def hold(scheduler, count=1, **options):
    where = (scheduler.path("gate"), scheduler.path("held"))
    ids = scheduler.add_many([NewEntry(now(), tasks.wait_at, args=where, **options)] * count)
    scheduler.lines("held", count)
    return ids


def test_concurrency_is_reached_and_not_passed(rig):
    scheduler = rig(2, concurrency=50)
    hold(scheduler, 100)
    scheduler.soon(tasks.sleeps, 0)
    wait_for(lambda: scheduler.stats().queued == 1)
    assert Counter(Counter(scheduler.lines("held")).values()) == {50: 2}
    assert (scheduler.stats().running, scheduler.runs) == (100, [])
    scheduler.open_gate()
    assert {run.outcome for run in scheduler.ended(101)} == {"ok"}


def test_runs_of_a_job_that_turns_out_async_do_not_wait_behind_a_plain_one(tmp_path):
    """A store has only a job's name, so its first runs are queued as plain."""
    with Scheduler(1, store=f"sqlite:///{tmp_path}/s.db", concurrency=10) as scheduler:
        scheduler.standby()
        scheduler.add(now(), "time:time", id="plain", priority=1)
        for number in range(5):
            first = 2 * (number == 0)
            scheduler.add(now(), "asyncio:sleep", args=[600], id=str(number), priority=first)
        scheduler.start()
        try:
            wait_for(lambda: len(scheduler.running()) == 5, "every async run")
        finally:
            scheduler.stop(timeout=0)


def test_a_stopped_run_is_summed_up_by_why_and_not_by_where(rig):
    scheduler = rig()
    scheduler.soon(tasks.sleeps, 600, timeout=0.1)
    [run] = scheduler.ended(1)
    assert "Where it was" in run.error
    assert cause_of(run) == run.error.splitlines()[0]


def test_a_job_that_cancels_every_task_costs_its_worker_no_room(rig):
    scheduler = rig(concurrency=5)
    due = now(0.2)
    scheduler.add_many([NewEntry(due, tasks.cancels_the_others)] * 5)
    assert [run.outcome for run in scheduler.ended(5)] == ["ok"] * 5
    hold(scheduler, 5)


def test_by_default_an_async_run_has_its_worker_to_itself(rig):
    scheduler = rig()
    scheduler.add_many([NewEntry(now(), tasks.spans, args=(scheduler.path("spans"), 0.01))] * 5)
    assert scheduler.lines("spans", 10) == ["in", "out"] * 5


def test_one_loop_lasts_through_plain_jobs(rig):
    scheduler = rig()
    scheduler.once(tasks.note_loop, scheduler.path("loops"))
    assert scheduler.once(lambda: asyncio.run(asyncio.sleep(0))).outcome == "ok"
    scheduler.once(lambda path: tasks.note_loop(path), scheduler.path("loops"))
    scheduler.once(tasks.note_loop, scheduler.path("loops"))
    assert list(Counter(scheduler.lines("loops")).values()) == [3]


def test_each_task_has_its_own_context(rig):
    scheduler = rig(concurrency=20)
    path = scheduler.path("own")
    scheduler.add_many(NewEntry(now(), tasks.note_own_id, args=(path, id), id=id) for id in "abcde")
    assert scheduler.lines("own", 5) == ["True"] * 5


@pytest.mark.parametrize(
    "error", [ValueError(), SystemExit(), KeyboardInterrupt(), asyncio.CancelledError()], ids=repr
)
def test_whatever_a_task_raises_is_its_own_error(rig, error):
    scheduler = rig(concurrency=2)
    (beside,) = hold(scheduler)
    run = scheduler.once(tasks.raises, error)
    assert run.outcome == "error"
    assert type(error).__name__ in run.error
    scheduler.open_gate()
    assert scheduler.ended(1, beside)[0].outcome == "ok"


def test_a_timeout_cancels_that_task_alone(rig):
    scheduler = rig(concurrency=2)
    (beside,) = hold(scheduler)
    run = scheduler.once(tasks.sleeps, 1000, timeout=0.1)
    assert (run.outcome, "was cancelled" in run.error) == ("timeout", True)
    scheduler.open_gate()
    assert scheduler.ended(1, beside)[0].outcome == "ok"


@pytest.mark.parametrize(
    ("job", "outcome"), [(stopped_jobs.keeps_the_loop, "timeout"), (tasks.exits_at_once, "crashed")]
)
def test_runs_beside_a_culprit_crash_and_are_retried(rig, job, outcome):
    scheduler = rig(concurrency=2)
    (beside,) = hold(scheduler, retries=1, backoff=0)
    assert scheduler.once(job, timeout=0.1 if outcome == "timeout" else None).outcome == outcome
    scheduler.open_gate()
    assert [run.outcome for run in scheduler.ended(2, beside)] == ["crashed", "ok"]


def test_a_blocked_loop_keeps_no_run_from_another_worker(rig):
    scheduler = rig(2, concurrency=10)
    scheduler.soon(tasks.blocks, scheduler.path("blocked"))
    scheduler.lines("blocked", 1)
    scheduler.add_many([NewEntry(now(), tasks.sleeps, args=(0.01,))] * 30)
    assert {run.outcome for run in scheduler.ended(30)} == {"ok"}


def test_a_timed_out_run_leaves_no_thread_beside_the_next(rig):
    scheduler = rig()
    assert scheduler.once(tasks.hangs_in_thread, scheduler.path("pid"), timeout=0.2).error
    scheduler.once(jobs.note, scheduler.path("pid"))
    assert len(set(scheduler.lines("pid"))) == 2


def test_replace_cancels_the_task_and_spares_the_worker(rig):
    scheduler = rig(concurrency=2)
    where = (scheduler.path("gate"), scheduler.path("held"))
    scheduler.add("@every 100ms", tasks.wait_at, args=where, overlap="replace")
    assert len(set(scheduler.lines("held", 3))) == 1
    assert {run.outcome for run in scheduler.ended(2)} == {"cancelled"}


def test_a_worker_drains_for_a_plain_job_which_runs_alone(rig):
    scheduler = rig(concurrency=10)
    path = scheduler.path("spans")
    scheduler.add_many(
        NewEntry(now(), tasks.spans, args=(path, 0.05 + n % 7 / 100)) for n in range(5000)
    )
    scheduler.lines("spans", 30)
    scheduler.once(jobs.note, path, "plain")
    before = len(scheduler.lines("spans"))
    lines = scheduler.lines("spans", before + 30)
    inside = list(accumulate({"in": 1, "out": -1, "plain": 0}[line] for line in lines))
    assert (inside[lines.index("plain")], max(inside)) == (0, 10)
    assert scheduler.stats().queued > 1000


def test_plain_jobs_do_not_starve_async_ones(rig):
    scheduler = rig(concurrency=10)
    scheduler.add_many([NewEntry(now(), time.sleep, args=(0.02,))] * 5000)
    scheduler.ended()
    assert scheduler.once(tasks.sleeps, 0).outcome == "ok"


def test_ps_names_the_task_that_is_still_running(rig):
    scheduler = rig(concurrency=2)
    hold(scheduler)
    scheduler.once(tasks.sleeps, 0)
    wait_for(lambda: titled("wheelcron: worker 1: async_samples:wait_at"), "its title")


def test_stop_waits_for_tasks(rig):
    scheduler = rig(concurrency=5)
    hold(scheduler, 5)
    scheduler.stop(wait=False)
    scheduler.open_gate()
    scheduler.stop()
    assert [run.outcome for run in scheduler.runs] == ["ok"] * 5


def test_a_program_that_a_timed_out_task_started_is_killed(rig):
    async def starts_program(path):
        program = await asyncio.create_subprocess_exec("sleep", "1000")
        jobs.note(path, program.pid)
        await program.wait()

    scheduler = rig(concurrency=2)
    assert scheduler.once(starts_program, scheduler.path("pid"), timeout=2).outcome == "timeout"
    wait_until_gone(*scheduler.lines("pid", 1))
