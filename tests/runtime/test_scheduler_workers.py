"""Wrappers, the context factory and recycling."""

import asyncio
import contextlib
import functools
import os
import threading
import time
from collections import Counter

import async_samples as tasks
import pytest
import sample_jobs as jobs
from rigs import now
from setproctitle import getproctitle
from support.processes import titled
from support.waiting import wait_for

import wheelcron
from wheelcron import NewEntry


@pytest.mark.parametrize("job", [jobs.note, tasks.note_loop])
def test_the_schedulers_wrappers_go_outside_the_entrys(rig, job):
    def local(job):
        return lambda path: (jobs.note(path, "local"), job(path))[1]

    scheduler = rig(wrappers=[jobs.outer])
    run = scheduler.once(job, scheduler.path("trace"), wrappers=["sample_jobs:inner", local])
    assert run.outcome == "ok"
    assert scheduler.lines("trace", 4)[:3] == ["outer", "inner", "local"]


def test_wrapped_async_jobs_still_share_a_worker(rig):
    def recovering(job):
        async def wrapped(*args):
            with contextlib.suppress(ValueError):
                await job(*args)

        return wrapped

    scheduler = rig(concurrency=5, wrappers=[recovering])
    assert scheduler.once(tasks.raises, ValueError()).outcome == "ok"
    where = (scheduler.path("gate"), scheduler.path("held"))
    scheduler.add_many([NewEntry(now(), tasks.wait_at, args=where)] * 5)
    scheduler.lines("held", 5)
    wait_for(lambda: scheduler.stats().running == 5)  # it is as of the supervisor's last look


def test_a_plain_job_waits_for_a_wrapped_async_one_from_its_own_batch(rig):
    scheduler = rig(concurrency=5, wrappers=[lambda job: job])
    path = scheduler.path("spans")
    first = NewEntry(now(-1), tasks.spans, args=(path, 0.2))
    scheduler.add_many([first, NewEntry(now(), jobs.note, args=(path, "plain"))])
    lines = scheduler.lines("spans", 3)
    assert lines.index("plain") != 1


def test_a_wrapper_that_returns_nothing_is_named(rig):
    assert "must return a function" in rig().once(jobs.nothing, wrappers=[lambda job: None]).error


def factories(path):
    def plain():
        return "pool"

    async def coroutine():
        return "pool"

    def generator():
        yield "pool"
        jobs.note(path, "closed")

    async def async_generator():
        task = asyncio.current_task()
        yield "pool"
        assert asyncio.current_task() is task
        jobs.note(path, "closed")

    return {
        "plain": plain,
        "coroutine": coroutine,
        "generator": generator,
        "async generator": async_generator,
        "partial of a generator": functools.partial(generator),
        "decorated generator": contextlib.contextmanager(generator),
        "decorated async generator": contextlib.asynccontextmanager(async_generator),
        "partial of a decorated generator": functools.partial(contextlib.contextmanager(generator)),
    }


@pytest.mark.parametrize("form", factories(None))
def test_each_form_of_context_factory(rig, tmp_path, form):
    scheduler = rig(context=factories(str(tmp_path / "life"))[form])
    scheduler.once(jobs.note_app, scheduler.path("life"))
    scheduler.stop()
    assert scheduler.lines("life") == ["pool", *["closed"] * ("generator" in form)]


def test_the_context_is_built_once_a_worker_on_the_jobs_loop(rig, tmp_path):
    async def factory():
        jobs.note(tmp_path / "built")
        return asyncio.get_running_loop()

    async def job():
        assert wheelcron.current().app is asyncio.get_running_loop()

    scheduler = rig(2, context=factory)
    assert len(set(scheduler.lines("built"))) == 2
    scheduler.add_many([NewEntry(now(), job)] * 20)
    assert {run.outcome for run in scheduler.ended(20)} == {"ok"}
    assert len(scheduler.lines("built")) == 2


def test_start_raises_the_factorys_error_and_can_be_tried_again(rig, tmp_path):
    async def factory():
        threading.Thread(target=time.sleep, args=(0 if (tmp_path / "up").exists() else 99,)).start()
        yield (tmp_path / "up").read_text()

    scheduler = rig(3, context=factory, start=False)
    scheduler.soon(jobs.nothing)
    with pytest.raises(FileNotFoundError) as caught:
        scheduler.start()
    assert "in factory" in caught.value.__notes__[0]
    assert not scheduler.runs
    (tmp_path / "up").touch()
    scheduler.start()
    assert scheduler.ended()[0].outcome == "ok"


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="it needs one core")
def test_the_slow_workers_of_a_failed_start_do_not_fail_the_next(rig, tmp_path, request):
    def factory():
        if (tmp_path / "down").exists():
            time.sleep(0 if getproctitle().endswith(" 1") else 0.1)
            raise ConnectionError

    # On one core, the second `start` often comes before the supervisor's next turn.
    cores = os.sched_getaffinity(0)
    request.addfinalizer(lambda: os.sched_setaffinity(0, cores))
    os.sched_setaffinity(0, [min(cores)])
    for _ in range(4):
        scheduler = rig(3, context=factory, start=False)
        (tmp_path / "down").touch()
        with pytest.raises(ConnectionError):
            scheduler.start()
        (tmp_path / "down").unlink()
        scheduler.start()


@pytest.mark.parametrize(("factory", "cause"), [(jobs.segfaults, "SIGSEGV"), (jobs.exits, "Exit")])
def test_a_factory_that_ends_its_process(factory, cause):
    with pytest.raises(wheelcron.SchedulerError, match=f"(?s)could not start.*{cause}"):
        wheelcron.Scheduler(2, context=factory).run()
    assert not titled("wheelcron")


def test_a_replacement_that_cannot_boot_is_tried_ever_more_slowly(rig, tmp_path, caplog):
    def factory():
        if (tmp_path / "down").exists():
            jobs.note(tmp_path / "tries", time.monotonic())
            raise OSError("the database is down")

    scheduler = rig(context=factory)
    (tmp_path / "down").touch()
    scheduler.once(jobs.is_killed)
    waiting = scheduler.soon(jobs.nothing)
    tries = scheduler.lines("tries", 4)
    scheduler.start()  # does nothing, and so raises nothing
    assert float(tries[3]) - float(tries[2]) >= 0.4
    assert "the database is down" in caplog.text
    (tmp_path / "down").unlink()
    assert scheduler.ended(1, waiting)[0].outcome == "ok"


def test_a_worker_that_dies_as_soon_as_it_is_ready_is_replaced_ever_more_slowly(rig, tmp_path):
    def factory():
        if (tmp_path / "down").exists():
            jobs.note(tmp_path / "tries", time.monotonic())
            # Its first wait for a batch comes right after it has said that it is ready.
            os.readv = lambda *_: os._exit(3)

    scheduler = rig(context=factory)
    (tmp_path / "down").touch()
    scheduler.once(jobs.is_killed)
    waiting = scheduler.soon(jobs.nothing)
    tries = scheduler.lines("tries", 5)
    assert float(tries[4]) - float(tries[3]) >= 0.8
    (tmp_path / "down").unlink()
    assert scheduler.ended(1, waiting)[0].outcome == "ok"


def test_start_raises_if_workers_die_before_the_last_is_ready(rig, tmp_path):
    def factory():
        try:
            (tmp_path / "slow").touch(exist_ok=False)
        except FileExistsError:
            os.readv = lambda *_: os._exit(3)
        else:
            time.sleep(1000)

    with pytest.raises(wheelcron.SchedulerError, match="status 3 just after it was ready"):
        rig(2, context=factory)


def test_a_clean_up_that_fails_is_shown(rig, caplog):
    def factory():
        yield
        raise OSError("cannot close the pool")

    rig(context=factory).stop()
    assert "cannot close the pool" in caplog.text


@pytest.mark.parametrize("job", [jobs.note, tasks.note_loop])
def test_max_runs_per_worker(rig, tmp_path, job):
    def factory():
        yield
        jobs.note(tmp_path / "closed")

    scheduler = rig(2, concurrency=3, max_runs_per_worker=5, context=factory)
    scheduler.add_many([NewEntry(now(), job, args=(scheduler.path("pids"),))] * 23)
    assert {run.outcome for run in scheduler.ended(23)} == {"ok"}
    scheduler.stop()
    counts = Counter(line.split()[0] for line in scheduler.lines("pids"))
    assert (counts.total(), max(counts.values())) == (23, 5)
    assert counts.keys() <= set(scheduler.lines("closed"))


@pytest.mark.parametrize("awaits", [False, True])
def test_max_worker_memory(rig, awaits):
    def leaks(path, size):
        os.leaked = b"x" * size if size else getattr(os, "leaked", None)
        jobs.note(path)

    async def leaks_async(path, size):
        leaks(path, size)

    most = 400 * 2**20  # above what a sanitized worker needs for itself
    scheduler = rig(max_worker_memory=most)
    job, path = leaks_async if awaits else leaks, scheduler.path("pids")
    scheduler.add_many(NewEntry(now(), job, args=(path, n * most)) for n in (0, 0, 1, 0, 0))
    assert {run.outcome for run in scheduler.ended(5)} == {"ok"}
    assert list(Counter(scheduler.lines("pids")).values()) == [3, 2]


def test_more_distinct_jobs_than_a_worker_remembers(rig):
    scheduler = rig()
    path = scheduler.path("ran")
    scheduler.add_many(NewEntry(now(), functools.partial(jobs.note, path, n)) for n in range(4500))
    assert sorted(map(int, scheduler.lines("ran", 4500))) == list(range(4500))
