"""`check`, `list` and `next`, and what every command shares."""

import json
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest
import typer
from support.projects import job_source
from typer.testing import CliRunner

from wheelcron._cli.app import COMMANDS, app
from wheelcron._cli.parameters import seconds

JOBS = {
    "app/jobs/billing/invoices.py": job_source(schedule="0 6 1 * *", tz="Europe/Berlin"),
    "app/jobs/noisy.py": job_source(top="print('imported')", tenant="acme"),
}


def test_list_shows_id_words_zone_and_next_time(project):
    project.write(JOBS)
    heading, invoices, noisy = project.call("list").stdout.splitlines()
    assert heading.split() == ["Id", "Tenant", "Schedule", "Zone", "Next"]
    assert invoices.startswith("billing/invoices ")
    assert "At 06:00 on the 1st of every month  Europe/Berlin" in invoices
    assert "-01 06:00:00+0" in invoices
    assert noisy.split()[:2] == ["noisy", "acme"]


def test_json_is_all_that_reaches_stdout(project):
    project.write(JOBS)
    done = project.call("list", "app/jobs", "--json", "--tenant", "acme")
    (job,) = json.loads(done.stdout)
    assert (job["id"], job["schedule"], job["tz"]) == ("noisy", "0 6 * * *", "UTC")
    assert datetime.fromisoformat(job["next"]) > datetime.now(UTC)
    assert done.stderr == "imported\n"


def test_options_come_from_variables_and_the_command_line_wins(project):
    project.write({"a/one.py": job_source(), "b/two.py": job_source()})
    env = {"WHEELCRON_FOLDER": "a", "WHEELCRON_JSON": "1"}
    assert json.loads(project.call("check", env=env).stdout)["jobs"] == ["one"]
    assert json.loads(project.call("check", "b", env=env).stdout)["jobs"] == ["two"]


def test_check_names_every_bad_file(project):
    project.write(JOBS)
    assert project.call("check").stdout == "ok: 2 jobs\n"
    project.write({"app/jobs/a.py": "1 / 0", "app/jobs/b.py": job_source(timout=1)})
    said = project.refusal("check")
    assert "app/jobs/a.py: line 1: ZeroDivisionError" in said
    assert "app/jobs/b.py: unknown option 'timout'" in said
    report = json.loads(project.call("check", "--json", status=1).stdout)
    assert not report["ok"]
    assert [problem["path"] for problem in report["problems"]] == ["app/jobs/a.py", "app/jobs/b.py"]


@pytest.mark.parametrize(
    ("files", "words", "cause"),
    [
        ([], ["check"], "there is no app/jobs or jobs here"),
        ([], ["list", "nowhere"], "does not exist"),
        (["jobs/_a.py"], ["check"], "has no jobs"),
        (["jobs/a.py", "app/jobs/a.py"], ["list"], "both app/jobs and jobs"),
        (["jobs/a/b.py"], ["once", "jobs/a/b.py"], "did you mean 'a/b'?"),
        ([], ["next", "61 * * * *"], "minute"),
        ([], ["next", "0", "9", "1"], "in quotes"),
        ([], ["next", "H * * * *"], "--id"),
        ([], ["next", "@daily", "--tz", "Berlim"], "did you mean Europe/Berlin?"),
        ([], ["next", "@daily", "--after", "tomorrow"], "--after must be a time"),
        ([], ["next", "@daily", "--tz", "CET", "--after", "2030-03-31T02:30"], "skip or repeat"),
    ],
)
def test_mistakes_are_named(project, files, words, cause):
    project.write(dict.fromkeys(files, ""))
    assert cause in project.refusal(*words)


def test_a_terminal_gets_names_as_text(project):
    project.write({"jobs/[bold]a.py": job_source(tenant="[/x]\x1b]0;t\x07\n\u202e:smile:")})
    shown = project.on_terminal("stdout", "list")
    assert "\x1b[1mId" in shown
    assert r"[bold]a  [/x]\x1b]0;t\x07\n\u202e:smile:" in shown


def test_a_closed_pipe_is_no_error_to_report(project):
    process = project.start("next", "* * * * *", "-n", 20000, stdout=subprocess.PIPE)
    assert process.stdout.readline().startswith(b"Every minute")
    process.stdout.close()
    process.wait()
    assert project.log.read_text() == ""


def test_the_installed_script(project):
    script = Path(sys.executable).with_name("wheelcron")
    assert subprocess.check_output([script, "--version"], text=True).startswith("wheelcron ")


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(command):
    result = CliRunner().invoke(app, [command, "--help"])
    assert result.exit_code == 0
    assert "Usage" in result.stdout


def coming(expression, tz, after, count):
    words = ["next", expression, "--tz", tz, "--after", after, "-n", str(count), "--json"]
    times = json.loads(CliRunner().invoke(app, words).stdout)["times"]
    return [(time["local"], time["daylight_saving"]) for time in times]


def test_next_describes_and_marks_a_moved_time(project):
    done = project.call("next", "30 2 * * *", "--tz", "Europe/Berlin", "--after", "2030-03-30")
    assert done.stdout.splitlines()[:5] == [
        "At 02:30 every day (Europe/Berlin)",
        "Time                           Daylight saving",
        "Sat 2030-03-30 02:30:00+01:00",
        "Sun 2030-03-31 03:00:00+02:00  moved from 02:30, which the clocks skip",
        "Mon 2030-04-01 02:30:00+02:00",
    ]
    assert len(done.stdout.splitlines()) == 7


def test_next_marks_a_repeated_hour():
    assert coming("30 1 * * *", "America/New_York", "2030-11-03", 2) == [
        ("2030-11-03T01:30:00-04:00", "the clocks repeat 01:30; it runs the first time only"),
        ("2030-11-04T01:30:00-05:00", "the clocks have gone back"),
    ]
    assert coming("30 * * * *", "America/New_York", "2030-11-03T00:45", 3) == [
        ("2030-11-03T01:30:00-04:00", "the clocks repeat 01:30; this is the first"),
        ("2030-11-03T01:30:00-05:00", "the clocks repeat 01:30; this is the second"),
        ("2030-11-03T02:30:00-05:00", None),
    ]


def test_next_does_not_call_a_time_moved_when_it_was_asked_for():
    assert coming("0 3 * * *", "Europe/Berlin", "2030-03-31", 1) == [
        ("2030-03-31T03:00:00+02:00", "the clocks have gone forward")
    ]


def test_next_marks_midnight_gaps_in_the_zone_of_a_prefix():
    assert coming("CRON_TZ=America/Santiago @daily", "UTC", "2030-09-07T12:00", 1) == [
        ("2030-09-08T01:00:00-03:00", "moved from 00:00, which the clocks skip")
    ]


def test_next_at_the_end_of_a_schedule_and_of_the_calendar():
    assert len(coming("0 0 0 1 1 * 2031", "UTC", "2030-01-01", 5)) == 1
    assert len(coming("0 23 * * *", "America/New_York", "9999-12-29", 5)) == 2


@pytest.mark.parametrize(
    ("text", "value"), [("90", 90), (" 1H 30m", 5400), ("1 week", 604800), ("7d", 604800)]
)
def test_durations(text, value):
    assert seconds(text) == value


@pytest.mark.parametrize("text", ["", "soon", "-1", "nan", "3 moons"])
def test_bad_durations(text):
    with pytest.raises(typer.BadParameter):
        seconds(text)


@pytest.mark.parametrize(
    "words",
    [
        ("list", "postgresql://me:hunter2@127.0.0.1:1/db"),
        ("run", "jobs", "redis://:hunter2@127.0.0.1:1"),
        ("run", "--redis=", "REDISS://127.0.0.1:1?password=hunter2"),
    ],
)
def test_a_url_without_its_option_is_not_repeated(project, words):
    error = project.refusal(*words, status=2)
    assert "after --store or --redis" in error
    assert "hunter2" not in error


def test_help_shows_no_value_after_a_flag():
    assert re.search(r"--json +Print JSON", CliRunner().invoke(app, ["check", "-h"]).stdout)


def test_list_at_the_ends_of_the_calendar(project):
    top = "from datetime import *\nstart = datetime.min.replace(tzinfo=UTC)"
    end = datetime(9999, 12, 31, 23, 30, tzinfo=UTC)
    project.write({"jobs/a.py": job_source(top=top)})
    project.write({"jobs/b.py": job_source(top="import datetime", schedule=end, tz="Asia/Tokyo")})
    _, a, b = project.call("list").stdout.splitlines()
    assert a.endswith(" 06:00:00+00:00")
    assert b.endswith("9999-12-31 23:30:00+00:00")
