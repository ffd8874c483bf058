"""The metric that lets an autoscaler act before a peak. A scrape gets the last that was counted."""

from collections.abc import Iterator
from math import ceil
from weakref import WeakKeyDictionary

from prometheus_client.core import GaugeMetricFamily, Metric

from wheelcron._api.predicting import workers_needed_soon
from wheelcron._api.service import Service
from wheelcron.web.dashboards.forecast_cache import Recounted
from wheelcron.web.dashboards.source import Cluster, Source

_AHEAD_SECONDS = 900
_LEAST_REST = 15
_WITHIN_SECONDS = (10, 60, 300)
_HELP = "Workers in all that start each run of the next 15 minutes within so many seconds."

_needs: "WeakKeyDictionary[Source, Recounted[dict[int, int]]]" = WeakKeyDictionary()


def gauges(source: Source, cluster: Cluster) -> Iterator[Metric]:
    """There is none until it has been counted, nor while no duration is known."""
    if source not in _needs:
        _needs[source] = _recounted(source.service)
    if needed := _needs[source].latest().value:
        family = GaugeMetricFamily("wheelcron_workers_needed", _HELP, labels=["within"])
        in_use = _in_use(cluster)
        for seconds, workers in needed.items():
            family.add_metric([str(seconds)], max(workers, in_use))
        yield family


def _in_use(cluster: Cluster) -> int:
    """A prediction leaves out what is due already, such as a backlog or the runs of a `spread`."""
    statuses = (replica.status for replica in cluster.alive)
    return ceil(sum(s["stats"]["running"] / s["settings"]["room"] for s in statuses))


def _recounted(service: Service) -> Recounted[dict[int, int]]:
    def count() -> dict[int, int]:
        # It must still reach far enough ahead when the next count is due.
        return workers_needed_soon(service, _AHEAD_SECONDS + needs.rest, _WITHIN_SECONDS)

    needs = Recounted(service, count, _LEAST_REST)
    return needs
