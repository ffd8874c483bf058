"""What an overloaded replica writes to its store, counted in bytes and records."""

from datetime import timedelta
from random import Random
from types import SimpleNamespace

import pytest
from simulation import name

from wheelcron._engine.engine import Engine
from wheelcron._engine.ledger import OK, SKIPPED, rows
from wheelcron._engine.persistence.journal import SHARDS, read_progress, shard_of
from wheelcron._engine.persistence.loading import Loading
from wheelcron._engine.runs import PLAIN
from wheelcron._model.rows import StoredRow
from wheelcron._runtime.supervisor import batches
from wheelcron._schedule import pack, unpack
from wheelcron._store import journal
from wheelcron._store.caller import reading
from wheelcron._store.replica.compactor import Compactor
from wheelcron._store.replica.terms import Surroundings
from wheelcron._store.rows import work_of

BEGAN = 1_900_000_800_000
SECONDLY = pack("* * * * * *", "UTC", None)


def row_of(id, overlap="skip", schedule=SECONDLY, due=BEGAN + 1000):
    options = f'{{"overlap":"{overlap}"}}'.encode()
    row = StoredRow(
        id=id.encode(), tenant=b"", schedule=schedule, job=b"builtins:str", options=options,
        arguments=b"{}", paused=0, since=BEGAN, anchor=BEGAN, due=due,
    )  # fmt: skip
    return tuple(row)


class Rig:
    """An engine whose store confirms each batch at once."""

    def __init__(self, entries, progress=None, now=BEGAN):
        self.engine = Engine(unpack)
        self.persistence, self.loading = self.engine.use_store(), Loading(self.engine, work_of)
        self.now, self.written, self.progress, self.records = now, 0, {}, []
        self.engine.set_time(now, now - BEGAN)
        self.engine.start()
        for row in entries:
            state = progress and progress[row[0]]
            assert not self.loading.load(shard_of(row[0]), [row], [state])

    def settle(self):
        while True:
            self.engine.advance(2000)
            progress, number = self.persistence.saving.export()
            records = self.engine.ledger.flush()
            self.written += len(progress) + len(records)
            self.records += rows(records)
            read_progress(progress, self.progress)
            self.persistence.saving.confirm(number)
            if (wake := self.engine.next_wake()) is None or wake > self.now:
                return

    def work(self, most):
        """Returns (id, scheduled time) of each run."""
        done = []
        while len(done) < most and (run := self.engine.take(PLAIN)):
            at, *_, (_, id, *_) = self.engine.describe(run)
            done.append((id, at))
            self.engine.finish(run, OK, self.now * 1000, self.now * 1000, b"")
            self.settle()
        return done

    def run_for(self, seconds, runs_a_second):
        """Returns the bytes that were written."""
        before = self.written
        for _ in range(seconds):
            self.now += 1000
            self.engine.set_time(self.now, self.now - BEGAN)
            self.settle()
            self.work(runs_a_second)
        return self.written - before

    def counted(self, outcome):
        return sum(count for *_, kind, _, count, _ in self.records if kind == outcome)


@pytest.mark.parametrize("overlap", ["allow", "queue"])
def test_a_growing_backlog_costs_the_same_bytes_each_second(overlap):
    rig = Rig([row_of(f"e{n}", overlap) for n in range(100)])
    early = rig.run_for(10, 5)
    rig.run_for(200, 5)
    assert rig.run_for(10, 5) < 1.1 * early < 10 * 100 * 200


@pytest.mark.parametrize(("overlap", "size"), [("skip", 1200), ("allow", 3), ("queue", 3)])
def test_skips_under_overload_are_recorded_in_bulk_and_none_is_lost(overlap, size):
    rig = Rig([row_of(f"e{n}", overlap) for n in range(size)])
    rig.run_for(1100, 0)
    before = len(rig.records)
    rig.run_for(100, 0)
    assert len(rig.records) - before <= 2 * size
    rig.work(10**6)
    assert rig.counted(OK) + rig.counted(SKIPPED) == 1200 * size
    if overlap == "skip":
        assert rig.counted(OK) >= size
        assert rig.counted(OK) < 2 * size
    rig.run_for(1, 0)
    assert sorted(rig.work(10**6)) == sorted((f"e{n}".encode(), rig.now) for n in range(size))


def test_an_uneven_backlog_reaches_the_next_owner_whole():
    random = Random(1)
    times = sorted(random.sample(range(BEGAN + 1000, BEGAN + 60_000), 40))
    schedule = pack([timedelta(milliseconds=700), timedelta(seconds=11)], "UTC", None)
    entries = [row_of("uneven", "allow", schedule, BEGAN + 700)]
    first = Rig(entries)
    first.run_for(30, 0)
    for nonce, at in enumerate(times, 1):
        first.engine.edits.run_now(b"uneven", at, nonce)
    first.run_for(30, 0)
    second = Rig(entries, dict(first.progress), first.now)
    second.settle()
    expected = first.work(1000)
    assert len(expected) == 60_000 // 700 + 5 + 40
    assert second.work(1000) == expected


def test_a_pace_holds_back_what_recurs_and_lets_a_burst_through():
    daily = pack(timedelta(days=1), "UTC", None)
    burst = [row_of(f"daily{n}", schedule=daily, due=BEGAN + 9000) for n in range(300)]
    rig = Rig([row_of(f"e{n}", "allow") for n in range(200)] + burst)
    rig.run_for(1, 1000)
    rig.persistence.pacing.set_pace(50)
    rig.run_for(7, 1000)
    assert 200 + 7 * 50 <= rig.counted(OK) <= 200 + 9 * 50
    rig.run_for(1, 0)
    assert sum(id.startswith(b"daily") for id, _ in rig.work(1000)) == 300
    rig.persistence.pacing.set_pace(0)
    rig.run_for(6, 10**6)
    assert rig.counted(OK) == 300 + 15 * 200


def test_a_backfill_keeps_to_the_pace():
    entry = row_of("e", due=BEGAN + 10**6)
    rig = Rig([entry])
    rig.persistence.pacing.set_pace(10)
    rig.loading.request(entry, True, BEGAN - 500_000, BEGAN)
    rig.run_for(5, 1000)
    assert 5 <= rig.counted(OK) <= 62
    rig.persistence.pacing.set_pace(0)
    rig.run_for(1, 1000)
    assert rig.counted(OK) == 500


def test_nothing_fires_while_too_much_is_unconfirmed(monkeypatch):
    monkeypatch.setattr(batches, "_MOST_UNCONFIRMED_BYTES", 100)
    rig = Rig([row_of("e", "allow")])
    sent = batches.Batches(rig.persistence, print)
    sent.seal(bytes(101), 0, {}, 0)
    assert rig.run_for(5, 10) == 0
    sent.confirm(0)
    rig.run_for(1, 10)
    assert rig.counted(OK) == 6


def test_a_fold_that_is_outrun_sets_a_pace_and_lifts_it(monkeypatch):
    clock, paces = SimpleNamespace(now=0), []

    def fold(_database, shards, _on_damage, _may_carry):
        for _ in shards:
            clock.now += 0.5
            yield 10_000

    monkeypatch.setattr(journal, "fold", fold)
    supervisor = SimpleNamespace(on_note=print, on_pace=paces.append)
    compactor = Compactor(supervisor, None, None, Surroundings(None, steady=lambda: clock.now))
    compactor._fold(None, [1, 2, 3])
    assert not paces
    compactor._fold(None, [*range(10)])
    assert paces == [10_000]
    for _ in range(30):
        compactor._fold(None, [1])
    assert paces[-1] == 0
    assert paces[:-1] == sorted(paces[:-1])


def test_shards_are_dropped_in_slices_and_nothing_of_them_starts_meanwhile():
    entries = [row_of(f"e{n}") for n in range(20_000)]
    rig = Rig(entries)
    rig.run_for(1, 0)
    kept = {id for id, *_ in entries if shard_of(id) == 0}
    rig.persistence.saving.hand_over(range(1, SHARDS), 7)
    rig.persistence.saving.drop()
    assert rig.engine.table.count > len(kept)
    assert not rig.work(1)
    rig.progress.clear()
    rig.settle()
    assert rig.engine.table.count == len(kept)
    assert {id for id, _ in rig.work(10**6)} == kept == rig.progress.keys()


def test_a_shard_that_comes_back_during_a_drop_is_loaded_afresh():
    entries = [row_of(f"e{n}") for n in range(20_000)]
    rig = Rig(entries)
    rig.run_for(1, 0)
    rig.persistence.saving.hand_over(range(SHARDS), 0)
    rig.persistence.saving.drop()
    id, *_ = last = entries[-1]
    rig.loading.load(shard_of(id), [last], [rig.progress[id]])
    rig.settle()
    assert rig.work(10) == [(id, BEGAN + 1000)]


def test_a_limited_read_decodes_few_entries_however_long_the_journal(world, monkeypatch):
    ids = [name(f"e{n}:") for n in range(30)]
    for id in ids[:-1]:
        world.client.add("* * * * * *", "builtins:str", id=id)
    world.client.add(timedelta(milliseconds=3500), "builtins:str", id=ids[-1])
    world.boot()
    world.advance(3000, step=1000)
    decoded, decode = [], reading.entry_row
    monkeypatch.setattr(reading, "entry_row", lambda *given: decoded.append(1) or decode(*given))
    monkeypatch.setattr(reading, "_SPARE_ENTRIES", 0)
    monkeypatch.setattr(journal, "_PAGE_ROWS", 3)
    assert [entry.id for entry in world.client.entries(limit=2)] == [ids[-1], min(ids[:-1])]
    assert len(decoded) == 3  # one more shows whether a page follows
    assert len(world.client.history(limit=1000)) == 3 * 29
