"""`history`: the runs that a store remembers."""

from dataclasses import asdict
from typing import Annotated

import typer

from wheelcron._cli.output import Cell, clock_time, data, json_array, note, table
from wheelcron._cli.parameters import NAMESPACE, AsJson, Namespace, Store, Tenant, moment, setting
from wheelcron._cli.sources import open_client
from wheelcron._model.outcomes import Outcome
from wheelcron._model.records import Run
from wheelcron._model.wording import cause_of, safe, safe_lines


def history(
    store: Store,
    id: Annotated[str | None, typer.Argument(help="Only this entry's.", show_default=False)] = None,
    namespace: Namespace = NAMESPACE,
    tenant: Tenant = None,
    outcome: Annotated[
        Outcome | None, typer.Option(help="Only those that ended so.", case_sensitive=False)
    ] = None,
    since: Annotated[
        str | None, typer.Option(help="Only those that ended then or later.", metavar="TIME")
    ] = None,
    until: Annotated[
        str | None, typer.Option(help="Only those that ended earlier.", metavar="TIME")
    ] = None,
    before: Annotated[
        str | None, typer.Option(help="Go on from where a page ended.", metavar="CURSOR")
    ] = None,
    limit: Annotated[int, setting("limit", "The most to show; 0 for all.", "-n", min=0)] = 50,
    tracebacks: Annotated[bool, setting("tracebacks", "Show each error in full.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a store's runs, newest first.

    Times are UTC. If there are more runs, it prints the `--before` that shows the next page.
    """
    with open_client(store, namespace) as client:
        runs = client.history(
            id,
            tenant=tenant,
            outcome=outcome,
            since=None if since is None else moment("--since", since, "UTC"),
            until=None if until is None else moment("--until", until, "UTC"),
            limit=limit or 2**31 - 1,
            before=before,
        )
    if as_json:
        json_array(map(asdict, runs))
    elif runs:
        table(("Scheduled", "Id", "Tenant", "Outcome", "Took", "Detail"), map(_row, runs))
        for run in runs:
            if tracebacks and run.error:
                data(f"\n{safe(run.key)}, attempt {run.attempt}:")
                data("    " + safe_lines(run.error, indent="    "))
    else:
        note("There are no runs.")
    if runs.cursor:
        note(f"There are more than these {limit:,}. For older ones, add --before {runs.cursor}")


def _row(run: Run) -> tuple[Cell, ...]:
    colour = "red" if run.outcome.is_failure else "green" if run.outcome is Outcome.OK else "yellow"
    details = (
        f"{run.count:,} occurrences" if run.count > 1 else "",
        f"attempt {run.attempt}" if run.attempt > 1 else "",
        "will retry" if run.will_retry else "",
        "paused its entry" if run.paused_entry else "",
        cause_of(run),
    )
    return (
        clock_time(run.scheduled_at),
        run.entry_id,
        run.tenant or "",
        (run.outcome.value, colour),
        f"{(run.finished_at - run.started_at).total_seconds():.3f} s" if run.started_at else "",
        "; ".join(filter(None, details)),
    )
