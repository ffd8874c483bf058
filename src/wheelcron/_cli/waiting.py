"""`run-now` and `wait`: an extra run of a stored entry, and how a run ends."""

from dataclasses import asdict
from typing import Annotated

import typer

from wheelcron._api.client import Client
from wheelcron._api.handle import service_of
from wheelcron._api.waiting import checked_wait
from wheelcron._cli.output import data, note, to_json
from wheelcron._cli.parameters import NAMESPACE, AsJson, Namespace, Store
from wheelcron._cli.sources import open_client
from wheelcron._model.checks import duration
from wheelcron._model.errors import OptionError, UnknownEntryError
from wheelcron._model.outcomes import Outcome

_TIMED_OUT = 124  # the status that timeout(1) gives

Patience = Annotated[
    float | None,
    typer.Option(
        "--timeout",
        help="How long to wait; then the status is 124, and the run goes on.",
        metavar="SECONDS",
        show_default="no limit",
    ),
]


def run_now(
    id: Annotated[str, typer.Argument(help="The entry's id.")],
    store: Store,
    namespace: Namespace = NAMESPACE,
    waits: Annotated[bool, typer.Option("--wait", help="Go on as `wait` does.")] = False,
    timeout: Patience = None,
    as_json: AsJson = False,
) -> None:
    """Ask a store's replicas for one extra run of an entry, and print its key."""
    if not waits and (timeout is not None or as_json):
        raise OptionError("--timeout and --json go with --wait")
    if timeout is not None:
        duration("--timeout", timeout)  # before a run is asked for
    with open_client(store, namespace) as client:
        try:
            key = client.run_now(id)
        except UnknownEntryError:
            raise OptionError(f"no entry has the id {id!r}") from None
        if waits:
            _report(client, key, timeout, as_json)
        else:
            data(_printable(key))


def wait(
    key: Annotated[str, typer.Argument(help="The run's key, as `run-now` or `running` shows it.")],
    store: Store,
    namespace: Namespace = NAMESPACE,
    timeout: Patience = None,
    as_json: AsJson = False,
) -> None:
    """Wait for a run and its retries, and print its result. The status is 0 if it succeeded."""
    checked_wait(key, timeout)
    with open_client(store, namespace) as client:
        _report(client, key, timeout, as_json)


def _report(client: Client, key: str, timeout: float | None, as_json: bool) -> None:
    store = service_of(client).store
    if store and not any(replica["alive"] for replica in store.replicas()):
        note("No replica is running on this store, so no run starts until one does.")
    try:
        run = client.wait(key, timeout)
    except TimeoutError:
        note(f"{_printable(key)} has not ended within {timeout:g} s. It was not stopped.")
        raise typer.Exit(_TIMED_OUT) from None
    if as_json:
        data(to_json(asdict(run)))
    else:
        attempt = f" at attempt {run.attempt}" if run.attempt > 1 else ""
        note(f"{_printable(run.key)}: {run.outcome}{attempt}")
        if detail := run.error or run.reason:
            note(detail)
        if run.result is not None:
            data(to_json(run.result))
    if run.outcome is not Outcome.OK:
        raise typer.Exit(1)


def _printable(key: str) -> str:
    """A key in quotes is read with its escapes."""
    return key if key.isprintable() else repr(key)
