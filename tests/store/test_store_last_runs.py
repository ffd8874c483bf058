"""An entry's last run, last success and failures in a row, on simulated replicas."""

import json
import random
import sqlite3
from contextlib import closing

import pytest
from simulation import World, name
from stores import SqliteStore, dump, restore
from test_store_format import BEGAN, frozen  # noqa: F401 (a fixture)

from wheelcron import StoreError
from wheelcron._engine.ledger import ERROR, OK
from wheelcron._engine.persistence.journal import shard_of
from wheelcron._store import journal, last_runs

JOB, SECONDLY = "builtins:str", "* * * * * *"
A = name("a")


def play(world, *outcomes, text=b""):
    """A second for each, in which every run ends so."""
    for outcome in outcomes:
        world.advance(1000, finish=False)
        end_runs(world, outcome, text)


def end_runs(world, outcome, text=b""):
    for node in world.nodes:
        for flight in node.pool.flights[:]:
            node.pool.finish(flight, outcome, text)
    world.settle(finish=False)


def standing(client, id=A):
    entry = client.entry(id)
    assert entry in client.entries()
    assert entry in client.entries(limit=50)
    return entry.last_run, entry.last_success, entry.failures


def by_history(client, id=A):
    runs = [r for r in client.history(id, limit=10_000) if r.started_at or r.outcome.is_failure]
    success = next((run.finished_at for run in runs if run.outcome == "ok"), None)
    later = [run for run in runs if not success or run.finished_at > success]
    failures = sum(run.outcome.is_failure and not run.will_retry for run in later)
    return next(iter(runs), None), success, failures


@pytest.mark.parametrize("seed", range(2))
def test_they_agree_with_history_through_folds_restarts_and_edits(world, seed):
    chance, client = random.Random(seed), world.client
    client.add(SECONDLY, JOB, id=A, tenant="acmé", retries=1, backoff=0.1)
    assert standing(client) == (None, None, 0)
    node = world.boot()
    for step in range(25):
        outcome = chance.choice([OK, ERROR, ERROR, ERROR])
        play(world, outcome, text=f'"{step} é"'.encode())
        match chance.randrange(6):
            case 0 | 1:
                world.fold()
            case 2:
                node.stop()
                world.settle(finish=False)
                node = world.boot()
            case 3:
                client.update(A, schedule=chance.choice([SECONDLY, "@every 1s"]), args=[step])
            case 4:
                client.pause(A)
                client.resume(A)
        assert standing(client) == by_history(client)


def test_a_fold_between_two_reads_counts_no_failure_twice(world):
    world.client.add(SECONDLY, JOB, id=A)
    world.boot()
    play(world, ERROR)
    world.fold()
    play(world, ERROR, ERROR)
    news = journal.recent_news(world.database, shard_of(A.encode()))[A.encode()]
    world.fold()
    stored = last_runs.stored_in(world.database.main, shard_of(A.encode()))[A.encode()]
    assert last_runs.latest(stored, news).failures == stored.failures == 3


@pytest.mark.parametrize("folds", [False, True])
@pytest.mark.parametrize("edit", ["added again", "moved"])
def test_they_do_not_pass_to_a_new_entry_or_tenant(world, edit, folds):
    client = world.client
    client.add(SECONDLY, JOB, id=A, tenant="acme")
    world.boot()
    play(world, OK, ERROR, ERROR)
    if folds:
        world.fold()
    if edit == "moved":
        client.update(A, tenant="globex")
        assert standing(client) == (None, None, 0)
    else:
        client.remove(A)
        client.add(SECONDLY, JOB, id=A, tenant="acme")
    world.settle()
    assert standing(client) == (None, None, 0)
    play(world, ERROR)
    assert standing(client)[1:] == (None, 1)
    world.fold()
    assert standing(client)[1:] == (None, 1)


@pytest.mark.parametrize(("outcome", "failures"), [(OK, 0), (ERROR, 2)])
def test_a_run_that_ends_after_a_hand_over_counts(world, outcome, failures):
    world.client.add(SECONDLY, JOB, id=A)
    old = world.boot()
    play(world, ERROR)
    world.advance(1000, finish=False)
    world.boot()
    old.stop()
    world.advance(500, finish=False)
    assert old.pool.flights
    assert not old.replica._epochs
    end_runs(world, outcome)
    assert standing(world.client) == by_history(world.client)
    world.fold(range(128))
    play(world, ERROR)
    world.fold(range(128))  # so the handed-off run is folded after a later one
    world.fold()
    assert standing(world.client) == by_history(world.client)
    assert world.client.entry(A).failures == failures + 1


@pytest.mark.parametrize(("outcome", "more"), [(OK, 3), (ERROR, 1)])
def test_pause_after_counts_a_run_that_ends_after_a_hand_over(world, outcome, more):
    world.client.add(SECONDLY, JOB, id=A, pause_after=3)
    old = world.boot()
    play(world, ERROR)
    world.advance(1000, finish=False)
    world.boot()
    old.stop()
    world.advance(500, finish=False)
    end_runs(world, outcome)
    play(world, *[ERROR] * 5)
    entry = world.client.entry(A)
    assert (entry.paused, entry.failures, len(world.starts)) == (True, 3, 2 + more)


def test_a_dump_brings_them_and_pause_after_goes_on_from_there(world):
    world.client.add(SECONDLY, JOB, id=A, tenant="acme", pause_after=3)
    world.client.add(SECONDLY, JOB, id=name("b"), keep_result=True)
    node = world.boot()
    play(world, OK, ERROR, ERROR, text=b'{"rows":3}')
    node.stop()
    world.settle()
    other = World(world.store.sibling())
    other.began, other.now = world.began, world.now
    other.boot()
    other.settle()
    restore(other.client, lines := [*dump(world.client)])
    assert standing(other.client) == standing(world.client) == by_history(world.client)
    play(other, ERROR)
    entry = other.client.entry(A)
    assert (entry.paused, entry.failures, entry.last_run.paused_entry) == (True, 3, True)
    line = next(fields for fields in map(json.loads, lines) if "last_run" in fields)
    for wrong in ({"failures": -1}, {"last_run": 5}, {"last_run": {}}, {"last_success": "soon"}):
        with pytest.raises(StoreError, match="line 1"):
            restore(other.client, [json.dumps(line | wrong)])


def test_a_store_of_format_1_gets_them_from_its_history(frozen, request):  # noqa: F811
    # Seconds from BEGAN, whether it started, outcome, and whether it was retried.
    past = [(-60, 1, 1, 0), (-50, 1, 0, 0), (-40, 1, 1, 1), (-39, 1, 2, 0), (-30, 0, 3, 0)]
    past.append((-20, 0, 4, 0))
    values = ", ".join(
        f"('interval38', 'acmé', {(at := BEGAN + 1000 * second)}, 0, {started * at * 1000},"
        f" {at * 1000}, 1, {outcome}, '{'why' * bool(outcome)}', 1, {retried})"
        for second, started, outcome, retried in past
    )
    script = f"DELETE FROM @runs WHERE id = 'interval38'; INSERT INTO @runs VALUES {values}"
    if isinstance(frozen, SqliteStore):
        with closing(sqlite3.connect(frozen.path)) as connection:
            connection.executescript(script.replace("@", f"{frozen.namespace}_"))
    else:
        request.getfixturevalue("postgres").sql(script.replace("@", f"{frozen.namespace}."))
    world = World(frozen)
    world.began, world.now = BEGAN, BEGAN + 11_250
    sql = "SELECT id, failures FROM @progress WHERE length(last_run) > 1 ORDER BY id"
    assert world.database.main.query(sql) == [(b"interval38", 2), (b"retrying7", 0)]
    for _ in range(2):
        for entry in world.client.entries():
            assert standing(world.client, entry.id) == by_history(world.client, entry.id)
        world.fold()
