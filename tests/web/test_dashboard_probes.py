"""/metrics and /healthz, while things go well and while they do not."""

import os
import threading
import time
from datetime import UTC, datetime

import pytest
from dashboard_site import TOKEN, fail, hang, nothing, read, read_until, scrape
from support.postgres import PostgresServer
from support.processes import the_only
from support.waiting import wait_for

import wheelcron
from wheelcron._api.handle import service_of
from wheelcron._store import totals
from wheelcron.web.dashboards import app, patience, source


def nap():
    time.sleep(0.3)


def crash():
    os._exit(1)


def test_metrics_count_what_ran(deployment):
    scheduler, _, http = deployment
    for job in (nothing, nap, fail, crash):
        scheduler.add([datetime.now(UTC)], job, id=f"acme:{job.__name__}", tenant="acme")
    scheduler.add("@yearly", hang, id="acme:hang", tenant="acme")
    scheduler.start()
    wait_for(lambda: scrape(http).get(("duration_seconds_count",)) == 4, "the runs")
    for _ in range(3):
        scheduler.run_now("acme:hang")
    wanted = {
        ("runs_total", "ok"): 2,
        ("runs_total", "error"): 1,
        ("runs_total", "crashed"): 1,
        ("runs_total", "missed"): 0,
        ("lateness_seconds_bucket", "+Inf"): 4,
        ("duration_seconds_bucket", "60.0"): 4,
        ("worker_restarts_total",): 1,
        ("entries",): 1,
        ("running_runs",): 1,
        ("queued_runs",): 2,
        ("workers",): 1,
        ("firing",): 1,
    }
    wait_for(lambda: wanted.items() <= scrape(http).items(), f"{wanted}")
    found = scrape(http)
    assert found["duration_seconds_bucket", "0.25"] <= 3
    assert 0.3 <= found["duration_seconds_sum",] < 60
    assert found.get(("store_up",)) == (1 if service_of(scheduler).stored else None)
    assert "acme" not in http.get("metrics").text
    assert http.get("healthz").json()["ok"]


def test_a_stores_series_outlive_its_replicas_and_never_fall(store, stack, serve, new_scheduler):
    client = stack.enter_context(wheelcron.Client(**store))
    client.add("@yearly", nothing, id="report")
    http = serve(client)

    def counted():
        """The prediction comes and goes with the replicas' recorded durations."""
        return {name: value for name, value in scrape(http).items() if name[0] != "workers_needed"}

    series = counted().keys()
    for boots in (1, 2):
        scheduler = new_scheduler(**store)
        scheduler.start()
        scheduler.run_now("report")
        wait_for(lambda n=boots: scrape(http)["runs_total", "ok"] == n, "the run")
        assert counted().keys() == series
        assert scrape(http)["firing",] == 1
        scheduler.stop()
        stopped = counted()
        assert stopped.keys() == series
        assert stopped["firing",] == stopped["replicas",] == 0
        assert stopped["runs_total", "ok"] == stopped["duration_seconds_count",] == boots

    def rejoin_and_forget(database):
        """A replica that was evicted and joined again has two rows, which go one at a time."""
        live = database.live
        with live.writing():
            [(id,)] = live.query("SELECT max(id) FROM @replicas")
            live.execute("UPDATE @replicas SET id = 1 WHERE id = ?", id)
            [row] = live.query("SELECT * FROM @replicas WHERE id = 1")
            values = [id, *(each.decode() if isinstance(each, bytes) else each for each in row[1:])]
            live.execute(f"INSERT INTO @replicas VALUES ({', '.join('?' * len(row))})", *values)
        for condition in ("id = 0", "id = 1", f"id = {id}", "id > 0"):
            with live.writing():
                totals.forget_replicas(live, condition)
            assert counted() == stopped

    service_of(client).store.connections.use(rejoin_and_forget)
    assert not service_of(client).store.replicas()


def test_health_fails_while_the_loop_is_stalled(serve, new_scheduler, monkeypatch):
    scheduler = new_scheduler()
    http = serve(scheduler)
    scheduler.start()
    assert http.get("healthz").json()["ok"]
    supervisor = the_only("supervisor")
    supervisor.suspend()
    try:
        monkeypatch.setattr(patience, "SECONDS", 0.05)
        threads = threading.active_count()
        for _ in range(30):
            response = http.get("healthz")
            assert response.status_code == 503
        assert response.json() == {"ok": False, "health": "bad", "problems": ["no_answer"]}
        assert threading.active_count() < threads + 20
        assert "No answer The scheduler has not answered" in read(http, "", 503)
    finally:
        monkeypatch.undo()
        supervisor.resume()
    scheduler.standby()
    assert http.get("healthz").json()["ok"]
    scheduler.stop()
    assert http.get("healthz").status_code == 503


@pytest.fixture
def own_postgres():
    with PostgresServer(fsync="off") as server:
        yield server


def test_health_fails_while_the_store_is_lost(own_postgres, stack, serve, new_scheduler):
    scheduler = new_scheduler(store=own_postgres.url)
    scheduler.start()
    sites = [serve(scheduler), serve(stack.enter_context(wheelcron.Client(own_postgres.url)))]
    wait_for(lambda: scrape(sites[1])["replicas",] == 1, "the replica")
    browser = serve(scheduler, headers={})
    browser.post("sign-in", data={"token": TOKEN})
    own_postgres.stop()
    password = own_postgres.url.split(":")[2].partition("@")[0]
    for http in sites:
        response = http.get("healthz")
        assert (response.status_code, response.json()["problems"][0]) == (503, "store_lost")
        assert password not in response.text + read_until(http, "", "The store is lost")
        wait_for(lambda http=http: scrape(http)["store_up",] == 0, "the metric to fall")
    assert "The store is lost, and sign-ins are kept there" in read(browser, "", 503)
    own_postgres.start()
    wait_for(lambda: browser.get("entries").status_code == 200, "the session to count again")
    for http in sites:
        wait_for(lambda http=http: http.get("healthz").status_code == 200, "health to return")


def test_a_lost_redis_is_reported_but_is_no_cause_to_restart(redis_server, serve, new_scheduler):
    scheduler = new_scheduler(redis=redis_server.url)
    scheduler.add("@every 200ms", nothing, id="tick", singleton=True)
    scheduler.start()
    http = serve(scheduler)
    wait_for(lambda: scrape(http)["redis_up",] == 1, "Redis to answer")
    redis_server.stop()
    wait_for(lambda: scrape(http)["redis_up",] == 0, "the metric to fall")
    assert "Redis is lost" in read(http, "")
    health = http.get("healthz").json()
    assert (health["ok"], health["health"], health["problems"][0]) == (True, "bad", "redis_lost")
    wait_for(lambda: scrape(http)["overdue_runs", "claim"], "a run to wait for its claim")


def test_slow_reads_of_the_store_fail_no_probe(tmp_path, serve, new_scheduler, monkeypatch):
    scheduler = new_scheduler(store=f"sqlite:///{tmp_path}/schedules.db")
    scheduler.start()
    http, over = serve(scheduler), threading.Event()
    read_until(http, "", "Keeping up")
    monkeypatch.setattr(app, "_PEERS_SECONDS", 0.01)
    monkeypatch.setattr(source, "shards_by_owner", lambda _: over.wait() and {})
    try:
        for _ in range(12):
            assert http.get("healthz").json() == {"ok": True, "health": "good", "problems": []}
        assert scrape(http)["firing",] == 1
    finally:
        over.set()
