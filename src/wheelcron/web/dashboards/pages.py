"""What each page shows. A page takes its query, and gives a template's name and values."""

import json
from collections import defaultdict
from datetime import datetime, timedelta
from typing import Any, NamedTuple, TypeAlias

from wheelcron._engine.persistence.journal import SHARDS
from wheelcron._jobs.arguments import pack_arguments
from wheelcron._model import operations
from wheelcron._model.checks import choice
from wheelcron._model.errors import StoreError, UnknownEntryError
from wheelcron._model.names import encoded_name
from wheelcron._model.options import options_of
from wheelcron._model.outcomes import FAILURES, Outcome
from wheelcron._model.records import Entry, Run
from wheelcron._model.rows import NEVER, EntryRow
from wheelcron._model.times import from_ms
from wheelcron._model.wording import local_time, settings_in_words
from wheelcron._schedule import describe_packed
from wheelcron._schedule.calendars.english import calendar_clause
from wheelcron._schedule.zones import zone_of
from wheelcron.web.dashboards.activity import Activity, combined
from wheelcron.web.dashboards.forecast_cache import ForecastCache
from wheelcron.web.dashboards.health import judge
from wheelcron.web.dashboards.source import ReplicaView, Source

Query: TypeAlias = dict[str, str]
Page: TypeAlias = tuple[str, dict[str, Any]]

PAGE_SIZE = 50
_COMING = 8
_FAILURES_READ, _TENANTS_SHOWN = 500, 8
_WORKERS_SHOWN = 64
_OVERDUE = timedelta(seconds=10)
_LONGEST_ARGUMENTS = 10_000
_NO_ARGUMENTS = pack_arguments((), None)
_SLOT_SECONDS = {"10m": 10, "1h": 60}
_SPANS = {
    "hour": (timedelta(hours=1), timedelta(seconds=1)),
    "day": (timedelta(days=1), timedelta(minutes=1)),
    "week": (timedelta(weeks=1), timedelta(minutes=1)),
}
_OUTCOME_CHOICES = {
    "all": tuple(Outcome),
    "failed": FAILURES,
    "unrun": tuple(each for each in Outcome if each is not Outcome.OK and not each.is_failure),
    **{outcome.value: (outcome,) for outcome in Outcome},
}


class Standing(NamedTuple):
    """A tenant's plan in words, and its suspension."""

    plan: str
    suspended_at: datetime | None
    reason: str


class Pages:
    def __init__(self, source: Source, show_arguments: bool) -> None:
        self._source = source
        self._handle, self._service = source.handle, source.service
        self._show_arguments = show_arguments
        self._forecasts = {name: ForecastCache(source, *window) for name, window in _SPANS.items()}

    def overview(self, query: Query) -> Page:
        source, last = self._source, _chosen(query, "last", _SLOT_SECONDS, "10m")
        cluster, entries, failures = source.cluster(), None, list[Run]()
        replicas, alive = cluster.replicas, cluster.alive
        try:
            if not cluster.store_failure:
                entries = source.entry_count(alive)
                failures = self._handle.history(outcome=FAILURES, limit=_FAILURES_READ)
        except StoreError as error:
            cluster = cluster._replace(store_failure=str(error))
        lost = cluster.store_failure
        return "overview", {
            "last": last,
            "findings": judge(cluster).findings,
            "stats": combined(alive),
            "entries": entries,
            "ready": sum(replica.status["ready"] for replica in alive),
            "activity": Activity(replicas, source.now(), _SLOT_SECONDS[last]),
            "failing": _by_tenant(failures),
            "failures": failures,
            "replicas": replicas,
            "alive": alive,
            "stored": self._service.stored,
            "lost": lost,
            "shard_count": SHARDS,
            "shown_workers": _shown_workers(alive),
            "reading": None if lost else self._forecasts["day"].latest(entries or 0),
        }

    def forecast(self, query: Query) -> Page:
        span = _chosen(query, "span", _SPANS, "day")
        return "forecast", {"span": span, "reading": self._forecasts[span].latest()}

    def entries(self, query: Query) -> Page:
        text, tenant = query.get("q", "").strip(), self._tenant(query)
        after = query.get("after", "")
        rows, onward = self._service.execute(
            operations.search,
            encoded_name("the search", text) if text else b"",
            None if tenant is None else encoded_name("tenant", tenant),
            encoded_name("after", after) if after else b"",
            PAGE_SIZE,
        )
        return "entries", {
            "q": text,
            "tenant": tenant,
            "standing": self._standing(tenant),
            "suspended": self._service.suspended_among(rows),
            "after": after,
            "done": query.get("done"),
            "entries": [self._described(row) for row in map(EntryRow._make, rows)],
            "onward": onward and onward.decode(),
            "cut_short": onward and len(rows) < PAGE_SIZE,
        }

    def entry(self, query: Query) -> Page:
        id = query.get("id", "")
        plain = self._service.execute(operations.entry, encoded_name("id", id))
        history = self._history(query, id, None)
        if plain is None and not history["runs"] and not self._handle.history(id, limit=1):
            raise UnknownEntryError(id)
        values = {"id": id, "done": query.get("done"), "entry": None, **history}
        if plain:
            row = EntryRow._make(plain)
            entry, description = self._described(row)
            values |= {
                "entry": entry,
                "description": description,
                "standing": self._standing(entry.tenant),
                "stored": self._service.stored,
                "running": self._running(id),
                "overdue": entry.next and entry.next < self._source.now() - _OVERDUE,
                "coming": [local_time(at, zone_of(entry.tz)) for at in entry.upcoming(_COMING)],
                "arguments": self._arguments(row) if self._show_arguments else None,
                "result": self._result(entry.last_run),
            }
        return "entry", values

    def runs(self, query: Query) -> Page:
        tenant = self._tenant(query)
        history = self._history(query, None, tenant)
        return "runs", {"tenant": tenant, "standing": self._standing(tenant), **history}

    def _standing(self, tenant: str | None) -> Standing | None:
        if tenant is None:
            return None
        settings, state = self._service.standing_of(tenant)
        since = state.suspended_since
        return Standing(
            settings_in_words(settings), None if since is None else from_ms(since), state.reason
        )

    def _tenant(self, query: Query) -> str | None:
        """Spaces round a pasted name are dropped, unless they are part of a tenant's."""
        given = query.get("tenant", "")
        if given != given.strip() and self._source.has_tenant(given):
            return given
        return given.strip() or None

    def _history(self, query: Query, id: str | None, tenant: str | None) -> dict[str, Any]:
        outcome = _chosen(query, "outcome", _OUTCOME_CHOICES, "all")
        before = query.get("before", "").strip() or None
        runs = self._handle.history(
            id, tenant=tenant, outcome=_OUTCOME_CHOICES[outcome], limit=PAGE_SIZE, before=before
        )
        return {"runs": runs, "outcome": outcome, "before": before}

    def _described(self, row: EntryRow) -> tuple[Entry, str]:
        """The entry without its arguments, and its schedule in words."""
        entry = self._service.entry_from(row._replace(arguments=_NO_ARGUMENTS))
        return entry, describe_packed(row.schedule) + calendar_clause(options_of(row.options))

    def _arguments(self, row: EntryRow) -> str:
        try:
            entry = self._service.entry_from(row)
            named = [f"{name}={value!r}" for name, value in entry.kwargs.items()]
            text = ", ".join([*map(repr, entry.args), *named])
        except Exception as error:  # loading and showing them both run the user's code
            return f"they cannot be shown: {type(error).__name__}"
        return text[:_LONGEST_ARGUMENTS] + "…" * (len(text) > _LONGEST_ARGUMENTS)

    def _result(self, run: Run | None) -> str:
        """It is the customer's data, as the arguments are."""
        if run is None or run.result is None or not self._show_arguments:
            return ""
        text = json.dumps(run.result, ensure_ascii=False)
        return text[:_LONGEST_ARGUMENTS] + "…" * (len(text) > _LONGEST_ARGUMENTS)

    def _running(self, id: str) -> list[tuple[ReplicaView, int, float]]:
        """Where it is running, and for how many seconds."""
        return [
            (replica, worker["number"], max(replica.status["time"] - started / 1e6, 0))
            for replica in self._source.cluster().replicas
            for worker in replica.status["workers"]
            for running, _, started in worker["runs"]
            if running == id and replica.alive
        ]


def _chosen(query: Query, name: str, allowed: dict[str, Any], default: str) -> str:
    return choice(name, query.get(name) or default, list(allowed))


def _by_tenant(failures: list[Run]) -> list[list[Run]]:
    """The failures of each of the tenants that have most, still newest first."""
    tenants = defaultdict(list)
    for run in failures:
        tenants[run.tenant].append(run)
    return sorted(tenants.values(), key=len, reverse=True)[:_TENANTS_SHOWN]


def _shown_workers(alive: list[ReplicaView]) -> list[dict[str, Any]]:
    """The workers in order; or, if there are too many, those that have been busy longest."""
    workers = [
        each | {"replica": replica} for replica in alive for each in replica.status["workers"]
    ]
    if len(workers) > _WORKERS_SHOWN:
        workers.sort(key=lambda each: min((since for _, _, since in each["runs"]), default=NEVER))
    return workers[:_WORKERS_SHOWN]
