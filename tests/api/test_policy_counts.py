"""What of `max_runs`, skips and timed pauses needs slow jobs, or has no place in a store."""

import pytest
from fake_time import at, fail, fake, nothing, outcomes, second, taking

from wheelcron import OptionError, Scheduler


class EveryTen:
    def next(self, after):
        return at((second(after) // 10 + 1) * 10)


@pytest.mark.parametrize(
    ("overlap", "started"),
    [
        ("skip", [10, 40, 70]),
        ("allow", [10, 20, 30]),
        ("queue", [10, 20, 30]),
        ("replace", [10, 20, 30]),
    ],
)
def test_slow_runs_start_max_runs_times_whatever_the_overlap(overlap, started):
    scheduler = fake(workers=4)
    scheduler.add("@every 10s", taking(scheduler, *[25] * 9), overlap=overlap, max_runs=3)
    assert [second(run.scheduled_at) for run in scheduler.advance(300) if run.started_at] == started
    assert scheduler.entries() == []


def test_an_occurrence_counts_once_however_often_it_is_tried():
    scheduler = fake()
    scheduler.add("@every 100s", fail, retries=2, max_runs=2, pause_after=2)
    assert outcomes(scheduler.advance(500)) == [(100, "error")] * 3 + [(200, "error")] * 3
    assert scheduler.entries() == []


def test_raising_max_runs_during_the_last_run_brings_the_next_one():
    scheduler = fake()
    scheduler.add("@every 10s", taking(scheduler, 25), id="a", max_runs=1)
    scheduler.advance(22)
    assert (scheduler.entry("a").remaining, scheduler.entry("a").next) == (0, None)
    assert scheduler.update("a", max_runs=2).next == at(30)
    assert outcomes(scheduler.advance(100)) == [(30, "skipped"), (10, "ok"), (40, "ok")]


def test_suspended_time_spends_nothing():
    scheduler = fake()
    scheduler.add("@every 10s", nothing, id="a", tenant="acme", max_runs=2)
    scheduler.skip("a", at(60))
    scheduler.suspend("acme")
    scheduler.advance(45)
    assert scheduler.entry("a").next is None
    scheduler.unsuspend("acme")
    assert outcomes(scheduler.advance(100)) == [(50, "ok"), (60, "skipped"), (70, "ok")]


def test_a_skip_waits_for_its_schedule_to_come_back():
    scheduler = fake()
    scheduler.add("*/10 * * * * *", nothing, id="a")
    scheduler.skip("a", at(50))
    assert scheduler.update("a", schedule="*/20 * * * * *").skips == ()
    assert scheduler.update("a", schedule="*/10 * * * * *").skips == (at(50),)


def test_skips_are_bounded_and_those_that_passed_make_room():
    scheduler = fake()
    scheduler.add("@every 1s", nothing, id="a")
    for n in range(1000):
        scheduler.skip("a", at(n + 1))
    with pytest.raises(OptionError, match="1,000 skips at most"):
        scheduler.skip("a")
    scheduler.advance(1)
    assert scheduler.skip("a") == at(1001)


def test_a_custom_schedule_takes_all_three():
    scheduler = fake()
    scheduler.add(EveryTen(), nothing, id="a", max_runs=4)
    assert scheduler.skip("a") == at(10)
    scheduler.skip("a", at(1010))
    with pytest.raises(OptionError, match="no occurrence"):
        scheduler.skip("a", at(1015))
    assert outcomes(scheduler.advance(25)) == [(10, "skipped"), (20, "ok")]
    scheduler.pause("a", until=at(5000))
    assert scheduler.advance(200) == []
    scheduler.resume("a")
    assert outcomes(scheduler.advance(10)) == [(230, "ok")]
    scheduler.pause("a", until=at(1000))
    assert outcomes(scheduler.advance(2000)) == [(1000, "ok"), (1010, "skipped"), (1020, "ok")]
    assert scheduler.entries() == []


@pytest.mark.parametrize("value", [0, -1, 1.5, True, "3", 1_000_001])
def test_max_runs_is_a_positive_whole_number(value):
    with pytest.raises(OptionError, match="max_runs must be"):
        fake().add("@daily", nothing, max_runs=value)


def test_replicas_that_share_only_redis_cannot_keep_a_count(tmp_path):
    scheduler = Scheduler(1, redis=f"unix://{tmp_path}/redis.sock")
    try:
        with pytest.raises(OptionError, match="needs store="):
            scheduler.add("@daily", "builtins:str", id="a", singleton=True, max_runs=3)
        scheduler.add("@daily", "builtins:str", id="a", singleton=True)
        with pytest.raises(OptionError, match="needs store="):
            scheduler.update("a", max_runs=3)
    finally:
        scheduler.stop(timeout=0)
