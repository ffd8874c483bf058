"""The lines of a dump that are calendars."""

import json
from collections.abc import Iterator
from datetime import date
from typing import Any

from wheelcron._model.names import encoded_name
from wheelcron._model.quoting import quoted
from wheelcron._model.rows import Plain
from wheelcron._schedule.calendars.calendar import calendar_from
from wheelcron._schedule.calendars.definitions import (
    CalendarRow,
    Definition,
    changed,
    checked_definition,
)
from wheelcron._schedule.calendars.texts import fields_of, row_from
from wheelcron._store import calendars
from wheelcron._store.drivers.database import Database

_FIELDS = {"kind", "name", "holidays", "weekend", "closed", "open", "compiled"}


def dump(database: Database) -> Iterator[str]:
    """`compiled` has the public holidays' dates and the earlier versions."""
    for name, row in sorted(calendars.rows(database, None).items()):
        definition, _ = row
        calendar = calendar_from(name, definition)
        yield json.dumps(
            {
                "kind": "calendar",
                "name": name,
                "holidays": calendar.holidays,
                "weekend": None
                if Definition._make(definition).weekend is None
                else calendar.weekend,
                "closed": [*map(str, calendar.closed)],
                "open": [*map(str, calendar.open)],
                "compiled": fields_of(row),
            }
        )


class CalendarLines:
    """Gathers those lines. They must be written before the entries that name them."""

    def __init__(self) -> None:
        self._lines: dict[str, tuple[Plain, Plain | None]] = {}  # a Definition and a CalendarRow

    def read(self, fields: dict[str, Any]) -> None:
        if unknown := fields.keys() - _FIELDS:
            raise ValueError(f"unknown field {quoted(min(unknown))}")
        if (name := encoded_name("name", fields["name"]).decode()) in self._lines:
            raise ValueError("an earlier line is for the same calendar")
        row = row_from(fields["compiled"]) if "compiled" in fields else None
        dumped = row and CalendarRow._make(row).definition
        closed, opened = ([*map(date.fromisoformat, fields.get(f, ()))] for f in ("closed", "open"))
        given = fields.get("holidays"), fields.get("weekend"), closed, opened
        self._lines[name] = tuple(checked_definition(*given, dumped, keeps_dates=True)), row

    def write(self, database: Database, at: int) -> None:
        """A calendar that the store has already is changed as `set_calendar` would."""
        for name in sorted(self._lines):
            self._write(database, name, at)

    def _write(self, database: Database, name: str, at: int) -> None:
        definition, dumped = self._lines[name]
        calendars.change(database, name, lambda old: changed(old or dumped, definition, at))
