"""Editing and reading, with no replica."""

import os
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
import store_jobs
from support.processes import titled

import wheelcron
from wheelcron import NewEntry
from wheelcron._api.handle import service_of

JOB = "store_jobs:note"


def ids(entries):
    return [entry.id for entry in entries]


def test_an_entry_comes_back_whole_in_another_client(store):
    args = (
        UUID(int=7), date(2030, 1, 2), Decimal("1.10"), {"$uuid": "no"}, [None, True, 1.5, 2**80],
        datetime(2030, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin")), "é\0\ud800",
    )  # fmt: skip
    options = {
        "tz": "Asia/Tokyo", "tenant": "ac'me%?", "timeout": 1.5, "overlap": "queue",
        "misfire": "skip", "grace": 5, "retries": 3, "backoff": 0.25, "jitter": 2,
        "start": datetime(2131, 1, 1, tzinfo=UTC), "end": datetime(2132, 1, 1, tzinfo=UTC),
        "wrappers": ["functools:cache"], "id": 'é "@x"', "args": args, "kwargs": {"n": 1},
    }  # fmt: skip
    store.client().add("0 9 * * MON", store_jobs.note, **options)
    memory = wheelcron.Scheduler(1)
    memory.add("0 9 * * MON", store_jobs.note, **options)
    expected = memory.entry(options["id"])
    memory.stop()
    assert store.client().entries() == [expected]
    assert repr(store.client().entry(options["id"]).args) == repr(args)


def test_a_client_starts_no_process_and_imports_no_job(store):
    before = titled(recursive=False).keys()
    client = store.client()
    client.add("@daily", "not_installed.here:job", id="a")
    assert client.entry("a").job == "not_installed.here:job"
    assert client.stats().entries == 1
    assert titled(recursive=False).keys() <= before


class Custom:
    def next(self, after):
        return after + timedelta(hours=1)


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ({"job": lambda: None}, "top level of a module"),
        ({"wrappers": [lambda job: job]}, "top level of a module"),
        ({"args": [object()]}, "pass its id"),
        ({"args": [(1, range(2))]}, "of type range"),
        ({"kwargs": {"by": {1j: 2}}}, "of type complex"),
        ({"id": None}, "id"),
        ({"schedule": Custom()}, "store"),
        ({"schedule": datetime(2001, 1, 1, tzinfo=UTC)}, "retention"),
    ],
)
def test_what_cannot_be_stored_is_refused_with_all_its_batch(client, change, advice):
    bad = {"schedule": "@daily", "job": JOB, "id": "z"} | change
    good = [NewEntry("@daily", JOB, id=f"a{n}") for n in range(200)]
    with pytest.raises(wheelcron.WheelcronError, match=advice):
        client.add_many([*good, NewEntry(bad.pop("schedule"), bad.pop("job"), **bad)])
    assert client.entries() == []


def test_adding_again_keeps_the_pause_and_the_anchor_and_writes_nothing(store, client):
    client.add("@every 1h", JOB, id="a")
    client.add("@every 1h", JOB, id="b")
    client.pause("b")
    before = client.entries()
    changes = store.database().main.query("SELECT seq FROM @changes")
    service_of(client).now = lambda: wheelcron._model.times.now_ms() + 600_000
    client.add_many(NewEntry("@every 1h", JOB, id=id) for id in "ab")
    assert client.entries() == before
    assert store.database().main.query("SELECT seq FROM @changes") == changes
    client.add_many(NewEntry("@every 60m", JOB, id=id, args=[1]) for id in "ab")
    client.resume("b")
    assert client.entry("a").next == before[0].next
    assert abs(client.entry("b").next - before[0].next) < timedelta(minutes=5)


def test_tenants_are_edited_apart_and_in_more_than_one_chunk(client, monkeypatch):
    monkeypatch.setattr("wheelcron._store.caller.editing.CHUNK", 7)
    client.add_many(NewEntry("@daily", JOB, id=f"{n:02}", tenant="ab"[n % 2]) for n in range(40))
    client.pause(tenant="a")
    assert {(e.tenant, e.paused) for e in client.entries()} == {("a", True), ("b", False)}
    assert ids(client.entries(limit=2)) == ["01", "03"]
    client.resume(tenant="a")
    client.remove(tenant="b")
    assert [e.paused for e in client.entries()] == [False] * 20
    assert client.entries(tenant="b") == []


def test_an_unknown_id_is_ignored_only_by_remove(client):
    client.remove("nobody")
    now = datetime.now(UTC)
    for call in (client.pause, client.resume, client.run_now):
        with pytest.raises(KeyError):
            call("nobody")
    with pytest.raises(KeyError):
        client.backfill("nobody", now, now)


def test_namespaces_are_apart(store, client):
    client.add("@daily", JOB, id="a")
    assert store.sibling().client().entries() == []


def test_clients_that_start_together_create_one_store_and_lose_no_edit(store):
    together = threading.Barrier(6)

    def work(n):
        together.wait()
        with wheelcron.Client(**store.settings) as client:
            for m in range(10):
                client.add("@daily", JOB, id=f"{n}-{m}")
                client.add("@daily", JOB, id="shared", args=[n, m])

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
    assert len(store.client().entries()) == 61


def test_a_client_works_in_a_child_forked_while_another_thread_writes(store, client):
    inside, forking = threading.Event(), threading.Event()

    def slow_edit(_):
        inside.set()
        forking.wait(30)

    writer = threading.Thread(target=client._store.edit, args=(slow_edit,))
    writer.start()
    inside.wait(30)
    threading.Timer(0.2, forking.set).start()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if not child:
        try:
            client.add("@daily", JOB, id="child")
        finally:
            os._exit(0)
    writer.join()
    client.add("@daily", JOB, id="parent")
    os.waitpid(child, 0)
    assert ids(client.entries()) == ["child", "parent"]


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("schedules.db", "sqlite:///schedules.db"),
        ("sqlite://schedules.db", "sqlite:///relative.db"),
        ("sqlite:///:memory:", "is a file"),
        ("sqlite:///a.db?mode=ro", "only option"),
        ("mysql://user:secret@host/db", "must be a URL"),
        ("sqlite:///no/such/folder/a.db", "folder must exist"),
    ],
)
def test_a_bad_url_says_what_to_write(project, url, advice):
    with pytest.raises(wheelcron.StoreError, match=advice) as caught:
        wheelcron.Client(url)
    assert "secret" not in str(caught.value)


def test_a_bulk_add_stores_what_single_adds_do(store):
    def entry(n, changed):
        schedules = [
            f"{n % 60} * * * *",
            timedelta(minutes=n + 1),
            datetime(2100, 1, 1, tzinfo=UTC),
        ]
        options = {"start": datetime(2099, 1, 1, tzinfo=UTC)} if n % 50 == 7 else {}
        return {
            "schedule": schedules[n % 3], "job": "builtins:str", "id": f"e{n:03}",
            "args": [n, changed], "tenant": f"t{n // 200}", **options,
        }  # fmt: skip

    apart = store.sibling()
    bulk, single = store.client(), apart.client()
    now = service_of(bulk).now()
    service_of(bulk).now = service_of(single).now = lambda: now
    for changed, numbers in enumerate([range(170), range(169, 340), range(340)]):
        bulk.add_many(NewEntry(**entry(n, changed)) for n in numbers)
        for n in numbers:
            single.add(**entry(n, changed))
        sql = "SELECT * FROM @entries ORDER BY id"
        assert store.database().main.query(sql) == apart.database().main.query(sql)


def test_ids_that_mean_something_in_an_array_are_only_text(client):
    ids = ["NULL", 'a"b', "a\\", '\\"', "{a,b}", " a ", "a\nb", "é'%s?", "a", "b"]
    for schedule in ("@daily", "@hourly"):
        client.add_many(wheelcron.NewEntry(schedule, "a:b", id=id, tenant=id) for id in ids)
    assert {(e.id, e.tenant) for e in client.entries(limit=99)} == {(id, id) for id in ids}
    for left, id in enumerate(ids, 1):
        client.pause(id)
        assert client.entry(id).paused
        client.remove(id)
        assert len(client.entries()) == len(ids) - left
