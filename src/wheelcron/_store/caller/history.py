"""A page of history: what has been folded, and the records that are still in the journal."""

import logging
from contextlib import suppress
from functools import partial

from wheelcron._engine.persistence.journal import shard_of
from wheelcron._model.history_query import HistoryQuery, StoredPlace
from wheelcron._model.rows import Plain
from wheelcron._store import journal
from wheelcron._store.drivers.database import Database
from wheelcron._store.history.search import NewestRuns, Search, place_of_run
from wheelcron._store.schema import ORPHAN_SHARD

_warn = partial(logging.getLogger("wheelcron").warning, "%s")


def history(database: Database, plain: Plain) -> tuple[list[Plain], Plain | None]:
    """RunRows for a HistoryQuery, and the StoredPlace of the last if more follow."""
    query, last, passed = HistoryQuery._make(plain), None, 0
    if not query.outcomes:
        return [], None
    if query.before:
        place = StoredPlace._make(query.before)
        last, passed = query.before[:-1], min(max(place.passed, 0), 2**31)
        query = query._replace(until=min(query.until, place.finished + 1))
    found = _newest(database, query._replace(limit=query.limit + passed + 1), last)
    end = query.limit + (start := sum(place_of_run(run) == last for run in found[:passed]))
    if len(found) <= end:
        return found[start:], None
    key = place_of_run(found[end - 1])
    return found[start:end], (*key, sum(place_of_run(run) == key for run in found[:end]))


def _newest(database: Database, query: HistoryQuery, last: Plain | None) -> list[Plain]:
    # The journal comes before the tables: a fold in between then repeats rows, and loses none.
    recent = _recent_runs(database, query, last)
    search = Search(database.main, query, _warn, {shard for shard, _, _ in recent})
    found = NewestRuns(query, last)
    for shard, seq, runs in recent:
        if seq > search.folded[shard]:
            found.add(runs)
    search.fill(found)
    return found.result()


def _recent_runs(
    database: Database, query: HistoryQuery, last: Plain | None
) -> list[tuple[int, int, list[Plain]]]:
    """The shard, seq and RunRows of rows of the journal. What is too old is left packed."""
    where = "carried = 0 AND length(records) > 0"
    if query.id is not None:
        where += f" AND shard IN ({shard_of(query.id)}, {ORPHAN_SHARD})"
    newest, found = NewestRuns(query, last), []
    columns, name = "shard, seq, records", query.id or query.tenant
    for shard, seq, chunk in journal.read(database, columns, where, back=True, holding=name):
        with suppress(ValueError, TypeError):  # the fold reports it
            if runs := newest.matches(chunk):
                newest.add(runs)
                found.append((shard, seq, runs))
    return found
