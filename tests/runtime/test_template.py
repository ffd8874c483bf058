"""Workers are forked from a template, which imports the modules of `preload=` once."""

import json
import os
import signal
import socket
import sys

import psutil
import pytest
import sample_jobs as jobs
from rigs import now
from support.processes import is_gone, the_only, titled, wait_until_gone
from support.waiting import wait_for

import wheelcron


@pytest.fixture
def preloaded(rig, project, monkeypatch):
    """Makes a scheduler that preloads `app`, a module with this source."""
    monkeypatch.syspath_prepend(project.root)

    def make(source, workers=1, others=(), **settings):
        project.write({"app.py": source, **dict(others)})
        return rig(workers, preload=["app"], **settings)

    return make


def of_app(name="job"):
    """Given "app:job", the scheduler would import `app` in this process too."""
    return lambda: getattr(sys.modules["app"], name)()


def passes(scheduler, job, *args):
    run = scheduler.once(job, *args)
    assert run.outcome == "ok", run.error


def test_a_module_is_imported_once_for_every_worker_and_replacement(preloaded):
    source = """
        import sample_jobs
        sample_jobs.note("imports")
        def job(): pass
    """
    scheduler = preloaded(source, 3, max_runs_per_worker=1)
    for _ in range(5):
        passes(scheduler, of_app())
    assert scheduler.lines("imports") == [str(the_only("template").pid)]
    assert "app" not in sys.modules


@pytest.mark.parametrize("read_first", [False, True])
def test_a_worker_is_a_multiprocessing_process_that_may_have_its_own(rig, read_first):
    def job(supervisor):
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        own, parent = multiprocessing.current_process(), multiprocessing.parent_process()
        assert (own.name, own.pid, own.daemon) == ("wheelcron worker 1", os.getpid(), False)
        assert (parent.pid, parent.is_alive()) == (supervisor, True)
        assert not multiprocessing.active_children()
        assert "wheelcron._runtime.supervisor.loop" not in sys.modules
        multiprocessing.set_start_method("forkserver")
        with ProcessPoolExecutor(1) as pool:
            assert pool.submit(abs, -1).result() == 1

    scheduler = rig(start=False)
    if read_first:  # the template is then a new interpreter
        scheduler.stats()
    scheduler.start()
    passes(scheduler, job, the_only("supervisor").pid)


def test_a_worker_has_no_descriptor_of_the_template_or_of_other_workers(rig):
    scheduler = rig(6)
    counts = {worker.num_fds() for worker in titled("wheelcron: worker")}
    assert len(counts) == 1
    assert counts.pop() <= 6
    passes(scheduler, jobs.nothing)


def test_random_numbers_differ_between_workers(preloaded):
    source = """
        import random, numpy.random, sample_jobs
        def draw(): sample_jobs.note("drawn", random.random(), numpy.random.random())
    """
    scheduler = preloaded(source, 3, context=of_app("draw"))
    assert len({number for line in scheduler.lines("drawn") for number in line.split()}) == 6


def test_a_clean_preload_is_not_warned_of(preloaded, caplog):
    source = """
        import logging, socket, numpy
        logging.getLogger("app").addHandler(logging.FileHandler("app.log"))
        statsd = socket.socket(type=socket.SOCK_DGRAM)
        open(__file__).close()
    """
    preloaded(source).stop()
    assert not caplog.text


def test_a_thread_is_reported_by_the_module_that_started_it(preloaded, caplog):
    monitor = """
        import threading, time
        threading.Thread(target=time.sleep, args=(99,), name="heartbeat").start()
    """
    scheduler = preloaded("import json, monitor, csv", others={"monitor.py": monitor})
    passes(scheduler, jobs.nothing)
    scheduler.stop()
    (record,) = caplog.records
    assert "importing 'monitor' started a thread ('heartbeat')" in record.message


def test_a_preload_may_use_a_thread_pool_after_each_fork(preloaded):
    source = """
        import os
        def detect():
            with ThreadPoolExecutor(1) as pool:
                pool.submit(os.getpid).result()
        os.register_at_fork(after_in_child=detect)
        from concurrent.futures import ThreadPoolExecutor
    """
    passes(preloaded(source), jobs.nothing)


def test_workers_never_share_a_connection_that_a_preload_opened(preloaded, caplog):
    with socket.create_server(("127.0.0.1", 0)) as server:
        source = f"""
            import socket
            connection = socket.create_connection({server.getsockname()})
            def job():
                assert connection.recv(1) == b""
        """
        scheduler = preloaded(source)
        accepted, _ = server.accept()
        with accepted:
            assert accepted.recv(1) == b""
    passes(scheduler, of_app())
    wait_for(lambda: "importing 'app' opened a connection" in caplog.text)


def test_an_open_database_file_is_reported(preloaded, caplog):
    preloaded("import sqlite3; db = sqlite3.connect('app.db'); db.execute('create table t (a)')")
    wait_for(lambda: "importing 'app' left" in caplog.text)
    assert "app.db open" in caplog.text or not psutil.LINUX


def test_each_worker_opens_its_own_django_connection(preloaded, caplog):
    source = """
        import django
        from django.conf import settings
        from django.db import connection
        database = {"ENGINE": "django.db.backends.sqlite3", "NAME": "app.db"}
        settings.configure(DATABASES={"default": database})
        django.setup()
        connection.cursor().execute("create table t (a)")
        def job():
            assert connection.connection is None
            connection.cursor().execute("select * from t")
    """
    passes(preloaded(source), of_app())
    assert not caplog.text


def test_a_worker_ends_as_an_interpreter_does_but_keeps_what_is_shared(preloaded):
    source = """
        import atexit, os, tempfile, sample_jobs
        from concurrent.futures import ProcessPoolExecutor
        folder, log, kept = tempfile.TemporaryDirectory(dir="."), open("log", "a"), []
        log.write("imported\\n")
        def job():
            assert os.path.isdir(folder.name)
            kept.extend([own := open("own", "a"), pool := ProcessPoolExecutor(1)])
            pool.submit(abs, 1).result()
            log.write("ran\\n")
            own.write("ran\\n")
            atexit.register(sample_jobs.note, "exits")
    """
    scheduler = preloaded(source, max_runs_per_worker=1)
    for count in (1, 2):
        passes(scheduler, of_app())
        scheduler.lines("exits", count)
    scheduler.stop()
    assert scheduler.lines("log") == ["imported", "ran", "ran"]
    assert scheduler.lines("own") == ["ran", "ran"]
    assert not [*scheduler.root.glob("tmp*")]


def test_start_raises_a_preloads_error_and_can_be_tried_again(preloaded, project):
    scheduler = preloaded("import no_such_module", start=False)
    with pytest.raises(ModuleNotFoundError, match="no_such_module") as caught:
        scheduler.start()
    assert "importing 'app', which preload= names" in caught.value.__notes__[0]
    project.write({"no_such_module.py": ""})
    scheduler.start()
    passes(scheduler, jobs.nothing)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import sample_jobs; sample_jobs.segfaults()", "killed by SIGSEGV, importing app"),
        ("raise SystemExit(3)", "SystemExit: 3"),
        ("import wheelcron; wheelcron.Scheduler(preload=['app']).start()", "as it is imported"),
    ],
)
def test_a_preload_that_ends_its_process_or_starts_a_scheduler(preloaded, source, cause):
    with pytest.raises(wheelcron.SchedulerError, match=cause):
        preloaded(source)


def test_runs_outlive_their_template_and_another_takes_its_place(rig, caplog):
    scheduler = rig(2)
    survivor, victim = scheduler.hold_worker(), scheduler.hold_worker("never")
    (template := the_only("template")).kill()
    wait_for(lambda: "template was killed by SIGKILL" in caplog.text)
    os.kill(int(scheduler.lines("held")[1]), signal.SIGKILL)
    (crashed,) = scheduler.ended(1, victim)
    assert crashed.outcome == "crashed"
    assert "SIGKILL" in crashed.error or not psutil.LINUX
    passes(scheduler, jobs.nothing)
    assert the_only("template") != template
    scheduler.open_gate()
    assert scheduler.ended(1, survivor)[0].outcome == "ok"
    scheduler.stop()
    assert not titled("wheelcron")


def test_a_frozen_template_holds_up_no_run_and_is_replaced(rig):
    scheduler = rig(2)
    (template := the_only("template")).suspend()
    crash = scheduler.soon(jobs.exits_at_once)
    passes(scheduler, jobs.nothing)
    assert scheduler.ended(1, crash)[0].outcome == "crashed"
    assert is_gone(template)
    wait_for(lambda: len(titled("wheelcron: worker")) == 2)


@pytest.mark.parametrize("victim", ["caller", "supervisor"])
def test_a_preload_that_hangs_is_not_orphaned(script, tmp_path, victim):
    (tmp_path / "app.py").write_text(
        "import sample_jobs; sample_jobs.with_child('pids', 'hangs_in_c')"
    )
    program = script("wheelcron.Scheduler(1, preload=['app']).run()")
    (pids,) = program.lines("pids", 1)
    supervisor = the_only("supervisor", program.process.pid)
    (supervisor if victim == "supervisor" else program.process).kill()
    wait_until_gone(*pids.split())


def test_later_workers_get_a_new_path_and_environment(preloaded, project, monkeypatch):
    source = """
        import json, os, sys, sample_jobs
        MODE = os.environ.get("MODE")
        def boot(): sample_jobs.note("boots", json.dumps([MODE, sys.path[0]]))
    """
    scheduler = preloaded(source, context=of_app("boot"))
    monkeypatch.syspath_prepend(later := project.root / "later")
    scheduler.once("sample_jobs:is_killed")
    assert json.loads(scheduler.lines("boots", 2)[1]) == [None, str(later)]
    scheduler.standby()
    monkeypatch.setenv("MODE", "live")
    scheduler.start()
    scheduler.once(jobs.is_killed)
    assert json.loads(scheduler.lines("boots", 3)[2]) == ["live", str(later)]
    the_only("template")


def test_a_job_that_a_deploy_adds_to_a_preloaded_module_is_found(preloaded, project, caplog):
    url = f"sqlite:///{project.root}/store.db"
    scheduler = preloaded("def old(): pass", store=url)
    with wheelcron.Client(url) as client:
        project.write({"app.py": "raise RuntimeError('half deployed')"})
        client.add(now(), "app:new", id="new")
        wait_for(lambda: "keep the code that was preloaded before" in caplog.text)
        assert scheduler.ended(1, client.add(now(), "app:old", id="old"))[0].outcome == "ok"
    project.write({"app.py": "def new(): pass"})
    wait_for(lambda: scheduler.ended(1, "new")[-1].outcome == "ok")
    the_only("template")
