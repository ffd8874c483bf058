"""Suspension, `pause_after`, what runs wait for, and allowances."""

from datetime import UTC, datetime

import pytest
from engine_model import EPOCH
from engine_rig import Rig

from wheelcron._engine.claims import ClaimQueue
from wheelcron._engine.ledger import CANCELLED, ERROR, MISSED, OK
from wheelcron._engine.lookahead import due_by_second
from wheelcron._engine.runs import PERMIT, PLAIN
from wheelcron._engine.waiting import waits_of
from wheelcron._model.rows import PAUSED_ENTRY, EntryRow

SECONDLY = "* * * * * *"


def fates(rig):
    return [(run.at - EPOCH, run.outcome, run.occurrences) for run in rig.records()]


def test_suspended_time_has_no_occurrences_and_costs_no_wakes():
    rig = Rig()
    rig.add("e", "a", SECONDLY, misfire="all")
    rig.play(1500)
    rig.spans("a", (1500, None))
    rig.play(60_000)
    assert rig.engine.next_wake() is None
    rig.spans("a", (1500, 61_500))
    rig.play(1000)
    assert fates(rig) == [(1000, OK, 1), (62_000, OK, 1)]


def test_late_word_of_a_suspensions_end_loses_no_occurrence():
    rig = Rig()
    rig.add("e", "a", SECONDLY)
    rig.spans("a", (0, None))
    rig.play(5200)
    rig.spans("a", (0, 4900))
    rig.play(0)
    assert fates(rig) == [(5000, OK, 1)]


def test_downtime_on_both_sides_of_a_suspension_misfires():
    rig = Rig()
    rig.add("e", "a", SECONDLY, misfire="skip", grace=0.1)
    rig.spans("a", (2500, 7500))
    rig.move_to(10_500)
    assert fates(rig) == [(1000, MISSED, 2), (8000, MISSED, 3)]


def test_a_suspension_cancels_waiting_runs_in_slices_and_lets_the_running_one_end():
    rig = Rig()
    rig.queue("a", 50, 1000)
    rig.queue("a", 50, 1000, throttle="mail")
    rig.play(0)
    rig.spans("a", (0, None))
    assert rig.engine.ready.available(PLAIN) == 0
    rig.engine.advance(10)
    assert 0 < len(first := rig.records()) <= 10
    rig.queue("a")
    rig.play(5000)
    assert [run.outcome for run in first + rig.records()] == [CANCELLED] * 100 + [OK]


def test_a_one_shot_in_a_suspension_leaves_a_record():
    rig = Rig()
    rig.add("e", "a", datetime.fromtimestamp(EPOCH / 1000 + 1, UTC))
    rig.spans("a", (0, 2000))
    rig.play(3000)
    assert (fates(rig), rig.engine.table.count) == ([(1000, CANCELLED, 1)], 0)


def test_an_entry_that_leaves_a_suspended_tenant_fires_from_then_on():
    rig = Rig()
    rig.add("e", "a", SECONDLY)
    rig.spans("a", (0, None))
    rig.play(5500)
    rig.add("e", "b", SECONDLY)
    rig.play(1000)
    assert fates(rig) == [(6000, OK, 1)]


def test_a_permitted_run_does_not_start_once_its_tenant_is_suspended():
    rig = Rig()
    claims = ClaimQueue(rig.engine)
    rig.add("e", "a", SECONDLY, singleton=True)
    rig.move_to(1000)
    [(run, *_)] = claims.take(1)
    claims.grant(run)
    rig.spans("a", (1000, None))
    rig.play(10)
    assert fates(rig) == [(1000, CANCELLED, 1)]


def test_pause_after_counts_occurrences_in_a_row_that_failed_for_good():
    rig = Rig()
    rig.add("e", "a", SECONDLY, pause_after=2, retries=1, backoff=0.1)
    rig.play(1500, ERROR)
    rig.play(1000, OK)
    rig.play(9000, ERROR)
    assert [run.will_retry for run in rig.records()] == [1, 0, 0, 1, 0, 1, PAUSED_ENTRY]
    assert EntryRow._make(rig.engine.table.get(b"e")).paused
    rig.engine.edits.resume(b"e", rig.engine.now)
    rig.play(9000, ERROR)
    assert [run.will_retry for run in rig.records()] == [1, 0, 1, PAUSED_ENTRY]


def test_runs_outside_the_queue_say_what_they_wait_for_and_follow_their_entry():
    rig = Rig()
    options = {"retries": 1, "backoff": 60, "overlap": "queue"}
    rig.add("e", "a", SECONDLY, **options)
    rig.play(3500, ERROR)
    assert rig.describe("a") == (0, {"retry": 1, "overlap": 2})
    causes = [cause for *_, cause in waits_of(rig.engine, b"e")]
    assert causes == ["retry", "overlap", "overlap"]
    rig.plan("a", weight=2)
    rig.add("e", "b", SECONDLY, **options)
    assert (rig.describe("a"), rig.describe("b")) == ((0, {}), (0, {"retry": 1, "overlap": 2}))
    rig.play(70_000)
    assert rig.describe("b") == (0, {})


def test_the_pool_prepares_only_for_runs_that_can_start_together():
    rig = Rig()
    rig.plan("limited", limit=2)
    rig.throttle("mail", rate=(3, 1000))
    rig.spans("suspended", (0, None))
    for number in range(10):
        rig.add(f"l{number}", "limited", SECONDLY)
        rig.add(f"s{number}", "suspended", SECONDLY)
        rig.add(f"t{number}", str(number), SECONDLY, throttle="mail")
    assert sum(due_by_second(rig.engine, EPOCH + 1000, 0).values()) == 5


@pytest.mark.parametrize("key", [(False, b"a"), (True, b"mail")])
def test_a_leased_gate_lets_through_only_its_allowance(key):
    rig = Rig(workers=8)
    gates = rig.engine.gates
    gates.use_leases(False)
    (rig.throttle if key[0] else rig.plan)(key[1].decode(), limit=5, rate=(9, 1000))
    rig.queue("a", 3, 100, throttle="mail")
    rig.play(10)
    assert (rig.starts(), gates.take_wanting(9), gates.take_wanting(9)) == ([], [key], [])
    gates.allow(key, 2, 3)
    rig.play(0)
    assert gates.state(key) == (5, 9, 1000, 1, 2, 2)
    rig.play(500)
    assert (rig.starts(), gates.take_idle(9)) == ([10, 10, 110], [key])
    gates.allow(key, 0, 0)
    assert gates.state(key) == (5, 9, 1000, 0, 0, 3)


def test_with_redis_only_singletons_need_an_allowance():
    rig = Rig()
    claims = ClaimQueue(rig.engine)
    rig.engine.gates.use_leases(True)
    rig.plan("a", limit=2)
    rig.add("single", "a", SECONDLY, singleton=True)
    rig.add("local", "a", SECONDLY)
    rig.play(1000)
    assert ([flight.id for flight in rig.started], claims.take(1)) == (["local"], [])
    rig.engine.gates.allow((False, b"a"), 1, 0)
    assert rig.engine.ready.available(PERMIT) == 1
