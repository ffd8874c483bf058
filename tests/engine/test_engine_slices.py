"""No call does more than a slice of work, however large the task."""

import random

import pytest
from engine_model import ANY_ENTRY, EPOCH
from test_engine_parts import move, row

from wheelcron._engine.engine import Engine
from wheelcron._engine.ledger import CANCELLED, MISSED, rows
from wheelcron._engine.listing import entries, ids
from wheelcron._engine.runs import PLAIN
from wheelcron._schedule import unpack

PAIR = ["*/2 * * * * *", "1-59/2 * * * * *"]
TANGLE = [f"@every {ms}ms" for ms in (11, 13, 17, 19, 23)] + ["* * * * * *"]
YEAR = 365 * 86_400


@pytest.fixture
def engine():
    engine = Engine(unpack)
    engine.set_time(EPOCH, 0)
    return engine


def records(engine):
    found = rows(engine.ledger.flush())
    return [(at, outcome, text, count) for _, _, at, *_, outcome, text, count, _ in found]


def test_a_cancelled_year_of_two_interleaved_expressions_is_counted_exactly(engine):
    engine.edits.put(row(b"a", PAIR))
    engine.edits.backfill(b"a", EPOCH - YEAR * 1000, EPOCH)
    engine.edits.remove(b"a", EPOCH)
    while engine.next_wake() is not None:
        engine.advance(2000)
    assert engine.ledger.counts()[CANCELLED] == YEAR


def test_a_long_count_is_on_record_at_once_and_ends_later_with_no_gap(engine):
    engine.edits.put(row(b"a", TANGLE, misfire="skip", grace=0))
    move(engine, 500_000.001)
    engine.start()
    engine.advance(2000)
    [(first, outcome, text, count)] = records(engine)
    assert (first, outcome) == (EPOCH + 11, MISSED)
    assert text.endswith("which are still being counted")
    while engine.next_wake() <= engine.now:
        engine.advance(2000)
    [(second, _, _, rest)] = records(engine)
    timetable = unpack(row(b"a", TANGLE)[2])
    assert timetable.count(EPOCH, second - 1, EPOCH)[0] == count
    assert timetable.count(EPOCH, engine.now, EPOCH)[0] == count + rest


def test_a_stop_does_not_wait_for_a_count_that_would_take_hours(engine):
    engine.edits.put(row(b"a", TANGLE))
    engine.edits.backfill(b"a", EPOCH - 2000 * YEAR * 1000, EPOCH)
    engine.stop()
    engine.cancel_waiting()
    *_, (_, outcome, text, _) = records(engine)
    assert outcome == CANCELLED
    assert text.endswith("up to 2027-01-15T08:00:00+00:00, which were not counted")


def test_starting_and_stopping_go_a_budget_at_a_time(engine):
    dues = random.Random(1).sample(range(EPOCH - 10**6, EPOCH), 5000)
    for due in dues:
        engine.edits.put(row(b"%d" % due, "@yearly"))
        engine.edits.run_now(b"%d" % due, due, 1)
    engine.start()
    counts = [0]
    while engine.next_wake() <= engine.now:
        engine.advance(100)
        counts.append(engine.ready.available(PLAIN))
        assert counts[-1] - counts[-2] <= 100
    assert [engine.describe(engine.take(PLAIN))[0] for _ in range(100)] == sorted(dues)[:100]
    engine.stop()
    assert not engine.take(PLAIN)
    while engine.cancel_waiting(100):
        assert len(records(engine)) <= 100
    assert engine.ledger.counts()[CANCELLED] == 4900


@pytest.mark.parametrize("limit", [1, 7, 1500, 2999])
def test_a_limited_list_sends_the_soonest_and_no_more(engine, limit):
    chance = random.Random(limit)
    for number in range(3000):
        engine.edits.put(row(b"%d" % number, f"@every {chance.randint(1, 5)}s"))
    every = sorted(found for part in entries(engine.table, ANY_ENTRY, None) for found in part)
    some = sorted(found for part in entries(engine.table, ANY_ENTRY, limit) for found in part)
    assert some == every[:limit]


def test_a_part_of_a_list_holds_few_large_arguments(engine):
    for number in range(30):
        engine.edits.put(row(b"%d" % number, args=bytes(1_000_000)))
    sizes = [len(part) for part in entries(engine.table, ANY_ENTRY, None)]
    assert (sum(sizes), max(sizes)) == (30, 2)


def test_a_tenant_too_large_to_walk_is_scanned(engine):
    for number in range(102_000):
        engine.edits.put(row(b"%d" % number, tenant=b"acme" if number % 2 else b"zeta"))
    found = [id for part in ids(engine.table, b"acme") for id in part]
    assert found == [b"%d" % number for number in range(1, 102_000, 2)]
