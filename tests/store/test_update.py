"""`update`, versions and `if_exists`: the same in memory and on each store."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from simulation import name
from stores import dump, restore

from wheelcron import (
    ConflictError,
    JobError,
    NewEntry,
    OptionError,
    QuotaError,
    ScheduleError,
    UnknownEntryError,
)
from wheelcron.testing import FakeScheduler

JOB = "unittest.mock:call"
ID = name(0)
TEN = timedelta(seconds=10)


def due_times(rig):
    runs = rig.handle.history(ID, outcome="ok")
    return sorted((run.scheduled_at - rig.began).total_seconds() for run in runs)


def test_only_what_is_given_changes(rig):
    handle = rig.handle
    given = {"args": [1], "kwargs": {"a": 2}, "wrappers": ["functools:cache"], "retries": 3}
    handle.add("0 9 * * *", JOB, id=ID, tz="Asia/Tokyo", tenant="a", timeout=5, **given)
    handle.pause(ID, reason="on holiday")
    expected = handle.entry(ID)
    for changes in [
        {"schedule": "0 10 * * *"},
        {"tz": "Europe/Berlin"},
        {"job": "builtins:print"},
        {"wrappers": ()},
        {"args": (5, 6)},
        {"kwargs": {"b": None}},
        {"tenant": "b"},
        {"jitter": 1.5, "overlap": "queue"},
        {"end": rig.began + timedelta(days=9)},
    ]:
        expected = replace(expected, **changes, version=expected.version + 1)
        assert handle.update(ID, **changes) == expected == handle.entry(ID)


def test_none_is_the_default(rig):
    handle = rig.handle
    options = {"retries": 3, "timeout": 5, "overlap": "allow", "isolated": True, "throttle": "t"}
    options |= {"tz": "Asia/Tokyo", "tenant": "a", "args": [1], "kwargs": {"a": 1}}
    handle.add("@daily", JOB, id=ID, **options)
    handle.add("@daily", JOB, id="plain")
    reset = handle.update(ID, **dict.fromkeys(options))
    assert reset == replace(handle.entry("plain"), id=ID, version=2)


def test_an_interval_keeps_its_beat_until_its_schedule_changes(rig):
    rig.handle.add(TEN, JOB, id=ID)
    rig.advance(13)
    rig.handle.update(ID, schedule=TEN, tz="Asia/Tokyo", end=rig.began + 100 * TEN, retries=1)
    rig.advance(10)
    rig.handle.update(ID, end=None)
    rig.advance(10)
    assert rig.handle.update(ID, schedule=2 * TEN).next == rig.began + timedelta(seconds=53)
    rig.advance(21)
    assert due_times(rig) == [10, 20, 30, 53]


def test_runs_that_were_due_still_run(rig):
    rig.handle.add(TEN, JOB, id=ID, misfire="all", overlap="queue")
    rig.lapse(25)
    rig.handle.update(ID, schedule="@yearly")
    rig.advance(5)
    assert due_times(rig) == [10, 20]


def test_an_entry_that_has_ended_is_unknown(rig):
    rig.handle.add(rig.began + TEN, JOB, id=ID)
    rig.advance(11)
    for _ in ("in the journal", "folded"):
        for changes in ({}, {"retries": 1}, {"schedule": TEN}, {"if_version": 9}):
            for id in (ID, "never added"):
                with pytest.raises(UnknownEntryError):
                    rig.handle.update(id, **changes)
        rig.fold()
    assert rig.handle.count() == 0


def test_an_update_may_end_the_entry(rig):
    rig.handle.add(TEN, JOB, id=ID)
    entry = rig.handle.update(ID, end=rig.began)
    assert (entry.next, entry.end, entry.version) == (None, rig.began, 2)
    rig.advance(11)
    assert due_times(rig) == []


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"retrys": None}, OptionError, "did you mean 'retries'"),
        ({"retries": -1}, OptionError, "retries must be"),
        ({"paused": True}, OptionError, "call pause"),
        ({"end": datetime(2000, 1, 1, tzinfo=UTC)}, OptionError, "earlier than start"),
        ({"if_version": "1"}, OptionError, "if_version must be"),
        ({"schedule": None}, ScheduleError, "not NoneType"),
        ({"tz": "Asia/Tokyo"}, ScheduleError, "names its own zone, Europe/Berlin"),
        ({"job": None}, JobError, "must be a function"),
        ({"args": ""}, JobError, "args must be a tuple"),
    ],
)
def test_a_bad_change_changes_nothing(changes, error, words):
    fake = FakeScheduler()
    fake.add("CRON_TZ=Europe/Berlin 0 9 * * *", JOB, id=ID, start=fake.now)
    before = fake.entry(ID)
    with pytest.raises(error, match=words):
        fake.update(ID, jitter=3, **changes)
    assert fake.entry(ID) == before


def test_the_version_rises_with_each_edit_that_changes_something(rig):
    handle = rig.handle
    for edit, version in [
        (lambda: handle.add(TEN, JOB, id=ID), 1),
        (lambda: handle.add(TEN, JOB, id=ID), 1),
        (lambda: rig.advance(11), 1),
        (lambda: handle.update(ID, retries=0, schedule=TEN), 1),
        (lambda: handle.add(TEN, JOB, id=ID, args=[1]), 2),
        (lambda: handle.pause(ID), 3),
        (lambda: handle.pause(ID), 3),
        (lambda: handle.resume(ID), 4),
        (lambda: handle.update(ID, retries=1, if_version=4), 5),
    ]:
        edit()
        assert handle.entry(ID).version == version
    with pytest.raises(ConflictError, match="is at version 5, not 4"):
        handle.update(ID, retries=2, if_version=4)
    assert handle.entry(ID).retries == 1
    handle.remove(ID)
    handle.add(TEN, JOB, id=ID)
    assert handle.entry(ID).version == 1


def test_quotas_apply(rig):
    handle = rig.handle
    handle.add(TEN, JOB, id=ID, tenant="paid")
    handle.add("@daily", JOB, id="daily", tenant="free")
    handle.set_tenant("free", min_interval=3600, max_entries=1)
    with pytest.raises(QuotaError, match="at least 1 hour"):
        handle.update("daily", schedule="* * * * *")
    with pytest.raises(QuotaError, match="allows 1 schedule"):
        handle.update(ID, schedule="@daily", tenant="free")
    handle.set_tenant("paid", min_interval=3600, max_entries=0)
    assert handle.update(ID, retries=1).schedule == TEN  # it keeps its tenant and its times
    assert (handle.count(), handle.count(tenant="free"), handle.count(tenant="none")) == (2, 1, 0)


def test_a_moved_entry_belongs_to_its_new_tenant(rig):
    rig.handle.add(TEN, JOB, id=ID, tenant="a")
    rig.handle.update(ID, tenant="b")
    with pytest.raises(ConflictError, match="belongs to a tenant other than 'a'"):
        rig.handle.add(TEN, JOB, id=ID, tenant="a")
    rig.handle.add(TEN, JOB, id=ID, tenant="b")
    rig.advance(11)
    assert [run.tenant for run in rig.handle.history(ID)] == ["b"]


def test_concurrent_updates_all_hold(rig):
    handle, rounds = rig.handle, 12
    handle.add("@daily", JOB, id=ID, args=[0])

    def set_option(option):
        for value in range(2, rounds + 2):
            assert getattr(handle.update(ID, **{option: value}), option) == value

    def count_up(_):
        for _ in range(rounds):
            while True:
                entry = handle.entry(ID)
                try:
                    handle.update(ID, args=[entry.args[0] + 1], if_version=entry.version)
                    break
                except ConflictError:
                    continue

    with ThreadPoolExecutor(4) as pool:
        [
            *pool.map(
                lambda work, x: work(x), [set_option, count_up] * 2, ["retries", 0, "jitter", 0]
            )
        ]
    entry = handle.entry(ID)
    assert (entry.retries, entry.jitter, entry.args) == (rounds + 1, rounds + 1, (2 * rounds,))
    assert entry.version == 1 + 4 * rounds


def test_if_exists(rig):
    handle = rig.handle
    handle.add("@daily", JOB, id=ID, tenant="a", if_exists="error")
    handle.set_tenant("a", max_entries=2, min_interval=3600)
    before = handle.entry(ID)
    pair = [NewEntry("@hourly", JOB, id="new", tenant="a"), NewEntry(TEN, JOB, id=ID, tenant="a")]
    assert handle.add(TEN, JOB, id=ID, tenant="a", if_exists="keep") == ID
    with pytest.raises(ConflictError, match="belongs to a tenant other than 'b'"):
        handle.add(TEN, JOB, id=ID, tenant="b", if_exists="keep")
    with pytest.raises(ConflictError, match=f"has the id '{ID}' already"):
        handle.add("@daily", JOB, id=ID, tenant="a", if_exists="error")
    with pytest.raises(ConflictError):
        handle.add_many(pair, if_exists="error")
    with pytest.raises(OptionError, match="if_exists must be one of 'replace', 'keep', 'error'"):
        handle.add(TEN, JOB, id=ID, if_exists="ignore")
    assert handle.entries() == [before]
    assert handle.add_many(pair, if_exists="keep") == ["new", ID]
    assert (handle.entry(ID), handle.count()) == (before, 2)


@pytest.mark.parametrize("size", [1, 2])
def test_an_entry_that_has_ended_does_not_exist(rig, size):
    ids = [name(number) for number in range(size)]
    rig.handle.add_many(NewEntry(rig.began + TEN, JOB, id=id) for id in ids)
    rig.advance(11)
    rig.handle.add_many((NewEntry("@daily", JOB, id=id) for id in ids), if_exists="error")
    assert [entry.schedule for entry in rig.handle.entries()] == ["@daily"] * size


def test_one_of_several_who_add_at_once_wins(rig):
    def add(number):
        try:
            return rig.handle.add("@daily", JOB, id=ID, args=[number], if_exists="error") and number
        except ConflictError:
            return None

    with ThreadPoolExecutor(4) as pool:
        winners = tuple(filter(None, pool.map(add, range(1, 9))))
    assert winners == rig.handle.entry(ID).args


class EveryTen:
    def next(self, after):
        return after + TEN


def test_a_custom_schedule_goes_on_through_edits():
    fake, custom = FakeScheduler(), EveryTen()
    fake.add(custom, JOB, id=ID)
    fake.add(EveryTen(), JOB, id=ID, if_exists="keep")
    assert fake.update(ID, retries=1, tenant="a").schedule is custom
    assert len(fake.advance(300)) == 30
    fake.update(ID, end=fake.now + 20 * TEN)
    assert len(fake.advance(300)) == 20


def test_versions_survive_a_dump_and_never_fall(store, client):
    client.add("@daily", JOB, id=ID)
    client.update(ID, retries=1)
    lines, other = [*dump(client)], store.sibling().client()
    restore(other, lines)
    assert (json.loads(lines[0])["version"], other.entry(ID)) == (2, client.entry(ID))
    client.update(ID, retries=2)
    restore(client, lines)
    assert (client.entry(ID).retries, client.entry(ID).version) == (1, 4)
