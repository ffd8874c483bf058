"""The verdict, which the overview, /healthz and /metrics must all give."""

from datetime import UTC, datetime, timedelta

import pytest
from dashboard_site import fail, nothing, read, scrape

from wheelcron import NewEntry
from wheelcron.testing import FakeScheduler
from wheelcron.web.dashboards.health import LEVELS

NOW = datetime(2030, 1, 1, tzinfo=UTC)


@pytest.fixture
def fake():
    with FakeScheduler(NOW, workers=1) as fake:
        yield fake


def verdict(http):
    """The level and the problems. No verdict fails a probe, or tells it a name."""
    response, metrics = http.get("healthz"), scrape(http)
    body = response.json()
    assert (response.status_code, [*body]) == (200, ["ok", "health", "problems"])
    assert "acme" not in response.text + http.get("metrics").text
    assert LEVELS[int(metrics["health",])] == body["health"]
    raised = {
        labels[0] for (name, *labels), level in metrics.items() if name == "problem" and level
    }
    assert raised == {*body["problems"]}
    assert ("Keeping up" in read(http, "")) == (body["health"] == "good")
    return body["health"], *body["problems"]


def test_skipped_occurrences_are_lost_runs_until_they_stop(fake, serve):
    fake.add("@every 1s", lambda: fake.spend(9.5), id="slow", tenant="acme")
    http = serve(fake)
    fake.advance(101)
    assert verdict(http) == ("bad", "losing_runs")
    assert "90% of occurrences did not run in the last 5 minutes: 90 skipped" in read(http, "")
    fake.update("slow", job=nothing)
    fake.advance(20)
    read(http, "")  # the fake's counts are dated when they are read
    fake.advance(320)
    assert verdict(http) == ("good",)


def test_a_skip_on_request_and_a_rare_failure_are_no_problem(fake, serve):
    fake.add("* * * * *", nothing, id="report")
    fake.skip("report")
    fake.advance(60)
    http = serve(fake)
    assert verdict(http) == ("good",)
    fake.add_many(NewEntry("* * * * *", nothing if n else fail) for n in range(100))
    fake.advance(60)
    assert verdict(http) == ("good",)


def test_a_good_verdict_still_tells_of_runs_that_did_not_happen(fake, serve):
    fake.add("* * * * *", lambda: fake.spend(90), overlap="replace")
    fake.advance(200)
    http = serve(fake)
    assert verdict(http) == ("good",)
    assert "2 cancelled in the last 5 minutes" in read(http, "")


@pytest.mark.parametrize(("entries", "level"), [(1, "warn"), (10, "bad")])
def test_failures(fake, serve, entries, level):
    fake.add_many(NewEntry("* * * * *", fail, tenant="acme") for _ in range(entries))
    fake.advance(60)
    assert verdict(serve(fake)) == (level, "failing")


def test_any_missed_occurrence_is_a_warning(fake, serve):
    fake.add("* * * * *", nothing)
    fake.jump(120)
    fake.add_many(NewEntry(fake.now + timedelta(seconds=1), nothing) for _ in range(200))
    fake.advance(1)
    http = serve(fake)
    assert verdict(http) == ("warn", "losing_runs")
    assert "under 1% of occurrences did not run in the last 5 minutes: 1 missed" in read(http, "")


def test_a_queue_for_workers_is_judged_by_its_oldest_run(fake, serve):
    for number in range(3):
        fake.add("* * * * *", lambda: fake.spend(25), id=str(number))
    http = serve(fake)
    fake.advance(69)
    assert verdict(http) == ("good",)
    fake.advance(7)
    assert verdict(http) == ("bad", "falling_behind")
    assert "2 runs waiting for a worker, the oldest for 16 s" in read(http, "")
    metrics = scrape(http)
    assert (metrics["overdue_runs", "worker"], metrics["oldest_overdue_seconds", "worker"]) == (
        2,
        16,
    )
    for number in range(3):
        fake.update(str(number), schedule="@yearly")
    fake.advance(60)
    assert verdict(http) == ("warn", "running_late")
    assert "Mean lateness 25 s and 50 s at worst" in read(http, "")


@pytest.mark.parametrize(
    ("cause", "words"),
    [
        ("limit", "the tenant's limit on runs at once"),
        ("rate", "the tenant's rate"),
        ("throttle", "a throttle"),
    ],
)
def test_it_says_who_waits_and_for_what(serve, cause, words):
    with FakeScheduler(NOW, workers=4, tenant_limit=1 if cause == "limit" else None) as fake:
        fake.set_tenant("acme", rate=(1, 600) if cause == "rate" else None)
        fake.set_throttle("mail", limit=1 if cause == "throttle" else None)
        entry = NewEntry(NOW, lambda: fake.spend(600), tenant="acme", throttle="mail")
        fake.add_many([entry] * 659)
        fake.advance(30)
        http = serve(fake)
        assert verdict(http) == ("warn", "held_back")
        assert f"658 runs waiting for {words}, the oldest for 30 s: 658 of acme" in read(http, "")
        assert scrape(http)["overdue_runs", cause] == 658


def test_only_a_wait_that_nobody_asked_for_is_overdue(fake, serve):
    """Not jitter or a backoff; nor the age of a backfill, or of an instant that had passed."""
    http, long_ago = serve(fake), NOW - timedelta(days=2)

    def oldest():
        return scrape(http)["oldest_overdue_seconds", "worker"]

    fake.add(NOW, fail, retries=1, backoff=100)
    fake.add_many(NewEntry(NOW, nothing, jitter=10**6) for _ in range(5))
    fake.add("@daily", nothing, id="old")
    fake.advance(0)
    fake.add(NOW, lambda: fake.spend(600))
    fake.advance(99)
    assert oldest() == 0
    fake.backfill("old", long_ago, NOW)
    fake.add(long_ago, nothing)
    fake.advance(1)
    assert oldest() == 1
    fake.advance(20)
    assert (oldest(), scrape(http)["overdue_runs", "worker"]) == (21, 3)
