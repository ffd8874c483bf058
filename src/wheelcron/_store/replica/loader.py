"""Brings a replica's shards, and then each edit of them, from the store to the supervisor."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from wheelcron._engine.persistence.journal import unpack_runs
from wheelcron._model.rows import Change, Plain, StoredRow
from wheelcron._model.times import now_ms
from wheelcron._schedule import unpack
from wheelcron._store.changes import ChangeItem, read_items
from wheelcron._store.drivers.database import Connection, Database, in_chunks
from wheelcron._store.replay import Replay, read_return, rewind, stand_in, still_to_apply
from wheelcron._store.replica.clock_steps import reopenings
from wheelcron._store.replica.messages import LastLoad, ToSupervisor
from wheelcron._store.replica.pauses import PauseWriter
from wheelcron._store.replica.plan_follower import PlanFollower
from wheelcron._store.rows import ROW, by_id, getter, id_of, read_options, since_of
from wheelcron._store.shards import read_last_runs, read_shard

_SLICE = 2000
_SHARDS_AT_ONCE = 20
_timing_of = getter(StoredRow, "schedule", "options")


class Postponed:
    """A shard's edits that this replica cannot understand. They stay in `changes` for one that can.

    An entry's edits wait, in order, until one leaves it understood or removed.
    """

    def __init__(self, report: Callable[[str], None]) -> None:
        self._report = report
        self._edits: dict[bytes, list[Replay]] = {}
        self._left: dict[int, set[bytes]] = {}  # change: the ids whose edits in it are waiting

    def sift(self, edits: list[Replay], seqs: Iterable[int]) -> tuple[list[Plain], list[Any]]:
        """The Changes to make now, and what the journal must note as applied with them."""
        if causes := _not_understood({edit.id: edit.row for edit in edits}):
            (id, cause), *rest = causes.items()
            others = f", as are {len(rest):,} more" if rest else ""
            self._report(f"entry {id!r} is left for a replica that can read it{others}: {cause}")
        changes = [tuple(Change(id, "set_aside", (id, cause))) for id, cause in causes.items()]
        touched = dict.fromkeys(seqs)
        for edit in edits:
            if edit.id in causes:
                self._edits.setdefault(edit.id, []).append(edit)
                self._left.setdefault(edit.seq, set()).add(edit.id)
                continue
            for earlier in self._edits.pop(edit.id, ()):
                self._left[earlier.seq].discard(edit.id)
                touched[earlier.seq] = None
                changes.append(_change_of(earlier))
            changes.append(_change_of(edit))
        return changes, [self._note_of(seq) for seq in touched]

    def _note_of(self, seq: int) -> int | Sequence[object]:
        if left := self._left.get(seq):
            return seq, sorted(id.decode() for id in left)
        self._left.pop(seq, None)
        return seq


_change_of = getter(Replay, *Change._fields)


def _not_understood(rows: dict[bytes, Plain | None]) -> dict[bytes, str]:
    causes, known = {}, set()
    for id, row in rows.items():
        if row and _timing_of(row) not in known:
            schedule, options = _timing_of(row)
            try:
                read_options(options), unpack(schedule)
                known.add((schedule, options))
            except (ValueError, TypeError) as error:
                causes[id] = str(error)
    return causes


class Loader:
    def __init__(self, supervisor: ToSupervisor) -> None:
        self.wanted: dict[int, int] = {}  # shard: epoch; replaced whole, by another thread
        self.loaded: dict[int, int] = {}
        self.folded: tuple[int, dict[int, int]] = 0, {}  # up to this batch, in these epochs
        self.pauses = PauseWriter(supervisor)
        self._plans = PlanFollower(supervisor)
        self._told_folded = 0
        self._supervisor = supervisor
        self._sent: dict[int, set[int]] = {}  # changes that are applied, but not yet deleted
        self._postponed: dict[int, Postponed] = {}

    def step(self, database: Database) -> bool:
        """Says whether more work is likely to be waiting."""
        wanted = self.wanted
        self.loaded = {s: epoch for s, epoch in self.loaded.items() if wanted.get(s) == epoch}
        batch, epochs = self.folded
        if batch > self._told_folded and epochs == self.loaded:
            # It goes from this thread, so that every edit sent after it was read after the fold.
            self._supervisor.on_folded(batch)
            self._told_folded = batch
        self.pauses.write(database)
        missing = next((shard for shard in wanted if shard not in self.loaded), None)
        if missing is not None:
            self._load(database, missing, wanted[missing])
        elif wanted:
            self._plans.follow(database.main)
        return (bool(self.loaded) and self._follow(database.main)) or missing is not None

    def _load(self, database: Database, shard: int, epoch: int) -> None:
        stored = read_shard(database, shard, self._supervisor.on_note)
        counts = read_last_runs(database, shard, failing=True)
        failures = [(id, last.failures) for id, last in counts.items() if last.failures > 0]
        if not self.loaded:
            self._plans.start_afresh()
        self._plans.follow(database.main)
        rows, progress, items = by_id(stored.rows), stored.progress, self._items(stored.changes)
        edits = still_to_apply(rewind(items, rows), rows, progress)
        reopen = [*reopenings(database, shard, rows, progress, now_ms())]
        held_back = {edit.id for edit in edits} | {change.id for change in reopen}
        held_back.update(_returned_ids(stored.returns))
        for id, (since, due, prev, ended, runs) in progress.items():
            if not since and id not in rows and type(runs) is bytes:
                rows[id] = stand_in(id, runs)
            if runs:  # unpacked here, since the supervisor bounds a turn's work by the bytes read
                with suppress(ValueError, TypeError):  # the supervisor reports it
                    progress[id] = since, due, prev, ended, unpack_runs(runs)
            has_ended = ended and id in rows and since == since_of(rows[id])
            if has_ended and id not in held_back and id not in stored.unfolded:
                del rows[id]  # `_departed` finds its last occurrence, if an edit comes
        last = [rows.pop(id) for id in held_back if id in rows]
        for chunk in in_chunks(list(rows.values()), _SLICE):
            self._supervisor.on_load(shard, epoch, chunk, [*map(progress.get, map(id_of, chunk))])
        self._postponed[shard] = Postponed(self._supervisor.on_note)
        changes, applied = self._postponed[shard].sift(edits, items)
        states = [progress.get(id_of(row)) for row in last]
        rest = LastLoad(
            last, states, stored.returns, [*map(tuple, reopen), *changes], applied, failures
        )
        self._supervisor.on_loaded(shard, epoch, tuple(rest))
        self._sent[shard] = stored.applied.union(items)
        self.loaded = {**self.loaded, shard: epoch}

    def _follow(self, main: Connection) -> bool:
        """Commits may come out of order, so this goes by what is unseen, not by what is last."""
        sql = f"SELECT shard, seq FROM @changes WHERE shard {main.is_listed}"
        present: dict[int, set[int]] = {shard: set() for shard in self.loaded}
        for shard, seq in main.query(sql, main.listed(list(present))):
            present[shard].add(seq)
        for shard, seqs in present.items():
            self._sent[shard] &= seqs
        shards = [shard for shard, seqs in present.items() if len(seqs) > len(self._sent[shard])]
        counts = [self._send_edits(main, group) for group in in_chunks(shards, _SHARDS_AT_ONCE)]
        return max(counts, default=0) > _SLICE

    def _send_edits(self, main: Connection, shards: Sequence[int]) -> int:
        """Returns how many entries they were about."""
        with main.snapshot():
            pending = main.query(
                f"SELECT shard, seq, items FROM @changes WHERE shard {main.is_listed}"
                f" AND NOT seq {main.is_listed} ORDER BY seq",
                main.listed(shards),
                main.listed([seq for shard in shards for seq in self._sent[shard]]),
            )
            items = {
                s: self._items((n, text) for of, n, text in pending if of == s) for s in shards
            }
            names = {s: {i.id.decode() for some in items[s].values() for i in some} for s in shards}
            sql = f"SELECT {ROW} FROM @entries WHERE id {main.is_listed}"
            rows = by_id(main.query(sql, main.listed([name for s in shards for name in names[s]])))
            departed = [pair for shard in shards for pair in _departed(main, shard, names[shard])]
        self._plans.follow(main)
        if departed:
            self._supervisor.on_departed(departed)
        for shard, changes in items.items():
            sifted = self._postponed[shard].sift(rewind(changes, rows), changes)
            self._supervisor.on_edit(shard, self.loaded[shard], *sifted)
            self._sent[shard].update(changes)
        return sum(map(len, names.values()))

    def _items(self, changes: Iterable[tuple[int, bytes]]) -> dict[int, list[ChangeItem]]:
        items = {}
        for seq, text in changes:
            try:
                items[seq] = read_items(text)
            except (ValueError, TypeError, AttributeError) as error:
                items[seq] = []
                self._supervisor.on_note(f"change {seq} in the store cannot be read: {error}")
        return items


def _returned_ids(returns: list[tuple[int, bytes]]) -> Iterator[bytes]:
    for _, text in returns:
        with suppress(ValueError, TypeError, AttributeError):  # the supervisor reports it
            yield read_return(text).run.id


def _departed(main: Connection, shard: int, names: set[str]) -> list[tuple[bytes, int, bytes]]:
    """The last occurrence and `runs` of each of these entries that has ended, or was removed."""
    sql = f"SELECT id, prev, runs FROM @progress WHERE shard = ? AND id {main.is_listed}"
    found = main.query(f"{sql} AND ended + 0 <> 0", shard, main.listed(list(names)))
    return [
        (id, prev, runs) for id, prev, runs in found if (type(prev), type(runs)) == (int, bytes)
    ]
