"""`max_runs`, skips and timed pauses, from the command line and the jobs folder."""

import json

from support.projects import job_source
from support.waiting import wait_for

import wheelcron

STORE = "sqlite:///schedules.db"


def test_skip_unskip_and_pause_until_read_times_in_the_entrys_zone(project):
    project.variables["WHEELCRON_STORE"] = STORE
    project.call("add", "0 9 * * *", "a:b", "--id", "x", "--tz", "Asia/Tokyo", "--max-runs", "4")
    far = "2099-01-05T09:00"
    assert project.call("skip", "x", "--at", far).stdout == f"{far}:00+09:00\n"
    assert project.call("skip", "x").stdout == project.call("unskip", "x").stdout
    assert "no occurrence at" in project.refusal("skip", "x", "--at", "2099-01-05T09:01")
    assert "no coming skip" in project.refusal("unskip", "x", "--at", "2099-01-06T09:00")
    assert "no entry has the id 'y'" in project.refusal("skip", "y")
    assert "in the future" in project.refusal("pause", "x", "--until", "2001-01-01")
    project.call("pause", "x", "--until", far)
    assert "paused until " in project.call("list").stdout
    [entry] = json.loads(project.call("list", "--json").stdout)
    assert (entry["paused"], entry["remaining"], len(entry["skips"])) == (True, 4, 1)
    assert entry["paused_until"].startswith("2099-01-05T00:00")
    assert entry["next"].startswith("2099-01-06T00:00")


def test_a_folder_that_is_loaded_at_each_boot_gets_its_runs_once(project):
    project.write({"jobs/a.py": job_source(schedule="@every 50ms", max_runs=3)})
    project.write({"jobs/b.py": job_source(schedule="@every 50ms")})
    with wheelcron.Client(STORE) as client:
        for _boot in range(2):
            seen = len(client.history("b", outcome="ok", limit=10**6))
            process = project.start("run", "--store", STORE, "--workers", "1")
            wait_for(
                lambda enough=seen + 6: (
                    len(client.history("b", outcome="ok", limit=10**6)) > enough
                    and not client.entry("a")
                )
            )
            process.terminate()
            process.wait()
        assert len(client.history("a", outcome="ok")) == 3
    said = project.call("add", "@daily", "a:b", "--id", "a", "--max-runs", "3", "--store", STORE)
    assert "already ended" in said.stderr
