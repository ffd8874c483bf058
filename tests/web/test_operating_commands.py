"""`run --http`, `dashboard` and `forecast`, as they are typed."""

import json
import re
import socket

import httpx
import psutil
import pytest
from dashboard_site import BEARER, TOKEN, nothing, read_until
from support.processes import title_of
from support.projects import job_source

import wheelcron
from wheelcron import NewEntry, PeakShare
from wheelcron._model.wording import length_of, remedy

STORE = "sqlite:///schedules.db"


def connect(project):
    project.wait_for_log("the dashboard is at")
    port = re.search(r"is at http://.*:(\d+)/", project.log.read_text())[1]
    return httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False)


def test_run_serves_its_dashboard_until_it_stops(project):
    project.write({"jobs/tick.py": job_source(schedule="@every 200ms")})
    process = project.start(
        "run", "--workers", 1, "--http", "localhost:0", env={"WHEELCRON_TOKEN": TOKEN + "\n"}
    )
    with connect(project) as http:
        assert http.get("").status_code == 401
        http.headers.update(BEARER)
        read_until(http, "", r"Keeping up.* \d+ ok")
        assert http.post("pause?id=tick", headers=BEARER).json() == {"ok": True}
        process.terminate()
        assert process.wait() == 0
    log = project.log.read_text()
    assert "dashboard: pause, for the id 'tick'" in log
    assert TOKEN not in log
    assert "Traceback" not in log


def test_dashboard_serves_a_store(project):
    with wheelcron.Client(STORE) as client:
        client.add("@daily", nothing, args=(42,), id="report")
    process = project.start("dashboard", "--store", STORE, "--http", "0", "--show-arguments")
    with connect(project) as http:
        read_until(http, "", "Nothing is firing no replica is alive.*Entries 1 ")
        read_until(http, "entry", "Arguments 42", id="report")
        assert http.get("healthz").json()["ok"]
        process.terminate()
        assert process.wait() == 0


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--http", "0.0.0.0:8080"], "needs a token there"),
        (["--http", "[::]:8080"], "needs a token there"),
        (["--http", "localhost"], "must be HOST:PORT"),
        (["--http", "127.0.0.1:65536"], "must be HOST:PORT"),
        (["--http", "0", "--token", "short"], "16 or more"),
    ],
)
def test_a_bad_address_or_token_is_refused(project, words, cause):
    wheelcron.Client(STORE).close()
    assert cause in project.refusal("dashboard", "--store", STORE, *words)


def test_a_port_in_use_stops_run_before_it_fires(project):
    project.write({"jobs/tick.py": job_source()})
    with socket.create_server(("127.0.0.1", 0)) as taken:
        said = project.refusal("run", "--http", taken.getsockname()[1])
    assert "already in use" in said
    assert "started" not in said


def test_forecast_of_a_folder(project):
    files = {f"jobs/j{n}.py": job_source(schedule="0 9 * * *", singleton=True) for n in range(12)}
    project.write(files | {"jobs/noisy.py": job_source(schedule="30 * * * *", top="print('hi')")})
    words = "forecast", "--start", "2100-01-01", "--tz", "Europe/Berlin"
    text = " ".join(project.call(*words).stdout.split())
    assert text.startswith("36 occurrences in 1 d")
    assert "Fri 2100-01-01 10:00 13 12 ████" in text
    assert "Fri 2100-01-01 10:00 12 0 9 * * * UTC 12 write `H 9 * * *`, or set jitter" in text
    assert " 12 ####" in " ".join(
        project.call(*words, env={"PYTHONIOENCODING": "ascii"}).stdout.split()
    )


def test_forecast_of_a_store(project):
    with wheelcron.Client(STORE) as client:
        client.add_many(NewEntry("0 1 * * *", nothing, id=str(n)) for n in range(3))
    words = "forecast", "--store", STORE, "--start", "2100-01-01T00:00"
    found = json.loads(project.call(*words, "--span", "3h", "--step", "1h", "--json").stdout)
    share = {
        "schedule": "0 1 * * *",
        "tz": "UTC",
        "jitter": 0,
        "spread": 0,
        "entries": 3,
        "count": 3,
    }
    assert found == {
        "start": "2100-01-01T00:00:00+00:00",
        "step": 3600,
        "counts": [0, 3, 0],
        "peaks": [{"at": "2100-01-01T01:00:00+00:00", "count": 3, "schedules": [share]}],
        "prediction": None,
    }
    assert "Nothing is due" in project.call(*words, "--span", "30m").stderr
    assert "100,000 steps" in project.refusal(*words, "--span", "365d")
    assert "--span must be" in project.refusal(*words, "--span", "0")
    assert "calendar" in project.refusal(*words[:-1], "9999-12-31T12:00")


@pytest.mark.parametrize(
    ("schedule", "spread"),
    [
        ("0 9 * * MON-FRI", "H 9 * * MON-FRI"),
        ("*/5 * * * *", "H/5 * * * *"),
        ("* * * * *", "H * * * * *"),
        ("0 0 9 * * *", "0 H 9 * * *"),
        ("*/10 * * * * *", "H/10 * * * * *"),
        ("CRON_TZ=Asia/Tokyo @Daily", "CRON_TZ=Asia/Tokyo H 0 * * *"),
    ],
)
def test_the_schedule_that_is_advised_is_a_good_one(schedule, spread):
    assert remedy(PeakShare(schedule, "UTC", 0, 10, 10)) == f"write `{spread}`, or set jitter"
    assert len({wheelcron.parse(spread, key=str(n)) for n in range(30)}) > 1


def test_other_advice():
    assert remedy(PeakShare("@every 5s", "UTC", 0, 1, 12)) == ""
    assert remedy(PeakShare("h * * * *", "UTC", 0, 10, 10)) == "spread by H"
    for schedule in (None, "@every 1h", "0,30 * * * *"):
        assert remedy(PeakShare(schedule, None, 0, 10, 10)) == "set jitter"


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0 ms"), (0.0123, "12.3 ms"), (0.9999, "1 s"), (59.99, "1 min"), (90_000, "1 d 1 h")],
)
def test_lengths_of_time(seconds, text):
    assert length_of(seconds) == text


@pytest.mark.parametrize("words", [("--token", TOKEN), (f"--token={TOKEN}",)])
def test_ps_does_not_show_the_token(project, words):
    wheelcron.Client("sqlite:///a.db").close()
    process = project.start("dashboard", "--store", "sqlite:///a.db", "--http", "0", *words)
    project.wait_for_log("the dashboard is at")
    title = title_of(psutil.Process(process.pid))
    assert "--token" in title
    assert TOKEN not in title


def test_a_long_forecast_has_rows_of_whole_days(project):
    project.write({"jobs/a.py": job_source()})
    shown = project.call("forecast", "--start", "2040-01-01", "--span", "30d", "--step", "1h")
    rows = [line.split()[1:4] for line in shown.stdout.splitlines()[3:5]]
    assert rows == [["2040-01-01", "00:00", "2"], ["2040-01-03", "00:00", "2"]]
