"""`add`, `remove`, `pause` and `resume`: edits to a store's entries."""

import json
import re
from typing import Annotated, Any

import typer

from wheelcron._api.client import Client
from wheelcron._api.handle import service_of
from wheelcron._cli.flags import with_flags
from wheelcron._cli.output import data, note
from wheelcron._cli.parameters import NAMESPACE, Namespace, Store, Zone, moment
from wheelcron._cli.skipping import zone_of_entry
from wheelcron._cli.sources import open_client
from wheelcron._model.errors import OptionError
from wheelcron._model.options import OPTIONS, Options, entry_options, options_of, shown
from wheelcron._model.wording import safe
from wheelcron._schedule import describe_packed, pack
from wheelcron._schedule.calendars.english import calendar_clause
from wheelcron._store.caller.reading import UnreadableEntryError, timed_at

Id = Annotated[str | None, typer.Argument(help="The entry's id.", show_default=False)]
Whose = Annotated[str | None, typer.Option("--tenant", help="Every entry of this tenant.")]


# The flags show defaults as users write them.
_FLAGS = {name: OPTIONS[name]._replace(default=value) for name, value in shown(Options()).items()}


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
    **given: Any,
) -> None:
    """Add an entry to a store, or replace one."""
    for name, value in given.items():
        if OPTIONS[name].kind.unit == "datetime":
            given[name] = moment(f"--{name}", value, tz)
    given["args"] = _json_option("--args", args, list, '[42, "text"]')
    given["kwargs"] = _json_option("--kwargs", kwargs, dict, '{"name": 42}')
    # A date that goes on as only systemd's can, with a list, a star or a zone's name, is text.
    is_instant = re.match(r"\s*\d{4}-\d\d-\d\d(?![,./]| .*(?:[*/]|\.\.|[A-Y]|,\d\d?\b))", schedule)
    when = moment("the schedule", schedule, tz) if is_instant else schedule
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
    else:
        options = options_of(entry_options({n: given[n] for n in given.keys() & OPTIONS.keys()}))
        note(f"{verb}: {describe_packed(pack(when, tz, id))}{calendar_clause(options)}")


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
    """Remove an entry from a store, or all of a tenant's."""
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
