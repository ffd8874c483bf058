"""What the parts of a prediction hand to one another. Times are UTC ms, and lengths µs."""

from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

BOUNDLESS = 2**30  # workers
# The options that bear on when a run starts.
TIMING_OPTIONS = "end", "jitter", "spread", "overlap", "isolated", "priority", "throttle"


class PoolRow(NamedTuple):
    """What one replica has to run jobs with, and how long they have taken there."""

    sizes: dict[str, Any]  # see _runtime/supervisor/lanes.py
    timings: list[Any]  # see _engine/timings.pyx
    is_firing: bool = True  # without a store, and for a lone Scheduler: or will be, once started
    shards: Sequence[int] = ()


class PoolShape(NamedTuple):
    """The workers of one replica, or of several as if they were one."""

    workers: int
    threads: int
    concurrency: int
    tenant_limit: int
    most_for_a_lane: int = BOUNDLESS
    has_own_workers: bool = False  # see _runtime/supervisor/lanes.py
    spares: int = 0
    patience: int = 0  # how long a starved tenant waits for a spare
    shards: bytes | None = None  # 1 for each that it runs; None for every entry
    parts: tuple["PoolShape", ...] = ()  # if it is of several: a replica runs only its own shards

    def of_exactly(self, workers: int) -> "PoolShape":
        """A fixed pool, shared out evenly among the same replicas."""
        each, left_over = divmod(workers, len(self.parts) or 1)
        parts = tuple(
            part.of_exactly(max(each + (number < left_over), 1))
            for number, part in enumerate(self.parts)
        )
        sizes = workers, self.threads, self.concurrency, self.tenant_limit
        return PoolShape(*sizes, shards=self.shards, parts=parts)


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
