"""A folder's jobs on a scheduler."""

from __future__ import annotations

import builtins
import logging
from collections.abc import Set
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

from wheelcron._engine.owners import refuse_take_over
from wheelcron._folder.discovery import locate, read_folder, refusal
from wheelcron._folder.importing import is_same
from wheelcron._folder.job_file import JobFile
from wheelcron._model.errors import (
    ConflictError,
    FolderError,
    QuotaError,
    ScheduleError,
    WheelcronError,
)
from wheelcron._model.records import Entry
from wheelcron._model.rows import NEVER
from wheelcron._model.times import from_ms
from wheelcron._schedule.calendars.bindings import binding_at, bound
from wheelcron._schedule.calendars.definitions import unknown_calendar

if TYPE_CHECKING:
    from wheelcron._api.handle import Handle
    from wheelcron._api.service import Service

_log = logging.getLogger("wheelcron")
_MOST_NAMED = 20


class _Loaded(NamedTuple):
    folder: Path
    root: Path
    jobs: dict[str, JobFile]  # the group empties this as it stops


_loaded: WeakKeyDictionary[Handle, dict[Path, _Loaded]] = WeakKeyDictionary()


class JobGroup:
    """The entries that one `load` registered."""

    def __init__(
        self, handle: Handle, service: Service, name: str, folder: Path | None, prune: bool
    ) -> None:
        self._handle, self._service, self._name = handle, service, name
        self._jobs = self._load(folder, prune) if folder else {}

    def list(self) -> builtins.list[Entry]:
        """The group's entries as they are now, in order of id."""
        return [entry for id in self._remaining() if (entry := self._handle.entry(id))]

    def stop(self) -> None:
        """Removes the entries, unless they are stored: other replicas still run those."""
        if not self._service.stored:
            for id in self._remaining():
                self._handle.remove(id)
        self._jobs.clear()

    def __repr__(self) -> str:
        return f"<JobGroup {self._name!r} of {len(self._jobs)}>"

    def _remaining(self) -> builtins.list[str]:
        """An id that was added again since, outside this group, is no longer ours."""
        members = set(self._service.group_ids(self._name)) if self._jobs else set()
        return [id for id in self._jobs if id in members]

    def _load(self, shown: Path, prune: bool) -> dict[str, JobFile]:
        place, root = locate(shown)
        loaded = _loaded.setdefault(self._handle, {})
        others = [one for one in loaded.values() if one.jobs and not is_same(one.folder, place)]
        _refuse_taken_name(place, root, others)
        jobs = {job.id: job for job in read_folder(shown, own_parser=self._service.has_parser)}
        taken = {id: job for other in others for id, job in other.jobs.items()}
        if clashes := sorted(jobs.keys() & taken.keys()):
            cause = "{} has the same id; rename or move one".format
            raise refusal(shown, [(shown / f"{id}.py", cause(taken[id].path)) for id in clashes])
        self._register(jobs, shown, prune, taken.keys())
        loaded[place] = _Loaded(place, root, jobs)
        return jobs

    def _register(
        self, jobs: dict[str, JobFile], shown: Path, prune: bool, taken: Set[str] = frozenset()
    ) -> None:
        """`taken` has the ids of the other folders that this handle has loaded."""
        members = set(self._service.group_ids(self._name))
        strangers = [(job, self._handle.entry(id)) for id, job in jobs.items() if id not in members]
        self._add([*jobs.values()], shown)
        for job, old in strangers:
            if old and old.job != job.job:
                _log.warning(
                    "%s replaces the entry %r, whose job was %s", job.path, job.id, old.job
                )
        if orphans := sorted(members - jobs.keys() - taken):
            self._settle_orphans(orphans, shown, prune)

    def _add(self, jobs: builtins.list[JobFile], shown: Path) -> None:
        service, now = self._service, self._service.now()
        self._set_calendars(jobs, shown)
        past = {job for job in jobs if self._instant_of(job) < now}
        if not service.stored:  # a claim, like a store, tells whether an earlier boot ran it
            past = {job for job in past if not job._effective.singleton}
        for job in past:  # these are added one by one, when it is too late to change nothing
            if (old := self._handle.entry(job.id)) and old.tenant:
                refuse_take_over(job.id.encode(), old.tenant.encode(), (job.tenant or "").encode())
        try:
            service.add_group((job._new_entry() for job in jobs if job not in past), self._name)
        except WheelcronError:
            problems = []
            for job in jobs:  # each is tried, because `add_group` stops at its first refusal
                try:
                    service.check_entry(job._new_entry(), self._name)
                except WheelcronError as error:
                    problems.append((shown / f"{job.id}.py", str(error)))
            if problems:
                raise refusal(shown, problems) from None
            raise
        for job in past:
            self._add_past(job, now)

    def _set_calendars(self, jobs: builtins.list[JobFile], shown: Path) -> None:
        """Those that the files hold. One that a file only names must be set already."""
        own = {job._calendar.name: job._calendar for job in jobs if job._calendar}
        problems = []
        for job in jobs:
            name, path = job._effective.calendar, shown / f"{job.id}.py"
            if job._calendar and job._calendar != own[job._calendar.name]:
                problems.append((path, f"another file has other days for the calendar {name!r}"))
            elif name and name not in own and not self._service.calendars.definitions(name):
                problems.append((path, str(unknown_calendar(name))))
        if problems:
            raise refusal(shown, problems)
        for name, calendar in own.items():
            self._service.calendars.define(name, calendar._definition, self._service.now())

    def _instant_of(self, job: JobFile) -> int:
        """When it is due, if it is a one-shot."""
        if not (name := job._effective.calendar):
            return bound(job._packed, None).instant
        binding = binding_at(self._service.calendars.versions(name), job._effective, NEVER)
        return bound(job._packed, binding).instant

    def _add_past(self, job: JobFile, now: int) -> None:
        """A one-shot whose time has gone must neither run at each boot nor hold up other jobs."""
        if self._service.stored:
            # It may be older than the store's retention, or have run under another tenant.
            with suppress(ScheduleError, ConflictError, QuotaError):
                self._service.add_group([job._new_entry()], self._name)
                return
        if (old := self._handle.entry(job.id)) and old.next and old.next > from_ms(now):
            self._handle.remove(job.id)
        _log.warning("the time of %r has passed, and it may have run, so it is left out", job.id)

    def _settle_orphans(self, ids: builtins.list[str], folder: Path, prune: bool) -> None:
        named = ", ".join(map(repr, ids[:_MOST_NAMED])) + ", ..." * (len(ids) > _MOST_NAMED)
        if prune:
            for id in ids:
                self._handle.remove(id)
            _log.info("removed the entries that have no file in %s: %s", folder, named)
        else:
            _log.warning(
                "the group %r has entries with no file in %s: %s. They stay until a load with "
                "prune=True (or --prune); if they belong to another folder, give each its own "
                "group",
                *(self._name, folder, named),
            )


def _refuse_taken_name(folder: Path, root: Path, others: list[_Loaded]) -> None:
    """A worker could import only one of the two."""
    top = folder.relative_to(root).parts[0]
    for other in others:
        if other.folder.relative_to(other.root).parts[0] == top and not is_same(other.root, root):
            raise FolderError(
                f"{folder} and {other.folder} would both be imported from a package named "
                f"{top!r}. Rename one, or put each inside a package of its own"
            )
