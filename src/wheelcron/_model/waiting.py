"""What a run that has yet to start can be waiting for."""

from typing import NamedTuple

# A run is overdue if its own options would have let it start by now.
OVERDUE_CAUSES = {
    "worker": "a worker",
    "limit": "the tenant's limit on runs at once",
    "rate": "the tenant's rate",
    "throttle": "a throttle",
    "overlap": "an earlier run of the same entry",
    "claim": "a claim in Redis",
    "store": "the store",
    "job": "a job or an entry that cannot be loaded",
    "start": "the scheduler to start",
}
CAUSES = OVERDUE_CAUSES | {"retry": "the time of a retry", "delay": "jitter or spread"}


class WaitingRow(NamedTuple):
    """One run that has yet to start."""

    id: str
    at: int  # when it was due
    nonce: int
    attempt: int
    wakes: int  # when its backoff or its delay ends; or 0
    cause: str


class OverdueRow(NamedTuple):
    """The overdue runs that have one cause; or those of them that are one tenant's."""

    runs: int
    waited: int  # ms, by the oldest. The other fields are of that one too.
    tenant: str
    id: str
    throttle: str
