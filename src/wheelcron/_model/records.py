"""What users hand to a scheduler, and the frozen copies that they get back."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Protocol, TypeAlias

from wheelcron._model.new_entry import NewEntry as NewEntry
from wheelcron._model.outcomes import Outcome
from wheelcron._model.timing import Timed


class CustomSchedule(Protocol):
    def next(self, after: datetime, /) -> datetime | None: ...


When: TypeAlias = str | timedelta | datetime | CustomSchedule


@dataclass(frozen=True, slots=True)
class Entry(Timed):
    """A job on a schedule.

    It also has a field for each of the [entry options], with durations in seconds. Edits keep
    `last_run`, `last_success` and `failures`, unless they change the tenant.
    """

    id: str
    schedule: Any
    job: str
    """Its name, such as "app.jobs:send_digest". The wrappers are names too."""
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    tenant: str | None
    tz: str
    next: datetime | None
    """The coming occurrence, past any skips. None in a suspension, or a pause with no end."""
    prev: datetime | None
    """The last occurrence."""
    paused: bool
    pause_reason: str | None
    paused_at: datetime | None
    """When its last pause began."""
    paused_until: datetime | None
    """When that pause ended or will end; None while it has no end."""
    skips: tuple[datetime, ...]
    """The coming occurrences that `skip` has dropped."""
    remaining: int | None
    """How many more occurrences `max_runs` allows. It falls as one comes due."""
    version: int
    """1 when it is added, and higher after each edit that changes it, a pause included. It starts
    again at 1 after a removal or, with no store, after the entry has ended.
    """
    last_run: "Run | None"
    """The latest run that started and has ended. It outlives the history, and its `error` is cut to
    2,000 bytes. Without a store, all entries' errors and results share 16 MiB.
    """
    last_success: datetime | None
    """When its latest successful run finished."""
    failures: int
    """The occurrences since then that have failed, each after its last retry."""
    wrappers: tuple[str, ...]
    timeout: float | None
    overlap: str
    misfire: str
    grace: float
    retries: int
    backoff: float
    jitter: float
    start: datetime | None
    end: datetime | None
    singleton: bool
    delivery: str
    isolated: bool
    stop_grace: float | None  # None for the scheduler's
    priority: int
    throttle: str | None
    pause_after: int | None
    keep_result: bool
    max_runs: int | None
    calendar: str | None
    roll: str
    working_day: int
    spread: float


@dataclass(frozen=True, slots=True)
class Run:
    """One attempt at an occurrence; or `count` occurrences, from this one on, that got none."""

    entry_id: str
    tenant: str | None
    key: str
    """Names the occurrence, as in "acme:digest@2027-01-04T08:00:00Z". Each retry has the same."""
    scheduled_at: datetime
    started_at: datetime | None
    """None if it never started."""
    finished_at: datetime
    attempt: int
    """It counts from 1."""
    outcome: Outcome
    error: str | None
    """The traceback, of up to 16,384 characters; or why the job was stopped, and its stack."""
    reason: str | None
    """Why it was skipped, missed or cancelled; or why its result was not kept."""
    count: int
    """How many occurrences the record stands for. A very long stretch may take two records."""
    will_retry: bool
    paused_entry: bool = False
    """Whether this failure paused its entry, by `pause_after`."""
    result: Any = field(default=None, hash=False)
    """With `keep_result`, what the job returned, as `json.loads` gives it back."""


@dataclass(frozen=True, slots=True)
class ActiveRun:
    """A run in progress."""

    entry_id: str
    tenant: str | None
    key: str
    scheduled_at: datetime
    started_at: datetime
    attempt: int
    replica: str
    """The scheduler that has it, by the name that the dashboard shows."""
    worker: int
    """The number of its worker there, as in the process's title."""


@dataclass(frozen=True, slots=True)
class Lateness:
    """Seconds from an occurrence's due time to the start of its first run.

    The percentiles are rounded up, by an eighth at most.
    """

    p50: float
    p99: float
    max: float


@dataclass(frozen=True, slots=True)
class Stats:
    """What a scheduler holds, and its outcomes since it started.

    A Client's figures are the sums over the live replicas, and are about a second old.
    """

    entries: int
    """With a store, all of the store's."""
    queued: int
    """Runs that wait for anything."""
    running: int
    ok: int
    error: int
    timeout: int
    crashed: int
    skipped: int
    missed: int
    cancelled: int
    elsewhere: int
    """Singletons' occurrences that another replica claimed."""
    dropped: int
    """Records that a slow subscriber or log handler lost."""
    forgotten: int
    """Records that have left the history in memory."""
    lateness: Lateness


@dataclass(frozen=True, slots=True)
class Usage:
    """A tenant's runs by outcome, retries included, and how long they had a worker.

    No figure ever falls. A store counts each recorded run exactly once, and keeps the totals when
    its history is pruned. A run that a replica's death cut off adds no time. Without a store, the
    figures are this scheduler's since it started.
    """

    ok: int
    error: int
    timeout: int
    crashed: int
    skipped: int
    missed: int
    cancelled: int
    worker_seconds: float


@dataclass(frozen=True, slots=True)
class Tenant:
    """A tenant's settings, runs and usage. With a store, the counts cover all replicas.

    The settings are those in force: its own, or else the defaults. None is no limit.
    """

    name: str
    weight: int
    limit: int | None
    rate: tuple[int, float] | None
    max_entries: int | None
    min_interval: float | None
    suspended: bool
    suspended_at: datetime | None
    suspend_reason: str | None
    entries: int
    running: int
    waiting: int
    waiting_for: dict[str, int]
    """The waiting runs by cause: "worker", "limit", "rate", "throttle", "retry", "overlap" or
    "delay", such as jitter.
    """
    usage: Usage


@dataclass(frozen=True, slots=True)
class PeakShare:
    """What the entries with one schedule and one jitter or spread add to a peak."""

    schedule: Any
    """As in Entry; None for entries that run once."""
    tz: str | None
    """None if they are in several zones."""
    jitter: float
    entries: int
    count: int
    """How many occurrences those `entries` have in the step."""
    spread: float = 0


@dataclass(frozen=True, slots=True)
class Peak:
    """One of a forecast's busiest steps. The schedule that lifts it most above its
    background comes first. A spike that recurs is listed once, where it is highest.
    """

    at: datetime
    count: int
    schedules: tuple[PeakShare, ...]


@dataclass(frozen=True, slots=True)
class Forecast:
    """`counts[n]` occurrences are due in the step that begins at `start + n * step`."""

    start: datetime
    step: timedelta
    counts: tuple[int, ...]
    peaks: tuple[Peak, ...]
