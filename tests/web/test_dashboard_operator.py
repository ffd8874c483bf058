"""What an operator finds in Chromium, with real workers, replicas and servers."""

import asyncio
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from dashboard_site import TOKEN, nothing
from in_browser import sign_in, skip_to_refresh
from playwright.sync_api import expect
from support.waiting import wait_for

import wheelcron
from wheelcron import NewEntry
from wheelcron._api.handle import service_of
from wheelcron.web import dashboard

REPLICA = """
import sys, wheelcron
with wheelcron.Scheduler(1, store=sys.argv[1], namespace=sys.argv[2], timeout=300):
    sys.stdin.read()
"""


async def linger():
    await asyncio.sleep(600)


def reload_until(page, locator, text):
    """What replicas say reaches the store only with their beats."""

    def shows():
        page.reload()
        return text in " ".join(" ".join(page.locator(locator).all_inner_texts()).split())

    wait_for(shows, repr(text))


@pytest.mark.parametrize("stored", [False, True])
def test_each_run_is_seen_running_or_waiting_and_can_be_cancelled(
    stored, request, stack, new_scheduler, visit
):
    store = (
        {"store": request.getfixturevalue("postgres").url, "namespace": "web_runs"}
        if stored
        else {}
    )
    scheduler = new_scheduler(concurrency=30, **store)
    front = stack.enter_context(wheelcron.Client(**store)) if stored else scheduler
    front.set_tenant("acme", limit=20, max_entries=100)
    front.add_many(NewEntry("@yearly", linger, id=str(n), tenant="acme") for n in range(21))
    scheduler.start()
    for number in range(20):
        front.run_now(str(number))
    wait_for(lambda: len(front.running()) == 20, "the runs to start")
    front.run_now("20")
    page = visit(dashboard(front, token=TOKEN))
    page.on("dialog", lambda question: question.accept())
    sign_in(page)
    reload_until(page, "#waiting", "the tenant's limit on runs at once 1 20 for")
    page.locator("#waiting").get_by_role("link", name="acme").click()
    expect(page.locator("#plan")).to_contain_text("20 runs")
    expect(page.locator("#waiting")).to_contain_text("1 run for the tenant's limit")
    expect(page.locator("#unfinished tbody tr")).to_have_count(20)
    page.locator("#waiting").get_by_role("link", name="20").click()
    expect(page.locator("#unfinished")).to_contain_text("Waiting for the tenant's limit")
    page.goto(f"entry?id={front.running()[-1].entry_id}")
    expect(page.locator("#unfinished")).to_contain_text("Running for")

    page.get_by_role("link", name="Running").click()
    page.locator("tr[data-key^='7@']").get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("status")).to_contain_text("A cancel was sent")
    [run] = wait_for(front.history, "the cancel")
    assert (run.entry_id, run.outcome) == ("7", "cancelled")
    skip_to_refresh(page, after=lambda: "20" in {run.entry_id for run in front.running()})
    expect(page.locator("tr[data-key^='20@']")).to_be_visible()
    expect(page.locator("tr[data-key^='7@']")).to_have_count(0)


def test_a_killed_replica_leaves_a_mark_and_with_none_a_run_is_said_to_wait(
    postgres, short_lease, stack, new_scheduler, visit, monkeypatch
):
    store = {"store": postgres.url, "namespace": "web_killed"}
    client = stack.enter_context(wheelcron.Client(**store))
    client.add("@yearly", "time:time", id="report")
    page = visit(dashboard(client, token=TOKEN))
    sign_in(page)
    page.goto("entry?id=report")
    expect(page.locator("#timeout")).to_have_text("that of the scheduler that runs it")
    page.get_by_role("button", name="Run now").click()
    expect(page.get_by_role("status")).to_contain_text("nothing is firing no replica is alive")
    expect(page.locator(".finding.good")).to_have_count(0)

    command = [sys.executable, "-c", REPLICA, *store.values()]
    doomed = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE))
    reload_until(page, "#history", " ok ")
    expect(page.locator("#timeout")).to_have_text("5 min, the scheduler's")
    new_scheduler(**store).start()

    def held():
        statuses = [row["status"] for row in service_of(client).store.replicas()]
        return [status["health"]["store"]["shards"] for status in statuses if status]

    wait_for(lambda: held() == [64, 64], "the shards to be shared")
    doomed.kill()
    page.goto("./")
    reload_until(page, ".findings", "began to take over its 64 shards")
    expect(page.locator(".finding.warn", has_text="A replica was lost")).to_be_visible()
    assert "replica_lost" in page.request.get("healthz").json()["problems"]

    monkeypatch.setattr("wheelcron.web.dashboards.health._LOSS_SECONDS", 0)
    reload_until(page, ".findings", "Keeping up")
    expect(page.locator(".finding.note")).to_contain_text("A replica was lost")
    expect(page.locator("#replicas")).to_contain_text("take over its 64 shards")


def test_with_redis_lost_a_singleton_says_what_it_waits_for(redis_server, new_scheduler, visit):
    scheduler = new_scheduler(redis=redis_server.url)
    scheduler.start()
    redis_server.stop()
    scheduler.add(datetime.now(UTC), nothing, id="invoice", singleton=True)
    page = visit(dashboard(scheduler, private=False))
    reload_until(page, ".findings", "Redis is lost")
    page.goto("entry?id=invoice")
    reload_until(page, "#unfinished", "Waiting for a claim in Redis")
