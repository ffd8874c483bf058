"""gunicorn, with gevent and with --preload."""

import os
import signal
import sys

import pytest
from hosted import JOBS
from support.waiting import wait_for

STARTS = "from shop import *\nscheduler.start()\n"
PATCHES = "from gevent import monkey; monkey.patch_all()\n"


def gunicorn(host, *words, **how):
    host.start_module("gunicorn", "--bind", host.address, *words, "app:application", **how)


@pytest.mark.parametrize("store", [False, True], ids=["memory", "store"])
def test_a_gevent_worker_runs_a_scheduler(host, store):
    host.write(app=STARTS)
    gunicorn(host, "--worker-class", "gevent", store=store)
    _, answer = host.get()
    assert answer == "tick"
    host.lines("asked", 1)
    host.sees_runs()
    host.finish()


def test_a_scheduler_that_was_made_before_gevent_patched_starts_in_the_worker(host):
    hook = "def post_worker_init(worker):\n    import shop\n    shop.scheduler.start()"
    host.write(app="from shop import *", hooks=hook)
    gunicorn(host, "--worker-class", "gevent", "--preload", "--config", "hooks.py")
    _, answer = host.get()
    assert answer == "tick"
    host.sees_runs()
    host.finish()


def test_preload_with_gevent_patched_makes_each_worker_a_replica(host):
    host.write(app=PATCHES + STARTS)
    gunicorn(host, "--preload", "--workers", "2", "--worker-class", "gevent", store=True)
    assert host.get()[1] == "tick"
    wait_for(lambda: len(host.supervisors()) == 2, "two supervisors", 60)
    host.lines("asked", 1)
    host.sees_runs()
    host.finish()


def test_preload_with_gevent_patched_and_no_store_fails_at_once(host):
    host.write(app=PATCHES + STARTS)
    gunicorn(host, "--preload", "--worker-class", "gevent")
    assert host.process.wait(60) != 0
    assert "or leave out --preload" in host.output


def test_preload_runs_one_scheduler_that_every_worker_can_edit(host):
    host.write(app=STARTS)
    gunicorn(host, "--preload", "--workers", "2", store=True)
    worker, answer = host.get()
    assert answer == "tick"
    (supervisor,) = host.supervisors()
    os.kill(worker, signal.SIGTERM)  # a worker that ends, and its successor, leave it alone
    host.sees_runs()
    assert host.get()[1] == "tick"
    host.lines("asked", 2)
    assert host.supervisors() == [supervisor]
    host.finish()


def test_preload_without_a_store_fires_once_and_tells_workers_to_use_one(host):
    host.write(app=STARTS)
    gunicorn(host, "--preload", "--workers", "2")
    _, answer = host.get()
    assert "--preload. Give it a store" in answer
    host.sees_runs()
    host.finish()


def test_under_gevent_large_edits_and_a_blocking_run_leave_other_greenlets_free(host):
    main = """
    import gevent
    from shop import *
    import patching_jobs
    scheduler.add_many(wheelcron.NewEntry("@yearly", jobs.note) for _ in range(30_000))
    scheduler.add(datetime.now(UTC), patching_jobs.job)
    gevent.spawn_later(0.1, lambda: append("counted", len(scheduler.entries(limit=20_000))))
    scheduler.start()
    if not os.fork():
        gevent.sleep(0.1)
        raise SystemExit
    os.wait()
    scheduler.run()
    """
    patching_jobs = PATCHES + "import jobs, time\ndef job(): time.sleep(0.01); jobs.note('green')"
    host.write(patching_jobs=patching_jobs, main=main, first=PATCHES + "import main")
    host.start(sys.executable, "first.py")
    assert host.lines("counted", 1) == ["20000"]
    host.lines("green", 1)
    host.sees_runs()
    host.finish()
    assert host.process.returncode == 0


def test_a_jobs_module_may_patch_though_jobs_run_on_threads(host):
    shop = (host.root / "shop.py").read_text().replace("Scheduler(1,", "Scheduler(1, threads=4,")
    host.write(jobs=PATCHES + JOBS, shop=shop, app=STARTS)
    gunicorn(host, "--worker-class", "gevent")
    host.sees_runs()
    assert set(host.lines("heard")) <= {"ok", "skipped", "missed"}
    host.finish()
