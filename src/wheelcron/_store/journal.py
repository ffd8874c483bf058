"""The journal: reading what has yet to be folded, and folding it into progress, history and usage.

A row holds what one shard's engine did in one commit: entries' progress, runs' records, and the
numbers of the changes that were applied. A change that was applied but for some entries' items is
[its number, their ids]. `folded` has the last row of each shard that is folded.

Writing a row of `progress` costs far more than filing a run. So if a shard has many entries that
run every few seconds, the fold may leave their progress and last successes in its last row, which
is then `carried`. `settled` is the last row of which the journal need keep nothing.
"""

import json
from bisect import bisect
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, groupby
from operator import attrgetter
from typing import Any, NamedTuple

from wheelcron._engine.persistence.journal import read_progress, shard_of
from wheelcron._model.rows import NEVER, Plain
from wheelcron._store import agenda
from wheelcron._store.changes import items_of
from wheelcron._store.drivers.database import Connection, Database
from wheelcron._store.history.blocks import check_records
from wheelcron._store.history.filing import Filing
from wheelcron._store.last_runs import add_late_runs, add_news, with_last_runs
from wheelcron._store.recurring import Sightings
from wheelcron._store.schema import ORPHAN_SHARD
from wheelcron._store.usage import fold_usage, metered

EVERY_SHARD = range(ORPHAN_SHARD + 1)
_FOLD_ROWS = 3000  # in a slice, which holds up the journal's writer
# A slice grows from the first size towards the second, as far as it writes few rows of `progress`.
_FEWEST_BYTES, _MOST_BYTES, _PROGRESS_ROWS = 2_000_000, 32_000_000, 10_000
_FEWEST_CARRIED = 32  # entries of a shard
_PAGE_ROWS = 256  # so that a reader never holds the journal whole


class JournalRow(NamedTuple):
    shard: int
    seq: int
    progress: bytes
    records: bytes | None
    applied: bytes


class Digest:
    """Journal rows of one shard, added up. `on_damage` hears of any that cannot be read."""

    def __init__(self, rows: Iterable[JournalRow], on_damage: Callable[[str], None]) -> None:
        self.progress: dict[bytes, Plain] = {}
        self.applied: dict[int, set[str]] = {}  # change: the ids whose items are left
        for row in rows:
            try:
                read_progress(row.progress, self.progress)
                for note in json.loads(row.applied or "[]"):
                    change, left = note if type(note) is list else (note, ())
                    self.applied[int(change)] = set(left)
            except (ValueError, TypeError) as error:
                on_damage(_unreadable(row, error))


def _unreadable(row: JournalRow, error: Exception) -> str:
    return f"row {row.seq} of the store's journal cannot be read: {error}"


def chunks(
    database: Database, column: str, where: str, holding: bytes | None = None
) -> Iterator[bytes]:
    """A column of the journal. Read it before the tables, so that a fold in between loses none."""
    for (chunk,) in read(database, column, f"{where} AND length({column}) > 0", holding=holding):
        yield chunk


def read(
    database: Database, columns: str, where: str, back: bool = False, holding: bytes | None = None
) -> Iterator[list[Any]]:
    """As `chunks`, for several columns. It skips the rows whose records lack the name `holding`."""
    seq, beyond, order = (NEVER, "<", "DESC") if back else (0, ">", "ASC")
    names = [holding] if holding else []
    if holding:
        where += f" AND {database.live.contains.format('records')}"
    sql = (
        f"SELECT seq, {columns} FROM @journal WHERE {where} AND seq {beyond} ?"
        f" ORDER BY seq {order} LIMIT {_PAGE_ROWS}"
    )
    while True:
        page = database.live.query(sql, *names, seq)
        for seq, *values in page:  # noqa: B007 (the next page starts from the last)
            yield values
        if len(page) < _PAGE_ROWS:
            return


def recent_news(database: Database, shard: int) -> dict[bytes, Plain]:
    """What the journal says of the last runs of a shard's entries."""
    news: dict[bytes, Plain] = {}
    where = f"shard IN ({shard}, {ORPHAN_SHARD})"
    for progress, records in read(database, "progress, records", where):
        add_news(news, progress, records)
    return {id: each for id, each in news.items() if shard_of(id) == shard}


class FoldMark(NamedTuple):
    """How far a shard is folded."""

    seq: int
    settled: int


def fold(
    database: Database,
    shards: Sequence[int],
    on_damage: Callable[[str], None],
    may_carry: Container[int] = (),
) -> Iterator[int]:
    """Folds these shards' rows, a slice to a commit. Anyone may, at any time.

    After each slice, it yields about how many occurrences that was.
    """
    size = _FEWEST_BYTES
    while shards:
        taken, last_seq, rest = _next_slice(database.live, shards, may_carry, size)
        if taken:
            marks = _marks(database.main, taken)
            found = _rows(database.live, taken, max(last_seq, marks[taken[-1]].seq))
            folding = SliceFold(found, marks, may_carry, on_damage)
            if not folding.write(database.main):
                continue
            folding.trim(database.live)
            yield max(folding.filing.runs, len(folding.kept))
            fitting = size * _PROGRESS_ROWS // (len(folding.kept) + 1)
            size = min(max(fitting, size // 4, _FEWEST_BYTES), _MOST_BYTES)
        shards = rest


def _next_slice(
    live: Connection, shards: Sequence[int], may_carry: Container[int], most: int
) -> tuple[list[int], int, list[int]]:
    """The first few shards that have rows, the last seq of the last, and those that have more."""
    found = live.query(
        "SELECT shard, seq, length(progress) + length(records), carried FROM @journal"
        f" WHERE shard {live.is_listed} ORDER BY shard, seq LIMIT {_FOLD_ROWS}",
        live.listed(list(shards)),
    )
    rows = [(s, seq, size) for s, seq, size, carried in found if not (carried and s in may_carry)]
    if not rows:
        return [], 0, []
    count = min(bisect([*accumulate(size for _, _, size in rows)], most) + 1, len(rows))
    last, last_seq, _ = rows[count - 1]
    is_all = count == len(rows) and len(found) < _FOLD_ROWS
    taken = sorted({shard for shard, _, _ in rows[:count]})
    return taken, last_seq, [] if is_all else [shard for shard in shards if shard >= last]


def _marks(main: Connection, shards: Sequence[int], lock: str = "") -> dict[int, FoldMark]:
    sql = f"SELECT shard, seq, settled FROM @folded WHERE shard {main.is_listed} ORDER BY shard"
    found = main.query(f"{sql} {lock}", main.listed(shards))
    return {shard: FoldMark(seq, settled) for shard, seq, settled in found}


def _rows(live: Connection, shards: list[int], last_seq: int) -> list[JournalRow]:
    rows = live.query(
        f"SELECT shard, seq, progress, records, applied FROM @journal WHERE shard {live.is_listed}"
        " AND (shard < ? OR seq <= ?) ORDER BY shard, seq",
        live.listed(shards),
        shards[-1],
        last_seq,
    )
    return [*map(JournalRow._make, rows)]


class SliceFold:
    """Works out what some rows come to, and then stores that. `marks` were read before them."""

    def __init__(
        self,
        found: list[JournalRow],
        marks: dict[int, FoldMark],
        may_carry: Container[int],
        on_damage: Callable[[str], None],
    ) -> None:
        self.kept: list[Plain] = []  # rows of `progress`
        self._found, self._marks, self._on_damage = found, marks, on_damage
        self._gone: dict[int, list[str]] = {}
        self._applied: dict[int, set[str]] = {}
        self._news: dict[bytes, Plain] = {}
        self._late: dict[bytes, Plain] = {}
        self._carried: dict[int, tuple[bytes, bytes]] = {}  # by seq
        self._new_marks: list[Plain] = []
        self._records: list[bytes] = []
        for shard, rows in groupby(found, attrgetter("shard")):
            if unsettled := [row for row in rows if row.seq > marks[shard].settled]:
                self._add_shard(shard, unsettled, shard in may_carry)
        self.filing, self._used = Filing(self._records, on_damage), metered(self._records)

    def write(self, main: Connection) -> bool:
        """False if another has folded some of these rows meanwhile."""
        shards, applied = [*self._marks], self._applied
        coming = agenda.rows_of((shard, id, due) for shard, id, _, due, _, _, _ in self.kept)
        with main.writing():
            if _marks(main, shards, main.for_update) != self._marks:
                return False
            main.upsert("progress", with_last_runs(main, self.kept, self._news))
            main.insert("agenda", coming)
            for shard, ids in self._gone.items():
                sql = f"DELETE FROM @progress WHERE shard = ? AND id {main.is_listed}"
                main.execute(sql, shard, main.listed(ids))
            add_late_runs(main, self._news)
            add_late_runs(main, self._late)
            _delete(main, "changes", shards, [seq for seq, left in applied.items() if not left])
            _trim_changes(main, {seq: left for seq, left in applied.items() if left})
            main.upsert("folded", self._new_marks)
            # These come last, since other replicas' folds wait for their rows.
            self.filing.write(main)
            fold_usage(main, self._used, len(self.kept))
        return True

    def trim(self, live: Connection) -> None:
        sql = "UPDATE @journal SET progress = ?, records = ?, applied = '', carried = 1"
        with live.writing():
            gone = [row.seq for row in self._found if row.seq not in self._carried]
            _delete(live, "journal", [*self._marks], gone)
            for seq, (progress, records) in self._carried.items():
                live.execute(f"{sql} WHERE seq = ?", progress, records, seq)

    def _add_shard(self, shard: int, rows: list[JournalRow], may_carry: bool) -> None:
        mark = self._marks[shard]
        old = [row for row in rows if row.seq <= mark.seq]
        fresh = [self._checked(row) for row in rows[len(old) :]]
        self._records += filter(None, (row.records for row in fresh))
        last, settled = max(rows[-1].seq, mark.seq), None
        rows = [*_as_carried(old), *fresh]
        with suppress(ValueError, TypeError):  # the Digest reports it
            seen = Sightings([(row.progress, row.records or b"") for row in rows])
            if seen.recurring >= _FEWEST_CARRIED:
                carried = seen.carried()
                rows = [
                    JournalRow(shard, row.seq, progress, records, row.applied)
                    for row, (progress, records) in zip(rows, seen.rest(), strict=True)
                    if progress or records or row.applied
                ]
                if may_carry and fresh:
                    self._carried[last], settled = carried, mark.settled
                else:
                    rows.append(JournalRow(shard, last, *carried, b""))
        self._new_marks.append((shard, last, last if settled is None else settled))
        self._add_rows(shard, rows)

    def _checked(self, row: JournalRow) -> JournalRow:
        try:
            check_records(row.records or b"")
        except (ValueError, TypeError) as error:
            self._on_damage(_unreadable(row, error))
            return row._replace(records=b"")
        return row

    def _add_rows(self, shard: int, rows: list[JournalRow]) -> None:
        digest = Digest(rows, self._on_damage)
        self._applied |= digest.applied
        for id, (since, due, prev, ended, unfinished) in sorted(digest.progress.items()):
            if since or ended or unfinished:
                self.kept.append((shard, id.decode(), since, due, prev, ended, unfinished))
            else:
                self._gone.setdefault(shard, []).append(id.decode())
        news = self._late if shard == ORPHAN_SHARD else self._news
        for row in rows:
            add_news(news, row.progress, row.records or b"")


def _as_carried(rows: list[JournalRow]) -> list[JournalRow]:
    """Rows that are folded but not settled are several if folds ended between their two commits.

    They go one at a time, since an entry that one fold wrote out may be carried by the next.
    """
    carried = b"", b""
    try:
        for row in rows:
            carried = Sightings([carried, (row.progress, row.records or b"")]).carried()
    except (ValueError, TypeError):
        return [row._replace(records=b"", applied=b"") for row in rows]
    return [JournalRow(row.shard, row.seq, *carried, b"") for row in rows[-1:]]


def _trim_changes(main: Connection, left: dict[int, set[str]]) -> None:
    for seq, ids in left.items():
        for (items,) in main.query("SELECT items FROM @changes WHERE seq = ?", seq):
            main.execute("UPDATE @changes SET items = ? WHERE seq = ?", items_of(ids, items), seq)


def _delete(db: Connection, queue: str, shards: list[int], seqs: list[int]) -> None:
    if seqs:  # "+ 0" keeps the index from being searched for every pair
        sql = f"DELETE FROM @{queue} WHERE shard {db.is_listed} AND seq + 0 {db.is_listed}"
        db.execute(sql, db.listed(shards), db.listed(seqs))
