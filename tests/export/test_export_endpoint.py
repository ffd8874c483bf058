"""The trigger endpoint, mounted in an application and served on loopback."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from exporting import SECRET, ran, serving, write_job
from platforms import rules_of
from support.waiting import wait_for

import wheelcron
from wheelcron.web import triggers

PLAIN_HTTP = {"trust_env": False, "verify": False}  # loading certificates would slow each client
HOLD = "while not os.path.exists('release'): time.sleep(0.02)"


def minutes_ago(count):
    return datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(minutes=count)


def daily(at):
    return f"{at.minute} {at.hour} * * *"


def key(id, at):
    return f"{id}@{at:%Y-%m-%dT%H:%M:%SZ}"


def call(url, id, at=None, method="POST", **headers):
    sent = {"authorization": f"Bearer {SECRET}", **({"x-wheelcron-time": at} if at else {})}
    sent |= {name.replace("_", "-"): value for name, value in headers.items()}
    sent = {name: str(value).encode() for name, value in sent.items()}
    return httpx.request(method, f"{url}/{id}", headers=sent, timeout=60, **PLAIN_HTTP)


def answer(response):
    assert response.headers["x-wheelcron-status"] == response.json()["status"]
    return response.status_code, response.json()["status"]


@pytest.fixture
def url(project):
    with serving() as url:
        yield url


@pytest.mark.parametrize("secret", [None, "", " " * 20, "short", "é" * 20])
def test_it_will_not_start_without_a_secret(project, monkeypatch, secret):
    monkeypatch.delenv("CRON_SECRET", raising=False)
    with pytest.raises(wheelcron.OptionError, match="set CRON_SECRET"):
        triggers("jobs", secret=secret)


def test_the_secret_comes_from_the_environment(project, monkeypatch):
    monkeypatch.setenv("CRON_SECRET", f"{SECRET}\n")
    write_job(project, "a/b", "@daily")
    with serving(secret=None) as url:
        assert call(url, "", method="GET").json() == {"status": "ok", "jobs": ["a/b"]}


def test_calls_that_run_nothing(project, url):
    at = minutes_ago(5)
    write_job(project, "report", daily(at))
    write_job(project, "_helper", daily(at))
    for wrong in ("", "Bearer", f"Bearer {SECRET}x", f"Basic {SECRET}", SECRET, "Bearer é"):
        assert call(url, "report", at, authorization=wrong).status_code == 401
        assert call(url, "", authorization=wrong).status_code == 401
    for id in ("gone", "_helper", "report.py", "jobs.report:run"):
        assert call(url, id, at).status_code == 404
    for time in (None, "soon", at.replace(tzinfo=None), at + timedelta(1), at - timedelta(1)):
        assert call(url, "report", time).status_code == 400
    assert call(url, "report", x_wheelcron_schedule="61 * * * *").status_code == 400
    assert call(url, "report", at, "HEAD").status_code == 405
    assert answer(call(url, "report", minutes_ago(9))) == (200, "not_due")
    stale = call(url, "report", x_wheelcron_schedule=daily(minutes_ago(9)))
    assert stale.status_code == 409
    assert "export the triggers again" in stale.text
    assert ran(project) == []


def test_of_a_zones_two_triggers_only_the_true_one_runs_however_late(project, url):
    at, berlin = minutes_ago(200), rules_of("Europe/Berlin")
    at -= timedelta(hours=at.astimezone(berlin).fold)  # a repeated hour's second pass is never due
    local = at.astimezone(berlin)
    other = at + timedelta(hours=1 if local.utcoffset() == timedelta(hours=2) else -1)
    write_job(project, "a/b", daily(local), "Europe/Berlin")
    assert answer(call(url, "a/b", None, "GET", x_vercel_cron_schedule=daily(other))) == (
        200,
        "not_due",
    )
    true = call(url, "a/b", None, "GET", x_vercel_cron_schedule=daily(at))
    assert true.json() == {"status": "ok", "key": key("a/b", at), "reason": None}
    assert answer(call(url, "a/b", at + timedelta(seconds=20))) == (200, "duplicate")
    assert ran(project) == [key("a/b", at)]


@pytest.mark.parametrize(
    ("then", "options", "expected", "attempts"),
    [
        ("raise KeyError('private')", {}, (500, "error"), 1),
        ("os._exit(9)", {}, (500, "crashed"), 1),
        ("time.sleep(600)", {"timeout": 1}, (504, "timeout"), 1),
        ("assert ctx.attempt == 3", {"retries": 5, "backoff": 0.01}, (200, "ok"), 3),
        ("import wheelcron; raise wheelcron.Retry(0)", {}, (500, "error"), 101),
        ("import wheelcron; raise wheelcron.Abandon", {"retries": 5}, (500, "error"), 1),
    ],
)
def test_the_status_is_the_outcome(project, url, then, options, expected, attempts):
    write_job(project, "report", "* * * * *", then=then, **options)
    response = call(url, "report", minutes_ago(1))
    assert answer(response) == expected
    assert "private" not in response.text
    assert len(ran(project)) == attempts


def test_a_job_gets_the_context_and_may_import_the_application(project):
    (project / "jobs/_main.py").write_text(
        f"from wheelcron.web import triggers\napp = triggers('jobs', secret={SECRET!r})\n"
        "def pool(): return 'the pool'"
    )
    write_job(
        project, "report", "* * * * *", then="assert ctx.app == 'the pool'\nimport jobs._main"
    )
    write_job(project, "broken", "61 * * * *")
    with serving(context="jobs._main:pool") as url:
        assert answer(call(url, "report", minutes_ago(1))) == (200, "ok")
        for id in ("broken", ""):
            response = call(url, id, minutes_ago(1))
            assert answer(response) == (500, "error")
            assert "61 is out of range" in response.text


@pytest.mark.parametrize(
    ("overlap", "together", "statuses"),
    [
        ("skip", 1, ["ok", "skipped"]),
        ("allow", 2, ["ok", "ok"]),
        ("queue", 1, ["ok", "ok"]),
        ("replace", 2, ["cancelled", "ok"]),
    ],
)
def test_overlap(project, url, overlap, together, statuses):
    write_job(project, "report", "* * * * *", then=HOLD, overlap=overlap)
    earlier, later = minutes_ago(3), minutes_ago(1)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(call, url, "report", earlier)
        wait_for(lambda: ran(project))
        # Of two calls for one occurrence, one returns at once, which shows that both have come.
        twins = [pool.submit(call, url, "report", later) for _ in range(2)]
        wait_for(lambda: any(twin.done() for twin in twins) and len(ran(project)) >= together)
        assert len(ran(project)) == together
        (project / "release").touch()
    found = [future.result().json()["status"] for future in (first, *twins)]
    found.remove("duplicate")
    assert found == statuses


def test_a_late_call_does_not_replace_a_newer_occurrence(project, url, caplog):
    write_job(project, "report", "* * * * *", then=HOLD, overlap="replace", timeout=30)
    earlier, later = minutes_ago(3), minutes_ago(1)
    with ThreadPoolExecutor() as pool:
        newer = pool.submit(call, url, "report", later)
        wait_for(lambda: ran(project))
        late = call(url, "report", earlier)
        (project / "release").touch()
    assert (answer(late), answer(newer.result())) == ((200, "cancelled"), (200, "ok"))
    assert ran(project) == [key("report", later)]
    assert f"{key('report', earlier)} was cancelled" in caplog.text


def test_max_runs_is_refused(project, url):
    write_job(project, "report", "* * * * *", max_runs=3)
    response = call(url, "report", minutes_ago(1))
    assert answer(response) == (500, "error")
    assert "keeps no count" in response.text
    assert ran(project) == []


def test_a_singleton_needs_redis(project, url):
    write_job(project, "report", "* * * * *", singleton=True)
    for id in ("report", ""):
        response = call(url, id, minutes_ago(1))
        assert answer(response) == (500, "error")
        assert "redis=" in response.text
    assert ran(project) == []


@pytest.fixture
def two_urls(project, redis_server):
    with serving(redis=redis_server.url) as one, serving(redis=redis_server.url) as other:
        yield one, other


def test_a_singleton_runs_once_however_it_is_delivered(project, two_urls):
    write_job(project, "report", "* * * * *", singleton=True)
    at = minutes_ago(23 * 60)
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda url: answer(call(url, "report", at)), two_urls * 2))
    assert sorted(answers) == [(200, "duplicate")] * 3 + [(200, "ok")]
    assert ran(project) == [key("report", at)]


def test_a_singleton_does_not_overlap_across_processes(project, two_urls):
    write_job(project, "report", "* * * * *", then=HOLD, singleton=True)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(call, two_urls[0], "report", minutes_ago(3))
        wait_for(lambda: ran(project))
        second = call(two_urls[1], "report", minutes_ago(1))
        (project / "release").touch()
    assert (answer(first.result()), answer(second)) == ((200, "ok"), (200, "skipped"))


def test_a_replica_and_the_endpoint_share_claims(project, redis_server, two_urls):
    write_job(project, "report", "* * * * *", singleton=True)
    theirs, ours = minutes_ago(3), minutes_ago(1)
    with wheelcron.Scheduler(1, redis=redis_server.url) as replica:
        replica.add(theirs, "os:getpid", id="report", singleton=True)
        wait_for(lambda: replica.stats().ok)
        assert answer(call(two_urls[0], "report", theirs)) == (200, "duplicate")
        assert answer(call(two_urls[0], "report", ours)) == (200, "ok")
        replica.add(ours, "os:getpid", id="report", singleton=True)
        wait_for(lambda: replica.stats().elsewhere)
    assert ran(project) == [key("report", ours)]


def test_without_redis_a_singleton_is_missed_and_may_be_called_again(
    project, redis_server, two_urls
):
    write_job(project, "report", "* * * * *", singleton=True, grace=0.2)
    at = minutes_ago(1)
    redis_server.stop()
    assert answer(call(two_urls[0], "report", at)) == (503, "missed")
    redis_server.start()
    assert answer(call(two_urls[0], "report", at)) == (200, "ok")
    assert ran(project) == [key("report", at)]


def test_an_early_call_from_vercel_runs_now_and_once(project, redis_server, two_urls, monkeypatch):
    # The endpoint takes the call to have come as the next hour begins.
    hour = minutes_ago(-60).replace(minute=0)
    monkeypatch.setattr("wheelcron.web.endpoint.now_ms", lambda: int(hour.timestamp()) * 1000)
    at = hour.replace(minute=45)
    write_job(project, "report", daily(at), singleton=True)

    def early(url):
        return answer(call(url, "report", None, "GET", x_vercel_cron_schedule=daily(at)))

    redis_server.stop()
    assert early(two_urls[0]) == (503, "missed")
    redis_server.start()
    assert [early(url) for url in two_urls] == [(200, "ok"), (200, "duplicate")]
    assert ran(project) == [key("report", at)]


def test_a_path_may_end_in_a_slash(project, url):
    at = minutes_ago(5)
    write_job(project, "a/b", daily(at))
    assert answer(call(url, "a/b/", at)) == (200, "ok")
    assert ran(project) == [key("a/b", at)]


def test_a_folder_that_cannot_be_used_is_not_taken_for_an_unknown_job(project, url):
    (project / "jobs").rmdir()
    response = call(url, "report", minutes_ago(5))
    assert answer(response) == (500, "error")
    assert "does not exist" in response.text


def test_a_bad_timeout_is_refused_before_any_call(project):
    with pytest.raises(wheelcron.OptionError, match="timeout"):
        triggers("jobs", secret=SECRET, timeout="30")


def test_a_failed_context_factory_is_answered_and_the_call_may_be_repeated(project, caplog):
    at = minutes_ago(5)
    write_job(project, "report", daily(at))
    (project / "jobs/_app.py").write_text("def connect(): open('database').close()")
    with serving(context="jobs._app:connect") as url:
        assert answer(call(url, "report", at)) == (500, "error")
        assert "FileNotFoundError" in caplog.text
        (project / "database").touch()
        assert answer(call(url, "report", at)) == (200, "ok")


def test_a_run_is_stopped_and_reported_before_the_platform_ends_its_call(
    project, url, caplog, monkeypatch
):
    monkeypatch.setattr("wheelcron.web.endpoint.VERCEL_SECONDS", 1)
    at = minutes_ago(3)
    write_job(project, "report", "* * * * *", then=HOLD, retries=3)
    assert answer(call(url, "report", x_vercel_cron_schedule=daily(at))) == (504, "timeout")
    assert f"{key('report', at)} timed out: the platform" in caplog.text
    assert answer(call(url, "report?limit=1", minutes_ago(1))) == (504, "timeout")
    for limit in ("", "0", "nan", "-1", "9" * 5000):
        assert answer(call(url, f"report?limit={limit}", at)) == (400, "refused")


def test_a_queued_call_that_runs_out_of_time_may_be_repeated(project, url):
    write_job(project, "report", "* * * * *", then=HOLD, overlap="queue", timeout=60)
    later = minutes_ago(1)
    with ThreadPoolExecutor() as pool:
        pool.submit(call, url, "report", minutes_ago(3))
        wait_for(lambda: ran(project))
        queued = call(url, "report?limit=1", later)
        (project / "release").touch()
    assert (answer(queued), answer(call(url, "report", later))) == ((503, "missed"), (200, "ok"))


def test_a_long_run_is_not_silent(project, url, monkeypatch):
    monkeypatch.setattr("wheelcron.web.endpoint._SILENCE_SECONDS", 0.02)
    write_job(project, "report", "* * * * *", then=f"{HOLD}\n    1 / 0", timeout=60)
    headers = {
        "authorization": f"Bearer {SECRET}",
        "x-wheelcron-time": str(minutes_ago(1)),
        "x-wheelcron-keepalive": "1",
    }
    with httpx.stream("POST", f"{url}/report", headers=headers, trust_env=False) as response:
        lines = response.iter_lines()
        assert [next(lines), next(lines)] == ["", ""]
        (project / "release").touch()
        assert json.loads("".join(lines))["status"] == "error"
    assert (response.status_code, response.headers["x-wheelcron-status"]) == (200, "running")


def test_jitter_does_not_hold_a_call_past_the_next_occurrence(project, url):
    write_job(project, "report", "* * * * *", jitter=10**7)
    assert answer(call(url, "report?limit=50", minutes_ago(2))) == (200, "ok")
