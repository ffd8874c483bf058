"""A page of history: what has been folded, and the records that are still in the journal."""

from collections.abc import Iterator
from contextlib import suppress

from wheelcron._engine.ledger import rows as run_rows
from wheelcron._engine.ledger import select
from wheelcron._engine.persistence.journal import shard_of
from wheelcron._model.history_query import HistoryQuery, StoredPlace
from wheelcron._model.outcomes import Outcome
from wheelcron._model.rows import NEVER, Plain, RunRow
from wheelcron._store.drivers.database import Connection, Database
from wheelcron._store.rows import getter
from wheelcron._store.schema import ORPHAN_SHARD, columns_of

_PAGE_ROWS = 256
_KEY_FIELDS = StoredPlace._fields[:-1]
_key_of = getter(RunRow, *_KEY_FIELDS)
_order_of = getter(RunRow, *_KEY_FIELDS, *(f for f in RunRow._fields if f not in _KEY_FIELDS))
_finished_of = getter(RunRow, "finished")


def history(database: Database, plain: Plain) -> tuple[list[Plain], Plain | None]:
    """RunRows for a HistoryQuery, and the StoredPlace of the last if more follow."""
    query, last, passed = HistoryQuery._make(plain), None, 0
    if query.before:
        place = StoredPlace._make(query.before)
        last, passed = query.before[:-1], min(max(place.passed, 0), 2**31)
        query = query._replace(until=min(query.until, place.finished + 1))
    wanted = query._replace(limit=query.limit + passed + 1)
    # The journal comes before the tables: a fold in between then repeats rows, and loses none.
    recent = _recent_runs(database.live, wanted, last)
    with database.main.snapshot():
        folded = dict(database.main.query("SELECT shard, seq FROM @folded")) if recent else {}
        found = [*_folded_runs(database.main, wanted, last)]
    found += [run for _, shard, seq, run in recent if seq > folded[shard]]
    found.sort(key=_order_of, reverse=True)
    end = query.limit + (start := sum(_key_of(run) == last for run in found[:passed]))
    if len(found) <= end:
        return found[start:], None
    key = _key_of(found[end - 1])
    return found[start:end], (*key, sum(_key_of(run) == key for run in found[:end]))


def _recent_runs(
    live: Connection, query: HistoryQuery, last: Plain | None
) -> list[tuple[Plain, int, int, Plain]]:
    """The order, shard, seq and RunRow of each. What is too old for the limit is left packed."""
    where = "TRUE" if query.id is None else f"shard IN ({shard_of(query.id)}, {ORPHAN_SHARD})"
    sql = (
        f"SELECT shard, seq, records FROM @journal WHERE {where} AND seq < ?"
        f" AND length(records) > 0 ORDER BY seq DESC LIMIT {_PAGE_ROWS}"
    )
    found: list[tuple[Plain, int, int, Plain]] = []
    seq, since = NEVER, query.since
    while True:
        page = live.query(sql, seq)
        for shard, seq, chunk in page:
            with suppress(ValueError, TypeError):  # the fold reports it
                kept, _ = select(chunk, query.outcomes, query.id, query.tenant, since, query.until)
                runs = [run for run in run_rows(kept) if not last or _key_of(run) <= last]
                found += [(_order_of(run), shard, seq, run) for run in runs]
            if len(found) > 2 * query.limit:
                *_, (_, _, _, oldest) = found = sorted(found, reverse=True)[: query.limit]
                since = _finished_of(oldest)
        if len(page) < _PAGE_ROWS:
            return found


def _folded_runs(main: Connection, query: HistoryQuery, last: Plain | None) -> Iterator[Plain]:
    codes = [outcome.code for outcome in Outcome if query.outcomes >> outcome.code & 1]
    given = ("id", query.id), ("tenant", query.tenant)
    names = {key: name.decode() for key, name in given if name is not None}
    if codes and (names or Outcome.OK.code in codes):
        tests = [f"outcome + 0 IN ({', '.join(map(str, codes))})", *(f"{key} = ?" for key in names)]
        filters = [" AND ".join(tests) + (" AND tenant <> ''" if [*names] == ["tenant"] else "")]
    else:  # each has its own stretch of an index
        filters = [f"outcome = {code} AND outcome <> 0" for code in codes]
    key = "finished, scheduled, attempt, id, nonce"
    order = f"{key}, tenant, started, outcome,".replace(",", " DESC,")[:-1]
    bounds = "finished >= ? AND finished < ?" + (f" AND ({key}) <= (?, ?, ?, ?, ?)" if last else "")
    for where in filters:
        sql = (
            f"SELECT {', '.join(columns_of('runs'))} FROM @runs WHERE {where} AND {bounds}"
            f" ORDER BY {order} LIMIT {query.limit}"
        )
        for row in main.query(sql, *names.values(), query.since, query.until, *last or ()):
            yield tuple([v.decode(errors="replace") if type(v) is bytes else v for v in row])
