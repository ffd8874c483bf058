"""The overdue runs of several replicas, by what they wait for."""

from collections import defaultdict
from typing import NamedTuple

from wheelcron._model.waiting import OverdueRow
from wheelcron.web.dashboards.source import Status


class Backlog(NamedTuple):
    total: OverdueRow
    tenants: list[OverdueRow]  # a few that have most of it, the largest first

    @property
    def seconds(self) -> float:
        """For which the oldest has waited."""
        return self.total.waited / 1000


def backlogs(statuses: list[Status]) -> dict[str, Backlog]:
    """The oldest comes first."""
    totals: dict[str, list[OverdueRow]] = defaultdict(list)
    shares: dict[str, dict[str, list[OverdueRow]]] = defaultdict(lambda: defaultdict(list))
    for status in statuses:
        for cause, rows in status["overdue"].items():
            total, *tenants = map(OverdueRow._make, rows)
            totals[cause].append(total)
            for row in tenants:
                shares[cause][row.tenant].append(row)
    found = {
        cause: Backlog(_summed(rows), sorted(map(_summed, shares[cause].values()), reverse=True))
        for cause, rows in totals.items()
    }
    return dict(sorted(found.items(), key=lambda pair: -pair[1].seconds))


def _summed(rows: list[OverdueRow]) -> OverdueRow:
    oldest = max(rows, key=lambda row: row.waited)
    return oldest._replace(runs=sum(row.runs for row in rows))
