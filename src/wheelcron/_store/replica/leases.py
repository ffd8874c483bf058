"""A replica's lease, the shards that it holds under it, and its fenced writes to the journal.

A replica owns a shard from when it takes it until it releases it, or another evicts the replica.
Each write starts by updating the replica's own row. That fails once it has been evicted, and also
if the row lacks the last write, which shows that the database has gone back in time.
A release notes until when the shard was fired, so that its next owner can tell it from downtime.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any, NamedTuple

from wheelcron._engine.persistence.journal import SHARDS, shard_of, split
from wheelcron._engine.persistence.orphans import ANY_KIND, results
from wheelcron._model.rows import Plain, ReturnedRun, UnfinishedRun
from wheelcron._store.drivers.database import Connection, Database, JournalAppend
from wheelcron._store.replica.messages import JournalBatch
from wheelcron._store.replica.peers import FREE_SHARDS, Watch, evict, exclude_others, read_peers
from wheelcron._store.replica.terms import Terms
from wheelcron._store.rows import getter
from wheelcron._store.schema import ACTIVE, GONE, LEASED, ORPHAN_SHARD, STANDING_BY


class LostLeaseError(Exception):
    """Its shards are no longer this replica's own, or not as it knows them."""


class View(NamedTuple):
    living: list[int]  # those that may have runs in progress
    share: int  # how many shards this replica should hold
    others_active: bool
    mine: dict[int, int]  # shard: until when its last owner fired it; 0 if that one died
    free: list[int]
    returns: list[tuple[int, int, bytes]]  # seq, shard, run
    aborts: list[Plain]  # of every replica


class Lease:
    def __init__(self, id: int, terms: Terms) -> None:
        self.id = id
        self.went_back = False  # the database has lost commits that this replica had seen
        self._terms = terms
        self._beats = count(1)
        self._beat = 0  # of the last write that is known to be committed

    def renew(self, db: Connection, active: bool, status: str, aborts: list[Plain]) -> None:
        texts = [(id.decode(), *run, reason.decode()) for id, *run, reason in aborts]
        with self._fenced(db, exclusive=False):
            db.execute(
                f"UPDATE @replicas SET state = ?, renewed = {db.now}, status = ?, aborts = ?"
                " WHERE id = ?",
                ACTIVE if active else STANDING_BY,
                status,
                json.dumps(texts),
                self.id,
            )

    def look(self, db: Connection, watch: Watch) -> View:
        """Evicts the replicas that have expired. Returns are read last, so none trails a death."""
        peers = read_peers(db)
        if not any(p.id == self.id and p.state in LEASED and p.beat >= self._beat for p in peers):
            raise LostLeaseError
        peers = watch.review(db, peers, self.id)
        active = [peer.id for peer in peers if peer.state == ACTIVE]
        shards = db.query(
            f"SELECT shard, owner, fired_until FROM @shards WHERE shard < {SHARDS} ORDER BY shard"
        )
        share = len(shards[active.index(self.id) :: len(active)]) if self.id in active else 0
        return View(
            [peer.id for peer in peers],
            share,
            any(id != self.id for id in active),
            {shard: fired_until for shard, owner, fired_until in shards if owner == self.id},
            [shard for shard, owner, _ in shards if not owner],
            db.query("SELECT seq, shard, run FROM @returns ORDER BY seq"),
            [
                (id.encode(), *run, reason.encode())
                for peer in peers
                for id, *run, reason in json.loads(peer.aborts)
            ],
        )

    def take(self, db: Connection, shards: Sequence[int]) -> None:
        with self._fenced(db, exclusive=True):
            sql = f"UPDATE @shards SET owner = ? WHERE owner = 0 AND shard {db.is_listed}"
            db.execute(sql, self.id, db.listed(shards))

    def append(
        self, database: Database, batches: list[JournalBatch], held: set[int], retry: bool
    ) -> bool:
        """Writes batches in one commit. With `retry`, the last commit may have gone through.

        True if that took one round trip to a server.
        """
        db = database.live
        if retry:
            with self._fenced(db, exclusive=False):  # waits for that commit, if it is under way
                [(done,)] = db.query("SELECT batch FROM @replicas WHERE id = ?", self.id)
            written = [batch for batch in batches if batch.number <= done]
            held = held.difference(*(batch.released for batch in written))
            if not (batches := batches[len(written) :]):
                return False
        rows = _journal_rows(batches, held)
        received = [seq for batch in batches for seq in batch.received]
        released = {shard: until for batch in batches for shard, until in batch.released.items()}
        exclusive = bool(released) or any(shard == ORPHAN_SHARD for shard, *_ in rows)
        returned = [run for batch in batches for run in batch.returned]
        # One that was applied in part comes as [seq, ids].
        changes = [(s, seq) for batch in batches for s, seq in batch.applied if type(seq) is int]
        if self._beat and not (exclusive or returned or received):
            beat = next(self._beats)
            usual = JournalAppend(self.id, beat, self._beat, batches[-1].number, changes, rows)
            if db.append_at_once(usual):
                self._beat = beat
                return True
        with self._fenced(db, exclusive, batches[-1].number):
            if _are_lost(database.main, changes):
                self.went_back = True
                raise LostLeaseError
            db.insert("journal", rows)
            _insert_returns(db, returned)
            if received:
                db.execute(f"DELETE FROM @returns WHERE seq {db.is_listed}", db.listed(received))
            self._release(db, released)
        return False

    def succeed(
        self,
        db: Connection,
        lost: "Lease",
        batches: list[JournalBatch],
        runs: list[Plain],
        expired: bool,
    ) -> bool:
        """Takes a lost lease's place, and stores what became of the runs that started under it.

        False if that is too late, because others may have repeated them.
        """
        sql = f"SELECT state, beat, batch FROM @replicas WHERE id = ? {db.for_update}"
        with self._fenced(db, exclusive=True):
            if db.query("SELECT 1 FROM @replicas WHERE id = ? AND batch > 0", self.id):
                return True  # the last try was committed, and its answer lost
            # A row is missing if it is from the time that the database lost, or was long gone.
            [(state, beat, done)] = db.query(sql, lost.id) or [(GONE if expired else None, 0, 0)]
            lost.went_back |= beat < lost._beat and (beat > 0 or not expired)
            if state == GONE:
                evict(db, self.id, GONE)
                return False
            unwritten = [batch for batch in batches if batch.number > done]
            # Only runs that started are recorded here; next owners record those that never ran.
            records, ended = results(b"".join(batch.records for batch in unwritten))
            returns = _late_returns(runs, ended, 0 if lost.went_back else lost.id, self.id)
            db.insert("journal", [(ORPHAN_SHARD, b"", records, "")] if records else [])
            _insert_returns(db, [*(run for batch in unwritten for run in batch.returned), *returns])
            evict(db, lost.id, GONE)
            last = batches[-1].number if batches else 1
            db.execute("UPDATE @replicas SET batch = ? WHERE id = ?", last, self.id)
        return True

    def leave(self, db: Connection, released: dict[int, int]) -> None:
        """In one commit, so that no next owner finds runs that a living replica may have."""
        with db.writing():
            exclude_others(db)
            self._release(db, released)
            evict(db, self.id, GONE)

    def _release(self, db: Connection, fired_until: dict[int, int]) -> None:
        for until in set(fired_until.values()):
            shards = [shard for shard in fired_until if fired_until[shard] == until]
            db.execute(f"{FREE_SHARDS} AND shard {db.is_listed}", until, self.id, db.listed(shards))

    @contextmanager
    def _fenced(self, db: Connection, exclusive: bool, batch: int | None = None) -> Iterator[None]:
        beat = next(self._beats)
        with db.writing():
            if exclusive:
                exclude_others(db)
            if not self._beat:
                self._join(db)
            sql = (
                "UPDATE @replicas SET beat = ?, batch = coalesce(?, batch)"
                f" WHERE id = ? AND state IN {LEASED} AND beat >= ?"
            )
            if not db.execute(sql, beat, batch, self.id, self._beat):
                raise LostLeaseError
            yield
        self._beat = beat

    def _join(self, db: Connection) -> None:
        db.execute(
            "INSERT INTO @replicas"
            " (id, state, beat, renewed, batch, status, lease, outage, process, party)"
            f" VALUES (?, {STANDING_BY}, 0, {db.now}, 0, '{{}}', ?, ?, ?, ?)"
            " ON CONFLICT DO NOTHING",
            self.id,
            round(self._terms.lease * 1000),
            round(self._terms.outage * 1000),
            self._terms.process,
            self._terms.party,
        )


def _are_lost(main: Connection, changes: list[tuple[int, int]]) -> bool:
    """A change stays until a batch says that it was applied, unless the database has gone back."""
    if not changes:
        return False
    sql = f"SELECT shard, seq FROM @changes WHERE seq {main.is_listed}"
    found = main.query(sql, main.listed([seq for _, seq in changes]))
    return not set(changes).issubset(found)


def _late_returns(runs: list[Plain], ended: list[Plain], holder: int, heir: int) -> list[Plain]:
    """Each is a ReturnedRun, followed by the `holder` and `heir` of a Return in replay.py."""
    returns = [
        (*run, None, holder, heir if running else 0)  # it has no outcome yet
        for *run, running in map(UnfinishedRun._make, runs)
    ]
    returns += ((*ReturnedRun(id, ANY_KIND, at, nonce, 0, 0), holder, 0) for id, at, nonce in ended)
    # An engine that has forgotten these occurrences must pass them in order.
    return sorted(returns, key=getter(ReturnedRun, "at"))


def _insert_returns(db: Connection, runs: Sequence[Plain]) -> None:
    db.insert("returns", [(shard_of(id), json.dumps([id.decode(), *rest])) for id, *rest in runs])


def _journal_rows(batches: list[JournalBatch], held: set[int]) -> list[Plain]:
    parts = split([batch.progress for batch in batches], [batch.records for batch in batches])
    applied: dict[int, list[Any]] = {}
    for batch in batches:
        for shard, note in batch.applied:
            applied.setdefault(shard, []).append(note)
    notes = {shard: json.dumps(notes) for shard, notes in applied.items()}
    rows = [
        (shard, *parts.get(shard, (b"", b"")), notes.get(shard, ""))
        for shard in held.intersection(parts.keys() | notes.keys())
    ]
    if orphans := b"".join(records for shard, (_, records) in parts.items() if shard not in held):
        rows.append((ORPHAN_SHARD, b"", orphans, ""))
    return rows
