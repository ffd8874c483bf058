"""What the workers' side can do with a run: record it early, abort it, and isolate its entry."""

import pytest
from engine_model import EPOCH

from wheelcron._engine.engine import Engine
from wheelcron._engine.ledger import CANCELLED, CRASHED, OK, SKIPPED, TIMEOUT, bucket_top, rows
from wheelcron._engine.persistence.journal import read_progress, shard_of
from wheelcron._engine.persistence.loading import Loading
from wheelcron._engine.runs import PLAIN, THREADED
from wheelcron._model.options import entry_options
from wheelcron._model.rows import RunRow, StoredRow
from wheelcron._schedule import pack, unpack

JOB = ("jobs:work", (), b"", False)
SECONDLY = pack("@every 1s", "UTC", None)


def started(engine):
    engine.set_time(EPOCH, 0)
    engine.start()
    return engine


def with_entry(**options):
    engine = started(Engine(unpack))
    engine.edits.put((b"a", b"", SECONDLY, JOB, entry_options(options), b"", EPOCH))
    return engine


def tick(engine):
    engine.set_time(engine.now + 1000, engine.now + 1000 - EPOCH)
    engine.advance(1000)


def ending(engine, outcome):
    return outcome, engine.now * 1000, engine.now * 1000, b""


def records(engine):
    found = map(RunRow._make, rows(engine.ledger.flush()))
    return [(run.outcome, run.attempt, run.text) for run in found]


def test_a_recorded_run_keeps_its_overlap_slot_until_it_is_given_back():
    engine = with_entry()
    tick(engine)
    run = engine.take(PLAIN)
    engine.record(run, *ending(engine, TIMEOUT))
    tick(engine)
    engine.give_back(run)
    assert records(engine) == [
        (TIMEOUT, 1, ""),
        (SKIPPED, 1, "the last occurrence is still running"),
    ]
    assert engine.table.runs.used == 0


def test_a_promised_retry_is_cancelled_by_an_edit_that_comes_before_the_run_is_back():
    engine = with_entry(retries=1)
    tick(engine)
    run = engine.take(PLAIN)
    engine.record(run, *ending(engine, TIMEOUT))
    engine.edits.remove(b"a", engine.now)
    engine.give_back(run)
    assert records(engine) == [(TIMEOUT, 1, ""), (CANCELLED, 2, "its entry was paused or removed")]
    assert engine.table.entries.used == 0


@pytest.mark.parametrize(("retries", "attempts"), [(0, []), (1, [2])])
def test_the_next_owner_neither_repeats_nor_overlaps_an_attempt_that_has_its_record(
    retries, attempts
):
    row = tuple(StoredRow(b"a", b"", SECONDLY, b"", b"", b"{}", 0, EPOCH, EPOCH, EPOCH + 1000))
    work, progress = (JOB, entry_options({"retries": retries}), ""), {}

    def replica(living=()):
        engine = started(Engine(unpack))
        Loading(engine, lambda *_: work).load(shard_of(b"a"), [row], [progress.get(b"a")], living)
        return engine

    def save(engine):
        saving = engine.use_store().saving
        chunk, number = saving.export()
        read_progress(chunk, progress)
        saving.confirm(number)

    first = replica()
    first.use_store().saving.own_id = 7
    tick(first)
    save(first)
    first.record(first.take(PLAIN), *ending(first, TIMEOUT))
    save(first)
    beside = replica(living=[7])  # while the first may live, so may the run's thread
    tick(beside)
    tick(beside)
    assert (beside.take(PLAIN), records(beside)[0][0]) == (0, SKIPPED)
    second = replica()
    save(second)
    found = iter(lambda: second.take(PLAIN), 0)
    assert [second.describe(run).attempt for run in found] == attempts


def test_an_abort_keeps_its_first_reason_and_leaves_none_behind():
    engine = with_entry(overlap="replace")
    tick(engine)
    run = engine.take(PLAIN)
    engine.abort(run, b"a user cancelled it")
    tick(engine)
    assert engine.recall
    assert engine.describe(run).abort_reason == b"a user cancelled it"
    engine.give_back(run)
    assert records(engine) == [(CANCELLED, 1, "a user cancelled it")]
    assert engine.abort_reason(run) == b""


@pytest.mark.parametrize(("isolated", "lane"), [(False, THREADED), (True, PLAIN)])
def test_only_an_isolated_entry_keeps_out_of_the_threads(isolated, lane):
    engine = with_entry(isolated=isolated)
    engine.use_threads()
    tick(engine)
    assert [each for each in (PLAIN, THREADED) if engine.take(each)] == [lane]


@pytest.mark.parametrize(
    ("runs", "length", "outcomes"),
    [(2, 0, [OK, OK]), (1, 3000, [OK, OK, OK]), (2, 0, [OK, CRASHED, OK, OK])],
)
def test_a_quarantine_lasts_for_its_runs_and_its_time_after_the_last_harm(runs, length, outcomes):
    engine = with_entry()
    engine.use_threads()
    tick(engine)
    run = engine.take(THREADED)
    engine.quarantine(run, runs, length)
    engine.finish(run, *ending(engine, CRASHED))
    for outcome in outcomes:
        tick(engine)
        assert not engine.take(THREADED)
        engine.finish(engine.take(PLAIN), *ending(engine, outcome))
    tick(engine)
    assert engine.take(THREADED)


def test_a_buckets_top_is_within_an_eighth_of_its_values():
    assert [bucket_top(value) for value in (0, 15, 16, 1000)] == [0, 15, 17, 1023]
