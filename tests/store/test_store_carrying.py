"""The fold leaves the progress of entries that recur often in the journal, and usage in one row."""

import pytest
from history_rig import BEGAN, append, fold, row
from simulation import SHARDS, name

from wheelcron import StoreError
from wheelcron._store import journal, usage
from wheelcron._store.shards import read_shard

JOB = "builtins:str"
OFTEN, FAILING, SELDOM = name("often"), name("failing"), name("seldom")


@pytest.fixture
def node(world, monkeypatch):
    monkeypatch.setattr(journal, "_FEWEST_CARRIED", 1)
    world.client.add("* * * * * *", JOB, id=OFTEN, tenant="acme")
    world.client.add("* * * * * *", JOB, id=FAILING, args=["fail"])
    world.client.add("2 * * * * *", JOB, id=SELDOM)
    world.boot()
    world.advance(3000)


def seen(world):
    client = world.client
    used = usage.usage_of(world.database, None)
    loaded = [read_shard(world.database, shard, pytest.fail).progress for shard in range(SHARDS)]
    return client.entries(), client.history(), used, loaded


def written(world):
    return {id.decode() for (id,) in world.database.main.query("SELECT id FROM @progress")}


@pytest.mark.usefixtures("node")
def test_readers_see_no_difference(world):
    for _ in range(3):
        before = seen(world)
        world.fold(may_carry=journal.EVERY_SHARD)
        assert seen(world) == before
        assert written(world) == {FAILING, SELDOM}
        assert world.database.live.query("SELECT carried FROM @journal") == [(1,)]
        world.advance(1000)
    before = seen(world)
    world.fold()
    assert seen(world) == before
    assert written(world) == {OFTEN, FAILING, SELDOM}
    assert not world.database.live.query("SELECT 1 FROM @journal")


@pytest.mark.usefixtures("node")
def test_a_fold_that_ends_between_its_commits_counts_nothing_twice(world, monkeypatch):
    before = seen(world)
    with monkeypatch.context() as patch:
        patch.setattr(journal.SliceFold, "trim", lambda *_: None)
        world.fold(may_carry=journal.EVERY_SHARD)
    assert seen(world) == before
    world.advance(3000)
    monkeypatch.setattr(journal, "_FEWEST_BYTES", 1)  # a slice must still take all those rows
    monkeypatch.setattr(journal, "_MOST_BYTES", 1)
    world.fold(may_carry=journal.EVERY_SHARD)
    world.fold()
    assert world.outcomes(OFTEN) == [(second, "ok", 1) for second in range(1, 7)]
    assert world.client.entry(FAILING).failures == 6
    assert world.client.entry(OFTEN).last_run == world.client.history(OFTEN)[0]
    assert world.client.tenant("acme").usage.ok == 6
    assert len(world.starts) == 13


def test_folds_that_end_so_time_after_time_lose_no_progress(world, monkeypatch):
    monkeypatch.setattr(journal, "_FEWEST_CARRIED", 1)
    world.client.add("* * * * * *", JOB, id=OFTEN)
    world.client.add("* * * * * *", JOB, id=FAILING, args=["fail"])
    world.boot()
    with monkeypatch.context() as patch:
        patch.setattr(journal.SliceFold, "trim", lambda *_: None)
        world.advance(2000)
        world.fold(may_carry=journal.EVERY_SHARD)
        world.client.update(FAILING, args=[])
        world.advance(2000)
        world.fold(may_carry=journal.EVERY_SHARD)
    before = seen(world)
    world.fold()
    assert seen(world) == before


@pytest.mark.usefixtures("node")
def test_a_shard_is_read_again_if_a_fold_carries_rows_that_the_read_missed(world, monkeypatch):
    other = world.store.database()
    snapshot, shard = other.main.snapshot, journal.shard_of(OFTEN.encode())

    def go_on_first():
        monkeypatch.setattr(other.main, "snapshot", snapshot)
        world.advance(2000)
        world.fold(may_carry=journal.EVERY_SHARD)
        return snapshot()

    monkeypatch.setattr(other.main, "snapshot", go_on_first)
    assert read_shard(other, shard, pytest.fail) == read_shard(world.database, shard, pytest.fail)


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
@pytest.mark.usefixtures("node")
def test_a_first_file_that_lacks_what_was_carried_is_refused(world):
    world.fold(may_carry=journal.EVERY_SHARD)
    world.store.client()
    marks = world.database.main.query("SELECT shard, seq, settled FROM @folded")
    world.fold()
    world.database.main.upsert("folded", marks)
    with pytest.raises(StoreError, match="is newer than the store"):
        world.store.client()


def test_the_usage_of_many_tenants_is_exact_before_and_after_it_is_settled(store, client):
    database = store.database()
    for _ in range(2):
        append(database, [row(f"e{n}", BEGAN, f"t{n % 600}", n // 600) for n in range(1200)])
        fold(database)
    append(database, [row("e7", BEGAN, "t7")])
    fold(database)
    for rows in (1, 600):
        assert database.main.query("SELECT count(*) FROM @tenant_usage") == [(rows,)]
        used = client.tenant("t7").usage
        assert (used.ok, used.error, used.worker_seconds) == (3, 2, 25e-6)
        assert len(usage.usage_of(database, None)) == 600
        usage.settle_usage(database.main)
