"""The policy that shares limits and rates. The model checks every start against the setting."""

from itertools import pairwise

import pytest
from allotment_model import LEASE, OUTAGE, Fleet
from hypothesis import given
from hypothesis import strategies as st

from wheelcron._engine.allotments.shares import Rival, fair_share

ACME, MAIL = (False, b"acme"), (True, b"mail\xc3\xa9")


def fleet_with(size=3, **setting):
    fleet = Fleet(1, size)
    fleet.set(ACME, **setting)
    fleet.advance(1000)
    return fleet


@given(st.integers(0, 30), st.lists(st.integers(0, 12), min_size=1, max_size=6))
def test_shares_add_up_and_differ_by_one_among_those_who_want_more(total, wants):
    shares = [
        fair_share(total, want, [Rival(0, w, i < me) for i, w in enumerate(wants) if i != me])
        for me, want in enumerate(wants)
    ]
    assert sum(shares) == min(total, sum(wants))
    for share, want in zip(shares, wants, strict=True):
        assert share == want or max(shares) - 1 <= share < want


@pytest.mark.parametrize("seed", range(12))
def test_nothing_is_exceeded_through_faults_and_all_work_is_done(seed):
    fleet = Fleet(seed, 3, slowness=0.4)
    chance, snapshot = fleet.chance, fleet.snapshot()
    rates = {ACME: (0, 0), MAIL: (chance.choice([1, 7, 40]), 200)}
    fleet.set(MAIL, chance.choice([0, 2]), rates[MAIL])
    for _ in range(60):
        node, key = chance.choice(fleet.nodes), chance.choice([ACME, MAIL])
        for busy in chance.sample(fleet.nodes, 2):
            keys = chance.choice([(ACME,), (ACME,), (MAIL,), (ACME, MAIL)])
            busy.add(keys, [chance.choice([5, 20, 400]) for _ in range(chance.randint(1, 3))])
        match chance.randrange(14):
            case 0:
                fleet.nodes.remove(node)
                fleet.boot()
                fleet.advance(100)
                snapshot = fleet.snapshot()  # the starts that a dead replica posted must be kept
            case 1:
                node.frozen_until = fleet.now + chance.choice([300, 1500, 2500])
            case 2:
                node.cut_until = fleet.now + chance.choice([300, 1500, 2500])
            case 3 if not node.leaving:
                node.leaving = True
                fleet.boot()
            case 4 | 5:
                fleet.set(key, chance.choice([0, 1, 2, 5]), rates[key])
            case 6:
                fleet.fail_over(snapshot)
                snapshot = fleet.snapshot()
        fleet.advance(chance.choice([20, 100, 300]))
    for _ in range(120):
        if not any(runs for node in fleet.nodes for runs in node.gates.waiting.values()):
            break
        fleet.advance(1000)
    else:
        pytest.fail("some runs never started")
    fleet.advance(6000)
    assert {party for party, _ in fleet.sheets} == {node.party for node in fleet.nodes}
    assert {text for (_, number), (_, text) in fleet.sheets.items() if number} == {b"[]"}


def test_one_slot_goes_round_and_is_seldom_idle():
    fleet = fleet_with(limit=1)
    for node in fleet.nodes:
        node.add((ACME,), [20] * 1000)
    fleet.advance(6000)
    started = [node.started for node in fleet.nodes]
    assert sum(started) > 0.85 * 6000 / 20
    assert min(started) > 0.7 * max(started)


@pytest.mark.parametrize("busy", [1, 3])
def test_a_rate_is_used_wherever_the_work_is(busy):
    fleet = fleet_with(rate=(100, 1000))
    for node in fleet.nodes[:busy]:
        node.add((ACME,), [5] * 1000)
    fleet.advance(5000)
    assert len(fleet.starts[ACME]) >= 0.95 * 500
    assert min(node.started for node in fleet.nodes[:busy]) >= 0.7 * 500 / busy


@pytest.mark.parametrize("size", [1, 3])
def test_steady_work_within_the_setting_costs_no_posting(size):
    fleet = fleet_with(size, limit=30, rate=(1000, 1000))
    for tick in range(400):
        if tick == 200:
            before = sum(node.postings for node in fleet.nodes)
        for node in fleet.nodes:
            node.add((ACME,), [5])
        fleet.advance(20)
    assert sum(node.started for node in fleet.nodes) == 400 * size
    assert sum(node.postings for node in fleet.nodes) - before <= 2 * size


def test_a_new_limit_waits_for_a_replica_that_has_not_heard_of_it():
    fleet = fleet_with(2)
    deaf, other = fleet.nodes
    deaf.add((ACME,), [700] * 3)
    fleet.advance(10)
    deaf.cut_until = fleet.now + 400
    fleet.set(ACME, limit=2)
    fleet.advance(50)
    other.add((ACME,), [10])
    fleet.advance(600)
    assert not other.started
    fleet.advance(200)
    assert other.started


def test_a_dead_replica_keeps_its_slots_for_its_outage_and_its_starts_for_a_window():
    fleet = fleet_with(2, limit=1)
    fleet.set(MAIL, rate=(3, 5000))
    fleet.advance(500)
    dead, other = fleet.nodes
    dead.add((ACME,), [10_000])
    dead.add((MAIL,), [5] * 3)
    fleet.advance(100)
    fleet.nodes.remove(dead)
    other.add((ACME,), [5])
    other.add((MAIL,), [5])
    for wait, started in ((LEASE + OUTAGE - 50, 0), (900, 1), (LEASE + 2000, 1), (400, 2)):
        fleet.advance(wait)
        assert other.started == started


def test_a_replica_that_leaves_gives_back_all_but_its_starts():
    fleet = fleet_with(2, limit=5, rate=(10, 3000))
    leaver, other = fleet.nodes
    leaver.add((ACME,), [5] * 4)
    fleet.advance(100)
    leaver.leaving = True
    other.add((ACME,), [5] * 10)
    fleet.advance(300)
    assert (fleet.nodes, other.started) == ([other], 6)


def test_runs_that_need_two_gates_are_not_kept_apart():
    fleet = fleet_with(limit=1)
    fleet.set(MAIL, limit=1, rate=(1000, 1000))
    fleet.advance(500)
    for node in fleet.nodes:
        node.add((MAIL,), [20])
        fleet.advance(30)
    for node in reversed(fleet.nodes):
        node.add((ACME, MAIL), [20] * 1000)
        fleet.advance(30)
    fleet.advance(15_000)
    assert min(node.started for node in fleet.nodes) > 100
    assert max(b - a for a, b in pairwise(fleet.starts[MAIL])) < 1500


def test_thousands_of_gates_share_a_posting():
    fleet = Fleet(1, 1)
    [node] = fleet.nodes
    keys = [(False, b"%d" % number) for number in range(3000)]
    node.gates.state = lambda key: (2, 0, 0, 1, 0, 0)
    node.gates.wanting = dict(zip(keys, keys, strict=True))
    fleet.advance(200)
    assert node.gates.allowed == dict.fromkeys(keys, (2, 0))
    assert node.postings < 10


def test_a_replica_that_is_short_of_workers_leaves_its_share_to_others():
    fleet = fleet_with(2, limit=20)
    small, large = fleet.nodes
    small.workers = 2
    for node in fleet.nodes:
        node.add((ACME,), [50] * 1000)
    fleet.advance(1000)
    assert (len(small.gates.running), len(large.gates.running)) == (2, 17)
