"""The forecast, against schedules that are walked an occurrence at a time."""

from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wheelcron
from wheelcron import NewEntry, OptionError, PeakShare
from wheelcron.testing import FakeScheduler

NOW = datetime(2027, 3, 27, 22, 0, 30, tzinfo=UTC)  # Berlin's clocks go forward in three hours
MIDNIGHT = datetime(2027, 3, 28, tzinfo=UTC)
MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)


def nothing():
    pass


@pytest.fixture
def scheduler():
    with FakeScheduler(NOW) as scheduler:
        yield scheduler


def milliseconds(least, most):
    return st.integers(least, most).map(lambda count: timedelta(milliseconds=count))


CRONS = st.sampled_from(
    ["* * * * *", "*/20 * * * * *", "30 2 * * *", "H/7 * * * *", "0 0-5 * * SUN", "H H * * * *"]
)
INTERVALS = milliseconds(20_000, 3_000_000) | st.sampled_from([MINUTE / 2, MINUTE, HOUR])
INSTANTS = milliseconds(10_000_000, 20_000_000).map(NOW.__add__)
SINGLE = CRONS | INTERVALS | INSTANTS
ENTRIES = st.tuples(
    SINGLE | st.lists(SINGLE, min_size=2, max_size=3),
    st.sampled_from(["UTC", "Europe/Berlin", "Asia/Kolkata"]),
    st.none() | milliseconds(0, 9_000_000).map(NOW.__add__),
    st.none() | milliseconds(9_000_000, 20_000_000).map(NOW.__add__),
    st.integers(1, 3),
)


@settings(max_examples=80)
@given(
    st.lists(ENTRIES, max_size=5),
    milliseconds(-100_000, 9_000_000) | st.just(MINUTE / 2),
    milliseconds(1, 9_000_000) | st.just(2 * HOUR),
    milliseconds(5000, 4_000_000) | st.just(MINUTE),
)
def test_a_forecast_is_what_then_runs(entries, lead, length, step):
    start, ran = NOW + lead, []
    with FakeScheduler(NOW) as scheduler:
        scheduler.subscribe(ran.append)
        for number, (schedule, tz, opens, closes, copies) in enumerate(entries):
            for copy in range(copies):
                id = f"{number}:{copy}"
                scheduler.add(schedule, nothing, id=id, tz=tz, start=opens, end=closes)
        forecast = scheduler.forecast(start, start + length, step)
        scheduler.advance(max(lead + length, MINUTE))
    due = [run.scheduled_at for run in ran if start <= run.scheduled_at < start + length]
    counts = Counter((at - start) // step for at in due)
    assert list(forecast.counts) == [counts[place] for place in range(-(-length // step))]
    busiest = sorted(counts, key=lambda place: (-counts[place], place))
    ranked = [(start + place * step, counts[place]) for place in busiest]
    peaks = [(peak.at, peak.count) for peak in forecast.peaks]
    assert peaks[:1] == ranked[:1]
    assert peaks == [each for each in ranked if each in peaks]
    for peak in forecast.peaks:
        assert sum(share.count for share in peak.schedules) == peak.count


def test_peaks_name_their_schedules(scheduler):
    def add(count, schedule, **options):
        scheduler.add_many(NewEntry(schedule, nothing, **options) for _ in range(count))

    add(5000, "0 9 * * *")
    add(30, "0 * * * *", tz="Europe/Berlin")
    add(40, " 0  * * * *", tz="Asia/Tokyo")
    add(20, "0 9 * * *", jitter=300)
    add(1, MIDNIGHT + 9 * HOUR)
    add(1, MIDNIGHT + 9 * HOUR + MINUTE / 2)
    forecast = scheduler.forecast(MIDNIGHT, MIDNIGHT + DAY, 60)
    assert (forecast.start, forecast.step, len(forecast.counts)) == (MIDNIGHT, MINUTE, 1440)
    first, second, *_ = forecast.peaks
    assert (first.at, first.count) == (MIDNIGHT + 9 * HOUR, 5092)
    daily, hourly, jittered, once = first.schedules
    assert daily == PeakShare("0 9 * * *", "UTC", 0, 5000, 5000)
    assert (hourly.schedule.split(), hourly.tz, hourly.count) == (["0", *"****"], None, 70)
    assert jittered == PeakShare("0 9 * * *", "UTC", 300, 20, 20)
    assert once == PeakShare(None, None, 0, 2, 2)
    assert (second.at, second.count) == (MIDNIGHT, 70)


def leaders(scheduler, crowds, span):
    for schedule, count in crowds.items():
        scheduler.add_many(NewEntry(schedule, nothing) for _ in range(count))
    peaks = scheduler.forecast(MIDNIGHT, MIDNIGHT + span, 60).peaks
    return [(peak.schedules[0].schedule, peak.count) for peak in peaks]


@pytest.mark.parametrize(
    ("crowds", "expected"),
    [
        ({"* * * * *": 500, "0 9 * * *": 200}, [("0 9 * * *", 700), ("* * * * *", 500)]),
        ({"* 8-17 * * *": 500, "0 12 * * *": 200}, [("0 12 * * *", 700), ("* 8-17 * * *", 500)]),
        ({"* * * * *": 500, "0 9 * * *": 1}, [("* * * * *", 501)]),
    ],
)
def test_a_steady_background_is_not_blamed_for_a_peak(scheduler, crowds, expected):
    assert leaders(scheduler, crowds, DAY) == expected


@pytest.mark.parametrize(
    "crowds",
    [
        {"0 9 * * *": 300, "0 17 * * *": 300, "30 2 * * MON": 40, "5 5 * * *": 2},
        {"0 * * * *": 300, "15 9-17 * * 1-5": 200, "30 2 * * *": 40},
    ],
)
def test_a_spike_that_recurs_is_one_peak(scheduler, crowds):
    assert leaders(scheduler, crowds, 7 * DAY) == [*crowds.items()]


def test_h_flattens_a_peak(scheduler):
    scheduler.add_many(NewEntry("H 9 * * *", nothing, id=str(n)) for n in range(6000))
    forecast = scheduler.forecast(MIDNIGHT, MIDNIGHT + DAY, MINUTE)
    assert sum(forecast.counts[540:600]) == 6000
    assert forecast.peaks[0].count < 160


def test_what_is_paused_removed_or_past_is_not_counted(scheduler):
    for id in ("kept", "paused", "removed"):
        scheduler.add("0 * * * *", nothing, id=id)
    scheduler.pause("paused")
    scheduler.remove("removed")
    scheduler.advance(MIDNIGHT - NOW)
    assert scheduler.forecast(MIDNIGHT - HOUR, MIDNIGHT + 3 * HOUR, HOUR).counts == (0, 0, 1, 1)


def test_a_custom_schedule_is_asked_past_the_times_that_it_has_sent(scheduler):
    class EveryTenMinutes:
        def next(self, after):
            return MIDNIGHT + ((after - MIDNIGHT) // (10 * MINUTE) + 1) * 10 * MINUTE

    custom = EveryTenMinutes()
    scheduler.add(custom, nothing, end=MIDNIGHT + 23 * HOUR)
    forecast = scheduler.forecast(MIDNIGHT, MIDNIGHT + DAY, HOUR)
    assert forecast.counts == (6,) * 23 + (1,)
    assert forecast.peaks[0].schedules[0].schedule is custom


def test_many_entries_that_share_no_time(scheduler):
    times = (MIDNIGHT + n * timedelta(milliseconds=1500) for n in range(40_000))
    scheduler.add_many(NewEntry(at, nothing) for at in times)
    forecast = scheduler.forecast(MIDNIGHT, MIDNIGHT + 1000 * MINUTE, MINUTE)
    assert forecast.counts == (40,) * 1000
    assert forecast.peaks[0].schedules == (PeakShare(None, None, 0, 40, 40),)


def test_a_year_of_the_shortest_interval(scheduler):
    scheduler.add("@every 10ms", nothing)
    scheduler.add("* * * * * *", nothing)
    assert scheduler.forecast(MIDNIGHT, MIDNIGHT + 365 * DAY, DAY).counts == (101 * 86_400,) * 365


@pytest.mark.parametrize(
    ("start", "end", "step", "cause"),
    [
        (MIDNIGHT.replace(tzinfo=None), MIDNIGHT, 60, "start is naive"),
        (MIDNIGHT, "tomorrow", 60, "end must be an aware datetime"),
        (MIDNIGHT, MIDNIGHT, 60, "end must be later than start"),
        (MIDNIGHT, MIDNIGHT + 4000 * DAY, DAY, "ten years"),
        (MIDNIGHT, MIDNIGHT + DAY, 0, "step must be more than 0"),
        (MIDNIGHT, MIDNIGHT + DAY, "1m", "step must be a number of seconds"),
        (MIDNIGHT, MIDNIGHT + 2 * DAY, 1, "100,000 steps, not 172,800"),
    ],
)
def test_a_bad_window_is_refused(scheduler, start, end, step, cause):
    with pytest.raises(OptionError, match=cause):
        scheduler.forecast(start, end, step)


def test_a_real_scheduler_forecasts_before_it_starts():
    scheduler = wheelcron.Scheduler(1)
    try:
        scheduler.add_many(NewEntry("*/5 * * * *", "os:getpid") for _ in range(10_000))
        start = datetime(2100, 1, 1, tzinfo=UTC)
        assert scheduler.forecast(start, start + 6 * MINUTE, 60).counts == (
            (10_000, 0, 0, 0, 0, 10_000)
        )
    finally:
        scheduler.stop()
