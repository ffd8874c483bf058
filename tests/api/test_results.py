"""Last runs, kept results and `wait`, on the fake clock."""

import math
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from uuid import UUID

import pydantic
import pytest
from fake_time import at, fail, fake, nothing, second, taking

from wheelcron import OptionError, Retry, SchedulerError, current
from wheelcron._engine import history

MINUTELY = "* * * * *"


def standing(scheduler, id="a"):
    entry = scheduler.entry(id)
    return entry.last_run, second(entry.last_success), entry.failures


def key_at(seconds, id="a"):
    return f"{id}@{at(seconds):%Y-%m-%dT%H:%M:%SZ}"


@pytest.mark.parametrize("took", [0, 0.25, 2 * 3600])
def test_the_last_run_is_the_run_itself(took):
    scheduler = fake()
    scheduler.add(
        "@monthly",
        taking(scheduler, took, took),
        id="a",
        tenant="acme",
        jitter=30,
        timeout=math.inf,
    )
    assert standing(scheduler) == (None, None, 0)
    [run] = scheduler.advance(30 * 86_400)
    assert standing(scheduler) == (run, second(run.finished_at), 0)
    run = scheduler.wait(scheduler.run_now("a"), None)
    assert standing(scheduler) == (run, second(run.finished_at), 0)


def test_failures_count_occurrences_and_outlast_edits_until_a_success():
    scheduler = fake()
    scheduler.add(MINUTELY, nothing, id="a", retries=1)
    scheduler.advance(60)
    scheduler.update("a", job=fail)
    [run] = scheduler.advance(60)
    assert run.will_retry
    assert standing(scheduler) == (run, 60, 0)
    *_, run = scheduler.advance(65)
    scheduler.pause("a")
    scheduler.resume("a")
    scheduler.add("@hourly", nothing, id="a")
    assert standing(scheduler) == (run, 60, 2)
    [run] = scheduler.advance(3600)
    assert standing(scheduler) == (run, 3600, 0)


def test_an_occurrence_that_gets_no_run_changes_nothing():
    scheduler = fake()
    scheduler.add(MINUTELY, fail, id="a", misfire="skip", grace=1)
    [run] = scheduler.advance(60)
    scheduler.jump(630)
    assert [each.outcome for each in scheduler.advance(1)] == ["missed"]
    assert standing(scheduler) == (run, None, 1)


def test_pause_after_reads_the_same_count():
    scheduler = fake()
    scheduler.add(MINUTELY, fail, id="a")
    scheduler.advance(120)
    scheduler.update("a", pause_after=3)
    for failures in (3, 6):
        scheduler.advance(3600)
        entry = scheduler.entry("a")
        assert (entry.paused, entry.failures, entry.last_run.paused_entry) == (True, failures, True)
        assert entry.pause_reason.startswith(f"{failures} occurrences")
        scheduler.resume("a")


@pytest.mark.parametrize("is_running", [False, True])
def test_another_tenant_sees_nothing_of_them(is_running):
    scheduler = fake()
    scheduler.add(MINUTELY, lambda: (scheduler.spend(10), fail()), id="a", tenant="acme")
    scheduler.add(MINUTELY, lambda: (scheduler.spend(10), fail()), id="b", tenant="acme")
    scheduler.advance(125 if is_running else 135)
    scheduler.remove("a")
    scheduler.add(MINUTELY, nothing, id="a", tenant="globex")
    scheduler.update("b", tenant="globex")
    scheduler.advance(10)
    assert standing(scheduler, "a") == standing(scheduler, "b") == (None, None, 0)


def test_they_outlive_history_and_so_does_a_wait(monkeypatch):
    monkeypatch.setattr(history, "_TIER_BYTES", 20_000)
    scheduler = fake()
    scheduler.add("@monthly", lambda: {"rows": 3}, id="a", keep_result=True)
    scheduler.add("* * * * * *", nothing, id="busy")
    run = scheduler.wait(scheduler.run_now("a"))
    scheduler.advance(1000)
    assert not scheduler.history("a")
    assert scheduler.entry("a").last_run == scheduler.wait(run.key, 0) == run
    assert run.result == {"rows": 3}


def test_a_long_error_keeps_its_cause():
    def job():
        raise ValueError("é" * 5000 + " the cause")

    scheduler = fake()
    scheduler.add(MINUTELY, job, id="a")
    scheduler.advance(60)
    error = scheduler.entry("a").last_run.error
    assert error.startswith("Traceback")
    assert error.endswith("é the cause")
    assert len(error.encode()) <= 2000


def test_the_oldest_texts_make_room_and_say_so():
    scheduler = fake()
    for number in range(1100):
        scheduler.add(MINUTELY, lambda: "x" * 16_000, id=f"{number:04}", keep_result=True)
    first, *_, last = scheduler.advance(60)
    lost = scheduler.entry(first.entry_id).last_run
    assert (lost.key, lost.outcome, lost.result) == (first.key, "ok", None)
    assert "no room" in lost.reason
    assert scheduler.entry(last.entry_id).last_run == last


@pytest.mark.parametrize(
    "value",
    [None, 0, False, "", "!", "é\0\ud800", [1.5, {"a": None}], "x" * 16_382],
    ids=lambda value: ascii(value)[:12],
)
@pytest.mark.parametrize("awaits", [False, True])
def test_a_result_comes_back(value, awaits):
    async def job():
        return value

    scheduler = fake()
    scheduler.add(MINUTELY, job if awaits else lambda: value, id="a", keep_result=True)
    scheduler.add(MINUTELY, job if awaits else lambda: value, id="b")
    kept, unkept = sorted(scheduler.advance(60), key=lambda run: run.entry_id)
    assert (kept.result, kept.reason, unkept.result) == (value, None, None)
    assert type(kept.result) is type(value)
    assert len({kept, *scheduler.history("a")}) == 1


@dataclass
class Invoice:
    lines: list


class Login(pydantic.BaseModel):
    password: pydantic.SecretStr


def test_common_values_that_json_lacks_are_kept_in_its_terms():
    lines = [
        *(Decimal("1.50"), UUID(int=1), Enum("Kind", {"PDF": 7}).PDF, timedelta(minutes=1)),
        *(date(2030, 1, 2), datetime(2030, 1, 2, tzinfo=UTC), Login(password="hunter2")),
    ]
    scheduler = fake()
    scheduler.add(MINUTELY, lambda: Invoice(lines), id="a", keep_result=True)
    [run] = scheduler.advance(60)
    assert run.result["lines"] == [
        *("1.50", "00000000-0000-0000-0000-000000000001", 7, 60),
        *("2030-01-02", "2030-01-02T00:00:00+00:00", {"password": "**********"}),
    ]


def circle():
    found = []
    found.append(found)
    return found


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        (lambda: "x" * 16_383, "more than 16,384 bytes"),
        (lambda: [[0] * 10_000] * 10**6, "more than 16,384 bytes"),
        (lambda: {"to": {"a set"}}, "set is not JSON"),
        (lambda: Invoice([[0] * 10_000] * 10**6), "more than 16,384 bytes"),
        (lambda: math.nan, "not JSON"),
        (lambda: {(1, 2): 3}, "keys must be"),
        (circle, "contains itself"),
    ],
)
def test_a_result_that_cannot_be_kept_is_reported_and_fails_nothing(job, cause, caplog):
    scheduler = fake()
    scheduler.add(MINUTELY, job, id="a", keep_result=True, retries=3)
    [run] = scheduler.advance(100)
    assert (run.outcome, run.result, run.error) == ("ok", None, None)
    assert cause in run.reason
    assert [cause in each.message for each in caplog.records if each.levelname == "WARNING"] == [1]


def test_wait_moves_the_clock_to_the_end_of_the_last_attempt():
    def job():
        scheduler.spend(2)
        if not asked:
            asked.append(1)
            raise Retry(5)
        return "done" if current().attempt == 2 else fail()

    scheduler, asked = fake(), []
    scheduler.add("@daily", job, id="a", retries=1, backoff=10, keep_result=True)
    key = scheduler.run_now("a")
    run = scheduler.wait(key)
    assert (run.key, run.attempt, run.result, second(scheduler.now)) == (key, 2, "done", 21)
    assert scheduler.wait(key) == run
    assert second(scheduler.now) == 21
    assert len(scheduler.advance(0)) == 3


def test_wait_times_out_and_leaves_the_run_alone():
    scheduler = fake()
    scheduler.add("@daily", taking(scheduler, 100), id="a")
    key = scheduler.run_now("a")
    with pytest.raises(TimeoutError, match="did not end within 60 s"):
        scheduler.wait(key)
    assert second(scheduler.now) == 60
    assert scheduler.wait(key, 40).outcome == "ok"
    scheduler.remove("a")
    with pytest.raises(TimeoutError):
        scheduler.wait(key_at(5), None)  # nothing is left to happen


def test_wait_returns_what_was_skipped_missed_or_cancelled():
    scheduler = fake()
    scheduler.add(MINUTELY, taking(scheduler, 90), id="a", misfire="skip", grace=1)
    assert scheduler.wait(key_at(120), 120).outcome == "skipped"
    scheduler.cancel(key := scheduler.run_now("a"), "a slip")
    assert scheduler.wait(key, 0).reason == "a slip"
    scheduler.advance(40)
    scheduler.jump(600)
    for seconds in (180, 420, 720):
        run = scheduler.wait(key_at(seconds), 0)
        assert (run.key, run.outcome, run.count) == (key_at(seconds), "missed", 1)
    with pytest.raises(TimeoutError):
        scheduler.wait(key_at(421), 0)
    assert scheduler.wait(key_at(780)).outcome == "ok"


def test_wait_returns_an_occurrence_that_was_skipped_on_request_or_was_the_last():
    scheduler = fake()
    scheduler.add(MINUTELY, nothing, id="a", max_runs=1)
    scheduler.skip("a")
    assert scheduler.wait(key_at(60)).outcome == "skipped"
    assert scheduler.wait(key_at(120)).outcome == "ok"


def test_wait_refuses_what_it_cannot_do():
    scheduler = fake()
    with pytest.raises(OptionError, match="not a run's key"):
        scheduler.wait("a")
    with pytest.raises(OptionError, match="timeout must be"):
        scheduler.wait(key_at(0), -1)
    scheduler.stop()
    with pytest.raises(SchedulerError, match="has stopped"):
        scheduler.wait(key_at(0))
