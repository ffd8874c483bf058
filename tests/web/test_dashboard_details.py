"""Tenants' pages, failures, ended entries, results and calendars."""

import html
import math
import re
from datetime import UTC, date, datetime

import pytest
from dashboard_site import AWKWARD, fail, nothing, read
from support.waiting import wait_for

from wheelcron import NewEntry
from wheelcron._engine import history
from wheelcron._model.wording import safe, unspelt
from wheelcron.testing import FakeScheduler
from wheelcron.web.dashboards import entry_pages

NOW = datetime(2030, 1, 1, tzinfo=UTC)


@pytest.fixture
def fake():
    with FakeScheduler(NOW, workers=2, tenant_limit=5) as fake:
        yield fake


def names_on_all_pages(http, path, link):
    names = []
    while path:
        page = http.get(path).raise_for_status().text
        names += re.findall(rf'class="name" href="{link}\?[^"]*">(.*?)</a>', page)
        onward = re.search(r'rel="next" href="(.*?)"', page)
        path = onward and html.unescape(onward[1])
    return names


@pytest.mark.parametrize("few", [10, 1000])
def test_there_is_a_way_to_every_tenant_that_fails(fake, serve, monkeypatch, few):
    monkeypatch.setattr(entry_pages, "_FEW", few)
    tenants = [f"t{number:02}" for number in range(60)]
    fake.add_many(NewEntry("0 1 * * *", fail, id=name, tenant=name) for name in tenants)
    fake.add("@daily", nothing, id="fine", tenant="well")
    fake.advance(3600)
    http = serve(fake)
    assert "And 52 more tenants" in read(http, "")
    fake.add("@every 1s", fail, id="noisy", tenant="noisy")
    fake.advance(600)
    assert {*names_on_all_pages(http, "failures", "runs")} == {*tenants, "noisy"}
    assert names_on_all_pages(http, "entries?state=failing", "entry") == ["noisy", *tenants]
    assert names_on_all_pages(http, "tenants", "tenant") == ["noisy", *tenants, "well"]


def test_a_tenants_page_has_its_plan_its_usage_and_its_suspensions(fake, serve):
    fake.set_tenant(AWKWARD, weight=4, rate=(100, 60), max_entries=10, min_interval=60)
    fake.add("* * * * *", lambda: fake.spend(3), id="a", tenant=AWKWARD)
    fake.add(NOW, fail, tenant=AWKWARD, retries=1, backoff=3600)
    fake.advance(130)
    fake.suspend(AWKWARD)
    fake.advance(60)
    fake.unsuspend(AWKWARD)
    http = serve(fake)
    page = read(http, "tenant", name=safe(AWKWARD))
    assert "Entries 2 of 10 Running 0 Waiting 1 Failed 1" in page
    assert "Worker time 6 s" in page
    assert (
        "Weight 4 At once no limit of its own; 5 by tenant_limit Rate 100 starts in 1 min" in page
    )
    assert "1 run for the time of a retry" in page
    assert "ok 2 error 1" in page
    span = "from 2030-01-01 00:02:10 to 2030-01-01 00:03:10"
    assert f"Was suspended {span}" in page
    assert f"{span}, while its tenant was suspended" in read(http, "entry", id="a")
    assert "No tenant has the name 'acne'" in read(http, "tenant", 404, name="acne")


def test_a_search_finds_the_runs_of_a_one_shot_that_has_ended(deployment):
    scheduler, front, http = deployment
    front.add(datetime.now(UTC), fail, id="acme:Welcome:17", tenant="acme")
    front.add("@yearly", nothing, id="acme:welcome:later", tenant="acme")
    scheduler.start()
    front.wait(front.run_now("acme:welcome:later"))
    wait_for(lambda: not front.entry("acme:Welcome:17"), "it to end")
    for text in ("welcome", "acme:Welcome:17"):
        _, _, ended = read(http, "entries", q=text).partition("still in the history")
        assert re.search("acme:Welcome:17 acme error .* no luck", ended)
        assert "later" not in ended
    assert "entry?id" not in http.get("entries", params={"q": "nowhere"}).text
    assert "Entries 1 with no quota" in read(http, "tenant", name="acme")
    assert "acme none 1 0" in read(http, "tenants")


def test_a_last_run_outlasts_the_history(fake, serve, monkeypatch):
    monkeypatch.setattr(history, "_TIER_BYTES", 2**15)
    fake.add("0 1 * * *", nothing, id="invoice")
    fake.advance(3600)
    fake.add_many(NewEntry("@every 1s", nothing) for _ in range(100))
    fake.advance(20)
    assert not fake.history("invoice")
    http = serve(fake)
    _, _, shown = read(http, "entry", id="invoice").partition("History")
    assert re.search("2030-01-01 01:00:00 ok .* has dropped", shown)
    assert "01:00:00 ok" not in read(http, "entry", id="invoice", outcome="failed")


def test_results_are_in_the_history_only_with_the_arguments(fake, serve):
    fake.add(NOW, lambda: {"sent": "<i>s3cret"}, id="a", tenant="acme", keep_result=True)
    fake.advance(1)
    hidden, shown = serve(fake), serve(fake, show_arguments=True)
    for path, query in (("runs", {}), ("entry", {"id": "a"}), ("tenant", {"name": "acme"})):
        assert "s3cret" not in read(hidden, path, **query)
        assert '{"sent": "<i>s3cret"}' in read(shown, path, **query)


def test_a_rule_its_calendar_and_its_throttle_are_in_words(fake, serve):
    fake.set_calendar("office", closed=[date(2030, 1, 2)], open=[date(2030, 1, 5)])
    fake.set_throttle("mail", rate=(10, 1))
    rule = "DTSTART:20300101T090000Z\nRRULE:FREQ=MONTHLY;BYDAY=-1FR"
    fake.add(rule, nothing, id="a", calendar="office", throttle="mail", timeout=math.inf)
    page = read(serve(fake), "entry", id="a")
    assert re.search("last Friday.* closed in the calendar 'office'", page)
    assert (
        "Closed on Saturdays and Sundays. It next closes on Wednesday 2030-01-02. "
        "It opens on Saturday 2030-01-05."
    ) in page
    assert "Throttle mail (10 starts in 1 s)" in page
    assert "Timeout none Stop grace" in page


def test_a_script_cancels_a_run(fake, serve):
    fake.add("@daily", fail, id="a", retries=1, backoff=90)
    key, http = fake.run_now("a"), serve(fake)
    fake.advance(30)
    assert "Waiting for the time of a retry, and goes on in 1 min" in read(http, "entry", id="a")
    found = [http.post("cancel", params={"key": key}).json()["found"] for _ in range(2)]
    assert found == [True, False]
    assert [http.post(path).status_code for path in ("cancel", "cancel?key=a")] == [400, 400]


@pytest.mark.parametrize("text", [r"a\x00", r"\ud800", r"\x41\\", r"\U00110000", r"\u0000"])
def test_only_what_a_page_spells_out_is_read_back(text):
    assert unspelt(text) == text
    assert unspelt(safe(f"{text} \U000e0001\t")) == f"{text} \U000e0001\t"
