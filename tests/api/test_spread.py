"""`spread` puts each run off to a place of its own, clear of the fixed peaks."""

import itertools
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from wheelcron import NewEntry, OptionError
from wheelcron._model.wording import remedy
from wheelcron.testing import FakeScheduler

MONDAY = datetime(2031, 1, 6, 8, 59, tzinfo=UTC)


def nothing():
    pass


def entries(name, count, schedule, **options):
    return [NewEntry(schedule, nothing, id=f"{name}{n}", **options) for n in range(count)]


def crowd(peak="5 9 * * *"):
    return entries("fixed", 200, peak) + entries("movable", 200, "0 9 * * *", spread=600)


def places(runs):
    return {
        run.entry_id: (run.started_at - run.scheduled_at).total_seconds()
        for run in runs
        if run.entry_id.startswith("movable")
    }


def scheduler_with(given, now=MONDAY):
    scheduler = FakeScheduler(now)
    scheduler.add_many(given)
    return scheduler


def test_places_keep_clear_of_a_peak_and_of_the_time_that_it_takes():
    scheduler = scheduler_with(crowd())
    found = places(scheduler.advance(900))
    assert len(found) == 200
    assert 0 <= min(found.values()) < 30
    assert max(found.values()) < 600
    assert [place for place in found.values() if 300 <= place < 580] == []
    assert scheduler.stats().lateness.max < 0.01


def test_with_no_peak_the_whole_window_is_used():
    found = places(scheduler_with(entries("movable", 1000, "0 9 * * *", spread=600)).advance(900))
    minutes = Counter(place // 60 for place in found.values())
    assert len(minutes) == 10
    assert max(minutes.values()) < 140


def test_a_huge_peak_does_not_crowd_the_rest_into_a_moment():
    given = entries("fixed", 3000, "0 9 * * *") + entries("movable", 100, "0 9 * * *", spread=600)
    found = places(scheduler_with(given).advance(900)).values()
    assert 290 <= min(found) < 320
    assert max(found) > 580


def test_slow_runs_are_not_crowded_by_peaks_of_many_quick_ones():
    scheduler = FakeScheduler(MONDAY, workers=4, max_workers=4)
    scheduler.add_many(entries("early", 600, "0 9 * * *") + entries("late", 600, "5 9 * * *"))
    for number in range(500):
        scheduler.add("0 9 * * *", lambda: scheduler.spend(2), id=f"movable{number}", spread=600)
    scheduler.advance(900)
    assert scheduler.stats().lateness.max < 15


def test_an_entry_keeps_its_place_on_days_without_the_peak_and_after_a_restart():
    scheduler = scheduler_with(crowd("5 9 * * 1-5"))
    monday, *others = (places(scheduler.advance(86_400)) for _ in range(7))
    assert len(monday) == 200
    assert others == [monday] * 6
    restarted = scheduler_with(crowd("5 9 * * 1-5")[::-1], MONDAY + timedelta(days=40))
    assert places(restarted.advance(900)) == monday


def test_a_little_more_load_moves_few_entries():
    scheduler = scheduler_with(crowd("2 9 * * *"))
    before = places(scheduler.advance(86_400))
    scheduler.add_many(entries("more", 4, "2 9 * * *"))
    after = places(scheduler.advance(86_400))
    assert sum(before[id] != after[id] for id in before) <= 10


def test_a_late_place_costs_no_occurrence_and_runs_never_overlap():
    scheduler = FakeScheduler(MONDAY)
    for number in range(30):
        scheduler.add("* * * * *", lambda: scheduler.spend(40), id=f"movable{number}", spread=600)
    runs = scheduler.advance(1200)
    assert {run.outcome for run in runs} == {"ok"}
    assert max(places(runs).values()) > 40
    for number in range(30):
        own = [run for run in runs if run.entry_id == f"movable{number}"]
        due = [MONDAY + timedelta(minutes=n + 1) for n in range(len(own))]
        assert len(own) >= 18
        assert [run.scheduled_at for run in own] == due
        assert all(a.finished_at <= b.started_at for a, b in itertools.pairwise(own))


def test_a_job_that_is_slower_than_its_schedule_builds_no_backlog():
    scheduler = FakeScheduler(MONDAY)
    scheduler.add("* * * * *", lambda: scheduler.spend(200), spread=30)
    assert "skipped" in {run.outcome for run in scheduler.advance(3600)}
    assert scheduler.stats().queued <= 1


def test_an_edit_while_it_waits_runs_the_occurrence_once():
    scheduler = scheduler_with(entries("movable", 50, "0 9 * * *", spread=600))
    runs = scheduler.advance(120)
    for number in range(50):
        scheduler.update(f"movable{number}", spread=120 if number % 2 else None)
    runs += scheduler.advance(900)
    assert sorted(run.entry_id for run in runs) == sorted(f"movable{n}" for n in range(50))
    assert max(places(runs).values()) <= 120


def test_the_forecast_names_it():
    scheduler = scheduler_with(entries("movable", 50, "0 9 * * *", spread=600))
    [share] = scheduler.forecast(MONDAY, MONDAY + timedelta(hours=1), 60).peaks[0].schedules
    assert (share.spread, share.jitter, scheduler.entry("movable0").spread) == (600, 0, 600)
    assert remedy(share) == "placed within 10 min by spread"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"spread": -1}, "spread"),
        ({"spread": 86_401}, "a day at most"),
        ({"spread": 60, "jitter": 5}, "only one"),
        ({"spread": 60, "overlap": "replace"}, "replace"),
    ],
)
def test_what_cannot_work_is_refused(options, cause):
    with pytest.raises(OptionError, match=cause):
        FakeScheduler().add("@daily", nothing, **options)
