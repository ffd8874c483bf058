"""`list` and `count`: a folder's jobs or a store's entries."""

from dataclasses import fields
from datetime import UTC, datetime
from functools import cache
from itertools import islice
from typing import Annotated, Any

import typer

from wheelcron._api.entry_pages import checked_filter, page_of_rows
from wheelcron._api.handle import service_of
from wheelcron._cli.output import Cell, clock_time, data, json_array, note, table
from wheelcron._cli.parameters import (
    NAMESPACE,
    AsJson,
    Folder,
    Namespace,
    OptionalStore,
    Store,
    Tenant,
    setting,
)
from wheelcron._cli.sources import inventory, open_client, source_store
from wheelcron._folder import JobFile
from wheelcron._model.errors import OptionError
from wheelcron._model.options import options_of
from wheelcron._model.records import Entry
from wheelcron._model.rows import EntryRow, Plain
from wheelcron._model.wording import local_time
from wheelcron._schedule import describe_packed
from wheelcron._schedule.calendars.english import calendar_clause
from wheelcron._schedule.zones import zone_of

_SCREENFUL = 100
_ENTRY_FIELDS = [field.name for field in fields(Entry)]
_described, _zone = cache(describe_packed), cache(zone_of)


def list_entries(
    invocation: typer.Context,
    folder: Folder = None,
    store: OptionalStore = None,
    namespace: Namespace = NAMESPACE,
    tenant: Tenant = None,
    prefix: Annotated[str | None, typer.Option(help="Only ids that begin with this.")] = None,
    paused: Annotated[bool | None, typer.Option(help="Only paused entries, or the rest.")] = None,
    failing: Annotated[
        bool | None, typer.Option(help="Only entries whose last occurrence failed, or the rest.")
    ] = None,
    order: Annotated[
        str | None, typer.Option(help="Soonest first, or by id to page.", metavar="next|id")
    ] = None,
    after: Annotated[
        str | None, typer.Option(help="The cursor that the last page gave.", metavar="CURSOR")
    ] = None,
    limit: Annotated[
        int | None,
        setting("limit", "The most to show; 0 for all. A store's table stops at 100.", "-n", min=0),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show a folder's jobs or a store's entries. Each has its next time.

    In JSON, `next` is UTC. A folder on the command line wins over WHEELCRON_STORE. With
    `--order id`, it prints the `--after` that shows the next page.
    """
    store, suspended = source_store(invocation, store), set[str]()
    cursor, order = None, order or (None if after is None else "id")
    if store:
        if limit is None and not as_json:
            limit = _SCREENFUL
        with open_client(store, namespace) as client:
            service = service_of(client)
            wanted = checked_filter(service, tenant, prefix, paused, failing)
            found = page_of_rows(service, wanted, order or "next", after, limit or None)
            cursor = found.cursor
            suspended = service.suspended_among(found)
        total, rows = len(found), (_entry_row(service.entry_from(row), row) for row in found)
    elif (paused, failing, order) != (None, None, None):
        raise OptionError("--paused, --failing, --order and --after need --store")
    else:
        jobs = [job for job in inventory(folder) if tenant in (None, job.tenant)]
        jobs = [job for job in jobs if job.id.startswith(prefix or "")]
        total, rows = len(jobs), (_job_row(job) for job in jobs)
    shown = islice(rows, limit or None)
    if as_json:
        json_array(shown)
    elif total:
        table(
            ("Id", "Tenant", "Schedule", "Zone", "Next", "Last run"),
            (_cells(r, suspended) for r in shown),
        )
    else:
        note("There are no entries.")
    if cursor and order == "id":
        note(f"There are more. For the next page, add: --after {cursor}")
    elif cursor or (limit and total > limit):
        note(f"There are more than these {limit:,}. Use --tenant, or --limit 0 to show all.")


def count(store: Store, namespace: Namespace = NAMESPACE, tenant: Tenant = None) -> None:
    """Print how many entries a store has."""
    with open_client(store, namespace) as client:
        data(str(client.count(tenant=tenant)))


def _cells(row: dict[str, Any], suspended: set[str]) -> tuple[Cell, ...]:
    due: Cell = clock_time(local_time(row["next"], _zone(row["tz"]))) if row["next"] else "never"
    if row.get("paused"):
        state, ends = "paused", row["paused_until"]
        if ends:
            state += f" until {clock_time(local_time(ends, _zone(row['tz'])))}"
        due = ": ".join(filter(None, (state, row["pause_reason"]))), "yellow"
    elif row["tenant"] in suspended:
        due = "suspended", "yellow"
    elif "needs_calendar" in row:
        due = "by its calendar"
    words = row["description"].replace(f" ({row['tz']})", "")
    return row["id"], row["tenant"] or "", words, row["tz"], due, _last_cell(row)


def _last_cell(row: dict[str, Any]) -> Cell:
    if not (run := row.get("last_run")):
        return ""
    text = f"{run.outcome} at {clock_time(local_time(run.finished_at, _zone(row['tz'])))}"
    if row["failures"] > 1:
        text += f", {row['failures']:,} failures in a row"
    return text, "red" if run.outcome.is_failure else ""


def _job_row(job: JobFile) -> dict[str, Any]:
    return {
        "id": job.id,
        "tenant": job.tenant,
        "schedule": job.schedule,
        "description": job.describe(),
        "tz": job.tz,
        "next": job.next(datetime.now(UTC).replace(microsecond=0)) if _is_known(job) else None,
        "job": job.job,
        "path": job.path,
        "summary": job.summary,
        **({} if _is_known(job) else {"needs_calendar": job._effective.calendar}),
    }


def _is_known(job: JobFile) -> bool:
    """Whether its file has all that its times depend on."""
    return bool(job._calendar) or not job._effective.calendar


def _entry_row(entry: Entry, stored: Plain) -> dict[str, Any]:
    # The stored rules count, because an older entry's text may read differently today.
    row = {name: getattr(entry, name) for name in _ENTRY_FIELDS}
    view = EntryRow._make(stored)
    return row | {
        "description": _described(view.schedule) + calendar_clause(options_of(view.options))
    }
