"""Lists of stored entries: the filters, and pages in the order of ids."""

import sys
from bisect import bisect
from contextlib import suppress
from functools import partial
from itertools import count

from wheelcron._engine import ledger
from wheelcron._model.entry_filter import EntryFilter
from wheelcron._model.marks import past_skips
from wheelcron._model.outcomes import FAILURES, mask_of
from wheelcron._model.rows import EntryRow, LastRow, Plain, RunRow
from wheelcron._store import journal
from wheelcron._store.caller import reading
from wheelcron._store.caller.reading import IS_LIVE, JOINED, recent_progress, select_entries
from wheelcron._store.drivers.database import Database, in_chunks

_MOST_AT_ONCE = 5000
_SURROGATES = range(0xD800, 0xE000)


def entries(database: Database, plain: Plain, limit: int | None) -> list[EntryRow]:
    wanted = EntryFilter._make(plain)
    if wanted.failing:  # they have an index, but only in the order of ids
        return sorted(map(past_skips, entries_by_id(database, plain, b"", None)))[:limit]
    where, parameters = _condition(wanted)
    return reading.entries(database, where, parameters, limit, partial(_is_wanted, wanted))


def entries_by_id(
    database: Database, plain: Plain, after: bytes, limit: int | None
) -> list[EntryRow]:
    """SQL finds the ids. An entry may then drop out, for what the journal holds of it."""
    main, wanted = database.main, EntryFilter._make(plain)
    where, parameters = _condition(wanted, base="TRUE")  # select_entries leaves out the ended
    most = sys.maxsize if limit is None else limit
    suspects = _failed_lately(database, wanted.tenant) if wanted.failing else []
    found: list[EntryRow] = []
    for tries in count():
        size = min(most << min(tries, 12), _MOST_AT_ONCE)
        if tries or wanted.failing:
            ids = _ids(database, wanted, after, size, suspects)
        else:
            ids = _ids_ended_or_not(database, wanted, after, size)
        if ids:
            names = main.listed([id.decode(errors="replace") for id in ids])
            # IS TRUE hides the filters' indexes from the planner, since the ids are the better way.
            these = f"e.id {main.is_listed} AND ({where}) IS TRUE ORDER BY e.id"
            recent = recent_progress(database, *ids)
            rows = select_entries(database, recent, these, names, *parameters, by_key=True)
            found += (row for row in rows if _is_wanted(wanted, row))
        if len(ids) < size or len(found) >= most:
            break
        after = ids[-1]
    return found[:limit]


def _ids_ended_or_not(
    database: Database, wanted: EntryFilter, after: bytes, size: int
) -> list[bytes]:
    """Few have ended, as a rule, and to look each up in `progress` costs a quarter of a page."""
    where, parameters = _condition(wanted, after.decode(errors="replace"), base="TRUE")
    sql = f"SELECT e.id FROM @entries e WHERE {where} ORDER BY e.id LIMIT {size}"
    return [id for (id,) in database.main.query(sql, *parameters)]


def _ids(
    database: Database, wanted: EntryFilter, after: bytes, size: int, suspects: list[str]
) -> list[bytes]:
    main = database.main
    where, parameters = _condition(wanted, after.decode(errors="replace"))

    def select(source: str, test: str, *more: object) -> list[bytes]:
        sql = f"SELECT e.id FROM {source} WHERE {where} AND {test} ORDER BY e.id LIMIT {size}"
        return [id for (id,) in main.query(sql, *parameters, *more)]

    if not wanted.failing:
        return select(JOINED, "TRUE")
    # SQLite joins in the order that CROSS JOIN gives: from the tenant's entries, or the failing.
    tables = "@entries e CROSS JOIN @progress p"
    if wanted.tenant is None:
        tables = "@progress p CROSS JOIN @entries e"
    test = "p.shard = e.shard AND p.id = e.id AND p.failures <> 0 AND p.id > ?"
    sql = f"SELECT p.id FROM {tables} WHERE {where} AND {test} ORDER BY p.id LIMIT {size}"
    ids = [id for (id,) in main.query(sql, *parameters, after.decode(errors="replace"))]
    lately: list[bytes] = []
    for lot in in_chunks(suspects[bisect(suspects, after, key=str.encode) :], _MOST_AT_ONCE):
        if len(lately) < size:
            lately += select(JOINED, f"e.id {main.is_listed}", main.listed(lot))
    return sorted({*ids, *lately})[:size]


def _failed_lately(database: Database, tenant: bytes | None) -> list[str]:
    """In order, the ids with a failure that has yet to be folded. Successes are left packed."""
    ids: set[str] = set()
    for chunk in journal.chunks(database, "records", "carried = 0", holding=tenant):
        with suppress(ValueError, TypeError):  # the fold reports it
            failures, _ = ledger.select(chunk, mask_of(FAILURES), None, tenant)
            ids.update(RunRow._make(run).id for run in ledger.rows(failures))
    return sorted(ids)


def _condition(
    wanted: EntryFilter, after: str = "", base: str = IS_LIVE
) -> tuple[str, list[object]]:
    """For JOINED, with its parameters. It leaves out `failing`, which the journal may overrule."""
    tests, parameters = [base], list[object]()
    if wanted.tenant is not None:
        tests.append("e.tenant = ? AND e.tenant <> ''")
        parameters.append(wanted.tenant.decode())
    prefix = wanted.prefix.decode()
    if after or prefix:  # only one lower bound, since SQLite would seek to either
        tests.append("e.id > ?" if after >= prefix else "e.id >= ?")
        parameters.append(max(after, prefix))
    if ceiling := _past(prefix):
        tests.append("e.id < ?")
        parameters.append(ceiling)
    is_paused = "(e.paused = 1 OR e.paused_until > ?)"
    if wanted.paused:
        tests += "(e.paused = 1 OR e.paused_until <> 0)", is_paused  # the first names the index
    elif wanted.paused is not None:
        tests.append(f"NOT {is_paused}")
    if wanted.paused is not None:
        parameters.append(wanted.at)
    return " AND ".join(tests), parameters


def _is_wanted(wanted: EntryFilter, row: EntryRow) -> bool:
    return wanted.failing in (None, bool(row.last and LastRow._make(row.last).failures))


def _past(prefix: str) -> str:
    """The least text that sorts after all that begin with `prefix`. Empty if there is none."""
    if not (stem := prefix.rstrip(chr(sys.maxunicode))):
        return ""
    following = ord(stem[-1]) + 1
    return stem[:-1] + chr(_SURROGATES.stop if following in _SURROGATES else following)
