"""A handle's calendars. A store checks the entries that name one; for memory, that is done here."""

from typing import TYPE_CHECKING

from wheelcron._api.backend import Backend
from wheelcron._model import operations
from wheelcron._model.rows import Plain
from wheelcron._schedule.calendars.definitions import (
    CalendarRow,
    Versions,
    calendar_in_use,
    unknown_calendar,
)

if TYPE_CHECKING:
    from wheelcron._redis.calendars import SharedCalendars


class CalendarService:
    def __init__(self, backend: Backend, *, stored: bool) -> None:
        self._execute, self._stored = backend.execute, stored
        self._known: dict[str, Versions] = {}  # so that an add need not ask the engine
        self.shared: SharedCalendars | None = None  # with Redis, and no store

    def definitions(self, name: str | None = None) -> dict[str, Plain]:
        """By name, in order: all, or that one if it is set."""
        rows = self._execute(operations.calendars, name)
        return {each: definition for each, (definition, _) in sorted(rows.items())}

    def versions(self, name: str) -> Versions:
        """Raises OptionError if there is no such calendar."""
        if self._stored or not (versions := self._known.get(name)):
            if not (row := self._execute(operations.calendars, name).get(name)):
                raise unknown_calendar(name)
            versions = self._known[name] = CalendarRow._make(row).versions
        return versions

    def define(self, name: str, definition: Plain, at: int) -> None:
        if self.shared:
            self.shared.define(name, definition, at)
        else:
            self._execute(operations.set_calendar, name, tuple(definition), at)
        self.forget(name)

    def remove(self, name: str) -> None:
        self.forget(name)
        self.versions(name)
        count, example = self._execute(operations.remove_calendar, name)
        if count:
            raise calendar_in_use(name, count, example)
        if self.shared:
            self.shared.drop(name)
        self.forget(name)

    def forget(self, name: str) -> None:
        self._known.pop(name, None)
