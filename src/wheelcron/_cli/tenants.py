"""A store's tenants and throttles: `tenants`, `set-tenant`, `suspend` and the like."""

import math
from dataclasses import asdict
from typing import Annotated, Any

import typer

from wheelcron._api.handle import service_of
from wheelcron._cli.flags import with_flags
from wheelcron._cli.output import Cell, json_array, note, table
from wheelcron._cli.parameters import NAMESPACE, AsJson, Namespace, Store, seconds
from wheelcron._cli.sources import open_client
from wheelcron._model import operations
from wheelcron._model.errors import OptionError
from wheelcron._model.options import Kind, Option
from wheelcron._model.outcomes import FAILURES
from wheelcron._model.quoting import quoted
from wheelcron._model.records import Tenant
from wheelcron._model.tenants import (
    PLAN_FIELDS,
    THROTTLE_FIELDS,
    Throttle,
    checked_settings,
    shown_settings,
)
from wheelcron._model.wording import length_of, settings_in_words

Name = Annotated[str, typer.Argument(help="The tenant's name.")]

_SCREENFUL = 100
# For a kind's unit: what its flag shows, and an example.
_FORMS = {
    "count": ("N", "4"),
    "limit": ("N", "20, or inf"),
    "rate": ("N/DURATION", "100/1m, or inf"),
    "seconds": ("DURATION", "5m"),
}


def _as_text(fields: dict[str, Option]) -> dict[str, Option]:
    """Each flag is read by `_value_of`, since it may also be "none"."""
    return {
        name: Option(None, Kind(kind.check, choices=(_FORMS[kind.unit][0], "none")), help)
        for name, (_, kind, help) in fields.items()
    }


def tenants(
    store: Store,
    name: Annotated[str | None, typer.Argument(help="Only this one.", show_default=False)] = None,
    namespace: Namespace = NAMESPACE,
    limit: Annotated[
        int | None,
        typer.Option(
            "--limit", "-n", help="The most to show; 0 for all. A table stops at 100.", min=0
        ),
    ] = None,
    after: Annotated[str | None, typer.Option(help="Only names that sort after this.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a store's tenants, with their plans, runs and usage."""
    if limit is None and not as_json:
        limit = _SCREENFUL
    with open_client(store, namespace) as client:
        if name is None:
            found = client.tenants(limit=limit + 1 if limit else None, after=after)
        else:
            found = [client.tenant(name)]
    shown = found[: limit or None]
    if as_json:
        json_array(map(asdict, shown))
    elif shown:
        headings = "Tenant", "Plan", "Entries", "Running", "Waiting", "Ok", "Failed", "Worker time"
        table((*headings, "State"), map(_cells, shown))
    else:
        note("There are no tenants.")
    if len(found) > len(shown):
        note(f"There are more than these {limit:,}. Use --after, or --limit 0 to show all.")


@with_flags(_as_text(PLAN_FIELDS), variables=False)
def set_tenant(
    store: Store,
    name: Annotated[str | None, typer.Argument(help="Its name.", show_default=False)] = None,
    defaults: Annotated[bool, typer.Option("--defaults", help="Set the defaults instead.")] = False,
    namespace: Namespace = NAMESPACE,
    **given: str,
) -> None:
    """Change a tenant's plan. Only what is given changes; "none" clears it.

    "inf" frees the tenant from a default. A rate is written like 100/1m.
    """
    if (name is not None) == defaults:
        raise OptionError("set-tenant takes a name or --defaults, and not both")
    settings = _settings_from(PLAN_FIELDS, given)
    with open_client(store, namespace, create=True) as client:
        if name is None:
            client.set_tenant_defaults(**settings)
        else:
            client.set_tenant(name, **settings)
        plan, _ = service_of(client).standing_of(name)
    whose = "The default plan" if name is None else f"The plan of {name!r}"
    note(f"{whose} is now: {settings_in_words(plan) or 'no limits'}.")


@with_flags(_as_text(THROTTLE_FIELDS), variables=False)
def set_throttle(
    store: Store,
    name: Annotated[str, typer.Argument(help="The throttle's name.")],
    namespace: Namespace = NAMESPACE,
    **given: str,
) -> None:
    """Change a limit that tenants share. Only what is given changes; "none" clears it."""
    settings = _settings_from(THROTTLE_FIELDS, given)
    with open_client(store, namespace, create=True) as client:
        client.set_throttle(name, **settings)
        plain = service_of(client).execute(operations.throttles).get(name.encode(), Throttle())
    words = settings_in_words(shown_settings(Throttle._make(plain)))
    note(f"The throttle {name!r} is now: {words or 'no limits'}.")


def throttles(store: Store, namespace: Namespace = NAMESPACE, as_json: AsJson = False) -> None:
    """Show a store's throttles."""
    with open_client(store, namespace) as client:
        rows = sorted(service_of(client).execute(operations.throttles).items())
    found = {name.decode(): shown_settings(Throttle._make(plain)) for name, plain in rows}
    if as_json:
        json_array({"name": name, **settings} for name, settings in found.items())
    elif found:
        table(("Throttle", "Limits"), ((n, settings_in_words(s)) for n, s in found.items()))
    else:
        note("There are no throttles.")


def suspend(
    tenant: Name,
    store: Store,
    namespace: Namespace = NAMESPACE,
    reason: Annotated[str | None, typer.Option(help="Why, for whoever looks later.")] = None,
) -> None:
    """Run nothing of a tenant's until it is unsuspended.

    A tenant with no entries and no settings is an error.
    """
    with open_client(store, namespace) as client:
        # The library takes any name, but a mistyped one must not look like success.
        if not service_of(client).knows_tenant(tenant):
            raise OptionError(f"the tenant {tenant!r} has no entries and no settings")
        client.suspend(tenant, reason)
    note(f"Suspended {tenant!r}.")


def unsuspend(tenant: Name, store: Store, namespace: Namespace = NAMESPACE) -> None:
    """End a tenant's suspension. Entries that are paused stay paused."""
    with open_client(store, namespace) as client:
        if not service_of(client).knows_tenant(tenant):
            raise OptionError(f"the tenant {tenant!r} has no entries and no settings")
        client.unsuspend(tenant)
    note(f"Unsuspended {tenant!r}.")


def _settings_from(fields: dict[str, Option], given: dict[str, str]) -> dict[str, Any]:
    """They are checked here too, so that a mistake creates no store."""
    if not given:
        flags = ", ".join(f"--{name.replace('_', '-')}" for name in fields)
        raise OptionError(f"there is nothing to set; give any of {flags}")
    settings = {name: _value_of(name, fields[name].kind.unit, text) for name, text in given.items()}
    checked_settings(fields, settings)
    return settings


def _value_of(name: str, unit: str, text: str) -> Any:
    word = text.strip().lower()
    if word == "none":
        return None
    if word in ("inf", "unlimited") and unit in ("limit", "rate"):
        return math.inf
    try:
        if unit == "rate":
            count, window = word.split("/")
            return int(count), seconds(f"1{window}" if window.isalpha() else window)
        return seconds(word) if unit == "seconds" else int(word)
    except (ValueError, typer.BadParameter):
        _, example = _FORMS[unit]
        flag = f"--{name.replace('_', '-')}"
        raise OptionError(f"{flag} must be like {example}, or none; not {quoted(text)}") from None


def _cells(tenant: Tenant) -> tuple[Cell, ...]:
    used, causes = tenant.usage, ", ".join(sorted(tenant.waiting_for))
    state = ": ".join(filter(None, ("suspended", tenant.suspend_reason)))
    return (
        tenant.name,
        settings_in_words({name: getattr(tenant, name) for name in PLAN_FIELDS}),
        f"{tenant.entries:,}",
        f"{tenant.running:,}",
        f"{tenant.waiting:,} ({causes})" if causes else "0",
        f"{used.ok:,}",
        f"{sum(getattr(used, outcome) for outcome in FAILURES):,}",
        length_of(used.worker_seconds),
        (state if tenant.suspended else "", "yellow"),
    )
