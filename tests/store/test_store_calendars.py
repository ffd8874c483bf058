"""Calendars in a store. The simulated world begins on a Friday, ten seconds before midnight."""

import json
import sys
from datetime import UTC, date, datetime, timedelta

import pytest
from simulation import name
from stores import dump, restore
from support.waiting import wait_for

from wheelcron import NewEntry, OptionError, QuotaError, StoreError
from wheelcron._schedule.calendars import public_holidays

JOB = "builtins:str"
DAY = timedelta(days=1)
TODAY = datetime.now(UTC).date()
FRIDAY = TODAY - (31 + TODAY.weekday()) * DAY  # past, or a replica would suspect its clock


def day(number):
    return FRIDAY + number * DAY


def at(number, hour=9):
    return datetime(*day(number).timetuple()[:3], hour, tzinfo=UTC)


def yearly(number):
    return f"0 9 {day(number).day} {day(number).month} *"


@pytest.fixture
def world(world):
    world.now = world.began = int(at(1, 0).timestamp() * 1000) - 10_000
    world.client.set_calendar("c")
    return world


def go_to(world, moment):
    world.now = int(moment.timestamp() * 1000)


def ran(world, id):
    runs = world.client.history(id, limit=1000)
    assert {run.outcome for run in runs} <= {"ok"}
    return sorted(run.scheduled_at for run in runs)


def test_unknown_calendars_and_those_in_use_are_refused(client):
    with pytest.raises(OptionError, match="there is no calendar 'é\"%'"):
        client.add_many([NewEntry("@daily", JOB, id="e", calendar='é"%')])
    client.set_calendar('é"%')
    client.set_calendar("é")
    client.add("@daily", JOB, id="e", calendar='é"%')
    with pytest.raises(OptionError, match="there is no calendar 'x'"):
        client.update("e", calendar="x")
    with pytest.raises(OptionError, match="by 1 entry, such as 'e'"):
        client.remove_calendar('é"%')
    client.remove_calendar("é")
    with pytest.raises(OptionError, match="there is no calendar 'é'"):
        client.add("@daily", JOB, id="e", calendar="é")
    assert [each.name for each in client.calendars()] == ['é"%']


def test_readers_follow_a_change_with_no_replica(world):
    client = world.client
    client.add(yearly(4), JOB, id="e", calendar="c", roll="backward")
    client.add(timedelta(days=2), JOB, id="other")
    world.now += 1
    client.set_calendar("c", closed=[day(3), day(4)], open=[day(1)])
    assert client.entry("e").next == client.entry("e").upcoming(1)[0] == at(1)
    assert client.forecast(at(1, 0), at(2, 0), DAY).counts == (1,)
    client.pause("e")
    client.resume("e")
    assert [entry.id for entry in client.entries(limit=1)] == ["e"]


def test_every_replica_follows_a_change(world):
    ids = [name(f"e{n}-") for n in range(8)]
    for id in ids:
        world.client.add("*/4 * * * * *", JOB, id=id, calendar="c")
    world.boot(), world.boot()
    world.advance(15_000)
    world.client.set_calendar("c", weekend=())
    world.advance(8_000)
    world.client.set_calendar("c")
    world.advance(8_000)
    for id in ids:
        assert [second for second, _, _ in world.outcomes(id)] == [2, 6, 18, 22]


def test_changes_during_downtime_lose_and_double_nothing(world):
    client, back, forward, skip = world.client, name("back"), name("forward"), name("skip")
    client.add(yearly(5), JOB, id=back, calendar="c", roll="backward", misfire="all")
    client.add(yearly(1), JOB, id=forward, calendar="c", roll="forward", misfire="all")
    client.add("0 9 * * *", JOB, id=skip, calendar="c", misfire="all")
    node = world.boot()
    world.advance(1000)
    node.crash()
    go_to(world, at(2, 12))
    client.set_calendar("c", open=[day(1)])  # too late for Saturday itself
    go_to(world, at(4, 12))
    client.set_calendar("c", closed=[day(3), day(5)])  # too late for Monday, and for Tuesday
    go_to(world, at(6, 12))
    world.boot()
    world.advance(10_000)
    assert ran(world, back) == [at(6)]
    assert ran(world, forward) == [at(3)]
    assert ran(world, skip) == [at(3), at(4), at(6)]


def test_a_run_that_outran_a_change_is_not_repeated(world):
    id = name("e")
    world.client.add("55 59 23 * * FRI", JOB, id=id, calendar="c", roll="forward")
    node = world.boot()
    world.advance(6000)
    world.lag = 3000  # it was called before the run, and commits after it
    world.client.set_calendar("c", weekend=("FRI",))
    world.lag = 0
    world.advance(1000)
    node.crash()
    go_to(world, at(3))
    world.boot()
    world.advance(10_000)
    assert [second for second, _, _ in world.outcomes(id)] == [5]
    assert world.nodes[0].engine.table.get(id.encode())
    assert world.client.entry(id).next.date() == day(8)


def test_a_backfill_keeps_its_calendar_through_a_restart(world):
    id = name("e")
    world.client.add("0 9 * * *", JOB, id=id, calendar="c")
    world.client.backfill(id, at(-8, 0), at(-2, 0))
    node = world.boot()
    world.advance(1000, finish=False)
    node.crash()
    world.boot()
    world.advance(8000)
    assert ran(world, id) == [at(-8), at(-7), at(-4), at(-3)]


def test_an_entry_with_no_open_day_waits_for_one(world):
    id = name("e")
    world.client.add(at(1, 0) + timedelta(seconds=5), JOB, id=id, calendar="c")
    world.boot()
    world.advance(2000)
    assert world.client.entry(id).next is None
    world.client.set_calendar("c", weekend=())
    world.advance(15_000)
    assert world.outcomes(id) == [(15, "ok", 1)]


def test_a_damaged_calendar_holds_its_entries_until_it_is_set_again(world):
    id = name("e")
    world.client.add("55 * * * * *", JOB, id=id, calendar="c")
    world.database.main.execute("UPDATE @calendars SET dates = '{}', digest = 'damaged'")
    world.boot()
    world.advance(7000)
    with pytest.raises(StoreError, match="set it again"):
        world.client.calendar("c")
    assert not world.outcomes(id)
    world.client.set_calendar("c")
    world.advance(1000)
    assert world.outcomes(id) == [(5, "ok", 1)]


def test_quotas_see_rolls(client):
    client.set_calendar("c")
    client.set_tenant("t", min_interval=3600)
    with pytest.raises(QuotaError, match="5 minutes apart"):
        client.add(
            ["0 9 * * MON", "5 9 * * SUN"], JOB, id="e", tenant="t", calendar="c", roll="forward"
        )


def test_a_dump_restores_where_the_package_is_missing(store, client, monkeypatch):
    client.set_calendar("de", holidays="DE-BY", closed=[date(2030, 12, 24)])
    client.add("0 9 L * *", JOB, id="e", tz="Europe/Berlin", calendar="de", roll="backward")
    lines = list(dump(client))
    monkeypatch.setitem(sys.modules, "holidays", None)
    public_holidays.look_up.cache_clear()
    other = store.sibling().client()
    with pytest.raises(OptionError, match="there is no calendar 'de'"):
        restore(other, lines[1:])
    with pytest.raises(StoreError, match="line 1: its dates are damaged"):
        restore(other, [json.dumps(json.loads(lines[0]) | {"compiled": {}})])
    restore(other, lines)
    assert other.calendars() == client.calendars()
    assert other.entry("e").upcoming(30) == client.entry("e").upcoming(30)
    assert list(dump(other)) == lines


def test_a_real_replica_follows_a_clients_change(store, client):
    client.set_calendar("c", weekend=(), closed=[TODAY + n * DAY for n in range(-1, 3)])
    client.add("* * * * * *", JOB, id="e", calendar="c")
    client.add("* * * * * *", JOB, id="plain")
    store.scheduler().start()
    wait_for(lambda: client.history("plain"), "a run with no calendar")
    opened = datetime.now(UTC)
    client.set_calendar("c", weekend=())
    wait_for(lambda: client.history("e"), "a run on the day that was opened")
    assert min(run.scheduled_at for run in client.history("e")) > opened


@pytest.mark.parametrize(("roll", "expected"), [("skip", []), ("backward", [at(3)])])
def test_old_occurrences_stay_as_they_were_once_their_version_is_forgotten(world, roll, expected):
    client, id = world.client, name("e")
    client.set_calendar("c", closed=[day(4)])
    client.add(yearly(4), JOB, id=id, calendar="c", roll=roll)
    for number in range(40):  # as from a feed that leaves out the past
        go_to(world, at(4 if roll == "skip" else 3, 10) + number * DAY / 4)
        node = world.boot()
        world.advance(250)
        client.set_calendar("c", closed=[day(100 + number)])
        world.advance(250)
        node.stop()
        world.settle()
    assert ran(world, id) == expected
    assert client.entry(id).next > at(300)


def test_the_soonest_entries_follow_a_change_with_no_replica(world):
    client = world.client
    client.set_calendar("c", closed=[day(3)])
    client.add(yearly(3), JOB, id="sooner", calendar="c", roll="forward", working_day=4)
    client.add(yearly(4), JOB, id="later", calendar="c")
    for number in (5, 6):
        client.add(yearly(number), JOB, id=f"plain{number}")
    world.now += 1
    client.set_calendar("c", weekend=(), closed=[day(4)])
    client.update("sooner", args=[1])
    assert client.entry("sooner").next == at(7)
    assert [entry.id for entry in client.entries(limit=1)] == ["plain5"]
    client.add(yearly(15), JOB, id="far", calendar="c", roll="backward")
    world.now += 1
    client.set_calendar("c", closed=[day(number) for number in range(4, 16)])
    assert [entry.id for entry in client.entries(limit=1)] == ["far"]
