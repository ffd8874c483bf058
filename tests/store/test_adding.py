"""The short way of `add`, and the commits that callers share."""

import asyncio
import gc
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st
from simulation import name
from support.waiting import wait_for

from wheelcron import (
    AsyncClient,
    ConflictError,
    NewEntry,
    OptionError,
    QuotaError,
    ScheduleError,
    StoreError,
)
from wheelcron._store.caller import group_commit
from wheelcron._store.caller.editing import Editor
from wheelcron._store.caller.id_order import chunks_by_id

JOB = "time:time"
ODD = "a\"b\\c'd{é,}%s?@x#\N{SNOWMAN}"


def shared_adds(client):
    return client._store.connections._adds.setdefault(os.getpid(), group_commit.GroupCommit())


class Groups:
    """Holds the first commit back until so many adds wait behind it. Notes each group's size."""

    def __init__(self, monkeypatch, client):
        self.sizes, self.failures = [], {}  # the failures are by the number of the group
        self._waiting = shared_adds(client)._waiting
        self._client, self._add_new = client, group_commit.add_new
        self.go = threading.Event()
        monkeypatch.setattr(group_commit, "add_new", self._commit)

    def _commit(self, database, rows):
        self.sizes.append(len(rows))
        assert self.go.wait(30)
        if failure := self.failures.get(len(self.sizes)):
            raise failure
        return self._add_new(database, rows)

    def share(self, *calls):
        """Gives each call's result or error."""
        with ThreadPoolExecutor(len(calls) + 1) as threads:
            threads.submit(self._client.add, "@daily", JOB, id="first")
            wait_for(lambda: self.sizes, "the first commit")
            futures = []
            for call in calls:
                futures.append(threads.submit(call))
                wait_for(lambda: len(self._waiting) == len(futures), "the add to wait")
            assert not any(future.done() for future in futures)
            self.go.set()
        return [future.exception() or future.result() for future in futures]


@pytest.fixture
def groups(monkeypatch, client):
    return Groups(monkeypatch, client)


def adding(client, id, schedule="@daily", **more):
    return lambda: client.add(schedule, JOB, id=id, **more)


def stored(client, sql):
    return client._store.read(lambda database: database.main.query(sql))


@pytest.mark.parametrize("schedule", ["5 4 * * *", "@every 7h", datetime(2090, 1, 1, tzinfo=UTC)])
def test_the_short_way_stores_what_the_editor_would(client, groups, monkeypatch, schedule):
    monkeypatch.setattr(client._service, "now", lambda: 1_800_000_000_000)
    given = {"args": (ODD, "\0"), "tenant": ODD, "retries": 2}
    client.add_many(NewEntry(schedule, JOB, id=ODD + end, **given) for end in "01")
    monkeypatch.delattr(Editor, "put")
    groups.share(*(adding(client, ODD + end, schedule, **given) for end in "23"))
    client.add(schedule, JOB, id=ODD + "4", **given)
    assert groups.sizes == [1, 2, 1]
    columns = "tenant, args, schedule, anchored, one_shot, job, options, paused, since, anchor, due"
    rows = stored(client, f"SELECT {columns}, version FROM @entries WHERE id <> 'first'")
    assert rows == rows[:1] * 5


def test_adds_that_shared_a_commit_run(world, monkeypatch):
    ids = [name(ODD + end) for end in "abc"]
    world.boot()
    groups = Groups(monkeypatch, world.client)
    groups.share(*(adding(world.client, id, "@every 1s") for id in ids))
    world.advance(1500)
    assert sorted(run.entry_id for run in world.client.history()) == ids


def test_each_caller_in_a_group_gets_its_own_outcome(client, groups):
    client.add_many([NewEntry("@hourly", JOB, id=id, tenant="acme") for id in ("x", "y", "z")])
    client.set_tenant("acme", max_entries=3)
    outcomes = groups.share(
        adding(client, "new"),
        adding(client, "x", tenant="acme", if_exists="error"),
        adding(client, "y", tenant="acme", if_exists="keep"),
        adding(client, "z", tenant="acme"),
        adding(client, "over", tenant="acme"),
        adding(client, "old", datetime.now(UTC) - timedelta(days=30)),
        adding(client, "twice", if_exists="error"),
        adding(client, "twice", if_exists="error"),
    )
    assert groups.sizes == [1, 8]
    assert [each if type(each) is str else type(each) for each in outcomes] == [
        "new", ConflictError, "y", "z", QuotaError, ScheduleError, "twice", ConflictError
    ]  # fmt: skip
    versions = {entry.id: entry.version for entry in client.entries()}
    assert versions == {"first": 1, "new": 1, "twice": 1, "x": 1, "y": 1, "z": 2}


def test_a_failed_commit_fails_each_of_its_callers_and_no_other(client, groups):
    groups.failures[2] = StoreError("its disk is full")
    one, other = groups.share(adding(client, "a"), adding(client, "b"))
    assert (type(one), str(one)) == (type(other), str(other)) == (StoreError, "its disk is full")
    assert one is not other
    client.add("@daily", JOB, id="c")
    assert [entry.id for entry in client.entries()] == ["c", "first"]


def test_a_leader_that_is_interrupted_leaves_the_rest_to_add_their_own(client, groups):
    groups.failures[2] = KeyboardInterrupt()
    leader, *rest = groups.share(*(adding(client, id) for id in "abc"))
    assert (type(leader), rest) == (KeyboardInterrupt, ["b", "c"])
    assert [entry.id for entry in client.entries()] == ["b", "c", "first"]


def test_a_signals_handler_may_add_and_wait_for_a_thread_that_adds(client, monkeypatch):
    worker = threading.Thread(target=adding(client, "worker"))
    add_new, has_ended = group_commit.add_new, []

    def shut_down(*_):
        client.add("@daily", JOB, id="handler")
        worker.start()
        worker.join(10)
        has_ended.append(not worker.is_alive())

    def add_with_a_signal(database, rows):
        if rows[0][0] == b"main":
            signal.raise_signal(signal.SIGUSR1)
        return add_new(database, rows)

    monkeypatch.setattr(group_commit, "add_new", add_with_a_signal)
    before = signal.signal(signal.SIGUSR1, shut_down)
    try:
        client.add("@daily", JOB, id="main")
    finally:
        signal.signal(signal.SIGUSR1, before)
        worker.join()
    assert has_ended == [True]
    assert [entry.id for entry in client.entries()] == ["handler", "main", "worker"]


def test_a_child_does_not_wait_for_its_parents_leader(client, monkeypatch):
    shared_adds(client)._leader = group_commit.PendingAdd(())
    monkeypatch.setattr(os, "getpid", lambda: -1)
    with ThreadPoolExecutor(1) as thread:  # the main one never waits
        thread.submit(adding(client, "a")).result()
    monkeypatch.undo()
    assert client.entry("a")


def test_an_add_from_any_of_many_threads_is_committed_when_it_returns(store, client):
    other = store.client()

    def add(number):
        return other.entry(client.add("@daily", JOB, id=str(number), if_exists="error")).id

    with ThreadPoolExecutor(32) as threads:
        assert list(threads.map(add, range(200))) == [*map(str, range(200))]


@pytest.mark.parametrize("options", [{"calendar": "office"}, {"max_runs": 1}])
def test_a_calendar_or_a_count_takes_the_long_way(client, groups, options):
    client.set_calendar("office")
    client.add("@daily", JOB, id="a", **options)
    assert not groups.sizes
    assert client.entry("a")


def test_a_refused_entry_late_in_a_long_batch_undoes_the_batch(client):
    entries = [NewEntry("@daily", JOB, id=f"{number:03}") for number in range(600)]
    with pytest.raises(ScheduleError, match="before the store's retention"):
        client.add_many([*entries, NewEntry(datetime(2001, 1, 1, tzinfo=UTC), JOB, id="old")])
    assert not client.count()
    client.add_many(entries)
    assert client.count() == len(entries)


@for_all(st.lists(st.binary(max_size=2), max_size=300), st.integers(1, 60))
def test_chunks_hold_every_row_in_the_order_of_its_id(ids, size):
    rows = [(id, place) for place, id in enumerate(ids)]
    chunks = list(chunks_by_id(rows, size))
    assert [row for chunk in chunks for row in chunk] == sorted(rows)
    assert all(0 < len(chunk) <= size for chunk in chunks)


def test_an_awaited_add_many_puts_off_full_collections_only_while_it_lasts(client):
    before, during = gc.get_threshold(), []

    def entries(id):
        during.append(gc.get_threshold())
        yield NewEntry("@daily", JOB, id=id)

    async def add_both():
        async with AsyncClient(client) as awaited:
            calls = (awaited.add_many(entries(id)) for id in ("a", None))
            return await asyncio.gather(*calls, return_exceptions=True)

    added, refused = asyncio.run(add_both())
    assert (added, type(refused)) == (["a"], OptionError)
    assert during[0] == (*before[:2], 2**31 - 1)
    assert gc.get_threshold() == before
