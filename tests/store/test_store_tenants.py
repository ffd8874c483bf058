"""Tenants' settings, suspension, usage and pauses: in memory, in a store, and in its dumps."""

import json
import math
from datetime import UTC, datetime, timedelta

import psycopg
import pytest
from history_rig import expire_all
from simulation import World, name
from stores import dump, restore
from support.waiting import wait_for

from wheelcron import OptionError, QuotaError, StoreError
from wheelcron._api.handle import service_of
from wheelcron._engine.ledger import ERROR, OK
from wheelcron._model import operations
from wheelcron._store import usage
from wheelcron.testing import FakeScheduler

JOB = "os:getpid"
SECOND = timedelta(seconds=1)


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def front(request):
    if request.param == "memory":
        return FakeScheduler()
    return request.getfixturevalue(f"{request.param}_store").client()


def plan_of(tenant):
    return tenant.weight, tenant.limit, tenant.rate, tenant.max_entries, tenant.min_interval


def used(world, tenant="acme"):
    """`tenant` would wait for simulated replicas to answer."""
    return usage.usage_of(world.database, [tenant.encode()])[tenant.encode()]


def started(world, id):
    return [(flight.at - world.began) // 1000 for flight in world.starts if flight.id == id]


def test_only_what_is_given_changes_and_it_outlives_the_entries(front):
    assert plan_of(front.tenant("acme")) == (1, None, None, None, None)
    front.add("@daily", JOB, id="a", tenant="acme")
    front.set_tenant("acme", weight=4, limit=20, rate=(100, timedelta(minutes=1)))
    front.set_tenant("acme", limit=None, min_interval=0.5)
    front.remove(tenant="acme")
    assert plan_of(front.tenant("acme")) == (4, None, (100, 60), None, 0.5)
    front.set_tenant_defaults(weight=2, limit=3, rate=(1, 1), max_entries=9)
    front.set_tenant("acme", rate=math.inf)
    assert plan_of(front.tenant("acme")) == (4, 3, None, 9, 0.5)
    assert plan_of(front.tenant("stranger")) == (2, 3, (1, 1), 9, None)
    front.set_tenant_defaults(min_interval=60)
    front.set_tenant("acme", min_interval=math.inf)
    assert front.tenant("acme").min_interval is None


@pytest.mark.parametrize(
    "settings",
    [
        {"weight": 0}, {"weight": math.inf}, {"limit": 0}, {"limit": True}, {"limit": "3"},
        {"rate": 100}, {"rate": (0, 1)}, {"rate": (1, 0)}, {"rate": "ab"}, {"rate": (1, math.nan)},
        {"max_entries": -1}, {"min_interval": -1}, {"wieght": 1},
    ],
)  # fmt: skip
def test_a_bad_setting_is_named_and_changes_nothing(settings):
    front = FakeScheduler()
    with pytest.raises(OptionError, match=next(iter(settings))):
        front.set_tenant("acme", **{"max_entries": 5} | settings)
    assert not front.tenants()


def test_tenants_come_in_pages_by_name(front):
    front.add("@daily", JOB, id="none")
    for id, tenant in enumerate(["é", "b", "b"]):
        front.add("@daily", JOB, id=str(id), tenant=tenant)
    front.set_tenant_defaults(limit=2)
    front.set_tenant("Z", weight=2)
    front.suspend("a")
    front.set_tenant("cleared", limit=1)
    front.set_tenant("cleared", limit=None)
    assert [(t.name, t.entries) for t in front.tenants()] == [
        ("Z", 0),
        ("a", 0),
        ("b", 2),
        ("é", 1),
    ]
    assert [tenant.name for tenant in front.tenants(limit=2, after="Z")] == ["a", "b"]
    assert front.tenants(after="é") == front.tenants(limit=0) == []


def test_a_suspension_has_a_reason_hides_next_and_leaves_pauses_alone(front):
    for id, schedule in (("paused", "@hourly"), ("soon", "* * * * *")):
        front.add(schedule, JOB, id=id, tenant="acme")
    front.add("@yearly", JOB, id="late", tenant="globex")
    front.pause("paused", reason="by the customer")
    front.suspend("acme", reason="unpaid")
    since = front.tenant("acme").suspended_at
    front.suspend("acme")
    tenant = front.tenant("acme")
    assert (tenant.suspended, tenant.suspended_at, tenant.suspend_reason) == (True, since, "unpaid")
    assert (front.entry("soon").next, front.entry("soon").paused) == (None, False)
    assert [entry.id for entry in front.entries(limit=1)] == ["late"]
    now = datetime.fromtimestamp(service_of(front).now() / 1000, UTC)
    assert sum(front.forecast(now, now + 600 * SECOND, 60).counts) <= 1
    front.unsuspend("acme")
    tenant = front.tenant("acme")
    assert (tenant.suspended, tenant.suspended_at, tenant.suspend_reason) == (False, None, None)
    assert front.entry("soon").next
    assert front.entry("paused").pause_reason == "by the customer"


def test_a_pauses_reason_lasts_as_long_as_the_pause(front):
    front.add("@daily", JOB, id="a", tenant="acme")
    front.pause(tenant="acme", reason="moving <house>")
    front.add("@hourly", JOB, id="a", tenant="acme")
    front.pause("a")
    assert [entry.pause_reason for entry in front.entries()] == ["moving <house>"]
    front.pause("a", reason="moved")
    assert front.entry("a").pause_reason == "moved"
    front.resume("a")
    assert front.entry("a").pause_reason is None
    front.pause("a")
    assert front.entry("a").pause_reason is None
    for bad in (5, "\0", "\ud800", "x" * 1001):
        with pytest.raises(OptionError, match="reason"):
            front.pause("a", reason=bad)


def test_usage_and_waiting_runs_in_memory():
    front = FakeScheduler(workers=4)
    front.set_tenant("acme", limit=1)
    for _ in range(3):
        front.add(front.now, lambda: front.spend(10), tenant="acme")
    front.add(front.now + 50 * SECOND, lambda: 1 / 0, tenant="acme", retries=1)
    front.advance(1)
    tenant = front.tenant("acme")
    assert (tenant.running, tenant.waiting, tenant.waiting_for) == (1, 2, {"limit": 2})
    front.set_tenant("acme", limit=None)
    front.advance(100)
    [tenant] = front.tenants()
    assert (tenant.entries, tenant.usage.ok, tenant.usage.error) == (0, 3, 2)
    assert tenant.usage.worker_seconds == 30


def test_suspension_is_one_write_that_reaches_every_replica(world):
    ids = [name(f"{letter}-") for letter in "abcdefgh"]
    for id in ids:
        world.client.add("* * * * * *", JOB, id=id, tenant="acme")
    world.boot(), world.boot()
    world.advance(3000)
    world.fold()
    world.client.suspend("acme")
    assert not world.database.main.query("SELECT 1 FROM @changes")
    before = len(world.starts)
    world.client.add(
        datetime.fromtimestamp(world.now / 1000 + 1, UTC), JOB, id=name("new"), tenant="acme"
    )
    world.client.run_now(ids[0])
    world.advance(5000)
    assert len(world.starts) == before
    world.client.unsuspend("acme")
    world.advance(2000)
    assert {tuple(started(world, id)) for id in ids} == {(1, 2, 3, 9, 10)}


def test_suspended_time_has_no_occurrences_though_no_replica_saw_it(world):
    id = name("a")
    world.client.add("* * * * * *", JOB, id=id, tenant="acme", misfire="all")
    world.advance(2000)
    world.client.suspend("acme")
    world.advance(100_000, step=100_000)
    world.client.unsuspend("acme")
    world.advance(1000)
    world.boot()
    world.advance(1000)
    assert started(world, id) == [1, 2, 103, 104]
    assert {outcome for _, outcome, _ in world.outcomes(id)} == {"ok"}


def test_settings_that_the_store_has_lost_are_forgotten(world):
    id = name("a")
    world.client.add("* * * * * *", JOB, id=id, tenant="acme")
    world.client.suspend("acme")
    world.boot()
    world.advance(2000)
    world.database.main.execute("DELETE FROM @tenants")
    world.database.main.execute("UPDATE @revision SET number = 0")
    world.advance(2000)
    assert started(world, id)[-1] == 4


def test_damaged_settings_are_reported_and_can_be_set_again(world):
    world.client.set_tenant("acme", weight=2)
    world.database.main.execute("""UPDATE @tenants SET plan = '{"weight": "x"}'""")
    with pytest.raises(StoreError, match="'acme' cannot be read"):
        world.client.tenant("acme")
    world.client.set_tenant("acme", weight=3)
    world.database.main.execute("""UPDATE @tenants SET plan = '{"weight": 3, "of_later": 1}'""")
    assert world.client.tenant("acme").weight == 3


def test_each_run_counts_once_before_during_and_after_a_fold(world, monkeypatch):
    world.client.add(
        "* * * * * *", JOB, id=name("a"), tenant="acme", args=["fail"], retries=1, backoff=0
    )
    world.client.add("* * * * * *", JOB, id=name("b"))
    node = world.boot()
    world.advance(3000)
    before = used(world)
    assert (before.outcomes[OK], before.outcomes[ERROR]) == (3, 3)
    with monkeypatch.context() as patch:  # as if it died between its two commits
        patch.setattr("wheelcron._store.journal._delete", lambda *_: None)
        world.fold()
    assert used(world) == before
    world.fold()
    expire_all(world.database, world.now * 1000 + 1)
    assert (used(world), world.client.history()) == (before, [])
    world.advance(1500, finish=False)
    world.settle()
    node.stop()
    world.settle()
    total = world.client.tenant("acme").usage
    assert (total.ok, total.error, total.worker_seconds) == (4, 4, 0.5)


def fail_for(world, node, seconds):
    for _ in range(seconds):
        world.advance(1000, finish=False)
        for flight in node.pool.flights[:]:
            node.pool.finish(flight, ERROR)
        world.settle()


def test_failures_in_a_row_outlast_a_restart_and_so_does_the_pause(world):
    id = name("a")
    world.client.add("* * * * * *", JOB, id=id, tenant="acme", pause_after=3)
    for seconds in (2, 3, 2):
        node = world.boot()
        fail_for(world, node, seconds)
        node.stop()
        world.settle()
    entry = world.client.entry(id)
    assert (entry.paused, entry.next, started(world, id)) == (True, None, [1, 2, 3])
    assert "3" in entry.pause_reason
    assert [run.paused_entry for run in world.client.history(id)] == [True, False, False]
    node = world.boot()
    world.client.resume(id)
    fail_for(world, node, 2)
    world.advance(1000)
    fail_for(world, node, 2)
    assert not world.client.entry(id).paused


def test_a_stored_streak_outlasts_new_times(world):
    id, node = name("a"), world.boot()
    world.client.add("* * * * * *", JOB, id=id, pause_after=3)
    fail_for(world, node, 2)
    world.client.add(SECOND, JOB, id=id, pause_after=3)
    node.stop()
    world.settle()
    fail_for(world, world.boot(), 2)
    assert (world.client.entry(id).paused, len(world.starts)) == (True, 3)


def test_a_pause_waits_for_a_row_that_the_application_has_locked(postgres_store):
    world, id = World(postgres_store), name("a")
    world.client.add("* * * * * *", JOB, id=id, pause_after=1)
    node = world.boot()
    with psycopg.connect(postgres_store.url) as connection:
        connection.execute(f"SELECT 1 FROM {postgres_store.namespace}.entries FOR UPDATE")
        fail_for(world, node, 3)
    world.settle()
    assert (world.client.entry(id).paused, started(world, id)) == (True, [1])


def test_a_subscriber_hears_of_a_pause_and_can_read_it(store):
    scheduler, heard = store.scheduler(), []
    scheduler.subscribe(
        lambda run: run.paused_entry and heard.append(scheduler.entry(run.entry_id))
    )
    scheduler.add("@every 0.05s", "os:chdir", id="a", tenant="acme", pause_after=2)
    scheduler.start()
    [entry] = wait_for(lambda: heard, "the pause")
    assert entry.paused
    assert "2" in entry.pause_reason
    assert store.client().tenant("acme").usage.error == 2


def test_a_client_sees_what_runs_and_waits_on_the_replicas(store):
    client = store.client()
    client.set_tenant("acme", limit=1)
    for id in "abc":
        client.add(datetime.now(UTC), "time:sleep", args=[60], id=id, tenant="acme")
    store.scheduler(3).start()

    def counts():
        tenant = client.tenant("acme")
        return tenant.running, tenant.waiting_for

    wait_for(lambda: counts() == (1, {"limit": 2}), "one run, and two behind it")
    client.set_tenant("acme", limit=None)
    wait_for(lambda: counts() == (3, {}), "all three")


def test_a_dump_brings_plans_suspensions_throttles_reasons_and_usage(world):
    client = world.client
    for id in (name("a"), name("b")):
        client.add(
            "* * * * * *", JOB, id=id, tenant="acme", priority=-5, throttle="mail", pause_after=2
        )
    client.add("* * * * * *", JOB, id=name("c"), tenant="globex")
    node = world.boot()
    world.advance(2000)
    node.stop()
    world.settle()
    client.set_tenant_defaults(limit=2, min_interval=300)
    client.set_tenant("acme", limit=math.inf, rate=(5, 0.5), max_entries=1)
    client.set_throttle("mail", rate=(200, 1))
    client.suspend("acme", "unpaid")
    client.pause(name("a"), reason="holiday")
    lines, copy = [*dump(client)], world.store.sibling().client()
    for _ in range(2):
        assert restore(copy, lines) == 3
        assert copy.tenants() == client.tenants()
    assert copy.tenant("acme").usage.ok == 4
    assert copy.entries() == client.entries()
    assert service_of(copy).execute(operations.throttles) == {b"mail": (None, (200, 1000))}
    assert [*dump(copy)] == lines


def test_a_restore_meets_the_stores_quotas(client):
    client.set_tenant("acme", max_entries=1, min_interval=300)

    def line(id, schedule="@daily"):
        return json.dumps({"id": id, "schedule": schedule, "job": JOB, "tenant": "acme"})

    for lines in ([line("a"), line("b")], [line("a", "* * * * *")]):
        with pytest.raises(QuotaError):
            restore(client, lines)
    assert not client.entries()


@pytest.mark.parametrize(
    "line",
    [
        {"kind": "plan"},
        {"kind": "tenant"},
        {"kind": "tenant", "name": "a", "settings": {"limit": 0}},
        {"kind": "tenant", "name": "a", "usage": {"ok": -1}},
        {"kind": "tenant", "name": "a", "suspensions": [["2030-01-01T00:00Z", None]] * 2},
        {"kind": "throttle", "name": "a", "settings": {"weight": 1}},
    ],
)
def test_a_bad_line_about_tenants_is_named(sqlite_store, line):
    client = sqlite_store.client()
    with pytest.raises(StoreError, match="line 2"):
        restore(client, ['{"kind": "defaults", "settings": {"limit": 1}}', json.dumps(line)])
    assert client.tenant("a").limit is None
