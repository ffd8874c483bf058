"""Brings a replica's shards, and then each edit of them, from the store to the supervisor.

A shard fires from its opening on, while the rest of it loads. The supervisor gets each entry once,
as it was before the first change that is yet to be applied, and before any edit of it.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from time import monotonic

from wheelcron._engine.persistence.journal import unpack_runs
from wheelcron._model.rows import Plain, StoredRow
from wheelcron._model.times import now_ms
from wheelcron._store.drivers.database import Connection, Database, in_chunks
from wheelcron._store.replay import rewind, stand_in, still_to_apply
from wheelcron._store.replica import portions
from wheelcron._store.replica.agenda_writer import AgendaWriter
from wheelcron._store.replica.clock_steps import reopenings
from wheelcron._store.replica.load_order import LoadOrder, shards_at_once
from wheelcron._store.replica.messages import PortionEnd, ToSupervisor
from wheelcron._store.replica.pauses import PauseWriter
from wheelcron._store.replica.plan_follower import PlanFollower
from wheelcron._store.replica.portions import Changes, Portion, edited_ids
from wheelcron._store.replica.postponed import Postponed
from wheelcron._store.rows import ROW, by_id, getter, id_of, since_of

_SLICE = 2000
_FOLLOW_SECONDS = 0.2  # only `_follow` forgets the changes that have been deleted
_ROWS_IN_MESSAGE = 500  # the journal's answers wait behind each
_SHARDS_AT_ONCE = 20
_due_of = getter(StoredRow, "due")


class Loader:
    def __init__(self, supervisor: ToSupervisor) -> None:
        self.wanted: dict[int, int] = {}  # shard: epoch; replaced whole, by another thread
        self.opened: dict[int, int] = {}
        self.folded: tuple[int, dict[int, int]] = 0, {}  # up to this batch, in these epochs
        self.pauses = PauseWriter(supervisor)
        self.agenda = AgendaWriter()
        self._plans = PlanFollower(supervisor)
        self._order = LoadOrder()
        self._openings_at_once = 1
        self._told_folded = 0
        self._follow_by = 0.0
        self._supervisor, self._report = supervisor, supervisor.on_note
        self._sent: dict[int, set[int]] = {}  # changes that are applied, but not yet deleted
        self._postponed: dict[int, Postponed] = {}

    def is_whole(self, shard: int) -> bool:
        return shard in self.opened and shard not in self._order.reached

    def within_reach(self, times: dict[int, int]) -> dict[int, int]:
        """Brings each shard's time back to when the first entry is due that it has yet to load."""
        opened, reached = self.opened, self._order.reached
        return {
            s: min(time, max(reached.get(s, time), 0)) for s, time in times.items() if s in opened
        }

    def step(self, database: Database) -> bool:
        """Says whether more work is likely to be waiting."""
        wanted = self.wanted
        self.opened = {s: epoch for s, epoch in self.opened.items() if wanted.get(s) == epoch}
        self._order.keep(self.opened)
        batch, epochs = self.folded
        if batch > self._told_folded and epochs == self.opened:
            # It goes from this thread, so that every edit sent after it was read after the fold.
            self._supervisor.on_folded(batch)
            self._told_folded = batch
        self.pauses.write(database)
        if missing := [shard for shard in wanted if shard not in self.opened]:
            self._open(database, {shard: wanted[shard] for shard in missing})
        elif self._order.sent:
            self._load_more(database.main)
        elif wanted:
            if self._send_announced(database.main) and monotonic() < self._follow_by:
                return False  # the processor is left to the runs that this may start
            self._follow_by = monotonic() + _FOLLOW_SECONDS
            self._plans.follow(database.main)
        has_more_edits = bool(self.opened) and self._follow(database.main)
        return has_more_edits or bool(missing or self._order.sent)

    def _open(self, database: Database, epochs: dict[int, int]) -> None:
        shards = [*epochs][: self._openings_at_once]
        found = portions.read_openings(database, shards, now_ms(), self._report)
        if not self.opened:
            self._plans.start_afresh()
        self._plans.follow(database.main)
        size = sum(len(portion.ids) for portion in found.values())
        self._openings_at_once = shards_at_once(len(shards), size) if epochs.keys() - shards else 1
        for shard, portion in found.items():
            self._order.open(shard)
            self._sent[shard], self._postponed[shard] = {*portion.applied}, Postponed(self._report)
            self._note_dues(shard, portion.applied, portion.rows)  # their last owner may not have
            self._send(shard, epochs[shard], portion, is_last=False)
            self.opened = self.opened | {shard: epochs[shard]}

    def _load_more(self, main: Connection) -> None:
        began = now_ms()
        if ids := self._order.due_soon(main, began):
            self._bring(main, ids, is_whole=False)
        else:
            shards = self._order.next_shards()
            size = self._bring(main, {shard: set() for shard in shards}, is_whole=True)
            self._order.finish(shards, size, max(now_ms() - began, 0))

    def _bring(self, main: Connection, ids: dict[int, set[bytes]], is_whole: bool) -> int:
        """Sends a portion of each of these shards. Returns how many entries it read."""
        loaded, sent = self._order.sent, self._sent_changes(ids)
        found = portions.read_portions(main, ids, is_whole, loaded, sent, self._report)
        self._plans.follow(main)
        size = sum(len(portion.rows) for portion in found.values())
        for shard, portion in found.items():
            self._send(shard, self.opened[shard], portion, is_whole)
        return size

    def _send(self, shard: int, epoch: int, portion: Portion, is_last: bool) -> None:
        rows, progress, loaded = portion.rows, portion.progress, self._order.sent[shard]
        self._note_dues(shard, portion.changes, rows)
        edits = rewind(portion.changes, rows)
        for table in (rows, progress, portion.failures):
            for id in loaded.intersection(table) if len(table) < len(loaded) else loaded:
                table.pop(id, None)
        edits = still_to_apply(edits, rows, progress, loaded)
        reopen = [*reopenings(portion.ahead, rows, progress, now_ms())]
        held_back = {edit.id for edit in edits} | {change.id for change in reopen}
        held_back.update(portions.returned_ids(portion.returns))
        _prepare(portion, held_back)
        last = [rows.pop(id) for id in held_back if id in rows]
        for chunk in in_chunks(list(rows.values()), _ROWS_IN_MESSAGE):
            self._supervisor.on_load(shard, epoch, chunk, [*map(progress.get, map(id_of, chunk))])
        if portion.departed:
            self._supervisor.on_departed(portion.departed)
        changes, applied = self._postponed[shard].sift(edits, portion.changes)
        end = PortionEnd(
            last,
            [progress.get(id_of(row)) for row in last],
            portion.returns,
            [*map(tuple, reopen), *changes],
            applied,
            [(id, count) for id, count in portion.failures.items() if count > 0],
            is_last,
        )
        self._supervisor.on_loaded(shard, epoch, tuple(end))
        self._sent[shard].update(portion.changes)
        loaded |= portion.ids

    def _follow(self, main: Connection) -> bool:
        """Commits may come out of order, so this goes by what is unseen, not by what is last."""
        sql = f"SELECT shard, seq FROM @changes WHERE shard {main.is_listed}"
        present: dict[int, set[int]] = {shard: set() for shard in self.opened}
        for shard, seq in main.query(sql, main.listed(list(present))):
            present[shard].add(seq)
        for shard, seqs in present.items():
            self._sent[shard] &= seqs
        edited = [shard for shard, seqs in present.items() if len(seqs) > len(self._sent[shard])]
        whole = [shard for shard in edited if shard not in self._order.sent]
        counts = [self._send_edits(main, group) for group in in_chunks(whole, _SHARDS_AT_ONCE)]
        for group in in_chunks([s for s in edited if s in self._order.sent], _SHARDS_AT_ONCE):
            self._bring(main, {shard: set() for shard in group}, is_whole=False)
        return max(counts, default=0) > _SLICE

    def _send_edits(self, main: Connection, shards: Sequence[int]) -> int:
        """For shards that are whole. Returns how many entries the edits were about."""
        with main.snapshot():
            items = portions.read_changes(main, shards, self._sent_changes(shards), self._report)
            ids = {shard: edited_ids(items[shard]) for shard in shards}
            listed = portions.listed_ids(main, (id for some in ids.values() for id in some))
            rows = by_id(
                main.query(f"SELECT {ROW} FROM @entries WHERE id {main.is_listed}", listed)
            )
            departed = [pair for s in shards for pair in portions.departed(main, s, ids[s])]
        self._plans.follow(main)
        self._pass_on(items, rows, departed)
        return sum(map(len, ids.values()))

    def _send_announced(self, main: Connection) -> bool:
        """As `_send_edits`, in one round trip, since an entry that was just added may be due."""
        sent = (seq for shard in self.opened for seq in self._sent[shard])
        found = main.announced_edits([*self.opened], sent)
        if not (found and self._plans.has_sent(found[0].revision)):
            return False
        texts: dict[int, dict[int, bytes]] = {}
        for each in found:
            texts.setdefault(each.shard, {})[each.seq] = each.items
        self._pass_on(
            {shard: portions.items_in(some.items(), self._report) for shard, some in texts.items()},
            {each.id: each.row for each in found if each.row},
            [(each.id, *each.departed) for each in found if each.departed],
        )
        return True

    def _pass_on(
        self,
        items: dict[int, Changes],
        rows: dict[bytes, Plain],
        departed: list[tuple[bytes, int, bytes]],
    ) -> None:
        if departed:
            self._supervisor.on_departed(departed)
        for shard, changes in items.items():
            self._note_dues(shard, changes, rows)
            sifted = self._postponed[shard].sift(rewind(changes, rows), changes)
            self._supervisor.on_edit(shard, self.opened[shard], *sifted)
            self._sent[shard].update(changes)

    def _sent_changes(self, shards: Iterable[int]) -> list[int]:
        return [seq for shard in shards for seq in self._sent[shard]]

    def _note_dues(self, shard: int, changes: Changes, rows: dict[bytes, Plain]) -> None:
        """Takes today's rows."""
        if changes:
            new = (item.id for items in changes.values() for item in items if not item.before)
            self.agenda.note((shard, id.decode(), _due_of(rows[id])) for id in new if id in rows)


def _prepare(portion: Portion, held_back: set[bytes]) -> None:
    """Adds rows for the removed entries that have progress, and drops those that have ended."""
    rows, progress = portion.rows, portion.progress
    for id, (since, due, prev, ended, runs) in progress.items():
        if not since and id not in rows and type(runs) is bytes:
            rows[id] = stand_in(id, runs)
        if runs:  # unpacked here, since the supervisor bounds a turn's work by the bytes read
            with suppress(ValueError, TypeError):  # the supervisor reports it
                progress[id] = since, due, prev, ended, unpack_runs(runs)
        has_ended = ended and id in rows and since == since_of(rows[id])
        if has_ended and id not in held_back and id not in portion.unfolded:
            del rows[id]  # `departed` finds its last occurrence, if an edit comes
