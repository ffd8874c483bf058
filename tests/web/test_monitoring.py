"""The alert rules and the Grafana dashboard, on what a scheduler really reports."""

import json
import re
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml
from dashboard_site import fail, nothing, scrape
from support.servers import program, unsanitized
from support.waiting import wait_for

from wheelcron import NewEntry
from wheelcron.testing import FakeScheduler

FOLDER = Path(__file__).parents[2] / "examples" / "monitoring"
RULES = FOLDER / "alerts.yml"
NOW = datetime(2030, 1, 1, tzinfo=UTC)


def promtool(*words, text=None):
    command = [program("promtool"), *map(str, words)]
    done = subprocess.run(command, input=text, capture_output=True, text=True, env=unsanitized())
    assert done.returncode == 0, done.stdout + done.stderr


def series_of(metrics):
    """Each sample of a scrape, as it would be if it stayed so for half an hour."""
    for name, labels, value in re.findall(r"^(\w+)(?:\{(.*)\})? (\S+)$", metrics, re.MULTILINE):
        yield {"series": f'{name}{{job="wheelcron",{labels}}}', "values": f"{value}+0x30"}


def healthy(fake):
    fake.add("* * * * *", nothing)


def overloaded(fake):
    fake.add_many(NewEntry("* * * * *", lambda: fake.spend(600)) for _ in range(3))


def limited(fake):
    fake.set_tenant("acme", rate=(1, 3600))
    fake.add_many(NewEntry(NOW, nothing, tenant="acme") for _ in range(2))


def failing(fake):
    fake.add("* * * * *", fail)


def idle(fake):
    fake.standby()


def test_each_state_raises_its_own_alerts(serve, tmp_path):
    cases = [([], ["Absent"])]
    for arrange, alerts in {
        healthy: [],
        overloaded: ["FallingBehind", "LosingRuns"],
        limited: ["RunsHeldBack"],
        failing: ["JobsFailing"],
        idle: ["NothingIsFiring"],
    }.items():
        with FakeScheduler(NOW, workers=1) as fake:
            arrange(fake)
            fake.advance(1000)
            metrics = serve(fake).get("metrics").text
        cases.append(([*series_of(metrics)], alerts))
    promtool("check", "metrics", text=metrics)
    promtool("check", "rules", RULES)
    tests = [
        {
            "interval": "1m",
            "input_series": series,
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": "20m",
                    "exp_samples": [
                        {"labels": f'{{alertname="Wheelcron{name}"}}', "value": 1}
                        for name in alerts
                    ],
                }
            ],
        }
        for series, alerts in cases
    ]
    (tmp_path / "cases.yml").write_text(yaml.dump({"rule_files": [str(RULES)], "tests": tests}))
    promtool("test", "rules", tmp_path / "cases.yml")


@pytest.fixture
def panel_queries():
    panels = json.loads((FOLDER / "grafana.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    return [query.replace("$__rate_interval", "5m") for query in queries]


def test_every_query_is_valid_and_names_only_what_is_reported(panel_queries, serve, tmp_path):
    rules = [{"record": f"panel:{n}", "expr": query} for n, query in enumerate(panel_queries)]
    (tmp_path / "panels.yml").write_text(yaml.dump({"groups": [{"name": "all", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "panels.yml")
    with FakeScheduler(NOW, workers=1) as fake:
        fake.add("* * * * *", lambda: fake.spend(1))
        fake.advance(90)
        http = serve(fake)
        wait_for(lambda: ("workers_needed", "10") in scrape(http), "the prediction")
        metrics = http.get("metrics").text
    [group] = yaml.safe_load(RULES.read_text())["groups"]
    for query in [*panel_queries, *(rule["expr"] for rule in group["rules"])]:
        for name in re.findall(r"wheelcron_\w+", query):
            assert re.search(rf"^{name}\b", metrics, re.MULTILINE), name
        for label, values in re.findall(r'(problem|cause|outcome)=~?"(.*?)"', query):
            assert all(f'{label}="{value}"' in metrics for value in values.split("|")), query
