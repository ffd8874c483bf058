"""What the parts of a prediction hand to one another. Times are UTC ms, and lengths µs."""

from array import array
from typing import Any, NamedTuple

BOUNDLESS = 2**30  # workers


class PoolRow(NamedTuple):
    """What one replica has to run jobs with, and how long they have taken there."""

    sizes: dict[str, Any]  # see _runtime/supervisor/lanes.py
    timings: list[Any]  # see _engine/timings.pyx
    is_firing: bool = True  # without a store, and for a lone Scheduler: or will be, once started


class PoolShape(NamedTuple):
    """The workers of all replicas, as one pool."""

    workers: int
    threads: int
    concurrency: int
    tenant_limit: int
    most_for_a_lane: int = BOUNDLESS
    has_own_workers: bool = False  # see _runtime/supervisor/lanes.py
    spares: int = 0
    patience: int = 0  # how long a starved tenant waits for a spare

    def of_exactly(self, workers: int) -> "PoolShape":
        return PoolShape(workers, self.threads, self.concurrency, self.tenant_limit)


class Stretch(NamedTuple):
    """The occurrences in opens <= t < closes. The backlogs are rough, and serve to rank it."""

    opens: int
    closes: int
    occurrences: int
    work: float
    pool_backlog: float
    limit_backlog: float
    busiest: int  # when the step with most occurrences begins
    is_cut_short: bool = False  # runs were still waiting at its end


class Delay(NamedTuple):
    """The worst wait, and the occurrences that were skipped, of a minute or a tenant."""

    lateness: int
    skipped: int
    at: int = 0  # when the run that waited longest was due


class Replayed(NamedTuple):
    lateness: int
    skipped: int
    minutes: list[Delay]
    tenants: dict[bytes, Delay]  # the worst few
    by_tenant: "array[int]"  # each one's worst lateness
    tenant: bytes  # of the run that waited longest
    throttle: bytes | None  # of that run
