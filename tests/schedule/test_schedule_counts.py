"""Counts of lists: exact, and in slices whose work is bounded."""

import random
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from wheelcron import ScheduleError
from wheelcron._engine.surveys import Census, conclude
from wheelcron._schedule import pack, unpack
from wheelcron._schedule.format_1 import parse_format_1
from wheelcron.testing import FakeScheduler

NEVER = 2**63 - 1
HOUR, DAY = 3_600_000, 86_400_000
START = datetime(2027, 1, 1, tzinfo=UTC)
START_MS = 1_798_761_600_000
PRIMES = (11, 13, 17, 19, 23, 29, 31, 37, 41, 43)
HALVES = ["*/2 * * * * *", "1-59/2 * * * * *"]
ITEMS = [
    *("*/7 * * * * *", "3,59 */5 * * * *", "30 2 * * *", "0,30 0-59/20 1,2 * * *", "0 0 L * 1"),
    *("TZ=Australia/Lord_Howe 15 2 * * *", "TZ=Africa/Monrovia */13 * * * * *", "TZ=+05:45 @daily"),
    *("@every 7s", "@every 10500ms", "@every 1m", "@every 7001ms", "@every 90m"),
    *("@every 1d", "@every 2d", "TZ=Europe/Berlin @every 1d"),
]
# Just before clock changes: New York's two, Lord Howe's, and Monrovia's from an offset of 44:30.
CHANGES = ["2027-03-14T05", "2027-11-07T04", "2027-10-02T14", "1972-01-06T23", "1969-12-31T22"]


def timetable(schedule, tz="America/New_York"):
    return unpack(pack(schedule, tz, None))


def walk(table, after, until, anchor):
    found = []
    while (after := table.next_ms(after, anchor)) <= until:
        found.append(after)
    return found


def slices(table, after, until, anchor, budget):
    while after < until:
        count, reached = table.count_slice(after, until, anchor, budget)
        assert after < reached <= until
        after = reached
        yield count


@pytest.mark.parametrize("seed", range(4))
def test_a_list_counts_each_time_of_its_items_once(seed):
    rng = random.Random(seed)
    for _ in range(60):
        moment = datetime.fromisoformat(rng.choice(CHANGES) + ":00Z")
        items = rng.sample(ITEMS, rng.choice([1, 2, 3, 6]))
        items += [moment + timedelta(seconds=rng.randrange(9000) / 2) for _ in range(seed * 5)]
        base = int(moment.timestamp() * 1000)
        after, anchor = (base + rng.choice([0, -1, 500, rng.randrange(-DAY, HOUR)]) for _ in "aa")
        until = after + rng.choice([1, 999, 61_000, 5 * HOUR, DAY, 2 * DAY + 17])
        due = {at for item in items for at in walk(timetable(item), after, until, anchor)}
        assert sum(slices(timetable(items), after, until, anchor, 0)) == len(due)
        table = timetable(items)
        for _ in ("worked out", "remembered"):
            assert table.count(after, until, anchor) == (len(due), max(due, default=NEVER))


def test_a_year_of_items_that_take_turns_needs_few_slices():
    counts = list(slices(timetable(HALVES), START_MS, START_MS + 365 * DAY, 0, 20_000))
    assert sum(counts) == 365 * 86_400
    assert 1 < len(counts) < 20


def test_intervals_count_by_arithmetic():
    cycle = 11 * 13 * 17 * 19
    table = timetable([f"@every {period}ms" for period in PRIMES[:4]])
    per_cycle = cycle - 10 * 12 * 16 * 18
    assert list(slices(table, 5, 5 + cycle * 10**9, 5, 0)) == [per_cycle * 10**9]


def test_the_longest_list_counts_under_a_day_in_a_slice():
    crons = [f"{n % 60},{n // 60} * * * * *" for n in range(990)]
    table = timetable(crons + [f"@every {period}ms" for period in PRIMES])
    _, reached = table.count_slice(START_MS, NEVER, 1, 0)
    assert START_MS < reached < START_MS + DAY
    assert table.latest_ms(-(2**62), START_MS, START_MS - 5) == START_MS


@pytest.mark.parametrize("after", [-62_104_060_800_000, START_MS])
def test_a_slice_pays_for_searches_that_go_far(after):
    table = timetable([f"{n % 60},{n // 60} * 2 * 3 SUN#2,MON#5" for n in range(1000)])
    _, reached = table.count_slice(after, NEVER, 0, 40_000)
    assert after < reached < after + 30 * 365 * DAY


def test_a_longer_list_of_format_1_still_counts():
    periods = range(100, 130)
    table = parse_format_1([f"@every {n}ms" for n in periods], "UTC", None)._timetable
    due = {at for period in periods for at in range(period, 60_001, period)}
    assert sum(slices(table, 0, 60_000, 0, 1000)) == len(due)


@pytest.mark.parametrize(
    ("make", "most", "words"),
    [
        (lambda n: START + timedelta(days=n), 10_000, "10,000 items, not 10,001"),
        (lambda n: f"{n % 60} {n // 60} * * *", 1000, "1,000 texts, not 1,001"),
        (lambda n: timedelta(seconds=n + 1), 10, "10 intervals, not 11"),
        (lambda n: f"@every {n + 1}d", 10, "10 intervals, not 11"),
    ],
)
def test_a_list_has_limits(make, most, words):
    items = [make(n) for n in range(most + 1)]
    scheduler = FakeScheduler(START, tz="Europe/Berlin")
    with pytest.raises(ScheduleError, match=words):
        scheduler.add(items, print)
    scheduler.add(items[:-1], print)
    assert len(scheduler.entries()) == 1


def test_a_forecast_of_one_long_step_goes_in_slices():
    end = START_MS + 365 * DAY
    census = Census(START_MS, START_MS, end, end - START_MS, 1)
    census.add(timetable(HALVES), START_MS, 0, NEVER, 0, 3)
    *turns, [(counts, [(_, [(*_, entries, count, _)])])] = conclude(census)
    assert (counts, entries, count) == ([3 * 365 * 86_400], 3, 3 * 365 * 86_400)
    assert len(turns) > 40


def test_a_forecast_agrees_with_the_items():
    items = [*ITEMS, START + timedelta(hours=3, milliseconds=1)]
    scheduler = FakeScheduler(START, tz="America/New_York")
    scheduler.add(items, print)
    found = scheduler.forecast(START, START + timedelta(days=3), step=timedelta(hours=36))
    edges = [START_MS, START_MS + 36 * HOUR - 1, START_MS + 72 * HOUR - 1]
    table = timetable(items)
    assert list(found.counts) == [len(walk(table, *span, START_MS)) for span in pairwise(edges)]
    assert all(peak.count == peak.schedules[0].count for peak in found.peaks)


@pytest.mark.parametrize(
    ("schedule", "end", "spread"),
    [
        ("@hourly", None, 120),
        ("* * * * *", None, 59),
        ("@every 5s", None, 4.5),
        ("@hourly", 30, 29),
    ],
)
def test_a_forecast_shows_the_jitter_that_runs_can_have(schedule, end, spread):
    scheduler, due = FakeScheduler(START), START + timedelta(hours=1)
    scheduler.add(schedule, print, jitter=120, end=end and due + timedelta(seconds=end))
    (peak,) = scheduler.forecast(due, due + timedelta(seconds=1), step=1).peaks
    assert peak.schedules[0].jitter == spread
