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
    """A job on a schedule. The job and wrappers are names, and durations are seconds."""

    id: str
    schedule: Any
    job: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    tenant: str | None
    tz: str
    next: datetime | None
    prev: datetime | None
    paused: bool
    pause_reason: str | None
    paused_at: datetime | None  # when its last pause began
    paused_until: datetime | None  # when that ended or will end; None while it has no end
    skips: tuple[datetime, ...]  # coming occurrences that will not run. `next` is none of them.
    remaining: int | None  # how many more occurrences `max_runs` allows
    version: int  # 1 when it is added, and higher after each edit that changes it
    last_run: "Run | None"  # the latest that started and has ended; a long error is shortened
    last_success: datetime | None  # when its latest successful run finished
    failures: int  # the occurrences since then that have failed, each after its last retry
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
    scheduled_at: datetime
    started_at: datetime | None
    finished_at: datetime
    attempt: int
    outcome: Outcome
    error: str | None
    reason: str | None
    count: int
    will_retry: bool
    paused_entry: bool = False  # by `pause_after`
    result: Any = field(default=None, hash=False)  # with `keep_result`; see `reason` if it is None


@dataclass(frozen=True, slots=True)
class ActiveRun:
    """A run in progress. `worker` is a number within its replica."""

    entry_id: str
    tenant: str | None
    key: str
    scheduled_at: datetime
    started_at: datetime
    attempt: int
    replica: str
    worker: int


@dataclass(frozen=True, slots=True)
class Lateness:
    """Seconds from an occurrence's due time to the start of its first run."""

    p50: float
    p99: float
    max: float


@dataclass(frozen=True, slots=True)
class Stats:
    entries: int
    queued: int
    running: int
    ok: int
    error: int
    timeout: int
    crashed: int
    skipped: int
    missed: int
    cancelled: int
    elsewhere: int
    dropped: int
    forgotten: int
    lateness: Lateness


@dataclass(frozen=True, slots=True)
class Usage:
    """A tenant's runs by outcome, and how long they had a worker. No figure ever falls."""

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
    """The settings are those in force, its own or the defaults. None is no limit."""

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
    waiting_for: dict[str, int]  # those runs, by what they wait for
    usage: Usage


@dataclass(frozen=True, slots=True)
class PeakShare:
    """What the entries with one schedule and one jitter or spread add to a peak."""

    schedule: Any  # as in Entry; None for entries that run once
    tz: str | None  # None if they are in several zones
    jitter: float
    entries: int
    count: int
    spread: float = 0


@dataclass(frozen=True, slots=True)
class Peak:
    """One of a forecast's busiest steps, with the schedules that have most of it."""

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
