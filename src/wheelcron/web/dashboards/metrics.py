"""/metrics. It reads totals that the supervisor keeps anyway, so a run pays nothing for it."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from math import inf
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString
from starlette.responses import Response

from wheelcron._model.errors import StoreError
from wheelcron._model.outcomes import Outcome
from wheelcron._model.waiting import OVERDUE_CAUSES
from wheelcron._store.totals import counters_of
from wheelcron.web.dashboards import workers_needed
from wheelcron.web.dashboards.backlogs import backlogs
from wheelcron.web.dashboards.health import LEVELS, PROBLEMS, Health, judge
from wheelcron.web.dashboards.source import Cluster, ReplicaView, Source, Status

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"
_BOUNDS = (0.001, 0.005, 0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600, inf)
_STORE_UP = "Whether the store answers."
_SHARDS = "Shards that are owned."

# A store's dashboard adds each of these up over the live replicas.
_GAUGES: dict[str, tuple[str, Callable[[Status], Any]]] = {
    "firing": ("Schedulers that have started, and are not on standby.", lambda s: s["firing"]),
    "queued_runs": ("Runs that have yet to start.", lambda s: s["stats"]["queued"]),
    "ready_runs": ("Queued runs that lack only a worker.", lambda s: s["ready"]),
    "running_runs": ("Runs in progress.", lambda s: s["stats"]["running"]),
    "workers": (
        "Workers that are ready.",
        lambda s: sum(worker["state"] == "ready" for worker in s["workers"]),
    ),
}
_COUNTERS = {
    "restarts": ("worker_restarts", "Workers that were replaced."),
    "elsewhere": ("elsewhere", "Occurrences that another replica ran."),
    "dropped": ("dropped", "Records that were lost to a bound."),
}
_HISTOGRAMS = {
    "lateness": "From the due time to the first run's start.",
    "duration": "How long runs took.",
}


def respond(source: Source, own: list[ReplicaView], cluster: Cluster) -> Response:
    """A scheduler reports itself. A client reports the whole store, under the same names.

    Health is always that of the whole, as on the overview.
    """
    families = _of_scheduler(own[0].status) if own else _of_store(source, cluster)
    needs = workers_needed.gauges(source, cluster)
    scrape = _Scrape([*families, *_of_health(judge(cluster)), *needs])
    return Response(generate_latest(scrape), media_type=_TEXT_FORMAT)


class _Scrape(Collector):
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> list[Metric]:
        return self._families


def _of_health(health: Health) -> Iterator[Metric]:
    yield _gauge("health", "0 is good, 1 is warn and 2 is bad.", LEVELS.index(health.level))
    levels = {each.problem: LEVELS.index(each.level) for each in reversed(health.findings)}
    problems = {problem: levels.get(problem, 0) for problem in PROBLEMS}
    yield _labelled("problem", "The level of each problem, as in health.", "problem", problems)


def _of_scheduler(status: Status) -> Iterator[Metric]:
    yield from _families([status], counters_of(status))
    yield _gauge("entries", "Entries that this scheduler holds.", status["stats"]["entries"])
    if redis := status["health"].get("redis"):
        yield _gauge("redis_up", "Whether Redis answers.", redis["up"])
    if store := status["health"].get("store"):
        yield _gauge("store_up", _STORE_UP, store["up"])
        yield _gauge("shards", _SHARDS, store["shards"])


def _of_store(source: Source, cluster: Cluster) -> Iterator[Metric]:
    alive = cluster.alive
    try:
        if cluster.store_failure:
            raise StoreError(cluster.store_failure)
        entries, counters = source.entry_count(alive), source.totals()
    except StoreError:
        yield _gauge("store_up", _STORE_UP, 0)
        return
    yield from _families([replica.status for replica in alive], counters)
    yield _gauge("entries", "Entries in the store.", entries)
    yield _gauge("store_up", _STORE_UP, 1)
    yield _gauge("shards", _SHARDS, sum(len(replica.shards) for replica in alive))
    yield _gauge("replicas", "Replicas that are alive.", len(alive))


def _families(statuses: list[Status], counters: Counter[str]) -> Iterator[Metric]:
    runs = CounterMetricFamily("wheelcron_runs", "Runs, by outcome.", labels=["outcome"])
    for outcome in Outcome:
        runs.add_metric([outcome.value], counters[f"runs {outcome.code}"])
    yield runs
    for name, help in _HISTOGRAMS.items():
        buckets, total = _cumulative(counters, name), counters[f"{name}_sum"] / 1e6
        yield HistogramMetricFamily(f"wheelcron_{name}_seconds", help, buckets, total)
    for counter, (name, help) in _COUNTERS.items():
        yield CounterMetricFamily(f"wheelcron_{name}", help, counters[counter])
    for name, (help, read) in _GAUGES.items():
        yield _gauge(name, help, sum(map(read, statuses)))
    runs_of, oldest_of = dict.fromkeys(OVERDUE_CAUSES, 0.0), dict.fromkeys(OVERDUE_CAUSES, 0.0)
    for cause, backlog in backlogs(statuses).items():
        runs_of[cause], oldest_of[cause] = backlog.total.runs, backlog.seconds
    yield _labelled("overdue_runs", "Runs that were to start a second ago.", "cause", runs_of)
    yield _labelled("oldest_overdue_seconds", "How long the oldest has waited.", "cause", oldest_of)


def _labelled(name: str, help: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"wheelcron_{name}", help, labels=[label])
    for each, value in values.items():
        family.add_metric([each], value)
    return family


def _gauge(name: str, help: str, value: float) -> Metric:
    return GaugeMetricFamily(f"wheelcron_{name}", help, value)


def _cumulative(counters: Counter[str], histogram: str) -> list[tuple[str, int]]:
    # By each fine bucket's fixed top, so that no count ever moves from one bound to another.
    tops = [
        (int(name.removeprefix(histogram)) / 1e6, count)
        for name, count in counters.items()
        if name.startswith(f"{histogram} ")
    ]
    return [
        (floatToGoString(bound), sum(count for top, count in tops if top <= bound))  # type: ignore[no-untyped-call]
        for bound in _BOUNDS
    ]
