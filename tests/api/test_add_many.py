"""`add_many` reuses what it has checked, and must give just what `add` gives on a new scheduler."""

from datetime import UTC, datetime, timedelta
from itertools import product
from zoneinfo import ZoneInfo

import pytest

from wheelcron import JobError, NewEntry, OptionError, ScheduleError
from wheelcron.testing import FakeScheduler

NOW = datetime(2027, 1, 1, tzinfo=UTC)
SCHEDULES = [
    "0 9 * * MON",
    " 0  9 * * mon ",
    "CRON_TZ=Asia/Tokyo 0 9 * * *",
    "H H * * *",
    "* 2 * 3 *",
    "0 0 9 1 1 * 2030",
    "@every 90s",
    timedelta(hours=1),
    NOW + timedelta(days=1),
]
ZONES = [None, "europe/berlin", "UTC", ZoneInfo("America/New_York")]
OPTIONS = [{}, {"retries": 1}, {"retries": 2}, {"end": NOW + timedelta(days=4000)}]


def first(*args, **kwargs):
    pass


def second(*args, **kwargs):
    pass


def test_entries_are_the_same_as_when_each_is_added_alone():
    calls = []
    for number, (job, options, schedule, tz) in enumerate(
        product([first, second], OPTIONS, SCHEDULES, ZONES)
    ):
        tenant = [None, "a", "a", "b", None][number % 5]
        kwargs = [None, None, {"n": [number]}][number % 3]
        named = {"id": f"e{number}", "args": (number,), "kwargs": kwargs, "tenant": tenant}
        calls.append((schedule, job, {**named, "tz": tz, **options}))
    together = FakeScheduler(NOW, tz="Asia/Kolkata")
    ids = together.add_many(NewEntry(schedule, job, **named) for schedule, job, named in calls)
    assert ids == [named["id"] for *_, named in calls]
    for schedule, job, named in calls:
        alone = FakeScheduler(NOW, tz="Asia/Kolkata")
        assert together.entry(named["id"]) == alone.entry(alone.add(schedule, job, **named))


@pytest.mark.parametrize(
    ("change", "error", "cause"),
    [
        ({"id": "good-0"}, OptionError, "an earlier item has the id"),
        ({"id": ""}, OptionError, "id must be 1 to 512 bytes"),
        ({"id": 1.5}, OptionError, "id must be a str"),
        ({"tenant": "a\0"}, OptionError, "NUL"),
        ({"tenant": ""}, OptionError, "tenant must be 1 to 512 bytes"),
        ({"tz": "Mars/Olympus"}, ScheduleError, "unknown time zone"),
        ({"tz": ["UTC"]}, ScheduleError, "a time zone must be"),
        ({"args": "text"}, JobError, "args must be a tuple"),
        ({"retries": True}, OptionError, "retries must be"),
    ],
)
def test_a_bad_item_is_refused_however_like_the_good_ones_it_is(change, error, cause):
    good = [NewEntry("@daily", first, id=f"good-{n}", retries=1) for n in range(3)]
    bad = NewEntry("@daily", first, **{"id": "bad", "retries": 1} | change)
    scheduler = FakeScheduler(NOW)
    with pytest.raises(error, match=f"item 3.*{cause}"):
        scheduler.add_many([*good, bad])
    assert scheduler.entries() == []


def test_a_known_text_is_still_refused_in_a_zone_whose_clocks_always_skip_it():
    scheduler = FakeScheduler(NOW)
    scheduler.add("* 2 * 3 SUN#2", first)
    with pytest.raises(ScheduleError, match="never fires"):
        scheduler.add("* 2 * 3 SUN#2", first, tz="America/New_York")


def test_large_arguments_all_arrive():
    scheduler = FakeScheduler(NOW)
    sizes = {f"e{n}": n * 20_000 for n in range(50)}
    scheduler.add_many(NewEntry("@daily", first, id=id, args=("x" * n,)) for id, n in sizes.items())
    assert {entry.id: len(entry.args[0]) for entry in scheduler.entries()} == sizes


@pytest.mark.parametrize("count", [1, 2, 1000, 4096])
def test_the_first_repeated_id_is_named_among_many(count):
    ids = [*map(str, range(count)), str(count // 2), "0"]
    scheduler = FakeScheduler(NOW)
    with pytest.raises(OptionError, match=f"item {count}: .* id '{count // 2}' too"):
        scheduler.add_many(NewEntry("@daily", first, id=id) for id in ids)
    assert scheduler.add_many([]) == scheduler.entries() == []


@pytest.mark.parametrize("count", [999, 1000, 1001, 2500])
def test_an_error_in_a_late_lot_leaves_none_of_the_earlier_ones(count):
    good = [NewEntry("@daily", first, id=str(n)) for n in range(count)]
    scheduler = FakeScheduler(NOW)
    with pytest.raises(ScheduleError, match=f"item {count}: "):
        scheduler.add_many([*good, NewEntry("@never", first)])
    assert scheduler.entries() == []
    assert len(scheduler.add_many(good)) == len(scheduler.entries()) == count


def test_a_schedule_whose_place_another_has_taken_is_not_confused_with_it():
    scheduler = FakeScheduler(NOW)
    for hour in (1, 2, 1, 2):
        texts = {f"e{minute:02}": f"{minute} {hour} * * *" for minute in range(60)}
        scheduler.remove(tenant="a")
        scheduler.add_many(NewEntry(text, first, id=id, tenant="a") for id, text in texts.items())
        assert {entry.id: entry.schedule for entry in scheduler.entries()} == texts
