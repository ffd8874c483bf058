"""`skip` and `unskip`: dropping one occurrence of a stored entry, and bringing it back."""

from datetime import datetime
from typing import Annotated

import typer

from wheelcron._api.client import Client
from wheelcron._cli.output import data, note
from wheelcron._cli.parameters import NAMESPACE, Namespace, Store, moment
from wheelcron._cli.sources import open_client
from wheelcron._model.errors import OptionError
from wheelcron._model.wording import local_time
from wheelcron._schedule.zones import zone_of

OneId = Annotated[str, typer.Argument(help="The entry's id.", show_default=False)]
At = Annotated[
    str | None,
    typer.Option(help="The occurrence. With no offset, in the entry's zone.", metavar="TIME"),
]


def skip(id: OneId, store: Store, at: At = None, namespace: Namespace = NAMESPACE) -> None:
    """Skip a stored entry's next occurrence, or a later one."""
    with open_client(store, namespace) as client:
        tz = zone_of_entry(client, id)
        _show(client.skip(id, None if at is None else moment("--at", at, tz)), tz)
    note(f"Skipped that occurrence of {id!r}.")


def unskip(id: OneId, store: Store, at: At = None, namespace: Namespace = NAMESPACE) -> None:
    """Bring back a stored entry's soonest skipped occurrence, or a later one."""
    with open_client(store, namespace) as client:
        tz = zone_of_entry(client, id)
        if not (found := client.unskip(id, None if at is None else moment("--at", at, tz))):
            raise OptionError(f"entry {id!r} has no coming skip{'' if at is None else f' at {at}'}")
        _show(found, tz)
    note(f"That occurrence of {id!r} will run.")


def zone_of_entry(client: Client, id: str) -> str:
    if not (entry := client.entry(id)):
        raise OptionError(f"no entry has the id {id!r}")
    return entry.tz


def _show(time: datetime, tz: str) -> None:
    data(local_time(time, zone_of(tz)).isoformat())
