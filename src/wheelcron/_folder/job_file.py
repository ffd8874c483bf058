"""One job of a folder, as the inventory shows it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from wheelcron._model.checks import instant
from wheelcron._model.options import Options, entry_options, options_of
from wheelcron._model.records import NewEntry
from wheelcron._model.rows import NEVER
from wheelcron._model.times import from_ms
from wheelcron._schedule import describe_packed, is_native, pack
from wheelcron._schedule.calendars.bindings import binding_at, bound
from wheelcron._schedule.calendars.calendar import Calendar
from wheelcron._schedule.calendars.english import calendar_clause
from wheelcron._schedule.timetable import Timetable
from wheelcron._schedule.zones import zone_of


@dataclass(frozen=True, slots=True)
class JobFile:
    """One job of a folder. `options` holds those that the file sets, with durations in seconds."""

    id: str
    path: Path
    job: str
    """Its import path, such as "app.jobs.billing.invoices:run"."""
    summary: str
    """The first line of the file's docstring, or else of that of `run`."""
    schedule: Any
    tz: str
    tenant: str | None
    options: Mapping[str, Any]
    _packed: bytes = field(repr=False)
    _calendar: Calendar | None = field(default=None, repr=False)  # unless the file only names it

    def __hash__(self) -> int:
        return hash((self.id, self.path))

    @property
    def _effective(self) -> Options:
        """Every option, with the defaults of those that the file does not set."""
        return options_of(entry_options(self.options))

    def _timetable(self, packed: bytes | None = None) -> Timetable:
        """Of its schedule, or of a part of that, under the file's own calendar if it has one."""
        versions = ((0, self._calendar._days),) if self._calendar else ()
        binding = binding_at(versions, self._effective, 0) if versions else None
        return bound(packed or self._packed, binding)

    def _new_entry(self, at: datetime | None = None, **options: Any) -> NewEntry:
        """The job as its file has it; or, with `at`, one run of it with only these options."""
        when, options = (at, options) if at else (self.schedule, dict(self.options))
        return NewEntry(when, self.job, id=self.id, tz=self.tz, tenant=self.tenant, **options)

    def describe(self) -> str:
        """The schedule in English."""
        return describe_packed(self._packed) + calendar_clause(self._effective)

    def next(self, after: datetime) -> datetime | None:
        """The first occurrence later than `after`, in UTC, within `start` and `end`.

        It follows a Calendar that the file holds, but cannot know one that the file only names.
        """
        at, options = instant("after", after), self._effective
        start, end = options.start, options.end
        found = NEVER
        for item in self.schedule if isinstance(self.schedule, (list, tuple)) else [self.schedule]:
            if not is_native(item):  # the user's own object stands for the one time that it names
                since = after if start is None else max(after, from_ms(start - 1))
                item = item.next(since.astimezone(zone_of(self.tz)))
            if item:
                timetable = self._timetable(pack(item, self.tz, self.id))
                # A singleton's interval counts from the epoch, so that replicas agree.
                anchor = timetable.anchor_for(0 if options.singleton else at, start)
                found = min(found, timetable.next_due(at, anchor, start, end))
        return None if found == NEVER else from_ms(found)
