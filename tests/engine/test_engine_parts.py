"""The engine's containers, bounds and slices, at sizes that the state machine does not reach."""

import random

import pytest
from engine_model import ANY_ENTRY, EPOCH

from wheelcron import ScheduleError
from wheelcron._engine import history
from wheelcron._engine.commands import SLICE, Commands
from wheelcron._engine.engine import Engine
from wheelcron._engine.ledger import CANCELLED, ERROR, MISSED, OK, SKIPPED, rows, select
from wheelcron._engine.listing import entries
from wheelcron._engine.runs import PLAIN
from wheelcron._model.history_query import HistoryQuery, page_of_history
from wheelcron._model.options import entry_options
from wheelcron._model.rows import RunRow
from wheelcron._schedule import pack, unpack

JOB = ("jobs:work", (), b"", False)


def row(id, schedule="@every 1s", tenant=b"", args=b"x", **options):
    return id, tenant, pack(schedule, "UTC", None), JOB, entry_options(options), args, EPOCH


def move(engine, seconds):
    engine.set_time(engine.now + int(seconds * 1000), engine.now - EPOCH + int(seconds * 1000))


@pytest.fixture
def engine():
    engine = Engine(unpack)
    engine.set_time(EPOCH, 0)
    engine.start()
    return engine


def test_the_table_agrees_with_a_dict_through_heavy_churn(engine):
    rng, model, table = random.Random(3), {}, engine.table
    for step in range(60_000):
        id = b"entry %d" % rng.randrange(5000)
        if rng.random() < 0.55:
            model[id] = b"tenant %d" % rng.randrange(3000), b"%d" % step * rng.randrange(1, 40)
            engine.edits.put(row(id, f"@every {rng.randrange(1, 900)}s", *model[id]))
        else:
            assert engine.edits.remove(id, EPOCH) == (model.pop(id, None) is not None)
    assert {r[1]: (r[2], r[6]) for part in entries(table, ANY_ENTRY, None) for r in part} == model
    assert all(map(table.has, model))
    tenants = {tenant for tenant, _ in model.values()}
    assert sum(len(table.places(tenant)) for tenant in tenants) == table.count == len(model)
    assert (table.tenants.used, len(table.jobs)) == (len(tenants), 1)
    assert table.entries.end <= 5001


def test_a_damaged_schedule_changes_nothing(engine):
    with pytest.raises(ScheduleError):
        engine.edits.put((b"a", b"", b"damaged", *row(b"a")[3:]))
    assert (engine.table.entries.used, len(engine.table.timetables)) == (0, 0)


def test_an_edit_that_is_first_after_a_suspend_sees_a_misfire(engine):
    engine.edits.put(row(b"a", "@every 10ms"))
    move(engine, 3600)
    engine.edits.remove(b"a", engine.now)
    found = [(record[7], record[9]) for record in rows(engine.ledger.flush())]
    assert found == [(MISSED, 359_999), (CANCELLED, 1)]


@pytest.mark.parametrize(("late", "expected"), [(0.9, [0, 0]), (5, [0, 500])])
def test_only_a_wake_over_a_second_late_is_a_gap(engine, late, expected):
    engine.edits.put(row(b"a", "@every 10ms", overlap="allow"))
    move(engine, 0.01 + late)
    engine.advance(10**6)
    assert engine.ledger.counts()[SKIPPED : MISSED + 1] == expected


def test_a_burst_that_takes_long_to_expire_is_no_gap(engine):
    for number in range(100):
        engine.edits.put(row(b"%d" % number, "@every 1h", misfire="skip", grace=0))
    while engine.now < EPOCH + 3_600_000 - 500:
        move(engine, 0.5)
        engine.advance(10**6)
    fired = []
    while sum(fired) < 100:
        move(engine, 0.5)
        fired.append(engine.advance(10))
    assert max(fired) <= 10
    assert (engine.ready.available(PLAIN), engine.ledger.counts()[MISSED]) == (100, 0)


@pytest.mark.parametrize("overlap", ["skip", "queue", "replace"])
def test_the_wheel_keeps_up_with_more_than_it_can_record_singly(engine, overlap):
    for number in range(20):
        engine.edits.put(row(b"%d" % number, "@every 10ms", overlap=overlap))
    for _ in range(1200):
        move(engine, 0.1)
        engine.advance(100)
    nexts = [entry[0] for entry in engine.table.scan(range(1, 21))]
    assert min(nexts) > engine.now - 2000
    engine.stop()
    engine.cancel_waiting()
    settled = [
        at
        for id, _, first, *_, count, _ in rows(engine.ledger.flush())
        for at in range(first, first + 10 * count, 10)
        if id == "0"
    ]
    assert sorted(settled) == [*range(EPOCH + 10, engine.now + 1, 10)]


def test_a_full_backlog_still_admits_each_entry_s_first_run(engine):
    for number in range(1002):
        engine.edits.put(row(b"%d" % number, "@daily"))
        for nonce in range(1, 1001):
            engine.edits.run_now(b"%d" % number, EPOCH, nonce)
    engine.edits.put(row(b"quiet", "@daily"))
    engine.edits.run_now(b"quiet", EPOCH, 1)
    assert engine.table.runs.used == 1_000_000 + 1003
    assert engine.ledger.counts()[SKIPPED] == 1002 * 999 - 1_000_000
    assert engine.ready.available(PLAIN) == 1003


def test_backfills_past_the_bound_are_cancelled_whole(engine):
    engine.edits.put(row(b"a"))
    for _ in range(2001):
        engine.edits.backfill(b"a", EPOCH - 10_000, EPOCH)
    assert (engine.table.runs.used, engine.ledger.counts()[CANCELLED]) == (2000, 10)


def test_a_run_that_is_given_back_stays_first_in_its_tenant_s_line(engine):
    for id in (b"a", b"b", b"c"):
        engine.edits.put(row(id))
        engine.edits.run_now(id, EPOCH, 1)
    taken = [engine.take(PLAIN), engine.take(PLAIN)]
    for run in reversed(taken):
        engine.give_back(run)
    assert [engine.describe(engine.take(PLAIN))[5][1] for _ in "abc"] == [b"a", b"b", b"c"]


def with_waiting_runs(tenants, limit=0):
    """An engine with a run for each letter, whose tenant it names."""
    engine = Engine(unpack, limit)
    engine.set_time(EPOCH, 0)
    engine.start()
    for number, tenant in enumerate(tenants):
        engine.edits.put(row(b"%d" % number, tenant=tenant.encode()))
        engine.edits.run_now(b"%d" % number, EPOCH, 1)
    return engine


def take(engine, count):
    return [engine.take(PLAIN) for _ in range(count)]


def give_back(engine, batch):
    for run in reversed(batch):
        engine.give_back(run)


def tenants_of(engine, batch):
    return b"".join(engine.describe(run)[5][2] for run in batch).decode()


@pytest.mark.parametrize(
    ("tenants", "limit", "size"), [("abcdef", 0, 4), ("abcd" * 5, 0, 7), ("abcd" * 5, 1, 3)]
)
def test_a_batch_that_is_given_back_costs_no_tenant_its_turn(tenants, limit, size):
    engine = with_waiting_runs(tenants, limit)
    give_back(engine, take(engine, size))
    assert tenants_of(engine, take(engine, 4)) == "abcd"


def test_batches_that_are_given_back_do_not_pass_a_single_run():
    engine = with_waiting_runs("abc" * 10 + "z")
    for batch in [take(engine, 7), take(engine, 7)]:
        give_back(engine, batch)
    assert tenants_of(engine, take(engine, 1)) == "z"


def test_a_tenant_s_edit_goes_in_slices_that_nothing_overtakes(engine):
    replies = []
    commands = Commands(engine, replies.append)
    for number in range(3 * SLICE):
        engine.edits.put(row(b"%d" % number, tenant=b"acme"))
    commands.inbox += [("edit_tenant", "remove", b"acme", EPOCH), ("ask", 7, ("entry", b"0"))]
    left = []
    while commands.inbox:
        commands.work(has_time=lambda: False)
        left.append(engine.table.count)
    assert [*dict.fromkeys(left)] == [*range(3 * SLICE, -1, -1)]
    assert replies == [("reply", 7, None)]


def records(engine, outcomes):
    engine.edits.put(row(b"a"))
    for nonce, outcome in enumerate(outcomes, 1):
        engine.edits.run_now(b"a", EPOCH, nonce)
        engine.finish(engine.take(PLAIN), outcome, 1, 2, b"text")
        yield engine.ledger.flush()


def test_successes_push_no_failure_out_of_the_history(engine, monkeypatch):
    monkeypatch.setattr(history, "_TIER_BYTES", 100_000)
    kept = history.History()
    for chunk in records(engine, [ERROR] * 10 + [CANCELLED] * 5000 + [OK] * 5000):
        kept.add(chunk)
    parts = history.search(kept.chunks(), HistoryQuery(10**6))
    nonces = [record[3] for part in parts for _, record in part]
    assert nonces == sorted(nonces, reverse=True)
    assert (nonces[0], nonces[-10:]) == (10_010, [*range(10, 0, -1)])
    assert len(nonces) + kept.forgotten == 10_010
    assert sum(len(records + places) for _, records, places in kept.chunks()) <= 201_000


def test_a_cursor_holds_while_records_are_handed_down(engine, monkeypatch):
    monkeypatch.setattr(history, "_TIER_BYTES", 60_000)
    kept, chunks = history.History(), records(engine, [ERROR, OK, CANCELLED, OK, OK] * 800)
    for _ in range(800):
        kept.add(next(chunks))
    query, nonces = HistoryQuery(9, outcomes=1 << ERROR), []
    while not nonces or query.before:
        found = [item for part in history.search(kept.chunks(), query) for item in part]
        rows, before = page_of_history(found, query)
        nonces += [row.nonce for row in map(RunRow._make, rows)]
        query = query._replace(before=before)
        for _ in range(170):
            kept.add(next(chunks))
    assert kept.tiers[2]
    assert nonces == [*range(796, 0, -5)]


def test_a_chunk_larger_than_the_history_leaves_its_newest_records(engine, monkeypatch):
    monkeypatch.setattr(history, "_TIER_BYTES", 200_000)
    kept = history.History()
    kept.add(b"".join(records(engine, [CANCELLED] * 30_000)))
    parts = history.search(kept.chunks(), HistoryQuery(10**6))
    nonces = [record[3] for part in parts for _, record in part]
    assert len(nonces) > 3000
    assert nonces == [*range(30_000, kept.forgotten, -1)]


def test_a_cut_record_is_refused(engine):
    (chunk,) = records(engine, [ERROR])
    for size in range(1, len(chunk)):
        for read in (rows, lambda cut: select(cut, -1)):
            with pytest.raises(ValueError, match="damaged"):
                read(chunk[:size])


@pytest.mark.parametrize("spent", [0, 7, 16, 1000, 123_456_789, 2**62])
def test_a_histogram_is_within_an_eighth(engine, spent):
    engine.edits.put(row(b"a"))
    for finished in (spent, 2**63 - 1):
        engine.edits.run_now(b"a", EPOCH, 1)
        engine.finish(engine.take(PLAIN), OK, 0, finished, b"")
    (top, count), last = engine.ledger.duration.filled()
    assert spent <= top <= spent * 1.125
    assert (count, last) == (1, (2**63 - 1, 1))


@pytest.mark.parametrize("others", [1, 2, 3, 15])
def test_a_forecast_gives_way_to_other_reads_but_goes_on(engine, others):
    commands, turns = Commands(engine, print), []

    def endless(name):
        while True:
            turns.append(name)
            yield []

    for number, name in enumerate(["forecast"] + ["search"] * others):
        commands.handlers[name] = endless
        commands.inbox.append(("ask", number, (name, name)))
    commands.work()
    for _ in range(1600):
        commands.read()
    assert 5 <= turns.count("forecast") <= 100
