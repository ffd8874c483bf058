"""What a job file may say, and what is reported when it is wrong."""

import dataclasses
import os
import pickle
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from support.projects import job_source

import wheelcron
from wheelcron import FolderError
from wheelcron.testing import FakeScheduler

NOW = datetime(2030, 1, 15, tzinfo=UTC)


def only_job(project, source):
    project.write({"jobs/one.py": source})
    (job,) = wheelcron.discover("jobs")
    return job


def problems(folder="jobs"):
    with pytest.raises(FolderError) as caught:
        wheelcron.discover(folder)
    return [(str(path), cause) for path, cause in caught.value.problems]


def test_the_inventory_describes_each_job_and_runs_none(project):
    source = '''
        """Bill everyone.

        At length."""
        from datetime import timedelta
        schedule = "0 6 1 * *"
        tz = " europe/berlin"
        tenant = "acme"
        timeout = timedelta(minutes=2)
        overlap = "Queue"
        async def run(ctx):
            open("ran", "w")
    '''
    project.write({"app/jobs/billing/invoices.py": source, "app/jobs/a.py": job_source()})
    first, job = wheelcron.discover("app/jobs")
    assert (first.id, job.id) == ("a", "billing/invoices")
    assert job.job == "app.jobs.billing.invoices:run"
    assert job.path == project.root / "app/jobs/billing/invoices.py"
    assert (job.summary, job.tz, job.tenant) == ("Bill everyone.", "Europe/Berlin", "acme")
    assert job.options == {"timeout": 120.0, "overlap": "queue"}
    assert job.describe() == "At 06:00 on the 1st of every month (Europe/Berlin)"
    assert job.next(NOW) == datetime(2030, 2, 1, 5, tzinfo=UTC)
    assert not Path("ran").exists()
    with pytest.raises(dataclasses.FrozenInstanceError):
        job.id = "other"


def test_a_list_is_the_union_and_h_comes_from_the_id(project):
    job = only_job(project, job_source(schedule=["H 9 * * *", "0 18 * * *"]))
    morning = job.next(NOW)
    assert morning == wheelcron.parse("H 9 * * *", key="one").next(NOW)
    assert job.next(morning) == NOW.replace(hour=18)


def test_next_keeps_within_the_bounds(project):
    start, end = datetime(2031, 1, 1, 6, tzinfo=UTC), datetime(2031, 1, 2, tzinfo=UTC)
    job = only_job(project, job_source(top="import datetime", start=start, end=end))
    assert job.next(NOW) == start
    assert job.next(start) is None


def test_an_interval_counts_from_its_start(project):
    start = datetime(2030, 1, 14, 0, 10, tzinfo=UTC)
    job = only_job(project, job_source(schedule="@every 1h", top="import datetime", start=start))
    assert job.next(NOW) == NOW.replace(minute=10)


def test_a_custom_schedule(project):
    source = """
        from datetime import timedelta
        class Soon:
            def next(self, after):
                return after + timedelta(hours=5)
        schedule, tz, run = Soon(), "UTC", print
    """
    job = only_job(project, source)
    assert job.next(NOW) == NOW + timedelta(hours=5)
    assert job.describe() == "On a custom schedule"


def test_helpers_hidden_files_and_editors_leavings_are_passed_over(project):
    others = ["_shared.py", "_lib/x.py", ".hidden.py", ".git/x.py", "a.py~", "#a.py#", "a.py.orig"]
    project.write({f"jobs/{name}": "1 / 0" for name in [*others, "README.md", "a.pyi"]})
    os.symlink("someone@host.123", "jobs/.#one.py")
    assert only_job(project, job_source()).id == "one"


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: f"# coding: latin-1\n# \xe9\n{text}".encode("latin-1"),
    ],
)
def test_files_as_editors_save_them(project, saved):
    assert only_job(project, saved(job_source(retries=2))).options == {"retries": 2}


@pytest.mark.parametrize(
    "top",
    [
        "from asyncio import timeout",
        "from datetime import timezone",
        "def start(): pass",
        "TIMEOUT = 5\nprint(TIMEOUT)",
        "_timout = 5",
        "tz: str",
        "class Window:\n    start: int",
        "status = logger = None",
        "def other():\n    timout = 5",
    ],
)
def test_other_names_are_not_taken_for_options(project, top):
    assert only_job(project, job_source(top=top)).options == {}


def test_settings_may_be_imported(project):
    project.write({"jobs/_usual.py": "tz = 'Asia/Tokyo'\nretries = 3"})
    job = only_job(project, "from ._usual import *\nschedule = '@daily'\nrun = print")
    assert (job.tz, job.options) == ("Asia/Tokyo", {"retries": 3})


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("schedule = '@daily'\nrun = print", "it has no tz"),
        ("import time as schedule\ntz = 'UTC'\nrun = print", "it has no schedule"),
        ("schedule = '@daily'\ntz = 'UTC'", "it has no run"),
        ("schedule = '@daily'\ntimezone = 'UTC'\nrun = print", "did you mean 'tz'?"),
        ("SCHEDULE = '@daily'\ntz = 'UTC'\nrun = print", "did you mean 'schedule'?"),
        (job_source(schedule="61 * * * *"), "minute"),
        (job_source(schedule=None), "a schedule must be"),
        (job_source(tz="Europe/Berlim"), "did you mean Europe/Berlin?"),
        (job_source(tz=None), "a time zone must be"),
        (job_source(timout=5), "did you mean 'timeout'?"),
        (job_source(TIMEOUT=5), "did you mean 'timeout'?"),
        (job_source(singelton=True), "did you mean 'singleton'?"),
        (job_source(top="singleton: True"), "line 1: a colon sets nothing; write singleton = "),
        ("schedule = '@daily'\ntz: 'UTC'\nrun = print", "line 2: a colon sets nothing"),
        (job_source(retry=2), "did you mean 'retries'?"),
        (job_source(top="wrapper = print"), "did you mean 'wrappers'?"),
        (job_source(top="wrappers = print"), "wrappers must be a list"),
        (job_source(wrappers=["nowhere:f"]), "cannot be imported"),
        (job_source(enabled=False), "start its file's name with _"),
        (job_source(id="other"), "cannot set id"),
        (job_source(timeout="5"), "timeout must be a number"),
        (job_source(tenant=5.5), "tenant must be a str"),
        (job_source("yield"), "run has a yield"),
        (job_source().replace("ctx", ""), "def run(ctx)"),
        (job_source() + "run = 5", "run must be a function"),
        ("\nimport nowhere", "line 2: ModuleNotFoundError: No module named 'nowhere'"),
        ("\n\ndef run(", "line 3: SyntaxError: '(' was never closed"),
        ("raise SystemExit(0)", "line 1: SystemExit: 0"),
    ],
)
def test_each_fault_is_named(project, source, cause):
    project.write({"jobs/bad.py": source})
    ((path, reported),) = problems()
    assert path == "jobs/bad.py"
    assert cause in reported


def test_every_fault_of_every_file_is_reported_at_once(project):
    project.write(
        {
            "jobs/a.py": "schedule = 'sometimes'\nretries = -1\ngrace = 'x'",
            "jobs/deep/b.py": "from .._shared import x",
            "jobs/_shared.py": "\nx = 1 / 0",
            "jobs/good.py": job_source(),
        }
    )
    with pytest.raises(FolderError) as caught:
        wheelcron.discover("jobs")
    error = pickle.loads(pickle.dumps(caught.value))
    assert [path.name for path, _ in error.problems] == ["a.py"] * 5 + ["b.py"]
    assert str(error).startswith("jobs has 2 bad files:\n  jobs/a.py: ")
    assert str(error).endswith(
        "jobs/deep/b.py: line 1: ZeroDivisionError: division by zero (in jobs/_shared.py, line 2)"
    )


@pytest.mark.parametrize("name", ["v1.2.py", "digest copy.py", "a.b/c.py", "a:b.py", "LOUD.PY"])
def test_a_name_that_cannot_be_imported_is_reported(project, name):
    project.write({f"jobs/{name}": job_source()})
    ((path, cause),) = problems()
    assert path == f"jobs/{name}"
    assert "rename it" in cause


@pytest.mark.parametrize("extra", [{}, {"jobs/billing/__init__.py": ""}])
def test_a_file_and_a_folder_of_one_name(project, extra):
    project.write({"jobs/billing.py": job_source(), "jobs/billing/a.py": job_source(), **extra})
    assert all("rename one" in cause for _, cause in problems())


def test_broken_and_circular_links_are_reported(project):
    project.write({"jobs/deep/a.py": job_source()})
    os.symlink("missing.py", "jobs/broken.py")
    os.symlink("..", "jobs/deep/loop")
    os.symlink("..", "jobs/up")
    assert [path for path, _ in problems()] == ["jobs/broken.py", "jobs/deep/loop", "jobs/up"]


@pytest.mark.parametrize(
    ("folder", "cause"),
    [
        ("nowhere", "does not exist"),
        ("pyproject.toml", "is not a folder"),
        (".", "whole project"),
        ("my.jobs", "has a dot"),
    ],
)
def test_what_is_not_a_jobs_folder(project, folder, cause):
    project.write({"pyproject.toml": "", "my.jobs/a.py": job_source()})
    with pytest.raises(FolderError, match=cause):
        wheelcron.discover(folder)


def test_discovering_again_sees_edits(project, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    assert only_job(project, job_source(retries=1, grace=5)).options["retries"] == 1
    assert only_job(project, job_source(retries=2, grace=5)).options["retries"] == 2
    assert only_job(project, job_source()).options == {}


@pytest.mark.parametrize("singleton", [False, True])
def test_an_intervals_next_time_is_the_schedulers(project, singleton):
    job = only_job(project, job_source(schedule="@every 1h", singleton=singleton))
    now = NOW + timedelta(minutes=20)
    scheduler = FakeScheduler(now, redis="")
    scheduler.load("jobs")
    due = NOW + timedelta(minutes=60 if singleton else 80)
    assert job.next(now) == scheduler.entry("one").next == due


def test_an_import_that_is_cancelled_is_a_bad_file(project):
    project.write({"jobs/a.py": "import asyncio\nraise asyncio.CancelledError"})
    assert problems() == [("jobs/a.py", "line 2: CancelledError")]
