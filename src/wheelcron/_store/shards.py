"""All that the store holds of one shard, as of one moment."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from wheelcron._model.rows import Plain
from wheelcron._store.changes import items_of
from wheelcron._store.drivers.database import Database
from wheelcron._store.journal import Digest, JournalRow, recent_news
from wheelcron._store.last_runs import UNCHANGED, StoredLast, latest, stored_in
from wheelcron._store.rows import ROW


class Shard(NamedTuple):
    rows: list[Plain]  # StoredRows
    progress: dict[bytes, Plain]
    changes: list[tuple[int, bytes]]  # seq and items of those that are not applied, in order
    returns: list[tuple[int, bytes]]  # seq and run, of runs that have ended on a last owner


def read_shard(
    database: Database, shard: int, on_damage: Callable[[str], None], only: bytes | None = None
) -> Shard:
    """With `only`, `rows` has just that entry, and the rest is complete for no other."""
    main = database.main
    where = "shard = ?" if only is None else "shard = ? AND id = ?"
    key = (shard,) if only is None else (shard, only.decode())
    returns = database.live.query(
        "SELECT seq, run FROM @returns WHERE shard = ? ORDER BY seq", shard
    )
    with unsettled_rows(database, [shard]) as journal:
        rows = main.query(f"SELECT {ROW} FROM @entries WHERE {where}", *key)
        saved = main.query(
            f"SELECT id, since, due, prev, ended, runs FROM @progress WHERE {where}", *key
        )
        changes = main.query("SELECT seq, items FROM @changes WHERE shard = ? ORDER BY seq", shard)
    digest = Digest(journal[shard], on_damage)
    progress = {id: (since, due, prev, ended, runs) for id, since, due, prev, ended, runs in saved}
    return Shard(rows, progress | digest.progress, still_pending(changes, digest), returns)


@contextmanager
def unsettled_rows(
    database: Database, shards: Sequence[int], with_records: bool = False
) -> Iterator[dict[int, list[JournalRow]]]:
    """Takes a snapshot of the tables, and gives each shard's journal rows to lay over it."""
    main, live = database.main, database.live
    sql = (
        f"SELECT shard, seq, progress, {'records' if with_records else 'NULL'}, applied"
        f" FROM @journal WHERE shard {live.is_listed} ORDER BY seq"
    )
    marks_sql = f"SELECT shard, seq, settled FROM @folded WHERE shard {main.is_listed}"
    # The journal comes before the tables: a fold in between then repeats rows, and loses none.
    # But if it folds later rows too and carries some of their progress, that must be read again.
    tried: set[tuple[int, int]] = set()
    while True:
        journal: dict[int, list[JournalRow]] = {shard: [] for shard in shards}
        for row in map(JournalRow._make, live.query(sql, live.listed(shards))):
            journal[row.shard].append(row)
        with main.snapshot():
            outrun = set()
            for shard, done, settled in main.query(marks_sql, main.listed(shards)):
                journal[shard] = [row for row in journal[shard] if row.seq > settled]
                if done > max([settled, *(row.seq for row in journal[shard])]):
                    outrun.add((shard, done))
            if outrun <= tried:
                yield journal
                return
            tried |= outrun


def still_pending(changes: list[tuple[int, bytes]], digest: Digest) -> list[tuple[int, bytes]]:
    """Takes (seq, items) of changes, and leaves out what the journal says was applied."""
    return [
        (seq, items_of(digest.applied[seq], items).encode() if seq in digest.applied else items)
        for seq, items in changes
        if digest.applied.get(seq) != set()
    ]


def read_last_runs(database: Database, shard: int) -> dict[bytes, StoredLast]:
    news = recent_news(database, shard)
    stored = stored_in(database.main, shard)
    return stored | {id: latest(stored.get(id, UNCHANGED), each) for id, each in news.items()}
