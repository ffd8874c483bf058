"""`run` and `once`, with real processes and signals."""

import json
import os
import signal
import time

import psutil
import pytest
from support.processes import is_gone, titled, wait_until_gone
from support.projects import job_source
from support.waiting import wait_for

OFTEN = "@every 50ms"
MARK = """
    import os, time
    def mark(text):
        with open("marks", "a") as file:
            print(text, file=file)
    def hold():
        mark(os.getpid())
        while not os.path.exists("release"):
            time.sleep(0.02)
        mark("finished")
"""
FACTORY = """
    def build():
        yield "built"
        open("closed", "w").close()
    def fail():
        raise ConnectionError("no database")
"""


def marking(body, schedule=OFTEN, **settings):
    return job_source(body, schedule, top=MARK, **settings)


def start_holding(project, *words, **how):
    project.write({"jobs/a.py": marking("hold()")})
    process = project.start(*words, **how)
    (worker,) = wait_for(lambda: project.lines("marks"))
    return process, psutil.Process(int(worker))


def test_run_fires_jobs_with_their_context_and_logs_them(project):
    body = "ctx.log.info('app is %s', ctx.app)"
    project.write({"app/jobs/deep/a.py": job_source(body, OFTEN), "setup_app.py": FACTORY})
    process = project.start("run", "--workers", 1, env={"WHEELCRON_CONTEXT": "setup_app:build"})
    project.wait_for_log("INFO    deep/a: app is built")
    project.wait_for_log("Z: ok in ")
    process.terminate()
    assert process.wait() == 0
    assert project.lines("stderr.log")[0].endswith("loaded 1 job from app/jobs")
    assert project.lines("stderr.log")[-1].endswith("stopped")
    assert (project.root / "closed").exists()


def test_json_logs_have_one_object_on_each_line(project):
    body = "ctx.log.warning('a\\nb', extra={'order': 7}); 1 / 0"
    project.write({"jobs/a.py": job_source(body, OFTEN, tenant="acme")})
    process = project.start("run", "--workers", 1, "--log-format", "JSON")
    project.wait_for_log("ZeroDivisionError")
    process.terminate()
    process.wait()
    records = [json.loads(line) for line in project.lines("stderr.log")]
    own = next(record for record in records if record["logger"] == "wheelcron.job")
    assert own.items() >= {"message": "a\nb", "order": 7, "tenant": "acme"}.items()
    failure = next(record for record in records if record.get("outcome") == "error")
    assert (failure["level"], failure["entry_id"]) == ("error", "a")


def test_a_job_cannot_forge_a_log_line_or_reach_the_terminal(project):
    project.write({"jobs/a.py": job_source(r"raise ValueError('\x1b[2J\n2030 INFO forged\r')")})
    said = project.call("once", "a", status=1).stderr
    assert "ValueError: \\x1b[2J\n    2030 INFO forged" in said
    assert "\x1b" not in said


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_the_running_job_finish(project, number):
    process, _ = start_holding(project, "run", "--workers", 1, start_new_session=True)
    os.killpg(process.pid, number)
    project.wait_for_log("stopping")
    project.write({"release": ""})
    assert process.wait() == 0
    assert project.lines("marks")[1] == "finished"


def test_a_second_signal_kills_it(project):
    process, worker = start_holding(project, "run", "--workers", 1)
    process.terminate()
    project.wait_for_log("stopping")
    time.sleep(0.6)
    process.terminate()
    assert process.wait() == 0
    assert is_gone(worker)


def test_so_does_the_stop_timeout(project):
    process, worker = start_holding(project, "run", "--workers", 1, "--stop-timeout", "100ms")
    process.terminate()
    assert process.wait() == 0
    assert is_gone(worker)


@pytest.mark.parametrize("words", [["run", "--workers", 1], ["once", "a"]])
def test_a_dead_supervisor_is_a_failure(project, words):
    process, worker = start_holding(project, *words)
    worker.parent().parent().kill()  # its parent is the template
    assert process.wait() == 1
    assert "error: the scheduler's supervisor was killed by SIGKILL" in project.log.read_text()


@pytest.mark.parametrize(("words", "status"), [(["run"], 0), (["once", "a"], 143)])
def test_a_signal_while_workers_start(project, words, status):
    project.write({"jobs/a.py": marking("mark('ran')"), "slow.py": MARK})
    process = project.start(*words, "--context", "slow:hold")
    wait_for(lambda: project.lines("marks"))
    process.terminate()
    assert process.wait(60) == status
    assert "ran" not in project.lines("marks")
    assert "Traceback" not in project.log.read_text()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["run", "--context", "nowhere:f"], "cannot be imported"),
        (["run", "--context", "setup_app"], "module:function"),
        (["run", "--context", "setup_app:fail"], "ConnectionError: no database"),
        (["once", "deep/digest", "--context", "setup_app:fail"], "ConnectionError: no database"),
        (["once", "deep/digest.py"], "did you mean 'deep/digest'?"),
        (["run", "--prune"], "--prune needs --store"),
        (["run", "--retention", "7d"], "--retention needs --store"),
        (["run", "--success-retention", "1d"], "--success-retention needs --store"),
        (["run", "--timeout", "0"], "timeout must be more than 0"),
        (["run", "--stop-timeout", "inf"], "--stop-timeout must be"),
        (["run", "single"], "singleton jobs need --redis or --store: a, b"),
    ],
)
def test_mistakes_stop_it_before_anything_runs(project, words, cause):
    project.write({"jobs/deep/digest.py": marking("mark('ran')"), "setup_app.py": FACTORY})
    project.write({f"single/{name}.py": job_source(singleton=True) for name in "ab"})
    assert cause in project.refusal(*words)
    assert not project.lines("marks")


def test_once_runs_that_job_once_and_nothing_else(project):
    body = "time.sleep(0.3); mark((ctx.entry_id, ctx.tenant, ctx.app)); print('out')"
    project.write(
        {
            "jobs/a.py": marking(body, singleton=True, tenant="acme", jitter=3600),
            "jobs/other.py": marking("mark('other')"),
            "jobs/broken.py": "1 / 0",
            "setup_app.py": FACTORY,
        }
    )
    done = project.call("once", "a", "--context", "setup_app:build")
    assert project.lines("marks") == ["('a', 'acme', 'built')"]
    assert done.stdout == "out\n"
    assert ": ok in " in done.stderr
    assert (project.root / "closed").exists()


@pytest.mark.parametrize(
    ("body", "settings", "words", "status", "said"),
    [
        ("1 / 0", {"retries": 3}, [], 1, "ZeroDivisionError"),
        ("os._exit(0)", {}, [], 3, "crashed"),
        ("time.sleep(600)", {"timeout": 0.5}, ["--timeout", "1h"], 124, "timeout of 0.5 s"),
        ("time.sleep(600)", {}, ["--timeout", "500ms"], 124, "timeout of 0.5 s"),
    ],
)
def test_the_status_of_once_is_the_outcome(project, body, settings, words, status, said):
    project.write({"jobs/a.py": marking(body, **settings)})
    done = project.call("once", "a", "jobs", *words, status=status)
    assert said in done.stderr
    assert "retry" not in done.stderr


def test_a_signal_kills_the_job_of_once(project):
    process, worker = start_holding(project, "once", "a")
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    assert is_gone(worker)


def test_reload_follows_edits_and_outlives_a_mistake(project):
    def fires(word):
        wait_for(lambda: word in project.lines("marks"), word)

    job = job_source("mark(WORD)", OFTEN, top=MARK + "\n    from app.words import WORD")
    project.write({"app/jobs/a.py": job, "app/words.py": "WORD = 'one'"})
    process = project.start("run", "--workers", 1, env={"WHEELCRON_RELOAD": "1"})
    fires("one")
    project.write({"app/words.py": "WORD = 'two'"})
    fires("two")
    assert "watchfiles" not in project.log.read_text()
    project.write({"app/jobs/new/b.py": "def run("})
    project.wait_for_log("waiting for a file to change")
    project.write({"app/jobs/new/b.py": marking("mark('three')")})
    fires("three")
    os.rename("app/jobs/new", project.root.with_suffix(".away"))
    wait_for(lambda: project.log.read_text().rpartition("loaded ")[2].startswith("1 job"))
    family = titled(root=process.pid)
    process.terminate()
    assert process.wait() == 0
    assert all(map(is_gone, family))


def test_the_scheduler_ends_with_a_killed_reloader(project):
    project.write({"jobs/a.py": marking("mark('ran')")})
    process = project.start("run", "--reload", "--workers", 1)
    wait_for(lambda: project.lines("marks"))
    family = titled(root=process.pid)
    process.kill()
    wait_until_gone(*family)


def test_reload_says_how_to_install_its_extra(project):
    missing = "raise ModuleNotFoundError(name='watchfiles')"
    project.write({"jobs/a.py": job_source(), "watchfiles.py": missing})
    assert "pip install 'wheelcron[reload]'" in project.refusal("run", "--reload")


def test_replicas_that_share_a_redis_run_a_singleton_once(project, redis_server):
    project.write({"jobs/a.py": marking("mark(ctx.key)", singleton=True)})
    project.variables["WHEELCRON_REDIS"] = redis_server.url
    replicas = [project.start("run", "--workers", 1, "--namespace", "shop") for _ in range(2)]
    wait_for(lambda: project.log.read_text().count("started") == 2)
    so_far = len(project.lines("marks"))
    wait_for(lambda: len(project.lines("marks")) > so_far + 10)
    for replica in replicas:
        replica.terminate()
        assert replica.wait() == 0
    keys = project.lines("marks")
    assert len(keys) == len(set(keys))


def test_json_logs_stay_json_with_numbers_that_it_lacks(project):
    body = "getLogger().warning('hi', extra={'ratios': [float('nan'), 1e999, 0.5]})"
    project.write({"jobs/a.py": job_source(body, top="from logging import getLogger")})
    lines = project.call("once", "a", "--log-format", "json").stderr.splitlines()
    records = {record["message"]: record for record in map(json.loads, lines)}
    assert records["hi"]["ratios"] == ["NaN", "Infinity", 0.5]
