"""`running` and `cancel`: the runs of a store's replicas that have not ended."""

from dataclasses import asdict
from datetime import UTC, datetime
from typing import Annotated

import typer

from wheelcron._cli.output import Cell, clock_time, json_array, note, table
from wheelcron._cli.parameters import NAMESPACE, AsJson, Namespace, Store, Tenant
from wheelcron._cli.sources import open_client
from wheelcron._model.errors import OptionError
from wheelcron._model.keys import read_key
from wheelcron._model.records import ActiveRun
from wheelcron._model.wording import length_of


def running(
    store: Store, namespace: Namespace = NAMESPACE, tenant: Tenant = None, as_json: AsJson = False
) -> None:
    """Show the runs in progress on a store's replicas, longest first."""
    with open_client(store, namespace) as client:
        runs = client.running(tenant)
    if as_json:
        json_array(map(asdict, runs))
    elif runs:
        table(("Key", "Tenant", "Attempt", "Started", "For", "Replica", "Worker"), map(_row, runs))
    else:
        note("No runs are in progress.")


def cancel(
    key: Annotated[str, typer.Argument(help="The run's key, as `running` shows it.")],
    store: Store,
    namespace: Namespace = NAMESPACE,
    reason: Annotated[str | None, typer.Option(help="Why, for the run's record.")] = None,
) -> None:
    """Stop a waiting or running run, on whichever replica has it.

    A key that matches no such run is an error.
    """
    read_key(key)
    with open_client(store, namespace) as client:
        if not client.cancel(key, reason):
            raise OptionError(f"no waiting or running run has the key {key!r}")
    note(f"Cancelled {key!r}.")


def _row(run: ActiveRun) -> tuple[Cell, ...]:
    seconds = max((datetime.now(UTC) - run.started_at).total_seconds(), 0)
    return (
        # `cancel` reads the escapes of a key that is in quotes.
        run.key if run.key.isprintable() else repr(run.key),
        run.tenant or "",
        str(run.attempt),
        clock_time(run.started_at),
        length_of(seconds),
        run.replica,
        str(run.worker),
    )
