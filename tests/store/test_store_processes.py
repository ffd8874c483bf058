"""Real replicas, real signals. Those that wait out a lease each check much at once."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from textwrap import dedent

import psutil
import pytest
import store_jobs
from support.processes import is_gone, of_each, signal_all, the_only, titled
from support.projects import job_source
from support.waiting import wait_for

import wheelcron
from wheelcron._engine.persistence.journal import SHARDS

REPLICA = """
import json, logging, sys, wheelcron
logging.basicConfig()
wheelcron.Scheduler(3, **json.loads(sys.argv[1])).run()
"""
TICK = timedelta(milliseconds=200)


def now():
    return datetime.now(UTC)


def lines(path):
    return [line.split() for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def wait_for_lines(path, count):
    wait_for(lambda: len(lines(path)) >= count, f"{count} lines in {path.name}")
    return lines(path)


def wait_for_shares(client, replicas):
    def shares():
        return [r["shards"] for r in client._store.replicas() if r["alive"] and r["active"]]

    wait_for(lambda: shares() == [SHARDS // replicas] * replicas, "equal shares")


class Replica:
    def __init__(self, settings, log):
        self.log = log
        with log.open("w") as errors:
            self.process = psutil.Popen(
                [sys.executable, "-c", REPLICA, json.dumps(settings)],
                cwd=Path(__file__).parent,
                stderr=errors,
            )

    def family(self):
        return [] if is_gone(self.process) else [self.process, *titled(root=self.process.pid)]

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log.read_text()


@pytest.fixture
def replica(store, tmp_path):
    started = []

    def start(**settings):
        started.append(Replica(store.settings | settings, tmp_path / f"replica-{len(started)}.log"))
        return started[-1]

    yield start
    for one in started:
        signal_all(one.family(), signal.SIGKILL)
        one.process.wait()


def add_ticks(client, ledger, count=8):
    for n in range(count):
        client.add(
            TICK, store_jobs.note, args=[str(ledger)], id=f"tick{n}", misfire="all",
            overlap="allow", delivery="at_most_once" if n % 2 else "at_least_once",
        )  # fmt: skip


def end_ticks(client, ledger, count=8):
    """Checks that each tick has one outcome, and returns the keys that ran more than once."""
    until = now()

    def complete(id):
        runs = [r for r in client.history(id, limit=10**5) if r.scheduled_at <= until]
        times = sorted(run.scheduled_at for run in runs if not run.will_retry)
        assert len(set(times)) == len(times)
        whole = (
            times and times[-1] > until - TICK and times[-1] - times[0] == TICK * (len(times) - 1)
        )
        return whole and runs

    runs = [
        run for n in range(count) for run in wait_for(lambda n=n: complete(f"tick{n}"), "ticks")
    ]
    ran = Counter(key for key, *_ in lines(ledger))
    assert all(run.key in ran for run in runs if run.outcome == "ok")
    return {key for key, times in ran.items() if times > 1}


def add_held(client, folder):
    """One run of each delivery, which goes on until the gate is opened."""
    for delivery in ("at_least_once", "at_most_once"):
        args = [str(folder / "held"), str(folder / "gate")]
        client.add(now(), store_jobs.wait_at, args=args, id=delivery, delivery=delivery)
    wait_for_lines(folder / "held", 2)


def check_held(client, folder):
    """After their replica's end, one is repeated with its key and the other is reported."""
    first, second, again = wait_for_lines(folder / "held", 3)
    assert again[0].startswith("at_least_once@")
    assert again[0] in (first[0], second[0])
    (folder / "gate").touch()
    wait_for(lambda: client.history("at_least_once", outcome="ok"), "the repeat to end")
    wait_for(lambda: client.history("at_most_once"), "the other to be reported")
    assert [run.outcome for run in client.history("at_most_once")] == ["crashed"]
    assert len(lines(folder / "held")) == 3


@pytest.mark.parametrize("victim", ["caller", "supervisor", "store", "all"])
def test_a_sigkill_loses_nothing(client, replica, tmp_path, victim, short_lease):
    """The successor can tell that the process is gone, so it does not wait out the outage."""
    ledger = tmp_path / "ledger"
    doomed = replica(outage=3600)
    add_held(client, tmp_path)
    add_ticks(client, ledger)
    wait_for_lines(ledger, 16)
    if victim in ("caller", "all"):
        signal_all(doomed.family() if victim == "all" else [doomed.process], signal.SIGKILL)
        replica()
    else:  # its own handle starts another supervisor
        the_only(victim, doomed.process.pid).kill()
    check_held(client, tmp_path)
    repeated = end_ticks(client, ledger)
    assert all(int(key[4]) % 2 == 0 for key in repeated)
    if victim in ("supervisor", "store"):
        assert "another takes its place" in doomed.log.read_text()
        doomed.stop()


def test_a_replica_frozen_past_its_lease_is_replaced_and_then_joins_again(
    store, client, replica, tmp_path, short_lease
):
    ledger = tmp_path / "ledger"
    frozen = replica(outage=3)
    add_held(client, tmp_path)
    add_ticks(client, ledger)
    wait_for_lines(ledger, 16)
    family = frozen.family()
    # Frozen inside a transaction, it would hold SQLite's lock; PostgreSQL would end its session.
    with store.database().main.writing(), store.database().live.writing():
        signal_all(family, signal.SIGSTOP)
        wait_for(lambda: {*of_each(family, psutil.Process.status).values()} == {"stopped"})
    replica()
    check_held(client, tmp_path)
    signal_all(family, signal.SIGCONT)
    wait_for_shares(client, 2)
    assert all(int(key[4]) % 2 == 0 for key in end_ticks(client, ledger))
    assert len(client.history("at_least_once")) == len(client.history("at_most_once")) == 1
    assert "joins again" in frozen.log.read_text()


def test_a_frozen_supervisors_runs_end_before_they_are_repeated(
    store, client, replica, tmp_path, short_lease
):
    frozen = replica(outage=3)
    add_held(client, tmp_path)
    workers = [pid for *_, pid in lines(tmp_path / "held")]
    supervisor = the_only("supervisor", frozen.process.pid)
    supervisor.suspend()
    replica()
    wait_for_lines(tmp_path / "held", 3)
    assert all(map(is_gone, workers))
    supervisor.resume()
    check_held(client, tmp_path)


@pytest.mark.parametrize("threads", [1, 4])
def test_a_grace_does_not_outlast_the_lease(client, replica, tmp_path, short_lease, threads):
    frozen = replica(outage=1, threads=threads)
    where = [str(tmp_path / name) for name in ("held", "gate")]
    client.add(now(), store_jobs.tidy_until, args=where, id="a", timeout=0.2, stop_grace=1000)
    [(*_, worker), _] = wait_for_lines(tmp_path / "held", 2)
    the_only("supervisor", frozen.process.pid).suspend()
    replica()
    wait_for_lines(tmp_path / "held", 3)
    assert is_gone(worker)


@pytest.mark.parametrize("delivery", ["at_least_once", "at_most_once"])
def test_stored_entries_fill_every_thread(client, replica, tmp_path, delivery):
    replica(threads=20)
    where = [str(tmp_path / name) for name in ("held", "gate")]
    client.add_many(
        wheelcron.NewEntry(now(), store_jobs.wait_at, args=where, id=str(n), delivery=delivery)
        for n in range(70)
    )
    assert len(wait_for_lines(tmp_path / "held", 60)) == 60
    (tmp_path / "gate").touch()
    wait_for(lambda: len(client.history(outcome="ok")) == 70, "every run")


def test_a_run_that_its_worker_ended_for_a_frozen_supervisor_is_delivered_again(
    client, replica, tmp_path, short_lease
):
    frozen = replica(outage=3)
    client.add(
        now(), store_jobs.wait_at, args=[str(tmp_path / n) for n in ("held", "gate")], id="a"
    )
    [(*_, worker)] = wait_for_lines(tmp_path / "held", 1)
    supervisor = the_only("supervisor", frozen.process.pid)
    supervisor.suspend()
    wait_for(lambda: is_gone(worker), "the worker to end itself")
    (tmp_path / "gate").touch()
    supervisor.resume()
    wait_for(lambda: client.history("a", outcome="ok"), "the repeat")
    assert [run.outcome for run in client.history("a")] == ["ok", "cancelled"]


def test_a_rolling_deploy_hands_over_running_waiting_and_retrying_runs(client, replica, tmp_path):
    ledger, tries = tmp_path / "ledger", tmp_path / "tries"
    old = replica()
    add_ticks(client, ledger)
    client.add(now(), store_jobs.fail_first, args=[str(tries)], id="retry", retries=1, backoff=2)
    wait_for(lambda: client.history("retry"), "the first attempt")
    add_held(client, tmp_path)
    client.run_now("at_least_once")  # it waits behind the running one
    new = replica()
    wait_for_shares(client, 2)
    old.process.terminate()
    wait_for_shares(client, 1)
    wait_for_lines(tries, 2)
    assert len(lines(tmp_path / "held")) == 2
    (tmp_path / "gate").touch()
    assert old.process.wait(60) == 0
    wait_for(lambda: len(client.history("at_least_once", outcome="ok")) == 2, "the waiting run")
    assert not end_ticks(client, ledger)
    new.stop()
    assert len({key for key, *_ in lines(tmp_path / "held")}) == len(lines(tmp_path / "held")) == 3
    assert [(run.attempt, run.outcome) for run in client.history("retry")] == [
        (2, "ok"),
        (1, "error"),
    ]
    assert "not yet" in client.history("retry")[1].error
    assert not client.history(outcome=["crashed", "cancelled", "missed", "skipped"])
    assert " lease" not in old.log.read_text() + new.log.read_text()


def test_a_run_killed_by_a_stop_is_delivered_at_the_next_start(store, client, tmp_path):
    first = store.scheduler(2)
    first.start()
    add_held(client, tmp_path)
    first.stop(timeout=0)
    assert {(run.entry_id, run.outcome, run.will_retry) for run in first.history()} == {
        ("at_least_once", "cancelled", True), ("at_most_once", "cancelled", False),
    }  # fmt: skip
    (tmp_path / "gate").touch()
    store.scheduler().start()
    wait_for(lambda: not client.entries(), "both to end")
    assert [key.partition("@")[0] for key, *_ in lines(tmp_path / "held")[2:]] == ["at_least_once"]


def test_stopping_at_once_is_quiet_and_keeps_the_entries(store, client, caplog):
    store.scheduler().stop()
    with store.scheduler() as scheduler:
        scheduler.add("@daily", "builtins:str", id="a")
    assert [entry.id for entry in client.entries()] == ["a"]
    assert not any(replica["alive"] for replica in client._store.replicas())
    assert not caplog.text


def test_jobs_get_their_arguments_edit_the_store_and_may_be_missing(store, client, tmp_path):
    scheduler = store.scheduler()
    heard = []
    scheduler.subscribe(heard.append, "error")
    for id in ("gone", "gone too"):
        client.add(TICK, "renamed_away:job", id=id)
    scheduler.start()
    arguments = ((Decimal("1.10"), [now()]), {"by": {"é": None}})
    echo, ledger = tmp_path / "echo", tmp_path / "ledger"
    scheduler.add(
        now(), store_jobs.echo, args=[str(echo), *arguments[0]], kwargs=arguments[1], id="a"
    )
    scheduler.add(now(), store_jobs.follow_up, args=[store.settings, str(ledger)], id="b")
    assert wait_for_lines(ledger, 1)[0][0].startswith("follow-up@")
    wait_for(lambda: len(heard) >= 2 and scheduler.history("a"), "the runs")
    assert echo.read_text() == repr(arguments)
    assert "renamed_away" in heard[0].error
    assert sorted((run.entry_id, run.will_retry) for run in heard) == [
        ("gone", True),
        ("gone too", True),
    ]
    assert scheduler.entry("gone").job == "renamed_away:job"
    wait_for(lambda: client.stats().error >= 2, "a client to see the replica's counts")


def test_a_guarded_script_runs_its_own_function_once_over_two_boots(store, tmp_path):
    (tmp_path / "main.py").write_text(
        dedent(f"""
        import datetime, time, wheelcron
        scheduler = wheelcron.Scheduler(1, **{store.settings!r})

        def greet(whom):
            print("hello", whom, flush=True)

        scheduler.add({now()!r}, greet, args=["you"], id="greet")
        if __name__ == "__main__":
            with scheduler:
                scheduler.add(datetime.datetime.now(datetime.UTC), "builtins:str", id="last")
                while scheduler.entries():
                    time.sleep(0.02)
        """)
    )
    for expected in ("hello you\n", ""):
        done = subprocess.run(
            [sys.executable, "main.py"], cwd=tmp_path, capture_output=True, text=True, timeout=60
        )
        assert (done.stdout, done.stderr) == (expected, "")


def test_a_folder_group_is_pruned_only_on_request(store, client, project, caplog):
    project.write({f"jobs/{id}.py": job_source() for id in ("kept", "dropped")})
    client.add("@daily", "builtins:str", id="own")
    store.scheduler().load("jobs").stop()
    client.pause("kept")
    os.remove("jobs/dropped.py")
    store.scheduler().load("jobs")
    assert "'dropped'" in caplog.text
    assert len(client.entries()) == 3
    scheduler = store.scheduler()
    scheduler.load("jobs", prune=True)
    assert [(entry.id, entry.paused) for entry in client.entries()] == [
        ("own", False),
        ("kept", True),
    ]
    scheduler.start()
    scheduler.run_now("kept")
    assert wait_for(lambda: client.history("kept"), "its run")[0].outcome == "ok"


def test_all_that_is_older_than_the_retention_goes(store, client):
    scheduler = store.scheduler(retention=1)
    ended = []
    scheduler.subscribe(ended.append)
    instant = now() + TICK
    scheduler.add(instant, "builtins:str", id="once")
    scheduler.start()
    wait_for(lambda: ended, "its run")
    main = store.database().main
    tables = ("entries", "progress", "history_staged", "history_0", "changes")
    wait_for(lambda: not any(main.query(f"SELECT 1 FROM @{t}") for t in tables), "pruning")
    with pytest.raises(wheelcron.ScheduleError, match="retention"):
        client.add(instant, "builtins:str", id="once")
