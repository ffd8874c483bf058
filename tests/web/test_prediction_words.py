"""Predictions as the dashboard, the metrics and `wheelcron forecast` tell them."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml
from dashboard_site import nothing, read, read_until
from support.waiting import wait_for

import wheelcron
from wheelcron import NewEntry
from wheelcron.testing import FakeScheduler
from wheelcron.web.dashboards import forecast_cache, workers_needed
from wheelcron.web.dashboards.source import Source

NOW = datetime(2030, 1, 1, 8, tzinfo=UTC)
KEDA = Path(__file__).parents[2] / "examples" / "keda" / "scaled-object.yaml"
STORE = "sqlite:///schedules.db"


@pytest.fixture
def scheduler():
    """100 runs of 1.9 s are due at nine, and none has run yet."""

    def work():
        scheduler.spend(1.9)

    with FakeScheduler(NOW, workers=2) as scheduler:
        scheduler.add_many(
            NewEntry("0 9 * * *", work, id=str(n), tenant="acme") for n in range(100)
        )
        yield scheduler


def rehearse(scheduler):
    scheduler.run_now("0")
    scheduler.advance(60)


def needed(scheduler):
    source = Source(scheduler)
    [family] = wait_for(lambda: [*workers_needed.gauges(source, source.cluster())], "the metric")
    return {f'{s.name}{{within="{s.labels["within"]}"}}': s.value for s in family.samples}


def test_the_overview_says_what_is_coming(scheduler, serve):
    read_until(serve(scheduler), "", "no job that is due has a recorded duration")
    rehearse(scheduler)
    read_until(serve(scheduler), "", "09:00 will start up to 1 min 33 s late; 17 workers would")
    scheduler.set_tenant("acme", limit=1)
    read_until(serve(scheduler), "forecast", "the cause is the limit or rate of tenant 'acme'")


def test_old_figures_show_their_age_until_many_entries_change(scheduler, serve, monkeypatch):
    monkeypatch.setattr(forecast_cache, "_REST", 1e9)
    http = serve(scheduler)
    read_until(http, "", "100 occurrences.*recorded duration")
    scheduler.add("0 10 * * *", nothing)
    scheduler.advance(120)
    page = read(http, "")
    assert ("100 occurrences" in page, page.count("As of 08:00:00, 2 min ago")) == (True, 2)
    scheduler.add_many(NewEntry("0 10 * * *", nothing) for _ in range(50))
    read_until(http, "", "151 occurrences.*Busiest.*As of 08:02:00, now")


def test_nothing_is_said_to_start_on_time_while_nothing_fires(scheduler, serve):
    rehearse(scheduler)
    http = serve(scheduler)
    read_until(http, "", "09:00 will start")
    scheduler.standby()
    for page in ("", "forecast"):
        read_until(http, page, "No run will start while nothing is firing")
        assert "09:00 will start" not in read(http, page)


def test_the_metric_keeps_the_workers_that_a_backlog_has_busy(scheduler):
    scheduler.advance(3610)
    assert [*needed(scheduler).values()] == [2, 2, 2]
    scheduler.advance(100)
    assert [*needed(scheduler).values()] == [1, 1, 1]


def test_the_metric_rises_a_quarter_of_an_hour_before_the_peak(scheduler):
    rehearse(scheduler)
    assert [*needed(scheduler).values()] == [1, 1, 1]
    scheduler.advance(timedelta(minutes=44))
    samples = needed(scheduler)
    assert [*samples.values()] == [17, 4, 1]
    [trigger] = yaml.safe_load(KEDA.read_text())["spec"]["triggers"]
    assert any(series in trigger["metadata"]["query"] for series in samples)


def test_the_command_predicts_from_a_store(project):
    words = "forecast", "--store", STORE, "--start", "2100-01-01T00:00"

    def said(*more):
        return " ".join(project.call(*words, *more).stdout.split())

    with wheelcron.Scheduler(1, store=STORE) as scheduler:
        naps = (NewEntry("0 1 * * *", "time:sleep", args=[0.1], id=str(n)) for n in range(200))
        scheduler.add_many(naps)
        wait_for(lambda: "no job that is due has a recorded duration" in said(), "the first beat")
        scheduler.wait(scheduler.run_now("0"))
        wait_for(lambda: "workers would keep it under 10 s." in said(), "a prediction")
    assert "No replica is firing. Give --workers" in said()
    assert said("--workers", "200").endswith("Every run will start on time.")
    assert said("--workers", "200", "--span", "40d").endswith("That is of the first 31 days.")
    found = json.loads(said("--workers", "2", "--lateness", "0", "--json"))["prediction"]
    assert (found["workers"], found["workers_needed"], found["cause"]) == (2, 200, "workers")
    assert found["worst_times"][0]["at"] == "2100-01-01T01:00:00+00:00"
    assert "workers must be" in project.refusal(*words, "--workers", "0")
