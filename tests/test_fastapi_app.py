"""examples/fastapi_app, on PostgreSQL under several uvicorn workers."""

import os
import re
import ssl
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
from support.servers import free_port, is_listening
from support.waiting import wait_for

import wheelcron

EXAMPLE = Path(__file__).parents[1] / "examples" / "fastapi_app"
WORKERS = 3
TOKEN = "a-token-of-the-tests"
# Each request would else load every certificate, which takes longer than the request.
HOW = {"timeout": 30, "trust_env": False, "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}


@contextmanager
def serving(store, log):
    port = free_port()
    words = ["-m", "uvicorn", "app:app", "--workers", str(WORKERS), "--port", str(port)]
    with log.open("a") as output, wheelcron.Client(store) as client:
        process = subprocess.Popen(
            [sys.executable, *words, "--timeout-worker-healthcheck", "60"],
            cwd=EXAMPLE,
            env=os.environ | {"WHEELCRON_STORE": store, "WHEELCRON_TOKEN": TOKEN},
            stdout=output,
            stderr=output,
        )

        def call(method, path, tenant="acme", **body):
            url, headers = f"http://127.0.0.1:{port}{path}", {"X-Tenant": tenant}
            return httpx.request(method, url, json=body or None, headers=headers, **HOW)

        def sharing():
            return sum(r["alive"] and r["shards"] > 0 for r in client._store.replicas()) == WORKERS

        with process:
            try:
                wait_for(sharing, "every worker to hold shards", timeout=60)
                wait_for(lambda: is_listening(port), "uvicorn to listen")
                yield call
            finally:
                process.terminate()


def check_dashboard(home):
    """Each request has a connection of its own, so any worker may get it."""

    def send(method, path, **how):
        return httpx.request(method, home.join(path), **HOW, **how)

    assert send("GET", "entries").status_code == 401
    cookies = dict(send("POST", "sign-in", data={"token": TOKEN}).cookies)
    pages = [send("GET", "entries", cookies=cookies).text for _ in range(10)]
    assert all("acme:report-0" in page for page in pages)
    key = re.search(r'name="key" value="(\w+)"', pages[0])[1]
    assert send("POST", "sign-out", cookies=cookies, data={"key": key}).status_code == 303
    assert {send("GET", "entries", cookies=cookies).status_code for _ in range(10)} == {401}


def check_settings_page(call):
    preview = call("POST", "/preview", schedule="0 9 * * MON", tz="Asia/Tokyo").json()
    assert "Monday" in preview["meaning"]
    assert [time[10:] for time in preview["next"]] == ["T09:00:00+09:00"] * 5
    path, report = "/schedules/sales", {"title": "Sales", "format": "csv"}
    for timing in ({"schedule": "61 * * * *"}, {"schedule": "@daily", "tz": "Mars/Base"}):
        assert call("POST", "/preview", **timing).status_code == 422
        assert call("POST", path, report=report, **timing).status_code == 422
    assert call("POST", path, schedule="@every 1s", report=report).status_code == 403

    made = call("POST", path, schedule="@yearly", report=report).raise_for_status().json()
    assert (made["report"], made["last_run"]) == (report, None)
    assert call("POST", path, schedule="@daily", report=report).status_code == 409
    edited = call("PATCH", path, version=made["version"], tz="Asia/Tokyo").json()
    assert (edited["schedule"], edited["tz"], edited["report"]) == ("@yearly", "Asia/Tokyo", report)
    assert call("PATCH", path, version=made["version"], tz="UTC").status_code == 409
    call("PATCH", path, version=edited["version"], report={"title": "Costs"}).raise_for_status()
    run = call("POST", f"{path}/run").json()
    assert (run["outcome"], run["result"]) == ("ok", {"file": "Costs.pdf"})
    before = call("GET", path).json()
    assert before["last_run"] == run

    assert call("GET", "/schedules", "other").json()["schedules"] == []
    assert call("GET", f"{path}/runs", "other").json()["runs"] == []
    for method, end in [("GET", ""), ("PATCH", ""), ("POST", "/pause"), ("POST", "/run")]:
        assert call(method, path + end, "other", version=1).status_code == 404
    assert call("DELETE", "/schedules/acme:sales", "other").status_code == 422
    assert call("POST", path, "other", schedule="@yearly", report=report).status_code == 201
    assert call("DELETE", path, "other").status_code == 204
    assert call("GET", path).json() == before
    assert call("GET", "/schedules?after=nonsense").status_code == 422
    call("DELETE", path)


def test_tenants_manage_their_own_schedules_and_each_occurrence_runs_once(tmp_path, postgres):
    postgres.sql("CREATE DATABASE fastapi_app")
    store, log = f"{postgres.url.rpartition('/')[0]}/fastapi_app", tmp_path / "log"
    names = [f"report-{n}" for n in range(6)]
    with serving(store, log) as call:
        check_settings_page(call)
        with wheelcron.Client(store) as client:
            client.set_tenant("acme", min_interval=0)
        for path in (f"/schedules/{name}" for name in names):
            call("POST", path, schedule="@every 300ms", report={"title": path}).raise_for_status()
        for path in (f"/schedules/{name}/runs" for name in names):
            wait_for(lambda path=path: len(call("GET", path).json()["runs"]) > 2)

        assert call("POST", "/schedules/report-0/pause").json()["paused"]
        assert call("POST", "/schedules/report-1/pause").json()["next"] is None
        assert call("POST", "/schedules/report-1/resume").json()["next"]
        call("DELETE", "/schedules/report-2")
        listed = {e["name"]: e["paused"] for e in call("GET", "/schedules").json()["schedules"]}
        assert listed == {name: name == "report-0" for name in names if name != "report-2"}
        check_dashboard(call("GET", "/cron/healthz").raise_for_status().url)

    sent = re.findall(r"to acme for (\S+?Z(?:#\w+)?)", log.read_text())
    with wheelcron.Client(store) as client:
        assert len(client.entries()) == 5
        assert sorted(sent) == sorted(run.key for run in client.history(outcome="ok", limit=10**5))
    assert len(sent) == len(set(sent)) > len(names)
    assert "Traceback" not in log.read_text()
