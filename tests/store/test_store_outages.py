"""Outages, and stores that go back in time, on simulated replicas."""

import pytest
from simulation import SHARDS, name

from wheelcron import NewEntry
from wheelcron._model.times import from_ms
from wheelcron._store.history.parts import HISTORY_TABLES

JOB = "builtins:str"
A, B = name("a"), name("b")
EACH_SECOND = "* * * * * *"


def at(world, seconds):
    return from_ms(world.began + round(seconds * 1000))


def started(world):
    return [(flight.at - world.began) / 1000 for flight in world.starts]


def running(world, schedule=None, outage=60, **options):
    """A replica with one run in progress, of the occurrence at 1 s."""
    world.client.add(schedule or at(world, 1), JOB, id=A, **options)
    node = world.boot(outage=outage)
    world.advance(1000, finish=False)
    return node


def finish(node):
    node.pool.finish(node.pool.flights[0])


@pytest.mark.parametrize("delivery", ["at_least_once", "at_most_once"])
@pytest.mark.parametrize("ends", ["during", "after"])
@pytest.mark.parametrize("others", ["none", "evict it", "have its shards"])
def test_an_outage_kills_and_repeats_nothing(world, others, ends, delivery):
    node = running(world, delivery=delivery)
    if others != "none":
        world.boot(outage=0)  # it goes by the owner's outage, not its own
    if others == "have its shards":
        node.standby()
        world.advance(1000, finish=False)
    world.cut_off(node, 30)
    if ends == "during":
        finish(node)
    world.cut_off(node, 29)
    world.advance(2000, finish=False)
    world.advance(70_000, finish=False, step=1000)
    world.advance(1000)
    assert started(world) == [1]
    assert world.outcomes(A) == [(1, "ok", 1)]
    assert world.client.entries() == []


def test_a_successor_fires_other_entries_within_ten_seconds(world):
    world.client.add(at(world, 3), JOB, id=B)
    running(world).crash(seen=False)
    world.boot()
    world.advance(9000)
    assert started(world) == [1, 3]


@pytest.mark.parametrize("outage", [0, 20])
@pytest.mark.parametrize("handed_off", [False, True])
def test_past_its_outage_a_run_is_killed_and_only_then_repeated(world, outage, handed_off):
    node = running(world, outage=outage)
    world.boot(outage=600)
    if handed_off:
        node.standby()
        world.advance(1000, finish=False)
    world.cut_off(node, outage + 10)
    first, again = world.starts
    assert 4000 <= first.ended - first.started - outage * 1000 <= 7000
    assert first.ended < again.started
    world.advance(2000)
    assert world.outcomes(A) == [(1, "ok", 1)]


def test_the_wait_outlasts_the_successor(world):
    running(world).crash(seen=False)
    for _ in range(3):
        successor = world.boot()
        world.advance(10_000, step=500)
        successor.crash()
    world.boot()
    world.advance(30_000, step=1000)
    assert started(world) == [1]
    world.advance(40_000, step=1000)
    assert world.outcomes(A) == [(1, "ok", 1)]


def test_the_wait_ends_when_the_owner_is_seen_to_be_gone(world):
    node = running(world)
    world.boot()
    node.crash(seen=False)
    world.advance(20_000, step=500)
    assert started(world) == [1]
    world.ended_processes.add(node.process)
    world.advance(500)
    assert started(world) == [1, 1]


def test_runs_that_could_not_have_started_do_not_wait(world):
    world.client.add(at(world, 1), JOB, id=A, args=["fail"], retries=1, backoff=5)
    node = world.boot()
    world.advance(1000)
    node.crash(seen=False)
    world.boot()
    world.advance(9000)
    assert [flight.attempt for flight in world.starts] == [1, 2]


@pytest.mark.parametrize("delivery", ["at_least_once", "at_most_once"])
def test_a_replica_that_is_back_lets_go_of_the_runs_that_it_never_started(world, delivery):
    ids = [name(f"{n}-") for n in range(6)]
    world.client.add_many(NewEntry(at(world, 1), JOB, id=id, delivery=delivery) for id in ids)
    node = world.boot(workers=1)
    world.advance(1000, finish=False)
    world.boot(workers=9)
    world.cut_off(node, 10)
    node.standby()
    world.advance(2000, finish=False)
    assert sorted(flight.id for flight in world.starts) == sorted(ids)
    world.advance(1000)
    assert [run.outcome for run in world.client.history()] == ["ok"] * 6


def test_a_failure_in_an_outage_keeps_its_attempt_and_its_backoff(world):
    node = running(world, args=["fail"], retries=1, backoff=30)
    world.boot()
    world.cut_off(node, 10)
    finish(node)
    world.advance(31_000, step=1000)
    assert [(f.attempt, f.started - world.began) for f in world.starts] == [(1, 1000), (2, 41_000)]
    assert world.outcomes(A) == [(1, "error", 1), (1, "ok", 1)]


def test_a_run_keeps_its_overlap_slot_through_two_evictions(world):
    node = running(world, EACH_SECOND)
    world.boot()
    for _ in range(2):
        world.cut_off(node, 50)
        world.advance(2000, finish=False)
    assert started(world) == [1]
    world.advance(2000)
    outcomes = world.outcomes(A)
    assert (outcomes[0], outcomes[-1]) == ((1, "ok", 1), (107, "ok", 1))
    assert sum(count for *_, count in outcomes) == 107


def test_a_stop_in_an_outage_waits_to_store_its_results(world):
    node = running(world)
    world.cut_off(node, 7)
    node.stop()
    finish(node)
    world.cut_off(node, 30)
    world.advance(1000)
    assert node not in world.nodes
    assert world.outcomes(A) == [(1, "ok", 1)]


def test_a_reload_kills_and_repeats_nothing(world):
    node = running(world)
    before = dict(node.replica._epochs)
    node.engine.use_store().must_reload = True
    world.advance(1000, finish=False)
    assert len(node.replica._epochs.items() - before.items()) == SHARDS
    world.advance(1000)
    assert (started(world), world.outcomes(A)) == ([1], [(1, "ok", 1)])


def backup(world):
    """Returns what puts the store back as it is now."""
    main, live = world.database.main, world.database.live
    tables = [(main, table) for table in ("entries", "changes", "progress", "folded")]
    tables += [(main, table) for table in ("history_parts", "history_staged", *HISTORY_TABLES)]
    tables += [(live, table) for table in ("replicas", "shards", "journal", "returns")]
    for db, table in tables:
        db.execute(f"CREATE TABLE @old_{table} AS SELECT * FROM @{table}")

    def restore():
        overriding = "OVERRIDING SYSTEM VALUE" if main is live else ""
        for db, table in tables:
            db.execute(f"DELETE FROM @{table}")
            db.execute(f"INSERT INTO @{table} {overriding} SELECT * FROM @old_{table}")

    return restore


def went_back(world):
    return sum("gone back in time" in note for note in world.notes)


@pytest.mark.parametrize("joined", ["before", "after"])
def test_after_a_restore_replicas_fire_what_the_store_lists(world, joined):
    world.client.add(EACH_SECOND, JOB, id=A)
    if joined == "after":
        restore = backup(world)
    world.boot(), world.boot()
    world.advance(1500)
    if joined == "before":
        restore = backup(world)
    world.client.remove(A)
    world.client.add(EACH_SECOND, JOB, id=B)
    world.advance(2000)
    restore()
    world.advance(1000)
    world.starts.clear()
    world.advance(2000)
    assert [flight.id for flight in world.starts] == [A, A]
    assert went_back(world) == 2


def test_an_edit_that_was_read_just_before_it_was_lost_is_noticed(world):
    node = world.boot()
    world.advance(1000)
    restore = backup(world)
    world.client.add(EACH_SECOND, JOB, id=A)
    node.load()  # and the replica writes nothing, so none of its own commits is lost
    restore()
    world.advance(3000)
    assert (started(world), went_back(world)) == ([], 1)


@pytest.mark.parametrize("schedule", [None, EACH_SECOND])
@pytest.mark.parametrize("known", [False, True])
def test_a_running_run_outlives_a_restore_and_is_not_repeated(world, known, schedule):
    world.client.add(schedule or at(world, 1), JOB, id=A)
    world.boot()
    world.advance(1000 if known else 500, finish=False)
    restore = backup(world)
    world.advance(2000, finish=False)
    restore()
    world.advance(2000, finish=False)
    assert (started(world), went_back(world)) == ([1], 1)
    world.advance(250)
    assert world.outcomes(A)[0] == (1, "ok", 1)
    assert started(world).count(1) == 1


@pytest.mark.parametrize(("offset", "words"), [(7200, "s ahead of"), (-30, "s behind")])
def test_a_replica_with_a_wrong_clock_holds_no_shards_on_postgresql(world, offset, words):
    node = world.boot()
    world.advance(1000)
    world.clock_error = offset
    world.advance(2000)
    health = node.replica.health()["store"]
    world.clock_error = 0
    if world.store.url.startswith("sqlite"):  # whose clock is the replica's own
        assert health == {"up": True, "shards": SHARDS, "loading": 0}
        return
    assert (health["up"], health["shards"]) == (False, 0)
    assert words in health["why"]
    assert world.notes == [health["why"]]
    world.advance(2000)
    assert node.replica.health()["store"] == {"up": True, "shards": SHARDS, "loading": 0}
