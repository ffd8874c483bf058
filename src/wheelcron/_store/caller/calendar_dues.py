"""Holds one transaction's entries to their calendars: each must exist, and it sets `due`."""

from collections.abc import Iterable
from contextlib import suppress

from wheelcron._model.marks import read_marks
from wheelcron._model.options import Options, options_of
from wheelcron._model.rows import NEVER, Plain, StoredRow
from wheelcron._schedule.calendars.bindings import binding_at, bound, warn_of_no_open_day
from wheelcron._schedule.timetable import Timetable
from wheelcron._store.calendars import StoredCalendars, UnreadableCalendarError
from wheelcron._store.drivers.database import Connection
from wheelcron._store.rows import read_options
from wheelcron._store.schema import columns_of

_COLUMNS = list(columns_of("entries"))
_OPTIONS = _COLUMNS.index("options")


class CalendarDues:
    def __init__(self, main: Connection) -> None:
        self.stored = StoredCalendars(main)

    def check_known(self, options: Iterable[Plain]) -> None:
        for name in {options_of(each).calendar for each in options}:
            if name:
                self.stored.require(name)

    def correct_new(self, entries: list[Plain]) -> None:
        """Takes the rows that are about to be inserted into `entries`."""
        for place, values in enumerate(entries):
            if '"calendar":' in values[_OPTIONS]:
                row = dict(zip(_COLUMNS, values, strict=True))
                options = read_options(row["options"].encode())
                times = row["since"], row["anchor"], options.start, options.end
                due = self._timetable(row["schedule"], options).first_due(*times)
                if due == NEVER != row["due"]:
                    warn_of_no_open_day(row["id"], options)
                entries[place] = tuple((row | {"due": due}).values())

    def replaced(self, row: StoredRow, old: StoredRow) -> StoredRow:
        if not (options := read_options(row.options)).calendar:
            return row
        timetable = self._timetable(row.schedule, options)
        if row.paused or row.since == old.since:
            return row
        if row.due == NEVER or read_marks(row.marks).is_timed_at(row.since):
            return self.resumed(row)
        due = timetable.first_due(row.since, row.anchor, options.start, options.end)
        if due == NEVER:
            warn_of_no_open_day(row.id.decode(), options)
        return row._replace(due=due)

    def resumed(self, row: StoredRow) -> StoredRow:
        if (options := read_options(row.options)).calendar:
            with suppress(ValueError, UnreadableCalendarError):  # its replica reports that
                _, due = self.stored.follow(row, options, row.since, NEVER)
                return row._replace(due=due)
        return row

    def _timetable(self, packed: bytes, options: Options) -> Timetable:
        assert options.calendar
        return bound(packed, binding_at(self.stored.require(options.calendar), options, NEVER))
