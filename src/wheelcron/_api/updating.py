"""`update`: read an entry, change the copy, and write it back if nobody has edited it meanwhile."""

from collections.abc import Mapping
from typing import Any

from wheelcron._api.service import Service
from wheelcron._api.views import schedule_from
from wheelcron._jobs.arguments import shown_arguments
from wheelcron._model import operations
from wheelcron._model.errors import ConflictError, OptionError, ScheduleError, UnknownEntryError
from wheelcron._model.names import encoded_name
from wheelcron._model.options import Options, entry_options, options_of, shown
from wheelcron._model.rows import EntryRow, NewRow, Plain
from wheelcron._schedule.packing import spelling_of
from wheelcron._schedule.zones import zone_name

_NOT_OPTIONS = frozenset(("schedule", "tz", "job", "wrappers", "args", "kwargs", "tenant"))


def update(service: Service, id: bytes, changes: Mapping[str, Any], if_version: int) -> Plain:
    """Gives the EntryRow as the edit left it. An `if_version` of 0 takes any version."""
    if "paused" in changes:
        raise OptionError("update does not pause or resume an entry: call pause() or resume()")
    while True:
        if service.custom.in_use:
            service.custom.catch_up(id)
        if not (found := service.execute(operations.definition, id)):
            raise UnknownEntryError(id.decode())
        plain, job = found
        entry = EntryRow._make(plain)
        if if_version not in (0, entry.version):
            _whole_row(service, id)
            raise ConflictError(
                f"entry {id.decode()!r} is at version {entry.version}, not {if_version}, so "
                "nothing was changed. Read it again, and repeat the edit"
            )
        old = NewRow(
            id, entry.tenant, entry.schedule, job, entry.options, entry.arguments, service.now()
        )
        if (new := _changed(service, old, changes)) == old:
            return _whole_row(service, id)
        if written := _write(service, old, new, if_version):
            return written
        _whole_row(service, id)


def _whole_row(service: Service, id: bytes) -> Plain:
    """Raises for an entry that has ended, which a store's `definition` does not notice."""
    if not (row := service.execute(operations.entry, id)):
        raise UnknownEntryError(id.decode())
    return row


def _write(service: Service, old: NewRow, new: NewRow, if_version: int) -> Plain | None:
    before, after = options_of(old.options), options_of(new.options)
    (_, old_source), (_, source) = spelling_of(old.schedule), spelling_of(new.schedule)
    keeps_anchor = (source, after.start) == (old_source, before.start)
    written = None
    try:
        written = service.execute(
            operations.replace, tuple(old), tuple(new), if_version, keeps_anchor
        )
    finally:
        if written and after.custom:
            service.custom.commit(new)
        elif after.custom not in (0, before.custom):
            service.custom.abandon(new)
    return written


def _changed(service: Service, old: NewRow, changes: Mapping[str, Any]) -> NewRow:
    """A part that is not named keeps its bytes, so it need not be readable in this process."""
    rows, before = service.rows, options_of(old.options)
    after = _changed_options(before, changes)
    if after.singleton and not before.singleton:
        rows.check_coordinated()
    rows.check_countable(after)
    new = old._replace(options=tuple(after))
    if "tenant" in changes:
        tenant = changes["tenant"]
        new = new._replace(tenant=b"" if tenant is None else encoded_name("tenant", tenant))
    if "job" in changes or "wrappers" in changes:
        job, wrappers = rows.packer.parts_of(old.job)
        job, wrappers = changes.get("job", job), changes.get("wrappers", wrappers) or ()
        new = new._replace(job=rows.packer.spec_of(job, wrappers, bool(before.group), None))
    if "args" in changes or "kwargs" in changes:
        both = "args" in changes and "kwargs" in changes
        args, kwargs = ((), None) if both else shown_arguments(old.arguments)
        args, kwargs = changes.get("args", args), changes.get("kwargs", kwargs or None)
        new = new._replace(arguments=rows.packed_arguments(() if args is None else args, kwargs))
    # The engine gives up a custom schedule's token along with the options that hold it.
    if "schedule" in changes or "tz" in changes or (before.custom and after != before):
        return _retimed(service, new, changes)
    if before.timing != after.timing:
        source, _ = schedule_from(old.schedule, service.custom.source_of)
        rows.check_fires(old.id, source, old.schedule, after, old.at)
    return new


def _changed_options(before: Options, changes: Mapping[str, Any]) -> Options:
    given = {name: value for name, value in changes.items() if name not in _NOT_OPTIONS}
    if not given:
        return before
    # An unknown name stays in, even with None, so that the check refuses it.
    values = shown(before)
    kept = {
        n: value for n, value in (values | given).items() if value is not None or n not in values
    }
    return options_of(entry_options(kept, before.group))._replace(custom=before.custom)


def _retimed(service: Service, row: NewRow, changes: Mapping[str, Any]) -> NewRow:
    source, zone = schedule_from(row.schedule, service.custom.source_of)
    schedule, tz = changes.get("schedule", source), changes.get("tz", zone)
    options = tuple(options_of(row.options)._replace(custom=0))
    packed, options = service.rows.timed(schedule, tz, row.id, row.id.decode(), options, row.at)
    if "schedule" not in changes and tz is not None and not options_of(options).custom:
        found, _ = spelling_of(packed)
        if found != zone_name(tz):
            raise ScheduleError(
                f"the schedule of entry {row.id.decode()!r} names its own zone, {found}, so "
                "tz= would change nothing; give a new schedule too"
            )
    return row._replace(schedule=packed, options=options)
