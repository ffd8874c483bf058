"""Calendars as the store holds them. Replicas follow them by `revision`, as in plans.py."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from hashlib import sha256

from wheelcron._model.errors import StoreError
from wheelcron._model.marks import read_marks
from wheelcron._model.options import Options
from wheelcron._model.rows import NEVER, Plain, StoredRow
from wheelcron._model.times import now_ms
from wheelcron._schedule.calendars.bindings import bound, entry_binding, next_unaccounted
from wheelcron._schedule.calendars.definitions import (
    CalendarRow,
    Versions,
    changed,
    unknown_calendar,
)
from wheelcron._schedule.calendars.texts import row_from, text_of
from wheelcron._store.drivers.database import Connection, Database
from wheelcron._store.plans import next_revision

HAS_CALENDAR = "replace(options, '\"calendar\":', '') <> options"  # for a row of `entries`
_MOST_CACHED = 256
_by_digest: dict[bytes, CalendarRow] = {}


class UnreadableCalendarError(StoreError):
    """Its row is there, and setting it again mends it."""


class StoredCalendars:
    """Reads each calendar once, for one transaction or one page of entries."""

    def __init__(self, main: Connection) -> None:
        self._main = main
        self._found: dict[str, CalendarRow | None] = {}

    def get(self, name: str) -> CalendarRow | None:
        """One that was removed has no definition."""
        if name not in self._found:
            self._found[name] = _read(self._main, name)
        return self._found[name]

    def exists(self, name: str) -> bool:
        return bool((row := self.get(name)) and row.definition)

    def versions(self, name: str) -> Versions:
        """For an entry that is stored already."""
        if not (row := self.get(name)):
            raise ValueError(f"its calendar {name!r} is not in the store")
        return row.versions

    def require(self, name: str) -> Versions:
        """For an entry that is being added."""
        if not self.exists(name):
            raise unknown_calendar(name)
        return self.versions(name)

    def follow(
        self, row: StoredRow, options: Options, prev: int, due: int
    ) -> tuple[Plain | None, int]:
        """An entry's Binding and its next time, as its replica has them or soon will."""
        if not options.calendar:
            return None, due
        versions, timetable_of = self.versions(options.calendar), partial(bound, row.schedule)
        binding = entry_binding(versions, options, row.since, prev, row.anchor, timetable_of)
        if row.paused:
            return binding, NEVER
        timetable = timetable_of(binding)
        found = next_unaccounted(timetable, versions, options, row.since, prev, row.anchor, due)
        marks, floor = read_marks(row.marks), found
        if marks.is_timed_at(row.since):
            floor = marks.paused_until
        if found < (now := now_ms()) <= due != NEVER:  # as when a suspension has been passed over
            floor = max(floor, now)
        if found < floor:
            found = timetable.next_due(floor - 1, row.anchor, options.start, options.end)
        return binding, found


def rows(database: Database, name: str | None) -> dict[str, Plain]:
    """The CalendarRows by name: all, or that one. Those that were removed are left out."""
    main = database.main
    names = [name] if name else [n.decode() for (n,) in main.query("SELECT name FROM @calendars")]
    found = ((each, _read(main, each)) for each in names)
    return {each: tuple(row) for each, row in found if row and row.definition}


def times_of_changes(database: Database) -> list[int] | None:
    """None if the store has no calendar."""
    names, times = database.main.query("SELECT name FROM @calendars"), []
    for (name,) in names:
        with suppress(UnreadableCalendarError):
            _, *later = StoredCalendars(database.main).versions(name.decode())
            times += [since for since, _ in later]
    return times if names else None


def define(database: Database, name: str, definition: Plain, at: int) -> None:
    """Inside a transaction, as are those below."""
    change(database, name, lambda old: changed(old, definition, at))


def remove(database: Database, name: str) -> tuple[int, bytes]:
    """How many entries use it, and the id of one. It is removed only if that is none."""
    main, option = database.main, f'"calendar":{json.dumps(name)}'.encode()
    sql = (
        f"SELECT id, options FROM @entries e WHERE {HAS_CALENDAR} AND NOT EXISTS (SELECT 1"
        " FROM @progress p WHERE p.shard = e.shard AND p.id = e.id AND p.since = e.since"
        " AND p.ended <> 0)"
    )
    if users := [id for id, options in main.query(sql) if option in options]:
        return len(users), min(users)
    change(database, name, lambda old: old and (None, CalendarRow._make(old).versions))
    return 0, b""


def change(database: Database, name: str, new_row: Callable[[Plain | None], Plain | None]) -> None:
    main, old = database.main, None
    main.execute("UPDATE @revision SET number = number WHERE id = 0")  # writers take turns
    with suppress(UnreadableCalendarError):  # setting it again is how it is mended
        old = _read(main, name)
    if (new := new_row(old)) and new != old:
        text = text_of(new)
        digest = sha256(text.encode()).hexdigest()
        main.upsert("calendars", [(name, next_revision(database), digest, text)])


def read_text(name: bytes, text: bytes) -> Plain:
    try:
        return row_from(text)
    except ValueError as error:
        shown = name.decode(errors="replace")
        raise UnreadableCalendarError(
            f"the calendar {shown!r} cannot be read: {error}; set it again"
        ) from None


def _read(main: Connection, name: str) -> CalendarRow | None:
    for (digest,) in main.query("SELECT digest FROM @calendars WHERE name = ?", name):
        if known := _by_digest.get(digest):
            return known
        [(digest, text)] = main.query("SELECT digest, dates FROM @calendars WHERE name = ?", name)
        if len(_by_digest) >= _MOST_CACHED:
            _by_digest.clear()
        row = _by_digest[digest] = CalendarRow._make(read_text(name.encode(), text))
        return row
    return None
