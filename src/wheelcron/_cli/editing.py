"""`add`, `update`, `remove`, `pause` and `resume`: edits to a store's entries."""

import json
import re
from datetime import datetime
from typing import Annotated, Any

import typer

from wheelcron._api.client import Client
from wheelcron._api.handle import service_of
from wheelcron._cli.flags import with_flags
from wheelcron._cli.output import data, note
from wheelcron._cli.parameters import NAMESPACE, Namespace, Store, Zone, moment
from wheelcron._cli.skipping import zone_of_entry
from wheelcron._cli.sources import open_client
from wheelcron._model.changes import checked_if_exists
from wheelcron._model.checks import choice
from wheelcron._model.errors import OptionError
from wheelcron._model.options import (
    OPTION_NAMES,
    OPTIONS,
    Options,
    entry_options,
    options_of,
    shown,
)
from wheelcron._model.wording import safe
from wheelcron._schedule import describe_packed, pack
from wheelcron._schedule.calendars.english import calendar_clause
from wheelcron._store.caller.reading import UnreadableEntryError, timed_at

Id = Annotated[str | None, typer.Argument(help="The entry's id.", show_default=False)]
Whose = Annotated[str | None, typer.Option("--tenant", help="Every entry of this tenant.")]


# The flags show defaults as users write them.
_FLAGS = {name: OPTIONS[name]._replace(default=value) for name, value in shown(Options()).items()}
_CHANGE_FLAGS = {name: option._replace(default=None) for name, option in OPTIONS.items()}
_RESETTABLE = ("tenant", "args", "kwargs", *OPTION_NAMES)


@with_flags(_FLAGS, variables=False)
def add(
    schedule: Annotated[str, typer.Argument(help="A schedule, or a time to run once at.")],
    job: Annotated[str, typer.Argument(help="The job, as module:function.")],
    id: Annotated[str, typer.Option(help="The entry's id. It replaces the tenant's own.")],
    store: Store,
    namespace: Namespace = NAMESPACE,
    tz: Zone = "UTC",
    tenant: Annotated[str | None, typer.Option(help="The entry's tenant.")] = None,
    args: Annotated[str, typer.Option(help="The job's arguments.", metavar="JSON")] = "[]",
    kwargs: Annotated[str, typer.Option(help="Its keyword arguments.", metavar="JSON")] = "{}",
    if_exists: Annotated[
        str, typer.Option(help="What to do if the id is in use.", metavar="replace|keep|error")
    ] = "replace",
    **given: Any,
) -> None:
    """Add an entry to a store, or replace one.

    The job is not imported, so a wrong name shows later, as runs that end in an error.
    """
    given = _read_values(given | {"args": args, "kwargs": kwargs}, tz)
    given["if_exists"], when = checked_if_exists(if_exists), _schedule_of(schedule, tz)
    with open_client(store, namespace, create=True) as client:
        verb = "Replaced" if _is_live(client, id) else "Added"
        before = _timed_at(client, id)
        client.add(when, job, id=id, tz=tz, tenant=tenant, **given)
        ignored = verb == "Added" and before is not None and before == _timed_at(client, id)
        # Its count outlasts a change of schedule.
        ignored |= bool(verb == "Added" and before and given.get("max_runs")) and not _is_live(
            client, id
        )
    data(safe(id))
    if ignored:
        note("Nothing was added: this entry has already ended. To run it again, remove it first.")
    elif verb == "Replaced" and given["if_exists"] == "keep":
        note("Nothing was added: an entry has this id already.")
    else:
        options = options_of(entry_options({n: given[n] for n in given.keys() & OPTIONS.keys()}))
        note(f"{verb}: {describe_packed(pack(when, tz, id))}{calendar_clause(options)}")


@with_flags(_CHANGE_FLAGS, variables=False)
def update(
    id: Annotated[str, typer.Argument(help="The entry's id.")],
    store: Store,
    namespace: Namespace = NAMESPACE,
    schedule: Annotated[str | None, typer.Option(help="A schedule, or a time to run at.")] = None,
    # No variable sets the zone here: one left over in a shell must not move an entry.
    tz: Annotated[str | None, typer.Option(help="Its time zone.", metavar="ZONE")] = None,
    job: Annotated[str | None, typer.Option(help="Its job, as module:function.")] = None,
    tenant: Annotated[str | None, typer.Option(help="Move it to this tenant.")] = None,
    args: Annotated[str | None, typer.Option(help="The job's arguments.", metavar="JSON")] = None,
    kwargs: Annotated[str | None, typer.Option(help="Its keyword ones.", metavar="JSON")] = None,
    reset: Annotated[
        list[str] | None, typer.Option(help="An option to set back to its default.", metavar="NAME")
    ] = None,
    if_version: Annotated[
        int | None, typer.Option(help="Only if it is still at this version.", metavar="N")
    ] = None,
    **given: Any,
) -> None:
    """Change a stored entry. What is not given stays as it is.

    A time with no offset is read in the entry's zone.
    """
    named = {"tz": tz, "job": job, "tenant": tenant, "args": args, "kwargs": kwargs}
    given |= {name: value for name, value in named.items() if value is not None}
    defaults = {
        choice("--reset", name.replace("-", "_"), _RESETTABLE): None for name in reset or ()
    }
    if both := given.keys() & defaults:
        raise OptionError(f"{min(both)} is both given and reset")
    if not (given or defaults or schedule is not None):
        raise OptionError("update needs something to change, such as --schedule or --retries")
    with open_client(store, namespace) as client:
        if not (before := client.entry(id)):
            raise OptionError(f"no entry has the id {id!r}")
        changes: dict[str, Any] = _read_values(given, tz or before.tz)
        changes.update(defaults)
        if schedule is not None:
            changes["schedule"] = _schedule_of(schedule, tz or before.tz)
        entry = client.update(id, if_version=if_version, **changes)
    verb = "Nothing changed in" if entry.version == before.version else "Updated"
    note(f"{verb} {id!r}, which is at version {entry.version}.")


def _read_values(given: dict[str, Any], tz: str) -> dict[str, Any]:
    """Reads the flags that hold a time or JSON."""
    values = dict(given)
    for name, value in given.items():
        if name in OPTIONS and OPTIONS[name].kind.unit == "datetime":
            values[name] = moment(f"--{name}", value, tz)
    if "args" in given:
        values["args"] = _json_option("--args", given["args"], list, '[42, "text"]')
    if "kwargs" in given:
        values["kwargs"] = _json_option("--kwargs", given["kwargs"], dict, '{"name": 42}')
    return values


def _schedule_of(schedule: str, tz: str) -> str | datetime:
    # A date that goes on as only systemd's can, with a list, a star or a zone's name, is text.
    is_instant = re.match(r"\s*\d{4}-\d\d-\d\d(?![,./]| .*(?:[*/]|\.\.|[A-Y]|,\d\d?\b))", schedule)
    return moment("the schedule", schedule, tz) if is_instant else schedule


def _timed_at(client: Client, id: str) -> int | None:
    store = service_of(client).store
    return store.read(lambda database: timed_at(database, id)) if store else None


def _is_live(client: Client, id: str) -> bool:
    try:
        return client.entry(id) is not None
    except UnreadableEntryError:
        return True


def _json_option(flag: str, text: str, kind: type, example: str) -> Any:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise OptionError(f"{flag} must be JSON, such as '{example}': {error}") from None
    if not isinstance(value, kind):
        raise OptionError(f"{flag} must be a JSON {'array' if kind is list else 'object'}")
    return value


def remove(
    store: Store, id: Id = None, tenant: Whose = None, namespace: Namespace = NAMESPACE
) -> None:
    """Remove an entry from a store, or all of a tenant's.

    An id or a tenant that matches nothing is an error, as it is for `pause` and `resume`.
    """
    _edit("remove", store, namespace, id, tenant)


def pause(
    store: Store,
    id: Id = None,
    tenant: Whose = None,
    namespace: Namespace = NAMESPACE,
    reason: Annotated[str | None, typer.Option(help="Why, for whoever looks later.")] = None,
    until: Annotated[
        str | None,
        typer.Option(
            help="When it resumes. With no offset, in the entry's zone; for a tenant, UTC.",
            metavar="TIME",
        ),
    ] = None,
) -> None:
    """Pause a stored entry, or all of a tenant's."""
    tz = "UTC"
    if until is not None and id is not None:
        with open_client(store, namespace) as client:
            tz = zone_of_entry(client, id)
    ends = None if until is None else moment("--until", until, tz)
    _edit("pause", store, namespace, id, tenant, reason=reason, until=ends)


def resume(
    store: Store, id: Id = None, tenant: Whose = None, namespace: Namespace = NAMESPACE
) -> None:
    """Resume a stored entry, or all of a tenant's."""
    _edit("resume", store, namespace, id, tenant)


def _edit(
    action: str, store: str, namespace: str, id: str | None, tenant: str | None, **more: object
) -> None:
    if (id is None) == (tenant is None):
        raise OptionError(f"{action} takes an id or --tenant, and not both")
    with open_client(store, namespace) as client:
        # The library ignores some of these, but a mistyped name must not look like success.
        if id is None:
            if not client.entries(tenant=tenant, limit=1):
                raise OptionError(f"no entry has the tenant {tenant!r}")
        elif not (_is_live(client, id) or (action == "remove" and _timed_at(client, id))):
            raise OptionError(f"no entry has the id {id!r}")
        getattr(client, action)(id, tenant=tenant, **more)
    what = repr(id) if id is not None else f"the entries of {tenant!r}"
    note(f"{action.capitalize()}d {what}.")
