"""The pages about the whole: the overview, the forecast, and runs."""

from collections import defaultdict
from datetime import timedelta
from typing import Any

from wheelcron._engine.persistence.journal import SHARDS
from wheelcron._model.errors import StoreError
from wheelcron._model.outcomes import FAILURES
from wheelcron._model.records import Run
from wheelcron._model.rows import NEVER
from wheelcron.web.dashboards.activity import Activity, combined
from wheelcron.web.dashboards.backlogs import backlogs
from wheelcron.web.dashboards.forecast_cache import ForecastCache
from wheelcron.web.dashboards.health import judge, takeover_of, why_not_firing
from wheelcron.web.dashboards.queries import Page, Query, chosen, history_in, tenant_in
from wheelcron.web.dashboards.source import ReplicaView, Source
from wheelcron.web.dashboards.tenant_pages import standing_of
from wheelcron.web.dashboards.unfinished import ask_replicas

_FAILURES_READ = 500
_WORKERS_SHOWN = 64
_SLOT_SECONDS = {"10m": 10, "1h": 60}
_SPANS = {
    "hour": (timedelta(hours=1), timedelta(seconds=1)),
    "day": (timedelta(days=1), timedelta(minutes=1)),
    "week": (timedelta(weeks=1), timedelta(minutes=1)),
}


class Pages:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._forecasts = {name: ForecastCache(source, *window) for name, window in _SPANS.items()}

    def overview(self, query: Query) -> Page:
        source, last = self._source, chosen(query, "last", _SLOT_SECONDS, "10m")
        cluster, entries, failures = source.cluster(), None, list[Run]()
        replicas, alive = cluster.replicas, cluster.alive
        try:
            if not cluster.store_failure:
                entries = source.entry_count(alive)
                failures = source.handle.history(outcome=FAILURES, limit=_FAILURES_READ)
        except StoreError as error:
            cluster = cluster._replace(store_failure=str(error))
        lost = cluster.store_failure
        return "overview", {
            "last": last,
            "findings": judge(cluster).findings,
            "stats": combined(alive),
            "entries": entries,
            "ready": sum(replica.status["ready"] for replica in alive),
            "backlogs": backlogs([replica.status for replica in alive]),
            "activity": Activity(replicas, cluster.now, _SLOT_SECONDS[last]),
            "failing": _by_tenant(failures),
            "failures": failures,
            "replicas": replicas,
            "alive": alive,
            "takeovers": {each.name: takeover_of(each, cluster) for each in cluster.lost},
            "lost": lost,
            "not_firing": why_not_firing(cluster),
            "shard_count": SHARDS,
            "shown_workers": _shown_workers(alive),
            "reading": None if lost else self._forecasts["day"].latest(entries or 0),
        }

    def forecast(self, query: Query) -> Page:
        span = chosen(query, "span", _SPANS, "day")
        cluster = self._source.cluster()
        alive = cluster.alive  # a store's own count would slow the page
        reading = self._forecasts[span].latest(combined(alive).entries if alive else None)
        return "forecast", {"span": span, "reading": reading, "not_firing": why_not_firing(cluster)}

    def runs(self, query: Query) -> Page:
        source, tenant = self._source, tenant_in(query, self._source)
        history = history_in(query, source, None, tenant)
        return "runs", {"tenant": tenant, "standing": standing_of(source, tenant), **history}

    def running(self, query: Query) -> Page:
        tenant = tenant_in(query, self._source)
        return "running", {"tenant": tenant, "unfinished": ask_replicas(self._source).of(tenant)}

    def failures(self, query: Query) -> Page:
        before = query.get("before", "").strip() or None
        found = self._source.handle.history(outcome=FAILURES, limit=_FAILURES_READ, before=before)
        return "failures", {"failures": found, "failing": _by_tenant(found), "before": before}


def _by_tenant(failures: list[Run]) -> list[list[Run]]:
    """Each tenant's failures, still newest first. Those that have most come first."""
    tenants = defaultdict(list)
    for run in failures:
        tenants[run.tenant].append(run)
    return sorted(tenants.values(), key=len, reverse=True)


def _shown_workers(alive: list[ReplicaView]) -> list[dict[str, Any]]:
    """The workers in order; or, if there are too many, those that have been busy longest."""
    workers = [
        each | {"replica": replica} for replica in alive for each in replica.status["workers"]
    ]
    if len(workers) > _WORKERS_SHOWN:
        workers.sort(key=lambda each: min((since for _, _, since in each["runs"]), default=NEVER))
    return workers[:_WORKERS_SHOWN]
