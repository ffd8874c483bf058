"""Calendars as users meet them, on the fake clock. It starts on Monday 4 January 2027."""

import pickle
import sys
from dataclasses import asdict
from datetime import UTC, date, datetime, timedelta

import pytest
from fake_time import START, fake, nothing

from wheelcron import (
    Calendar,
    MissingExtraError,
    OptionError,
    QuotaError,
    ScheduleError,
    parse,
)
from wheelcron._schedule.calendars import definitions, public_holidays
from wheelcron.testing import FakeScheduler

DAY = timedelta(days=1)


def jan(day, hour=9):
    return datetime(2027, 1, day, hour, tzinfo=UTC)


def days(times):
    return [f"{time:%m-%d}" for time in times]


def ran(runs):
    return [run.scheduled_at for run in runs if run.outcome == "ok"]


@pytest.fixture
def scheduler():
    scheduler = fake()
    scheduler.set_calendar("office")
    return scheduler


def test_calendars_are_set_read_listed_and_removed(scheduler):
    scheduler.set_calendar("de", holidays="de-by", closed=[date(2027, 12, 24)])
    found = scheduler.calendar("de")
    assert found == Calendar("de", holidays="DE-BY", closed=[date(2027, 12, 24)])
    assert (found.weekend, found.known_until.year > 2050) == (("SAT", "SUN"), True)
    assert [found.is_open(date(2027, 1, day)) for day in (5, 6, 9)] == [True, False, False]
    assert [each.name for each in scheduler.calendars()] == ["de", "office"]
    scheduler.add("@daily", nothing, id="e", calendar="de")
    with pytest.raises(OptionError, match="in use: by 1 entry, such as 'e'"):
        scheduler.remove_calendar("de")
    scheduler.remove("e")
    scheduler.remove_calendar("de")
    assert scheduler.calendar("de") is None
    with pytest.raises(OptionError, match="there is no calendar 'de'"):
        scheduler.add("@daily", nothing, calendar="de")
    with pytest.raises(OptionError, match="there is no calendar 'de'"):
        scheduler.remove_calendar("de")


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"holidays": "XX"}, "knows no country or exchange 'XX'"),
        ({"holidays": "utils"}, "knows no country"),
        ({"holidays": "DE-XX"}, "DE has no subdivision 'XX'; it has BB"),
        ({"holidays": 5}, "must be a code"),
        ({"weekend": "SAT"}, "weekend must be a list"),
        ({"weekend": [5]}, "a day of weekend must be one of"),
        ({"weekend": ["MON", "TUE", "WED", "THU", "FRI", "SAT", "Sunday"]}, "at least one day"),
        ({"closed": [START]}, "must be a datetime.date"),
        ({"closed": [date.max]}, "outside the years"),
        ({"closed": [START.date()], "open": [START.date()]}, "2027-01-04 is in both"),
        ({"closed": [START.date() + n * DAY for n in range(400)]}, "366 days in a row"),
    ],
)
def test_bad_calendars_are_refused(scheduler, given, cause):
    with pytest.raises(OptionError, match=cause):
        scheduler.set_calendar("c", **given)


def test_bad_entries_are_refused(scheduler):
    class Custom:
        def next(self, after):
            return after + DAY

    with pytest.raises(OptionError, match="roll needs calendar="):
        scheduler.add("@daily", nothing, roll="forward")
    with pytest.raises(OptionError, match="working_day needs roll="):
        scheduler.add("@daily", nothing, calendar="office", working_day=3)
    with pytest.raises(OptionError, match="custom schedule"):
        scheduler.add(Custom(), nothing, calendar="office")
    with pytest.raises(ScheduleError, match="only a preview"):
        scheduler.add(parse("@daily", calendar=Calendar("office")), nothing)


def test_a_country_brings_its_weekend_and_its_exchanged_days():
    assert Calendar("c", holidays="IL").weekend == ("FRI", "SAT")
    assert Calendar("c", holidays="CN").is_open(date(2024, 2, 4))  # a Sunday
    assert not Calendar("c", holidays="NYSE").is_open(date(2027, 3, 26))


def test_parse_previews_the_last_and_the_nth_working_day():
    de = Calendar("de", holidays="DE-BY")
    last = parse("0 9 L * *", "Europe/Berlin", calendar=de, roll="backward")
    assert days(last.upcoming(START, 3)) == ["01-29", "02-26", "03-31"]
    third = parse("0 9 1 * *", calendar=de, roll="forward", working_day=3)
    assert days(third.upcoming(START, 3)) == ["01-07", "02-03", "03-03"]
    assert "3rd open day in the calendar 'de'" in third.describe()
    assert pickle.loads(pickle.dumps(third)) == third != parse("0 9 1 * *")


def test_a_roll_keeps_a_time_that_the_clocks_skipped_on_its_own_day():
    sunday = datetime(2027, 3, 26, 1, 30, tzinfo=UTC)  # 02:30 in Berlin, two days before the change
    for text in ("30 2 * * *", "@every 1d", "FREQ=DAILY"):
        preview = parse(text, "Europe/Berlin", calendar=Calendar("c"), roll="forward")
        assert [f"{t:%d %H:%M}" for t in preview.upcoming(sunday, 2)] == ["29 02:30", "30 02:30"]


def test_intervals_and_instants_roll(scheduler):
    scheduler.advance(5 * DAY + timedelta(hours=9))
    options = {"calendar": "office", "roll": "forward"}
    scheduler.add(14 * DAY, nothing, id="interval", **options)
    scheduler.add(jan(10), nothing, id="instant", **options)
    assert scheduler.entry("interval").next == jan(25)  # the time of the add is no occurrence
    assert ran(scheduler.advance(5 * DAY)) == [jan(11)]
    assert scheduler.entry("instant") is None


def test_a_one_shot_that_rolls_into_the_past_runs_at_once(scheduler):
    scheduler.advance(5 * DAY)
    scheduler.add(jan(10), nothing, calendar="office", roll="backward")
    assert ran(scheduler.advance(1)) == [jan(8)]


def test_a_change_neither_repeats_nor_loses_a_roll(scheduler):
    scheduler.add("0 9 9 1 *", nothing, id="early", calendar="office", roll="backward")
    scheduler.add("0 9 11 1 *", nothing, id="late", calendar="office", roll="backward")
    assert ran(scheduler.advance(jan(8, 12) - START)) == [jan(8)]
    scheduler.set_calendar("office", closed=[date(2027, 1, 11)], open=[date(2027, 1, 9)])
    scheduler.set_calendar("office", closed=[date(2027, 1, 11)])
    assert [(r.entry_id, r.scheduled_at) for r in scheduler.advance(9 * DAY)] == [("late", jan(12))]


def test_an_entry_outlives_a_day_that_is_closed_and_opened_again(scheduler):
    scheduler.add(jan(6), nothing, id="back", calendar="office")
    scheduler.add(jan(7), nothing, id="dropped", calendar="office")
    scheduler.set_calendar("office", closed=[date(2027, 1, 6), date(2027, 1, 7)])
    assert scheduler.entry("back").next is None
    scheduler.set_calendar("office", closed=[date(2027, 1, 7)])
    assert ran(scheduler.advance(5 * DAY)) == [jan(6)]
    assert not scheduler.entries()


def test_a_schedule_of_closed_days_is_warned_of(scheduler, caplog):
    scheduler.add("0 9 * * SAT", nothing, id="e", calendar="office")
    assert "no occurrence on an open day" in caplog.text
    scheduler.set_calendar("office", open=[date(2027, 1, 16)])
    assert ran(scheduler.advance(30 * DAY)) == [jan(16)]


def test_misfires_backfills_and_forecasts_count_open_days(scheduler):
    scheduler.add("* * * * *", nothing, id="e", calendar="office")
    assert scheduler.forecast(jan(8, 0), jan(12, 0), DAY).counts == (1440, 0, 0, 1440)
    scheduler.jump(14 * DAY)
    assert sum(run.count for run in scheduler.advance(0)) == 10 * 1440
    scheduler.add("0 9 * * *", nothing, id="e", calendar="office", roll="forward")
    scheduler.backfill("e", jan(8, 0), jan(13, 0))
    assert ran(scheduler.advance(1)) == [jan(8), jan(11), jan(12)]


def test_an_edit_of_the_calendar_options_retimes_an_entry(scheduler):
    scheduler.advance(DAY)
    scheduler.add("0 9 * * SAT", nothing, id="e")
    assert scheduler.update("e", calendar="office", roll="forward").next == jan(11)
    assert scheduler.update("e", roll="backward").next == jan(8)
    scheduler.pause("e")
    scheduler.set_calendar("office", closed=[date(2027, 1, 8)])
    scheduler.resume("e")
    assert scheduler.entry("e").next == jan(7)
    assert scheduler.update("e", calendar=None, roll=None).next == jan(9)
    with pytest.raises(OptionError, match="no calendar 'other'"):
        scheduler.update("e", calendar="other")


def test_a_change_keeps_a_timed_pause_and_a_spent_count(scheduler):
    scheduler.add("0 9 * * *", nothing, id="paused", calendar="office")
    scheduler.add("0 9 * * *", nothing, id="counted", calendar="office", max_runs=2)
    scheduler.pause("paused", until=jan(7, 0))
    scheduler.set_calendar("office", closed=[date(2027, 1, 5), date(2027, 1, 7)])
    runs = [(run.entry_id, run.scheduled_at.day) for run in scheduler.advance(5 * DAY)]
    assert runs == [("counted", 4), ("counted", 6), ("paused", 8)]
    assert scheduler.entry("counted") is None


def test_a_roll_cannot_get_round_min_interval(scheduler):
    scheduler.set_tenant("t", min_interval=3600)
    schedule = ["0 9 * * MON", "5 9 * * SUN"]
    scheduler.add(schedule, nothing, id="e", tenant="t", calendar="office")
    with pytest.raises(QuotaError, match="5 minutes apart"):
        scheduler.add(schedule, nothing, id="e", tenant="t", calendar="office", roll="forward")


def test_the_dates_of_the_latest_release_stay(scheduler, monkeypatch):
    real = public_holidays.look_up("DE")
    for release, is_open in (((0, 1), False), ((99,), True), (real.release, True)):
        scheduler.set_calendar("de", holidays="DE")
        with monkeypatch.context() as patch:
            other = real._replace(release=release, closed=())
            patch.setattr(definitions, "look_up", lambda _, other=other: other)
            scheduler.set_calendar("de", holidays="DE")
        assert scheduler.calendar("de").is_open(date(2027, 1, 1)) == is_open


def test_a_calendar_is_set_again_without_the_package(scheduler, monkeypatch):
    scheduler.set_calendar("de", holidays="DE")
    monkeypatch.setitem(sys.modules, "holidays", None)
    public_holidays.look_up.cache_clear()
    scheduler.set_calendar("de", holidays="DE", closed=[date(2027, 1, 5)])
    assert not scheduler.calendar("de").is_open(date(2027, 1, 1))
    with pytest.raises(MissingExtraError, match=r"wheelcron\[holidays\]"):
        scheduler.set_calendar("de", holidays="FR")


def test_holidays_do_not_run_out_silently(caplog):
    last = Calendar("nz", holidays="NZ").known_until
    assert last.year < 2100  # the package has Matariki in a table
    scheduler = FakeScheduler(datetime(last.year, 9, 1, tzinfo=UTC))
    scheduler.set_calendar("nz", holidays="NZ")
    scheduler.add("@daily", nothing, id="e", calendar="nz")
    scheduler.advance(20 * DAY)
    assert not caplog.text
    scheduler.entry("e").upcoming(100)
    assert caplog.text.count(f"known only to the end of {last.year}") == 1
    scheduler.advance(20 * DAY)
    assert caplog.text.count("known only") > 5


def test_an_entry_describes_and_predicts_itself(scheduler):
    scheduler.add(
        "0 9 * * *", nothing, id="e", calendar="office", start=jan(5), end=jan(29), max_runs=4
    )
    scheduler.skip("e", jan(8))
    scheduler.pause("e", until=jan(7, 0))
    entry = scheduler.entry("e")
    assert entry.describe() == (
        f"{parse('0 9 * * *').describe()}, except on days that are closed in the calendar "
        "'office', from 5 January 2027 at 09:00, until 29 January 2027 at 09:00, 4 more times; "
        "skipping 8 January 2027 at 09:00; paused until 7 January 2027 at 00:00"
    )
    coming = [jan(7), jan(11), jan(12), jan(13)]
    assert entry.upcoming(10) == pickle.loads(pickle.dumps(entry)).upcoming(10) == coming
    assert entry.upcoming(0) == []
    assert not any(name.startswith("_") for name in asdict(entry))
    assert ran(scheduler.advance(30 * DAY)) == coming


def test_nothing_is_coming_while_paused_or_suspended(scheduler):
    scheduler.add("@hourly", nothing, id="e", tenant="t")
    scheduler.suspend("t")
    assert scheduler.entry("e").describe().endswith("; no run is coming")
    scheduler.unsuspend("t")
    scheduler.pause("e")
    assert scheduler.entry("e").describe().endswith("; paused")
    assert scheduler.entry("e").upcoming(3) == []


@pytest.mark.parametrize("misfire", ["once", "all", "skip"])
def test_upcoming_allows_for_what_downtime_will_spend(scheduler, misfire):
    scheduler.add(timedelta(hours=1), nothing, id="e", max_runs=5, misfire=misfire)
    scheduler.jump(timedelta(hours=3.5))
    now, coming = scheduler.now, scheduler.entry("e").upcoming(9)
    assert coming == [time for time in ran(scheduler.advance(DAY)) if time > now]


def test_upcoming_follows_a_custom_schedule(scheduler):
    class Daily:
        def next(self, after):
            return after + DAY

    scheduler.add(Daily(), nothing, id="e")
    assert scheduler.entry("e").upcoming(300) == [START + n * DAY for n in range(1, 301)]


@pytest.mark.parametrize(("roll", "expected"), [("skip", []), ("backward", [jan(5)])])
def test_many_changes_bring_no_old_occurrence_back(roll, expected):
    scheduler = FakeScheduler(jan(4))
    scheduler.set_calendar("c", closed=[date(2027, 1, 6)])
    scheduler.add("0 9 6 1 *", nothing, id="e", calendar="c", roll=roll)
    runs = scheduler.advance((2 if roll == "skip" else 1) * DAY)
    for number in range(40):  # as from a daily feed that leaves out the past
        scheduler.set_calendar("c", closed=[date(2027, 6, 1) + number * DAY])
        runs += scheduler.advance(DAY)
    assert [run.scheduled_at for run in runs] == expected
