"""All that the store holds of one shard, as of one moment."""

from collections.abc import Callable
from typing import NamedTuple

from wheelcron._model.rows import Plain
from wheelcron._store.changes import items_of
from wheelcron._store.drivers.database import Database
from wheelcron._store.journal import Digest, JournalRow, recent_news
from wheelcron._store.last_runs import UNCHANGED, StoredLast, latest, stored_in
from wheelcron._store.rows import ROW

_JOURNAL = "SELECT shard, seq, progress, NULL, applied FROM @journal WHERE shard = ? ORDER BY seq"


class Shard(NamedTuple):
    rows: list[Plain]  # StoredRows
    progress: dict[bytes, Plain]
    unfolded: set[bytes]  # the entries whose progress is from the journal
    changes: list[tuple[int, bytes]]  # seq and items of those that are not applied, in order
    applied: set[int]  # changes that are applied, but not yet deleted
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
    # The journal comes before the tables: a fold in between then repeats rows, and loses none.
    # But if it folds later rows too and carries some of their progress, that must be read again.
    tried: set[int] = set()
    while True:
        journal = [*map(JournalRow._make, database.live.query(_JOURNAL, shard))]
        with main.snapshot():
            [(done, settled)] = main.query(
                "SELECT seq, settled FROM @folded WHERE shard = ?", shard
            )
            if done > max([settled, *(row.seq for row in journal)]) and done not in tried:
                tried.add(done)
                continue
            rows = main.query(f"SELECT {ROW} FROM @entries WHERE {where}", *key)
            saved = main.query(
                f"SELECT id, since, due, prev, ended, runs FROM @progress WHERE {where}", *key
            )
            changes = main.query(
                "SELECT seq, items FROM @changes WHERE shard = ? ORDER BY seq", shard
            )
        break
    digest = Digest([row for row in journal if row.seq > settled], on_damage)
    applied = {seq for seq, _ in changes if digest.applied.get(seq) == set()}
    progress = {id: (since, due, prev, ended, runs) for id, since, due, prev, ended, runs in saved}
    pending = [
        (seq, items_of(digest.applied[seq], items).encode() if seq in digest.applied else items)
        for seq, items in changes
        if seq not in applied
    ]
    return Shard(rows, progress | digest.progress, set(digest.progress), pending, applied, returns)


def read_last_runs(
    database: Database, shard: int, failing: bool = False
) -> dict[bytes, StoredLast]:
    """With `failing`, it may leave out the entries that are not."""
    news = recent_news(database, shard)
    stored = stored_in(database.main, shard, failing)
    return stored | {id: latest(stored.get(id, UNCHANGED), each) for id, each in news.items()}
