"""A handle's calendars. A store checks the entries that name one; for memory, that is done here."""

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from wheelcron._api.backend import Backend, Transport
from wheelcron._api.in_worker import in_worker, is_importing_in_worker
from wheelcron._model import operations
from wheelcron._model.errors import MissingExtraError
from wheelcron._model.options import Options
from wheelcron._model.rows import NEVER, Plain
from wheelcron._schedule.calendars.bindings import binding_at
from wheelcron._schedule.calendars.definitions import (
    MOST_DATES,
    CalendarRow,
    Versions,
    calendar_in_use,
    checked_definition,
    unknown_calendar,
)

if TYPE_CHECKING:
    from wheelcron._redis.calendars import SharedCalendars


class CalendarService:
    def __init__(self, backend: Backend, *, stored: bool) -> None:
        self._execute, self._stored = backend.execute, stored
        self._known: dict[str, Versions] = {}  # so that an add need not ask the engine
        self._shared: SharedCalendars | None = None  # with Redis, and no store

    def share(self, redis: str, namespace: str, transport: Transport) -> None:
        from wheelcron._redis.calendars import SharedCalendars

        known = self._known

        def install(name: str, row: Plain) -> None:
            transport.tell(("install_calendar", name, row))
            known.pop(name, None)

        self._shared = SharedCalendars(redis, namespace, install)

    def close(self) -> None:
        if self._shared:
            self._shared.close()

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

    def binding_for(self, options: Options) -> Plain | None:
        """For an entry that is being added. None if it is not checked here."""
        assert options.calendar
        if self._stored or in_worker():
            return None
        return binding_at(self.versions(options.calendar), options, NEVER)

    def set(self, name: str, given: Plain, at: int) -> None:
        """Takes the arguments of `set_calendar`."""
        if is_importing_in_worker():  # the caller has made this edit
            return
        holidays, *lists = given
        weekend, closed, opened = (
            [*islice(each, MOST_DATES + 1)] if isinstance(each, Iterator) else each
            for each in lists
        )
        try:
            definition = checked_definition(holidays, weekend, closed, opened)
        except MissingExtraError:
            old = self.definitions(name).get(name)
            definition = checked_definition(holidays, weekend, closed, opened, old)
        self.define(name, definition, at)

    def define(self, name: str, definition: Plain, at: int) -> None:
        if self._shared:
            self._shared.define(name, definition, at)
        else:
            self._execute(operations.set_calendar, name, tuple(definition), at)
        self._known.pop(name, None)

    def remove(self, name: str) -> None:
        if is_importing_in_worker():
            return
        self._known.pop(name, None)
        self.versions(name)
        count, example = self._execute(operations.remove_calendar, name)
        if count:
            raise calendar_in_use(name, count, example)
        if self._shared:
            self._shared.drop(name)
        self._known.pop(name, None)
