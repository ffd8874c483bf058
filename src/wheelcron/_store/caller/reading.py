"""Reads of entries and history: the folded tables, overlaid with the journal."""

import logging
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from functools import partial
from heapq import nsmallest
from typing import Any, NoReturn

from wheelcron._engine.course import Course
from wheelcron._engine.persistence.journal import read_progress, shard_of
from wheelcron._jobs.json_arguments import load_arguments
from wheelcron._jobs.quick_arguments import scalars_of
from wheelcron._model.errors import StoreError
from wheelcron._model.marks import Standing, past_skips
from wheelcron._model.options import options_of
from wheelcron._model.rows import NEVER, NO_TIME, EntryRow, Plain, Progress, StoredRow
from wheelcron._store import journal, last_runs
from wheelcron._store.calendars import (
    HAS_CALENDAR,
    StoredCalendars,
    UnreadableCalendarError,
    times_of_changes,
)
from wheelcron._store.courses import course_of
from wheelcron._store.drivers.database import Database
from wheelcron._store.rows import ROW, read_options, timetable_of, work_of
from wheelcron._store.schema import ACTIVE, ORPHAN_SHARD

_SPARE_ENTRIES = 200
_MOST_MOVED = 10_000  # so many more entries are read, at most, in case their stored times are stale
JOINED = "@entries e LEFT JOIN @progress p ON p.shard = e.shard AND p.id = e.id"
# For JOINED: that the entry has not ended, and its next occurrence, as far as has been folded.
IS_LIVE = "(p.ended IS NULL OR p.ended = 0 OR p.since <> e.since)"
_IS_SUSPENDED = "EXISTS (SELECT 1 FROM @tenants t WHERE t.name = e.tenant AND t.suspended = 1)"
_DUE = f"CASE WHEN {_IS_SUSPENDED} THEN {NEVER} WHEN p.since = e.since THEN p.due ELSE e.due END"
_COUNT = "CASE WHEN e.marks <> '' THEN p.runs END"  # a backlog's runs can be long
_ROW = ", ".join(f"e.{name}" for name in ROW.split(", "))
_SUSPENDED = "(SELECT suspended FROM @tenants t WHERE t.name = e.tenant)"  # EXISTS is planned twice
_COLUMNS = f"{_SUSPENDED} = 1, e.pause_reason, e.version, p.since, p.due, p.prev, p.ended, "
_COLUMNS += f"{_COUNT}, {_ROW}"
_COLUMNS += "".join(f", p.{name}" for name in last_runs.COLUMNS)
_DAMAGE = (
    ValueError,
    TypeError,
    KeyError,
    AttributeError,
    ArithmeticError,
    UnreadableCalendarError,
)
_warn = partial(logging.getLogger("wheelcron").warning, "%s")


class UnreadableEntryError(StoreError):
    """Its row is there, so it can be replaced or removed."""


class Recent(dict[bytes, Plain]):
    """Entries' progress in the journal; and in `news`, what it says of their last runs."""

    def __init__(self) -> None:
        self.news: dict[bytes, Plain] = {}


def recent_progress(database: Database, *ids: bytes) -> Recent:
    """What the journal holds of some entries."""
    shards = ", ".join(map(str, sorted({*map(shard_of, ids), ORPHAN_SHARD})))
    return read_journal(database, f"shard IN ({shards})", only={*ids})


def read_journal(
    database: Database, where: str, only: Container[bytes] | None = None, ended: bool = False
) -> Recent:
    latest, progress = Recent(), dict[bytes, Plain]()
    columns = "progress, NULL" if ended else "progress, records"
    for chunk, records in journal.read(database, columns, where):
        with suppress(ValueError, TypeError):  # the fold reports it
            read_progress(chunk, progress, only, ended)
        if not ended:
            last_runs.add_news(latest.news, chunk, records, only)
    latest.update(progress)
    return latest


def select_entries(
    database: Database,
    recent: Recent,
    where: str,
    *parameters: object,
    on_damage: Callable[[str], None] = _warn,
    by_key: bool = False,
) -> list[EntryRow]:
    """The entries of JOINED that `where` picks, with their `recent` progress."""
    query = database.main.look_up if by_key else database.main.query
    found, calendars = [], StoredCalendars(database.main)
    sql = f"SELECT {_COLUMNS} FROM {JOINED} WHERE {where}"
    for *selected, run, success, failures in query(sql, *parameters):
        suspended, reason, version, since, due, prev, ended, runs, *columns = selected
        row = StoredRow._make(columns)
        try:
            progress = recent.get(row.id) or (since, due, prev, ended, runs)
            stored, news = (run, success, failures), recent.news.get(row.id)
            last = last_runs.last_row(row.id, row.tenant, stored, news)
            if entry := entry_row(row, progress, version, calendars, last):
                if reason and (entry.paused or entry.standing):
                    entry = entry._replace(pause_reason=reason.decode(errors="replace"))
                found.append(entry._replace(next=NEVER) if suspended else entry)
        except _DAMAGE as error:
            on_damage(
                f"entry {row.id.decode(errors='replace')!r} cannot be read ({error}); "
                "if a later wheelcron wrote it, upgrade; else add it again, or remove it"
            )
    return found


def entry_row(
    row: StoredRow,
    progress: Plain,
    version: int,
    calendars: StoredCalendars,
    last: Plain | None = None,
) -> EntryRow | None:
    """None for an entry that has ended, whose row stays so that adding it again repeats nothing."""
    since, due, prev, ended, runs = progress
    if not since or since != row.since:
        due = row.due
    elif ended:
        return None
    (job, wrappers, _, _), options, unknown = work_of(row.job, row.options)
    timetable_of(row.schedule), row.id.decode(), row.tenant.decode()
    if not row.arguments.startswith(b"{") or scalars_of(row.arguments) is None:
        load_arguments(row.arguments)
    if unknown or not (row.paused or -NEVER < due <= NEVER):
        raise ValueError(unknown or "its next time is damaged")
    binding, prev = None, prev if since else NO_TIME
    if (view := options_of(options)).calendar:
        binding, due = calendars.follow(row, view, prev, due)
    standing = course_of(row, due, runs, binding).standing() if row.marks else None
    if standing and Standing._make(standing).remaining == 0:
        if ended:  # it was added again, and its owner has yet to see that it has no run left
            return None
        due = NEVER
    return EntryRow(
        NEVER if row.paused else due, row.id, row.tenant, row.schedule, (job, wrappers), options,
        row.arguments, None if prev == NO_TIME else prev, bool(row.paused), "",
        version, last, standing, row.anchor, binding,
    )  # fmt: skip


def select_courses(
    database: Database, recent: dict[bytes, Plain] | None, where: str, *parameters: object
) -> Iterator[Course]:
    """As `select_entries`. With None, it reads the whole journal. Damaged entries are left out."""
    recent = read_journal(database, "TRUE") if recent is None else recent
    calendars = StoredCalendars(database.main)
    sql = f"SELECT p.since, p.due, p.prev, p.ended, {_COUNT}, {_ROW} FROM {JOINED} WHERE {where}"
    for since, due, prev, ended, runs, *columns in database.main.query(sql, *parameters):
        row = StoredRow._make(columns)
        state = Progress._make(recent.get(row.id) or (since, due, prev, ended, runs))
        if not (state.ended and state.since == row.since):
            with suppress(*_DAMAGE):
                due = state.due if state.since == row.since else row.due
                prev = state.prev if state.since else NO_TIME
                binding, due = calendars.follow(row, read_options(row.options), prev, due)
                yield course_of(row, due, state.runs, binding)


def entry(database: Database, id: bytes) -> EntryRow | None:
    def refuse(cause: str) -> NoReturn:
        raise UnreadableEntryError(cause)

    recent = recent_progress(database, id)
    found = select_entries(database, recent, "e.id = ?", id.decode(), on_damage=refuse, by_key=True)
    return next(iter(found), None)


def timed_at(database: Database, id: str) -> int | None:
    """When an entry's timing was last set. One that has ended or cannot be read has it too."""
    rows = database.main.query("SELECT since FROM @entries WHERE id = ?", id)
    return next((since for (since,) in rows), None)


def entries(
    database: Database,
    where: str,
    parameters: list[object],
    limit: int | None,
    is_wanted: Callable[[EntryRow], bool],
) -> list[EntryRow]:
    """Soonest first: those of JOINED that both `where` and `is_wanted` pick."""
    if limit is None:
        rows = select_entries(database, read_journal(database, "TRUE"), where, *parameters)
        return sorted(map(past_skips, filter(is_wanted, rows)))
    main, wanted = database.main, limit
    unmoved = _unmoved(database, where, parameters) if limit else []
    found: list[EntryRow] = []
    faults: list[str] = []
    while wanted:
        first, recent = _soonest(database, wanted, where, parameters, unmoved)
        ids = {*unmoved, *(id for _, id in first)}
        names = main.listed([id.decode(errors="replace") for id in ids])
        found = select_entries(
            database, recent, f"e.id {main.is_listed}", names, on_damage=faults.append
        )
        found = sorted(map(past_skips, filter(is_wanted, found)))
        # An entry must not take another's place if it cannot be read, or is later than is stored.
        may_be_later = len(first) == wanted < limit + _MOST_MOVED
        sure = sum(not may_be_later or (row.next, row.id) <= first[-1] for row in found)
        wanted = 0 if len(first) < wanted or sure >= limit else 2 * wanted
    for fault in dict.fromkeys(faults):
        _warn(fault)
    return found[:limit]


def _unmoved(database: Database, where: str, parameters: list[object]) -> list[bytes]:
    """The entries that a calendar may have brought forward, with no replica there to store it."""
    main, live = database.main, database.live
    if not times_of_changes(database):
        return []
    is_running = f"state = {ACTIVE} AND {live.now} - renewed <= lease"
    if live.query(f"SELECT 1 FROM @replicas WHERE {is_running}"):
        return []
    sql = f"SELECT e.id FROM {JOINED} WHERE {where} AND {HAS_CALENDAR} LIMIT {_MOST_MOVED}"
    return [id for (id,) in main.query(sql, *parameters)]


def _soonest(
    database: Database, count: int, where: str, parameters: list[object], others: list[bytes]
) -> tuple[list[tuple[int, bytes]], Recent]:
    """The first stored times with their ids, and what the journal holds of those and of `others`.

    The journal only moves an entry later, so most often it is needed for the first few alone.
    """
    main, most = database.main, 2 * count + _SPARE_ENTRIES
    select_dues = f"SELECT {_DUE}, e.id, e.since FROM {JOINED} WHERE {where}"
    in_order = f"{select_dues} ORDER BY 1, 2 LIMIT ?"
    rows = main.query(in_order, *parameters, most)
    recent = read_journal(database, "TRUE", only={*others, *(id for _, id, _ in rows)})
    # They are read again, for what was folded between those two reads.
    names = main.listed([id.decode(errors="replace") for _, id, _ in rows])
    again = main.query(f"{select_dues} AND e.id {main.is_listed}", *parameters, names)
    first = nsmallest(count, _dues(again, recent))
    if len(rows) == most and (len(first) < count or max(first) > max(_dues(rows[-1:], {}))):
        recent = read_journal(database, "TRUE")  # it can push out no more entries than it holds
        rows = main.query(in_order, *parameters, count + len(recent))
        first = nsmallest(count, _dues(rows, recent))
    return first, recent


def _dues(rows: list[Any], recent: dict[bytes, Plain]) -> Iterator[tuple[int, bytes]]:
    for due, id, since in rows:
        of_row, later, _, ended, _ = recent.get(id, (None, 0, 0, 0, b""))
        if of_row != since or not ended:
            time = later if of_row == since and due != NEVER else due
            yield time if type(time) is int else NEVER, id  # SQLite can hold anything there


def recently_ended(database: Database) -> dict[str, int]:
    """The id and `since` of each entry whose end is in the journal."""
    recent = read_journal(database, "TRUE", ended=True)
    return {id.decode(): Progress._make(state).since for id, state in recent.items()}


def count_entries(database: Database) -> int:
    main, ended = database.main, recently_ended(database)
    with main.snapshot():
        [(count,)] = main.query(
            "SELECT (SELECT count(*) FROM @entries) - count(*) FROM @progress p"
            " CROSS JOIN @entries e WHERE p.ended <> 0 AND e.id = p.id AND e.since = p.since"
        )
        if ended:
            sql = f"SELECT e.id, e.since FROM {JOINED} WHERE e.id {main.is_listed} AND {IS_LIVE}"
            rows = main.query(sql, main.listed(list(ended)))
            count -= sum(ended[id.decode()] == since for id, since in rows)
    return int(count)


def group_ids(database: Database, group: str) -> list[bytes]:
    where = f"e.job_group = ? AND e.job_group <> '' AND {IS_LIVE}"
    sql = f"SELECT e.id FROM {JOINED} WHERE {where} ORDER BY e.id"
    return [id for (id,) in database.main.query(sql, group)]
