"""The commands that take --store."""

import json
import os
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import pytest
from support.projects import job_source
from support.waiting import wait_for

import wheelcron
from wheelcron import NewEntry

STORE = "sqlite:///schedules.db"
COPY = "sqlite:///copy.db"
HOSTILE = "[/b]\x1b[2J\n:smile:"
SPELT_OUT = r"[/b]\x1b[2J\n:smile:"


@pytest.fixture
def client(project):
    project.variables["WHEELCRON_STORE"] = STORE
    with wheelcron.Client(STORE) as client:
        yield client


def fill(client, count):
    client.add_many(
        NewEntry("@daily", "tasks:send", args=(n,), id=f"e{n:04}", tenant=f"t{n % 2}")
        for n in range(count)
    )


def stored(url):
    with wheelcron.Client(url) as client:
        return {entry.id: entry for entry in client.entries()}


def test_add_stores_what_was_typed(project, client):
    words = ["add", "0 9 * * MON", "tasks:send", "--id", "a", "--tz", "europe/berlin"]
    more = ["--tenant", "acme", "--args", '[42, "x"]', "--kwargs", '{"n": null}', "--retries", 2]
    more += ["--timeout", "1m30s", "--overlap", "Queue", "--start", "2140-01-01"]
    done = project.call(*words, *more)
    assert done.stdout == "a\n"
    assert done.stderr.startswith("Added: At 09:00")
    entry = client.entry("a")
    assert (entry.args, entry.kwargs, entry.tenant) == ((42, "x"), {"n": None}, "acme")
    assert (entry.timeout, entry.overlap, entry.retries) == (90, "queue", 2)
    assert entry.start == datetime(2139, 12, 31, 23, tzinfo=UTC)
    words[1] = "2140-07-01 09:00"
    assert "belongs to a tenant" in project.refusal(*words)
    assert "Replaced: Once" in project.call(*words, "--tenant", "acme").stderr
    assert client.entry("a").next == datetime(2140, 7, 1, 7, tzinfo=UTC)


def test_pause_resume_and_remove(project, client):
    def paused():
        return sorted(entry.id for entry in client.entries() if entry.paused)

    fill(client, 4)
    project.call("pause", "--tenant", "t1")
    assert paused() == ["e0001", "e0003"]
    project.call("resume", "e0001")
    assert paused() == ["e0003"]
    assert project.call("list").stdout.splitlines()[-1].endswith("paused")
    project.call("remove", "e0003")
    project.call("remove", "--tenant", "t0")
    assert [entry.id for entry in client.entries()] == ["e0001"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["remove", "nothing"], "no entry has the id 'nothing'"),
        (["pause", "--tenant", "nobody"], "no entry has the tenant 'nobody'"),
        (["remove"], "an id or --tenant"),
        (["remove", "e0000", "--tenant", "t0"], "an id or --tenant"),
        (["add", "@daily", "a:b", "--id", "a", "--args", "{}"], "--args must be a JSON array"),
        (["add", "@daily", "a:b", "--id", "a", "--kwargs", "n=1"], "--kwargs must be JSON"),
        (["add", "@daily", "ab", "--id", "a"], "module:function"),
        (["list", "jobs", "--store", STORE], "a folder or --store"),
        (["list", "--store", "mysql://me:secret@host/db"], "sqlite"),
        (["history", "--store", "sqlite:///typo.db"], "typo.db"),
        (["restore", "missing.jsonl"], "missing.jsonl: No such file"),
        (["dump", "missing/all.jsonl"], "does not exist"),
        (["dump", "copy.db"], "is a database"),
    ],
)
def test_mistakes_change_nothing(project, client, words, cause):
    fill(client, 2)
    wheelcron.Client(COPY).close()
    before = client.entries()
    said = project.refusal(*words)
    assert cause in said
    assert "secret" not in said
    assert client.entries() == before


def test_list_stops_at_a_screenful_and_says_so(project, client):
    fill(client, 150)
    done = project.call("list")
    assert len(done.stdout.splitlines()) == 101
    assert "more than these 100" in done.stderr
    assert len(json.loads(project.call("list", "--json").stdout)) == 150
    done = project.call("list", "--tenant", "t1", "--limit", 0)
    assert (len(done.stdout.splitlines()), done.stderr) == (76, "")
    wheelcron.Client(STORE, namespace="other").close()
    assert project.call("list", "--json", "--namespace", "Other").stdout == "[]\n"
    project.write({"jobs/a.py": job_source()})
    assert json.loads(project.call("list", "jobs", "--json").stdout)[0]["id"] == "a"


def test_a_running_scheduler_takes_edits_and_history_shows_its_runs(project, client):
    project.write({"tasks.py": "def fail(text):\n    raise ValueError(text)"})
    process = project.start("run", "--workers", 1, "--retention", "2d")
    project.wait_for_log("started")
    now = datetime.now(UTC).isoformat()
    args = json.dumps([HOSTILE])
    project.call("add", now, "tasks:fail", "--id", HOSTILE, "--tenant", HOSTILE, "--args", args)
    client.add("@every 50ms", "os:getpid", id="fine")
    wait_for(lambda: client.history(HOSTILE) and len(client.history("fine", outcome="ok")) > 2)
    process.terminate()
    assert process.wait() == 0
    shown = project.call("history", "--outcome", "ERROR", "--tracebacks").stdout
    assert shown.splitlines()[1].count(SPELT_OUT) == 2
    assert "    Traceback (most recent call last):" in shown
    assert "\x1b" not in shown + project.log.read_text()
    (run,) = json.loads(project.call("history", "--tenant", HOSTILE, "--json").stdout)
    assert (run["entry_id"], run["outcome"]) == (HOSTILE, "error")
    done = project.call("history", "fine", "-n", 2)
    assert len(done.stdout.splitlines()) == 3
    assert "more than these 2" in done.stderr
    _, _, third = client.history("fine", limit=3)
    words = "--before", done.stderr.split()[-1], "--since", third.finished_at.isoformat()
    (run,) = json.loads(project.call("history", "fine", *words, "--json").stdout)
    assert run["key"] == third.key


def test_run_keeps_an_entry_whose_file_is_gone_until_prune(project, client):
    def boot(*words):
        project.log.write_text("")
        process = project.start("run", "--workers", 1, *words)
        project.wait_for_log("started")
        process.terminate()
        assert process.wait() == 0
        return sorted(entry.id for entry in client.entries())

    fill(client, 1)
    project.write({"app/jobs/a.py": job_source(singleton=True), "app/jobs/b.py": job_source()})
    assert boot() == ["a", "b", "e0000"]
    assert client.entry("a").job == "app.jobs.a:run"
    os.remove("app/jobs/b.py")
    assert boot() == ["a", "b", "e0000"]
    assert "no file in app/jobs: 'b'" in project.log.read_text()
    assert boot("--prune") == ["a", "e0000"]
    os.remove("app/jobs/a.py")
    assert boot("--group", "other", "--prune") == ["a", "e0000"]


def test_stopping_a_group_leaves_stored_entries(project, client):
    project.write({"jobs/a.py": job_source()})
    with wheelcron.Scheduler(workers=1, store=STORE) as scheduler:
        scheduler.load("jobs").stop()
    assert client.entry("a")


def test_dump_and_restore_copy_a_store(project, client):
    fill(client, 3)
    args = (UUID(int=1), Decimal("1.10"), "größe\u2028\n")
    client.add(["H 9 * * *", "@every 1h"], "tasks:send", id=HOSTILE, args=args, tz="Asia/Tokyo")
    client.pause("e0001")
    assert project.call("dump", "all.jsonl").stderr == "Dumped 4 entries.\n"
    assert project.call("restore", "all.jsonl", "--store", COPY).stderr == "Restored 4 entries.\n"
    assert stored(COPY) == stored(STORE)
    piped = project.call("dump").stdout
    assert piped == (project.root / "all.jsonl").read_text()
    saved_on_windows = "\ufeff" + piped.replace("\n", "\r\n") + "\r\n"
    project.call("restore", "--store", "sqlite:///piped.db", input=saved_on_windows)
    assert stored("sqlite:///piped.db") == stored(STORE)
    assert SPELT_OUT in project.call("list").stdout


def test_other_dialects_are_added_listed_and_restored(project, client):
    texts = ["cron(0 9 L-3 * ? *)", "at(2090-01-01T09:00:00)", "daily at 9am and 5:30pm # it's"]
    client.add(texts, "tasks:send", id="list", tz="Tokyo Standard Time")
    client.add(texts[1], "tasks:send", id="once", tz="Tokyo Standard Time")
    project.call("add", "2090-01-01,15 09:00 Asia/Tokyo", "tasks:send", "--id", "systemd")
    assert client.entry("once").next == client.entry("systemd").next
    assert "4th last day" in project.call("list").stdout
    project.call("restore", "--store", COPY, input=project.call("dump").stdout)
    assert stored(COPY) == stored(STORE)


@pytest.mark.parametrize("bad", [b'{"id": ', b'{"id": "\xff"}'])
def test_a_bad_line_is_named_and_nothing_is_restored(project, client, bad):
    fill(client, 3)
    project.write({"all.jsonl": project.call("dump").stdout.encode() + bad})
    assert "line 4" in project.refusal("restore", "all.jsonl", "--store", COPY)
    assert stored(COPY) == {}


def test_a_failed_dump_leaves_the_earlier_one(project):
    project.write({"all.jsonl": "earlier", "schedules.db": "not a database" * 100})
    project.refusal("dump", "all.jsonl", "--store", STORE)
    assert project.lines("all.jsonl") == ["earlier"]
    assert not list(project.root.glob(".wheelcron*"))


def test_a_terminal_shows_progress(project, client):
    fill(client, 2000)
    project.call("dump", "all.jsonl")
    shown = project.on_terminal("stderr", "restore", "all.jsonl", "--store", COPY)
    assert "2,000 lines" in shown
    assert "Restored 2,000 entries." in shown


def test_entries_that_cannot_be_read_can_be_replaced_and_removed(project, client):
    fill(client, 5)
    with closing(sqlite3.connect("schedules.db", isolation_level=None)) as database:
        database.execute("UPDATE wheelcron_entries SET options = '{' WHERE id < 'e0003'")
    project.call("pause", "--tenant", "t0")
    assert client.entry("e0004").paused
    assert "cannot be read" in project.refusal("pause", "e0000")
    again = "add", "@daily", "tasks:send", "--id", "e0000", "--tenant", "t0"
    assert "Replaced" in project.call(*again).stderr
    project.call("remove", "e0001")
    assert client.entry("e0000").paused  # with its tenant, though it could not be read then
    project.call("resume", "e0000")
    assert client.entry("e0000").next
    assert client.entry("e0001") is None


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_mistyped_namespace_is_not_taken_for_an_empty_store(project, request, database):
    url = STORE if database == "sqlite" else request.getfixturevalue("postgres").url
    project.variables["WHEELCRON_STORE"] = url
    project.call("add", "@daily", "tasks:send", "--id", "a", "--namespace", "cli-live")
    project.call("dump", "backup.jsonl", "--namespace", "cli-live")
    for words in (["dump", "backup.jsonl"], ["list"]):
        refusal = project.refusal(*words, "--namespace", "cli-lvie")
        assert "no store with the namespace cli-lvie" in refusal
    assert len(project.lines("backup.jsonl")) == 1


def test_a_finished_one_shot_runs_again_only_once_it_is_removed(project, client):
    project.start("run", "--workers", 1)
    add = ["add", datetime.now(UTC).isoformat(), "os:getpid", "--id", "a"]
    assert "Added" in project.call(*add).stderr
    wait_for(lambda: client.history("a") and not client.entry("a"), "the run")
    assert "already ended" in project.call(*add).stderr
    assert "no entry has the id" in project.refusal("pause", "a")
    project.call("remove", "a")
    assert "Added" in project.call(*add).stderr
    wait_for(lambda: len(client.history("a")) == 2, "the second run")


@pytest.mark.parametrize(
    ("error", "detail"),
    [
        ("ValueError('first\\nsecond')", "ValueError: first"),
        ("ExceptionGroup('both', [KeyError(1), KeyError(2)])", "ExceptionGroup: both"),
    ],
)
def test_history_names_the_exception_whatever_follows_it(project, error, detail):
    project.write({"jobs/a.py": job_source(f"raise {error}")})
    with wheelcron.Scheduler(1, store=STORE) as scheduler:
        scheduler.load("jobs")
        scheduler.run_now("a")
        wait_for(scheduler.history)
    assert detail in project.call("history", "--store", STORE).stdout
