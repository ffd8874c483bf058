"""The terms of a replica's lease, from which all its waits follow, and its clocks."""

import os
import time
from collections.abc import Callable
from typing import NamedTuple

LEASE_SECONDS = 6.0
LEASE_VARIABLE = "_WHEELCRON_LEASE"  # private: tests shorten the lease with it
CLOCK_TOLERANCE_SECONDS = 10.0  # between a replica and its PostgreSQL server


class Terms(NamedTuple):
    """Each replica's are in the store, and others go by them. Times are seconds from a renewal."""

    lease: float  # until others may take its shards
    outage: float  # from then until they may repeat its runs
    process: str  # its supervisor, as `liveness` names it
    party: int = 0  # its name in the bulletin, which outlasts a lease

    @property
    def beat(self) -> float:
        """Until the next renewal."""
        return self.lease / 6

    @property
    def firing(self) -> float:
        """Until it starts no more runs, which is one beat before others may."""
        return self.lease - self.beat

    @property
    def running(self) -> float:
        """Until it kills its runs, which is one beat before others may repeat them."""
        return self.firing + self.outage

    @property
    def watch(self) -> float:
        """How long others must see it stand still, so that it can renew after the store is back."""
        return self.lease / 3


class Surroundings(NamedTuple):
    """All that the store process takes from its machine, so that a simulation can give its own."""

    is_gone: Callable[[str], bool]  # for certain, of another replica's process
    steady: Callable[[], float] = time.monotonic
    wall: Callable[[], float] = time.time
    sleep: Callable[[float], None] = time.sleep
    new_id: Callable[[], int] = lambda: int.from_bytes(os.urandom(7)) + 1


def lease_seconds() -> float:
    return float(os.environ.get(LEASE_VARIABLE) or LEASE_SECONDS)
