"""Forgets what is older than the store's retention."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from math import inf

from wheelcron._engine.clock_steps import LEAST_CORRECTION
from wheelcron._model.history_query import HistoryQuery
from wheelcron._store.changes import read_items
from wheelcron._store.drivers.database import Connection, Database
from wheelcron._store.history.search import newest_runs

SUCCESS_RETENTION = (
    "CASE WHEN success_retention BETWEEN 1 AND retention THEN success_retention ELSE retention END"
)
_SLICE = 5000
_TRIALS_IN_RETENTION, _LONGEST_TRIAL = 7, 86_400_000


class Cutoff:
    """The time before which the store forgets.

    Pruning cannot be undone, and a clock that has leapt ahead may be wrong. So the clock counts
    only once it has held for a trial, as this process or the history shows.
    """

    def __init__(self, steady: Callable[[], float], kept_for: str = "retention") -> None:
        """`kept_for` is SQL for a length of time, from the table `settings`."""
        self.retention = 0  # as it was at the last `find`
        self._steady, self._kept_for = steady, kept_for
        self._offset = self._held_since = -inf  # of the clock against steady time, in ms

    def find(self, database: Database) -> int:
        main, steady = database.main, self._steady() * 1000
        [(now, retention)] = main.query(f"SELECT {main.now}, {self._kept_for} FROM @settings")
        self.retention = retention
        trial = min(retention // _TRIALS_IN_RETENTION, _LONGEST_TRIAL)
        if abs(now - steady - self._offset) > trial + LEAST_CORRECTION:
            self._offset, self._held_since = now - steady, steady
        if steady - self._held_since < trial:
            now = _last_run_by(main, now - trial) + trial
        return int(now - retention)


def _last_run_by(main: Connection, time: int) -> int:
    """When it ended. Expired runs leave traces, since successes may go before a trial ends."""
    runs = newest_runs(main, HistoryQuery(1, until=time * 1000 + 1), lambda _: None)
    [(trace,)] = main.query("SELECT max(finished) FROM @history_traces WHERE finished <= ?", time)
    return max([trace or 0, *(run.finished // 1000 for run in runs)])


def pull_back_horizon(database: Database) -> None:
    """After pruning under a clock that was ahead, the store would refuse every coming instant."""
    main = database.main
    is_ahead = f"forgotten_before > {main.now} + {LEAST_CORRECTION}"
    if main.query(f"SELECT 1 FROM @settings WHERE {is_ahead}"):
        with main.writing():
            main.execute(f"UPDATE @settings SET forgotten_before = {main.now} WHERE {is_ahead}")


def prune_ended(database: Database, shards: Sequence[int], before: int) -> bool:
    """Forgets entries that have ended. From then on, an instant as old as theirs is refused.

    One that has a count in its `runs` stays, or a later add would get all of `max_runs` again.
    """
    main = database.main
    ended = main.query(
        f"SELECT shard, id FROM @progress WHERE shard {main.is_listed}"
        f" AND ended <> 0 AND ended < ? AND length(runs) = 0 LIMIT {_SLICE}",
        main.listed(shards),
        before,
    )
    if not ended:
        return False
    names = main.listed(sorted(id.decode() for _, id in ended))
    their_shards = main.listed(sorted({shard for shard, _ in ended}))
    with main.writing():
        main.execute(
            "UPDATE @settings SET forgotten_before = ? WHERE forgotten_before < ?", *[before] * 2
        )
        sql = f"SELECT id, since FROM @entries WHERE id {main.is_listed} ORDER BY id"
        rows = dict(main.query(f"{sql} {main.unless_locked}", names))
        # A change is replayed from the progress that its entry had, so that must outlast it.
        edited = _edited(main, their_shards)
        edited |= dict(main.query(sql, names)).keys() - rows.keys()  # in an open transaction
        where = f"shard {main.is_listed} AND id {main.is_listed} AND ended <> 0 AND ended < ?"
        where += " AND length(runs) = 0"
        found = main.query(
            f"SELECT id, since FROM @progress WHERE {where}", their_shards, names, before
        )
        found = [(id, since) for id, since in found if id not in edited]
        # An entry that was added again meanwhile has another `since`, and stays.
        gone = [id.decode() for id, since in found if rows.get(id) == since]
        main.execute(f"DELETE FROM @entries WHERE id {main.is_listed}", main.listed(gone))
        names = main.listed([id.decode() for id, _ in found])
        main.execute(f"DELETE FROM @progress WHERE {where}", their_shards, names, before)
    return len(ended) == _SLICE and bool(found)


def _edited(main: Connection, shards: object) -> set[bytes]:
    ids: set[bytes] = set()
    for (text,) in main.query(f"SELECT items FROM @changes WHERE shard {main.is_listed}", shards):
        with suppress(ValueError, TypeError, AttributeError):  # the loader reports it
            ids.update(item.id for item in read_items(text))
    return ids
