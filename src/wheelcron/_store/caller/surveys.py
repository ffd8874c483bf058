"""Reads of the store as a whole: a search, the forecast, and its replicas."""

import json
from contextlib import suppress
from time import monotonic
from typing import Any, NamedTuple

from wheelcron._engine.census import Census
from wheelcron._engine.persistence.journal import SHARDS
from wheelcron._engine.surveys import (
    ForecastRow,
    Found,
    Window,
    conclude,
    conclude_profile,
    profile_window,
)
from wheelcron._model.marks import Marks, read_marks
from wheelcron._model.options import MISFIRE, Options
from wheelcron._model.rows import NEVER
from wheelcron._schedule.calendars.bindings import binding_at, bound
from wheelcron._schedule.recurrence.sharing import shared_form
from wheelcron._schedule.timetable import Timetable
from wheelcron._store.calendars import (
    HAS_CALENDAR,
    StoredCalendars,
    UnreadableCalendarError,
    times_of_changes,
)
from wheelcron._store.caller.reading import (
    IS_LIVE,
    JOINED,
    recent_progress,
    select_courses,
    select_entries,
)
from wheelcron._store.drivers.database import Database
from wheelcron._store.rows import read_options, timetable_of
from wheelcron._store.schema import ACTIVE, LEASED

SEARCH_SECONDS = 0.1
_FIRST_STRETCH, _LONGEST_STRETCH = 1000, 16_000
# Only an interval cares for its anchor, so the other entries fall into few groups.
_TIMING = ("anchor * anchored", "options", "schedule", "marks")
# An instant that has passed stays stored for the retention.
_IS_NEAR = "{due} < ? AND ({due} >= ? OR one_shot = 0)"
_IS_ACTIVE = "paused = 0 AND tenant NOT IN (SELECT name FROM @tenants WHERE suspended = 1)"


def search(
    database: Database, text: bytes, tenant: bytes | None, after: bytes, limit: int
) -> Found:
    """No index finds the middle of an id, so it goes a stretch at a time while there is time."""
    main, deadline = database.main, monotonic() + SEARCH_SECONDS
    whose, owner = "", []
    if tenant is not None:
        whose, owner = "e.tenant = ? AND e.tenant <> '' AND", [tenant.decode()]
    contains = f"{main.caseless.format('e.id')} LIKE ? ESCAPE '!'"
    ids: list[bytes] = []
    reached: bytes | None = after
    stretch = _FIRST_STRETCH
    while reached is not None and len(ids) <= limit:
        where, parameters = f"{whose} e.id > ?", [*owner, reached.decode()]
        sql = f"SELECT e.id FROM @entries e WHERE {where} ORDER BY e.id LIMIT 1 OFFSET {stretch}"
        reached = next((id for (id,) in main.query(sql, *parameters)), None)
        if reached is not None:
            where, parameters = f"{where} AND e.id <= ?", [*parameters, reached.decode()]
        sql = f"SELECT e.id FROM {JOINED} WHERE {where} AND {contains} AND {IS_LIVE}"
        rows = main.query(f"{sql} ORDER BY e.id LIMIT {limit + 1}", *parameters, _pattern(text))
        ids += [id for (id,) in rows]
        stretch = min(4 * stretch, _LONGEST_STRETCH)
        if monotonic() > deadline:
            break
    onward, ids = ids[limit - 1] if len(ids) > limit else reached, ids[:limit]
    recent = recent_progress(database, *ids)
    names = main.listed([id.decode() for id in ids])
    return select_entries(database, recent, f"e.id {main.is_listed} ORDER BY e.id", names), onward


def replicas(database: Database) -> list[dict[str, Any]]:
    """Every replica of the last hour or so. `age` is the seconds since it renewed its lease."""
    db = database.live
    owned = shards_by_owner(database)
    rows = db.query(
        f"SELECT id, state, {db.now} - renewed, lease, status FROM @replicas ORDER BY id"
    )
    return [
        {
            "id": id,
            "alive": state in LEASED and age <= lease,
            "active": state == ACTIVE,
            "age": age / 1000,
            "shards": len(owned.get(id, ())),
            "owned": owned.get(id, []),
            "status": json.loads(status),
        }
        for id, state, age, lease, status in rows
    ]


def shards_by_owner(database: Database) -> dict[int, list[int]]:
    owned: dict[int, list[int]] = {}
    sql = f"SELECT shard, owner FROM @shards WHERE shard < {SHARDS} ORDER BY shard"
    for shard, owner in database.live.query(sql):
        owned.setdefault(owner, []).append(shard)
    return owned


def forecast(database: Database, window: Window) -> ForecastRow:
    *_, (row,) = conclude(_census_of(database, window))
    return row


def load_profile(database: Database, now: int) -> bytes:
    *_, (profile,) = conclude_profile(_census_of(database, profile_window(now)), now)
    return profile


class Coming(NamedTuple):
    """The times of the stored entries that have the same `Upcoming.columns`."""

    key: Any  # of the timetable: see _engine/table.pyx
    timetable: Timetable
    first: int
    anchor: int
    options: Options
    marks: Marks


class Upcoming:
    """Works out stored entries' times from `floor` on. `where` takes the end and `floor`."""

    def __init__(self, database: Database, floor: int) -> None:
        changes = times_of_changes(database)
        self.where = _is_coming("e.due", changes)
        self.plain_where = _is_coming("due", changes)  # for `entries` alone, with no alias
        self.columns = (*_TIMING, _since_as_it_matters(changes))
        self._calendars, self._floor = StoredCalendars(database.main), floor

    def of(self, *columns: Any) -> Coming | None:
        """None for a damaged entry, which no replica runs."""
        anchor, options_text, packed, marks_text, since = columns
        with suppress(ValueError, TypeError, OverflowError, UnreadableCalendarError):
            packed, anchor = shared_form(packed, int(anchor))
            key: Any = packed
            timetable, options = timetable_of(packed), read_options(options_text)
            if options.calendar:
                versions = self._calendars.versions(options.calendar)
                key = packed, binding_at(versions, options, int(since))
                timetable = bound(*key)
            marks = read_marks(marks_text)
            opens = marks.paused_until if marks.is_timed_at(self._floor) else self._floor
            first = timetable.next_due(opens - 1, anchor, options.start, options.end)
            return Coming(key, timetable, first, anchor, options, marks)
        return None


def _census_of(database: Database, window: Window) -> Census:
    """What is coming follows from the entries alone, but for what is left of `max_runs`."""
    start, now, end, _ = window
    floor = max(start, now)
    census = Census(*window, 1_000_000)
    upcoming, has_counts = Upcoming(database, floor), False
    groups = database.main.count_alike(
        "entries", upcoming.columns, upcoming.plain_where, end, floor
    )
    for *columns, weight in groups:
        if not (coming := upcoming.of(*columns)):
            continue
        _, timetable, first, anchor, options, marks = coming
        until = NEVER if options.end is None else options.end
        timing = timetable, first, anchor, until, options.jitter or options.spread, weight
        if options.max_runs:
            has_counts = True
        elif marks.skips:
            census.add_some(*timing, marks.skips, NEVER, 0, bool(options.spread))
        else:
            census.add(*timing, NEVER, bool(options.spread))
    if has_counts:
        _add_counted(census, database, upcoming.where, end, floor)
    return census


def _is_coming(due: str, changes: list[int] | None) -> str:
    """A change of a calendar leaves its entries' `due` as it was."""
    near = _IS_NEAR.format(due=due)
    return f"{_IS_ACTIVE} AND ({near}{'' if changes is None else f' OR {HAS_CALENDAR}'})"


def _since_as_it_matters(changes: list[int] | None) -> str:
    """Entries from before every change of a calendar are alike, as are those from after them."""
    if not changes:
        return "paused"  # which is 0
    return (
        f"CASE WHEN since < {min(changes)} OR NOT {HAS_CALENDAR} THEN 0"
        f" WHEN since > {max(changes)} THEN {max(changes)} ELSE since END"
    )


def _add_counted(census: Census, database: Database, is_coming: str, end: int, floor: int) -> None:
    where = f"{is_coming} AND e.marks <> '' AND e.options LIKE ?"
    for course in select_courses(database, None, where, end, floor, '%"max_runs"%'):
        timetable, anchor, options, due, _, marks, spent = course
        if options.max_runs:
            until = NEVER if options.end is None else options.end
            left, misfire = options.max_runs - spent, MISFIRE.choices.index(options.misfire)
            timing = timetable, due, anchor, until, options.jitter or options.spread, 1
            census.add_some(*timing, marks.skips, left, misfire, bool(options.spread))


def _pattern(text: bytes) -> str:
    literal = text.lower().decode().replace("!", "!!").replace("%", "!%").replace("_", "!_")
    return f"%{literal}%"
