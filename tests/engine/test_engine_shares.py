"""How tenants share worker time, and throttles."""

import random
from itertools import pairwise

import pytest
from engine_rig import Rig

from wheelcron._engine.runs import PLAIN
from wheelcron._engine.waiting import waits_of


def test_long_jobs_get_no_more_of_the_pool_than_short_ones():
    rig = Rig(workers=4)
    rig.queue("slow", 100, 10_000)
    rig.queue("quick", 25_000, 10)
    rig.play(100_000)
    spent = rig.time_by_tenant()
    assert spent["slow"] == pytest.approx(spent["quick"], rel=0.1)
    starts = rig.starts("quick")
    assert max(b - a for a, b in pairwise(starts)) <= 10


@pytest.mark.parametrize("workers", [1, 2, 8])
def test_worker_time_follows_the_weights(workers):
    rig, lengths = Rig(workers), random.Random(1)
    for weight in (1, 2, 4):
        rig.plan(f"w{weight}", weight=weight)
        for _ in range(300 * workers):
            rig.queue(f"w{weight}", 1, round(10 * 100 ** lengths.random()))
    rig.play(80_000)
    spent = rig.time_by_tenant()
    for weight in (1, 2, 4):
        assert spent[f"w{weight}"] == pytest.approx(80_000 * workers * weight / 7, rel=0.07)


def test_a_new_weight_applies_to_waiting_runs():
    rig = Rig()
    rig.queue("a", 400, 100)
    rig.queue("b", 400, 100)
    rig.play(10_000)
    rig.defaults(weight=3)
    rig.plan("b", weight=1)
    rig.play(20_000)
    assert rig.time_by_tenant(10_000)["a"] == pytest.approx(15_000, abs=200)


@pytest.mark.parametrize("others", [["busy"], ["busy", "too"]])
def test_an_idle_tenant_saves_no_credit(others):
    rig = Rig()
    rig.queue("idle", 1, 100)
    for tenant in others:
        rig.queue(tenant, 1000, 100)
    rig.play(50_000)
    rig.queue("idle", 100, 100)
    rig.play(6000)
    assert rig.time_by_tenant(50_000)["idle"] == pytest.approx(6000 / (1 + len(others)), abs=200)


def test_time_that_nobody_else_wanted_is_not_held_against_a_tenant():
    rig = Rig()
    rig.queue("a", 1, 3_600_000)
    rig.play(3_600_000)
    rig.queue("a", 50, 100)
    rig.queue("b", 50, 100)
    rig.play(2000)
    assert rig.time_by_tenant(3_600_000) == {"a": 1000, "b": 1000}


def test_a_run_that_only_sat_in_a_batch_costs_nothing():
    rig = Rig()
    rig.queue("a", 50, 100)
    rig.queue("b", 50, 100)
    unstarted = rig.engine.take(PLAIN)
    rig.move_to(60_000)
    rig.engine.give_back(unstarted)
    rig.play(2000)
    assert rig.time_by_tenant() == {"a": 1000, "b": 1000}


def test_a_stream_of_new_tenants_does_not_starve_a_backlog():
    rig = Rig()
    rig.queue("old", 1000, 100)
    rig.queue("first", 1, 100)
    for number in range(300):
        rig.queue(f"new{number}", 1, 100)
        rig.play(100)
    assert {start // 10_000 for start in rig.starts("old")} == {0, 1, 2}


def test_priority_orders_a_tenants_own_runs_and_no_others():
    rig = Rig()
    low, usual, high, later = (rig.queue("a", 1, 100, priority=p)[0] for p in (-1, 0, 100, 100))
    others = rig.queue("b", 4, 100, priority=-100)
    rig.play(1000)
    order = [flight.id for flight in rig.started]
    assert (order[::2], order[1::2]) == ([high, later, usual, low], others)


def test_a_rate_holds_for_every_window_and_keeps_the_order():
    rig = Rig(workers=8)
    rig.plan("a", rate=(3, 1000))
    ids = rig.queue("a", 1)
    rig.play(600)
    ids += rig.queue("a", 6)
    rig.play(0)
    assert (rig.engine.ready.available(PLAIN), rig.describe("a")) == (0, (0, {"rate": 4}))
    rig.play(5000)
    assert rig.starts() == [0, 600, 600, 1000, 1600, 1600, 2000]
    assert [flight.id for flight in rig.started] == ids


def test_a_rate_counts_from_the_real_start():
    rig = Rig()
    rig.plan("a", rate=(1, 1000))
    rig.queue("a", 2)
    run = rig.engine.take(PLAIN)
    rig.play(5000)
    rig.finish(run, 5000)
    rig.play(5000)
    assert rig.starts() == [6000]


def test_a_default_rate_outlives_a_tenants_last_entry_and_then_leaves_nothing():
    rig = Rig()
    rig.defaults(rate=(1, 1000))
    for _ in range(2):
        [id] = rig.queue("a")
        rig.play(1)
        if len(rig.started) == 1 and rig.now == 1:
            rig.engine.edits.remove(id.encode(), rig.engine.now)
    rig.play(3000)
    rig.engine.edits.remove(id.encode(), rig.engine.now)
    assert rig.starts() == [0, 1000]
    assert rig.engine.table.tenants.used == rig.engine.table.lines.used == 0


def test_a_throttles_slots_are_shared_by_time_and_weight():
    rig = Rig(workers=8)
    rig.throttle("db", limit=3)
    rig.plan("heavy", weight=2)
    rig.queue("slow", 100, 1000, throttle="db")
    rig.queue("heavy", 3000, 50, throttle="db")
    for priority in range(10):  # which must not multiply its turns
        rig.queue("quick", 200, 50, throttle="db", priority=priority)
    rig.play(40_000)
    expected = {"slow": 30_000, "quick": 30_000, "heavy": 60_000}
    assert rig.time_by_tenant() == pytest.approx(expected, rel=0.1)


def test_a_throttles_rate_is_shared_by_starts():
    rig = Rig(workers=100)
    rig.throttle("mail", rate=(10, 1000))
    rig.queue("slow", 500, 3000, throttle="mail")
    rig.play(10_000)
    rig.queue("quick", 500, 1, throttle="mail")
    rig.play(10_000)
    assert len(rig.starts()) == 210
    assert len(rig.starts("quick")) == pytest.approx(50, abs=2)


def test_a_throttled_run_blocks_no_other_run_of_its_tenant():
    rig = Rig(workers=4)
    rig.throttle("mail", limit=1)
    first, second = rig.queue("a", 2, 1000, throttle="mail", priority=5)
    [free] = rig.queue("a", 1, 10)
    rig.play(500)
    assert [flight.id for flight in rig.started] == [first, free]
    assert (rig.describe("a"), rig.engine.ready.available(PLAIN)) == ((1, {"throttle": 1}), 0)
    assert [cause for *_, cause in waits_of(rig.engine, second.encode())] == ["throttle"]


@pytest.mark.parametrize("plan", [{}, {"limit": 1}])
def test_a_tenant_that_cannot_use_a_throttle_does_not_keep_it_from_others(plan):
    rig = Rig(workers=2)
    rig.throttle("mail", limit=1)
    rig.plan("a", **plan)
    rig.queue("a", 1, 10, throttle="mail", priority=-1)
    rig.queue("a", 1000, 10)
    rig.queue("b", 100, 10, throttle="mail")
    rig.play(1500)
    assert len(rig.starts("b")) == 100


def test_a_tenant_with_one_slot_still_gets_its_turns_at_a_throttle():
    rig = Rig(workers=8)
    rig.throttle("mail", limit=1)
    rig.plan("free", limit=1)
    rig.queue("big", 1000, 10, throttle="mail")
    rig.queue("free", 1000, 10, throttle="mail")
    rig.play(2000)
    assert rig.time_by_tenant() == pytest.approx({"big": 1000, "free": 1000}, abs=20)
