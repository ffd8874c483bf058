"""The journal: reading what has yet to be folded, and folding it into progress, runs and usage.

A row holds what one shard's engine did in one commit: entries' progress, runs' records, and the
numbers of the changes that were applied. A change that was applied but for some entries' items is
[its number, their ids]. `folded` has the last row of each shard that is folded.
"""

import json
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, groupby
from operator import attrgetter
from typing import Any, NamedTuple

from wheelcron._engine.ledger import rows as run_rows
from wheelcron._engine.persistence.journal import read_progress, shard_of
from wheelcron._model.rows import NEVER, Plain, RunRow
from wheelcron._store.changes import items_of
from wheelcron._store.drivers.database import Connection, Database
from wheelcron._store.last_runs import add_late_runs, add_news, with_last_runs
from wheelcron._store.rows import getter
from wheelcron._store.schema import ORPHAN_SHARD
from wheelcron._store.usage import add_usage, metered

EVERY_SHARD = range(ORPHAN_SHARD + 1)
_FOLD_ROWS = 2000
_FOLD_BYTES = 2_000_000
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
        self.runs: list[Plain] = []
        self.applied: dict[int, set[str]] = {}  # change: the ids whose items are left
        for row in rows:
            try:
                read_progress(row.progress, self.progress)
                for note in json.loads(row.applied or "[]"):
                    change, left = note if type(note) is list else (note, ())
                    self.applied[int(change)] = set(left)
                if row.records:  # last, so that damage here does not make a change repeat
                    self.runs += run_rows(row.records)
            except (ValueError, TypeError) as error:
                on_damage(f"row {row.seq} of the store's journal cannot be read: {error}")


def chunks(database: Database, column: str, where: str, back: bool = False) -> Iterator[bytes]:
    """A column of the journal. Read it before the tables, so that a fold in between loses none."""
    for (chunk,) in read(database, column, f"{where} AND length({column}) > 0", back):
        yield chunk


def read(database: Database, columns: str, where: str, back: bool = False) -> Iterator[list[Any]]:
    """As `chunks`, for several columns."""
    seq, beyond, order = (NEVER, "<", "DESC") if back else (0, ">", "ASC")
    sql = (
        f"SELECT seq, {columns} FROM @journal WHERE {where} AND seq {beyond} ?"
        f" ORDER BY seq {order} LIMIT {_PAGE_ROWS}"
    )
    while True:
        page = database.live.query(sql, seq)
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


def fold(
    database: Database, shards: Sequence[int], on_damage: Callable[[str], None]
) -> Iterator[int]:
    """Folds these shards' rows, a slice to a commit. Anyone may, at any time.

    After each slice, it yields about how many occurrences that was.
    """
    while shards:
        rows, rest = _next_slice(database.live, shards)
        if rows:
            if (count := _fold_slice(database, rows, on_damage)) is None:
                continue
            yield count
        shards = rest


def _next_slice(live: Connection, shards: Sequence[int]) -> tuple[list[JournalRow], list[int]]:
    """The oldest rows of the first few shards, and the shards that have more."""
    sizes = live.query(
        "SELECT shard, seq, length(progress) + length(records) FROM @journal"
        f" WHERE shard {live.is_listed} ORDER BY shard, seq LIMIT {_FOLD_ROWS}",
        live.listed(list(shards)),
    )
    if not sizes:
        return [], []
    totals = list(accumulate(size for _, _, size in sizes))
    count = min(bisect(totals, _FOLD_BYTES) + 1, len(sizes))
    last, last_seq, _ = sizes[count - 1]
    rows = live.query(
        f"SELECT shard, seq, progress, records, applied FROM @journal WHERE shard {live.is_listed}"
        " AND (shard < ? OR seq <= ?) ORDER BY shard, seq",
        live.listed([shard for shard in shards if shard <= last]),
        last,
        last_seq,
    )
    is_all = count == len(sizes) < _FOLD_ROWS
    return [*map(JournalRow._make, rows)], [] if is_all else [s for s in shards if s >= last]


def _fold_slice(
    database: Database, found: list[JournalRow], on_damage: Callable[[str], None]
) -> int | None:
    """None if another folded some of these rows meanwhile."""
    main, live = database.main, database.live
    shards = sorted({row.shard for row in found})
    done_sql = f"SELECT shard, seq FROM @folded WHERE shard {main.is_listed} ORDER BY shard"
    done = dict(main.query(done_sql, main.listed(shards)))
    fresh = [row for row in found if row.seq > done[row.shard]]
    runs: list[Plain] = []
    kept: list[Plain] = []
    gone: dict[int, list[str]] = {}
    applied: dict[int, set[str]] = {}
    for shard, rows in groupby(fresh, attrgetter("shard")):
        digest = Digest(rows, on_damage)
        runs += digest.runs
        applied |= digest.applied
        for id, (since, due, prev, ended, unfinished) in sorted(digest.progress.items()):
            if since or ended or unfinished:
                kept.append((shard, id.decode(), since, due, prev, ended, unfinished))
            else:
                gone.setdefault(shard, []).append(id.decode())
    runs.sort(key=getter(RunRow, "id"))  # so that each page of an index is visited once
    news: dict[bytes, Plain] = {}
    late: dict[bytes, Plain] = {}
    for row in fresh:
        add_news(late if row.shard == ORPHAN_SHARD else news, row.progress, row.records or b"")
    used = metered(row.records for row in fresh)
    with main.writing():
        if dict(main.query(f"{done_sql} {main.for_update}", main.listed(shards))) != done:
            return None
        main.upsert("progress", with_last_runs(main, kept, news))
        main.insert("runs", runs)
        for shard, ids in gone.items():
            sql = f"DELETE FROM @progress WHERE shard = ? AND id {main.is_listed}"
            main.execute(sql, shard, main.listed(ids))
        add_late_runs(main, news)
        add_late_runs(main, late)
        _delete(main, "changes", shards, [seq for seq, left in applied.items() if not left])
        _trim_changes(main, {seq: left for seq, left in applied.items() if left})
        main.upsert("folded", list({row.shard: row.seq for row in fresh}.items()))
        add_usage(main, used)  # last, since other replicas' folds wait for these rows
    with live.writing():
        _delete(live, "journal", shards, [row.seq for row in found])
    return max(len(runs), len(kept))


def _trim_changes(main: Connection, left: dict[int, set[str]]) -> None:
    for seq, ids in left.items():
        for (items,) in main.query("SELECT items FROM @changes WHERE seq = ?", seq):
            main.execute("UPDATE @changes SET items = ? WHERE seq = ?", items_of(ids, items), seq)


def _delete(db: Connection, queue: str, shards: list[int], seqs: list[int]) -> None:
    if seqs:  # "+ 0" keeps the index from being searched for every pair
        sql = f"DELETE FROM @{queue} WHERE shard {db.is_listed} AND seq + 0 {db.is_listed}"
        db.execute(sql, db.listed(shards), db.listed(seqs))
