"""`max_entries` and `min_interval` give the same answers in memory and on both stores."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from threading import Barrier

import psycopg
import pytest
from simulation import name
from support.projects import job_source

import wheelcron
from wheelcron import NewEntry, QuotaError, StoreError
from wheelcron.testing import FakeScheduler

JOB = "os:getpid"
SOON = datetime.now(UTC) + timedelta(days=30)


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def front(request):
    if request.param == "memory":
        return FakeScheduler(datetime.now(UTC))
    return request.getfixturevalue(f"{request.param}_store").client()


def add(front, id, schedule="@daily", tenant="acme", **options):
    return front.add(schedule, JOB, id=id, tenant=tenant, **options)


def ids(front):
    return sorted(entry.id for entry in front.entries())


def test_an_entry_past_the_quota_is_refused_until_there_is_room(front):
    add(front, "a")
    front.set_tenant("acme", max_entries=2)
    add(front, "b")
    with pytest.raises(QuotaError) as refusal:
        add(front, "c")
    error = pickle.loads(pickle.dumps(refusal.value))
    assert str(error) == "Your plan allows 2 schedules, and this would make 3."
    assert (error.tenant, error.quota, error.allowed) == ("acme", "max_entries", 2)
    add(front, "b", "@hourly")
    add(front, "other", tenant="globex")
    front.remove("a")
    add(front, "c")
    assert ids(front) == ["b", "c", "other"]


def test_add_many_is_refused_whole_and_counts_only_what_is_new(front):
    front.set_tenant_defaults(max_entries=150)

    def entries(count):
        tenants = ("acme", "globex", None)
        return [
            NewEntry("@daily", JOB, id=f"{t}{n}", tenant=t) for t in tenants for n in range(count)
        ]

    front.add_many(entries(100))
    with pytest.raises(QuotaError, match="would make 151"):
        front.add_many(entries(151))
    assert len(ids(front)) == 300
    front.add_many(entries(150))
    assert [tenant.entries for tenant in front.tenants()] == [150, 150]


def test_defaults_yield_to_a_tenants_own_quota(front):
    front.set_tenant_defaults(max_entries=0, min_interval=300)
    with pytest.raises(QuotaError, match="does not include schedules"):
        add(front, "a")
    add(front, "nobody's", "* * * * *", tenant=None)
    front.set_tenant("acme", max_entries=math.inf, min_interval=0)
    add(front, "a", "* * * * *")
    front.set_tenant("acme", max_entries=None)
    with pytest.raises(QuotaError):
        add(front, "b")
    front.set_tenant_defaults(max_entries=None)
    add(front, "b")


def test_an_entry_that_joins_a_tenant_meets_its_quotas(front):
    add(front, "slow", tenant=None)
    add(front, "quick", "* * * * *", tenant=None)
    front.set_tenant("acme", max_entries=1, min_interval=300)
    with pytest.raises(QuotaError, match="5 minutes"):
        add(front, "quick", "* * * * *")
    add(front, "slow")
    with pytest.raises(QuotaError, match="1 schedule,"):
        add(front, "quick")
    assert front.entry("quick").tenant is None


def test_after_a_downgrade_what_is_there_can_be_added_again_and_mended(front):
    for id in "abc":
        add(front, id, "* * * * *")
    front.set_tenant("acme", max_entries=1, min_interval=300)
    add(front, "a", "* * * * *", retries=2)
    add(front, "b", "@hourly")
    with pytest.raises(QuotaError) as refusal:
        add(front, "c", "*/2 * * * *")
    assert str(refusal.value) == (
        "Your plan needs at least 5 minutes between runs, "
        "and this schedule has runs 2 minutes apart."
    )
    assert (refusal.value.quota, refusal.value.id) == ("min_interval", "c")
    assert [front.entry(id).schedule for id in "abc"] == ["* * * * *", "@hourly", "* * * * *"]


@pytest.mark.parametrize(
    ("schedule", "least", "allowed"),
    [
        ("0,1 9 * * *", 300, False),
        ("*/5 * * * *", 300, True),
        ("*/7 * * * *", 300, False),  # from :56 to :00
        ("0 0 1,28 * *", 2 * 86_400, False),  # only as February ends
        ("0 9 * * *", 86_400, True),  # though one day a year has 23 hours
        ("30 2 * * *", 86_400, True),
        ("0 */2 * * *", 7200, True),  # though 02:00 comes twice on one day
        ("0,50 0,59 0,23 * * *", 11, False),  # over midnight
        ("0 0,23 * * MON", 7200, True),  # but not on two days running
        ("0 9 * * *", 86_401, False),
        (timedelta(seconds=299), 300, False),
        ("@every 5m", 300, True),
        (SOON, 10**8, True),
        ([SOON, SOON + timedelta(days=4000), SOON + timedelta(days=4000, seconds=9)], 10, False),
        (["0 9 * * MON", "1 9 29 2 *"], 300, False),  # once in 28 years
        (["* * * 1-6 *", "30 * * * 6-12 *"], 60, False),
        (["0 * * * *", "30 * * * *"], 1800, True),
        (["0 9 * * *", "0 9 * * MON"], 3600, True),  # the same time is one occurrence
        ("RRULE:FREQ=DAILY;BYHOUR=9;BYMINUTE=0,1", 300, False),
        ("RRULE:FREQ=WEEKLY;BYDAY=MO,TH;BYHOUR=9;BYMINUTE=0", 3 * 86_400, True),
    ],
)
def test_the_interval_is_the_shortest_gap(schedule, least, allowed):
    front = FakeScheduler(datetime.now(UTC), tz="Europe/Berlin")
    front.set_tenant("acme", min_interval=least)
    if allowed:
        add(front, "a", schedule)
    else:
        with pytest.raises(QuotaError):
            add(front, "a", schedule)
    assert len(front.entries()) == allowed


def test_only_gaps_within_the_bounds_count(front):
    front.set_tenant("acme", min_interval=300)
    start = SOON.replace(hour=9, minute=0, second=30)
    add(front, "a", "0,1 9 * * *", start=start, end=start + timedelta(hours=23, seconds=3590))


def test_a_refused_custom_schedule_leaves_the_old_entry_running():
    class Every:
        def __init__(self, seconds):
            self.seconds = seconds

        def next(self, after):
            return after + timedelta(seconds=self.seconds)

    front = FakeScheduler()
    front.set_tenant("acme", min_interval=60)
    add(front, "a", Every(60))
    with pytest.raises(QuotaError):
        add(front, "a", Every(59))
    with pytest.raises(QuotaError):
        front.add_many([NewEntry(Every(1), JOB, id="a", tenant="acme")])
    assert len(front.advance(3600)) == 60


def test_in_memory_an_entry_that_has_ended_makes_room():
    front = FakeScheduler()
    front.set_tenant("acme", max_entries=1)
    for id in "abc":
        add(front, id, front.now)
        assert len(front.advance(1)) == 1


@pytest.mark.parametrize("folded", [False, True])
def test_a_stored_entry_that_has_ended_makes_room_and_needs_it_to_come_back(world, folded):
    client, once = world.client, name("once")
    client.set_tenant("acme", max_entries=1)
    world.boot()
    add(client, once, datetime.fromtimestamp(world.now / 1000 + 1, UTC))
    world.advance(2000)
    if folded:
        world.fold()
    add(client, "second")
    assert client.entry(once) is None
    with pytest.raises(QuotaError):
        add(client, once)


def test_a_folder_is_refused_whole(project):
    project.write({f"jobs/{id}.py": job_source(tenant="acme") for id in "ab"})
    front = FakeScheduler()
    front.set_tenant("acme", max_entries=1)
    with pytest.raises(QuotaError):
        front.load("jobs")
    assert not front.entries()


def race(fronts):
    barrier = Barrier(len(fronts))

    def adds(number):
        barrier.wait()
        for each in range(6):
            try:
                add(fronts[number], f"{number}:{each}")
            except QuotaError:
                return

    with ThreadPoolExecutor(len(fronts)) as threads:
        list(threads.map(adds, range(len(fronts))))


def test_clients_that_add_at_once_fill_the_quota_exactly(store):
    clients = [store.client() for _ in range(5)]
    for allowed in (1, 4, 9):
        clients[0].remove(tenant="acme")
        clients[0].set_tenant_defaults(max_entries=allowed)
        race(clients)
        assert len(ids(clients[0])) == allowed


def test_threads_that_add_at_once_fill_the_quota_exactly():
    with wheelcron.Scheduler(1) as scheduler:
        scheduler.set_tenant("acme", max_entries=7)
        race([scheduler] * 5)
        assert len(ids(scheduler)) == 7


def test_an_older_snapshot_cannot_pass_the_quota(postgres_store):
    client = postgres_store.client()
    client.set_tenant("acme", max_entries=1)
    with psycopg.connect(postgres_store.url) as connection:
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        joined = wheelcron.Client(connection, namespace=postgres_store.namespace)
        assert not joined.entries()
        add(client, "first")
        with pytest.raises(StoreError, match="serialize"):
            add(joined, "second")
    assert ids(client) == ["first"]


def test_a_refusal_leaves_the_applications_transaction_usable(postgres_store):
    client = postgres_store.client()
    with psycopg.connect(postgres_store.url) as connection:
        joined = wheelcron.Client(connection, namespace=postgres_store.namespace)
        joined.set_tenant("acme", max_entries=1)
        add(joined, "first")
        with pytest.raises(QuotaError):
            add(joined, "second")
        assert client.tenant("acme").max_entries is None
    assert (ids(client), client.tenant("acme").max_entries) == (["first"], 1)


def test_with_no_quota_a_tenant_costs_an_add_no_statement(store, monkeypatch):
    client, kind, sent = store.client(), type(store.database().main), []
    client.set_tenant("acme", max_entries=5, limit=3)
    client.set_tenant("acme", max_entries=None)
    for method in ("query", "execute"):
        real = getattr(kind, method)
        monkeypatch.setattr(kind, method, lambda *all, real=real: sent.append(all) or real(*all))
    add(client, "a", tenant=None, max_runs=9)  # a count takes the way that has a transaction
    without = len(sent)
    add(client, "b", max_runs=9)
    assert len(sent) == 2 * without > 0
