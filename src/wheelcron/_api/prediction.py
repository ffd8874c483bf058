"""What `predict` returns, and the one place where it is put into words."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta, tzinfo
from typing import Literal

from wheelcron._model.checks import duration
from wheelcron._model.options import Duration
from wheelcron._model.quoting import quoted
from wheelcron._model.wording import counted, length_of, local_time, safe
from wheelcron._schedule.zones import zone_of

LONGEST_DAYS = 31
TOLERATED_SECONDS = 10
_JOBS_NAMED = 3


@dataclass(frozen=True, slots=True)
class LateTime:
    """One of a prediction's worst minutes. `at` is when the run that waits longest is due."""

    at: datetime
    lateness: float
    skipped: int


@dataclass(frozen=True, slots=True)
class LateTenant:
    """One of a prediction's worst tenants. None stands for the entries with no tenant."""

    tenant: str | None
    lateness: float
    skipped: int


@dataclass(frozen=True, slots=True)
class Prediction:
    """How the occurrences in start <= t < end will fare. Lateness is in seconds.

    It begins with idle workers. It leaves out the runs that are waiting or running now, and
    retries, manual runs and backfills. The delay that `jitter` or `spread` adds is not lateness.
    """

    start: datetime
    end: datetime
    workers: int | None
    """Of all replicas. None for a fake that has as many as it needs."""
    occurrences: int
    max_lateness: float
    skipped: int
    worst_times: tuple[LateTime, ...]
    """Five at most, the latest first."""
    worst_tenants: tuple[LateTenant, ...]
    """Five at most: those with most skipped first, and then the latest."""
    cause: Literal["workers", "limit", "overlap"] | None
    """Of the worst wait: too few workers; a limit or a rate; or an entry's own earlier run."""
    limit: str | None
    """Whose limit it is, in words, if that is the cause."""
    unknown_jobs: tuple[str, ...]
    """The jobs with no recorded duration, which count as taking no time."""
    has_durations: bool
    """False if that is every job that comes due."""
    is_estimate: bool
    """True if the load was too heavy to replay whole, so the figures are rough."""
    _fewest_workers: Callable[[int], int] = field(repr=False, compare=False)

    def workers_needed(self, lateness: Duration = TOLERATED_SECONDS) -> int | None:
        """The fewest workers in all that start every run within `lateness`, and skip none.

        What a limit or an overlap causes is allowed for, since no worker can help it. It is None
        without durations. Each call replays the worst times again, with several pools.
        """
        allowed = duration("lateness", lateness) * 1000
        return self._fewest_workers(allowed) if self.has_durations else None

    def describe(self, tz: str | tzinfo = "UTC", lateness: Duration = TOLERATED_SECONDS) -> str:
        """A few sentences, with times in `tz`. A wait of up to `lateness` is no trouble."""
        zone, allowed = zone_of(tz), duration("lateness", lateness) / 1000
        if not self.occurrences:
            return "Nothing is due."
        if not self.has_durations:
            return "Lateness cannot be predicted yet: no job that is due has a recorded duration."
        if self.max_lateness <= allowed and not self.skipped:
            within = f"within {length_of(self.max_lateness)}"
            words = [f"Every run will start {within if self.max_lateness >= 0.1 else 'on time'}."]
        else:
            words = [f"{self._trouble(zone, allowed)}; {self._remedy(allowed)}."]
        if unknown := self.unknown_jobs:
            more = len(unknown) - _JOBS_NAMED
            names = ", ".join(unknown[:_JOBS_NAMED]) + f" and {more:,} more" * (more > 0)
            words.append(f"No duration is recorded for {names}, so it may be worse.")
        if self.is_estimate:
            words.append("The load is too heavy to replay whole, so these figures are rough.")
        return safe(" ".join(words))

    def _trouble(self, zone: tzinfo, allowed: float) -> str:
        at = local_time(self.worst_times[0].at, zone)
        form = "%T" if at.second else "%R"
        when = f"{at:{form if self.end - self.start <= timedelta(days=1) else f'%a %F {form}'}}"
        skipped = f"{counted(self.skipped, 'occurrence')} will be skipped"
        if self.max_lateness <= allowed:
            return f"{skipped}, around {when}"
        late = f"{when} will start up to {length_of(self.max_lateness)} late"
        return f"{late}, and {skipped}" if self.skipped else late

    def _remedy(self, allowed: float) -> str:
        needed, target = self.workers_needed(allowed) or 1, length_of(allowed)
        workers = counted(needed, "worker")
        is_short = self.workers is not None and needed > self.workers
        if self.cause == "workers":
            if not is_short:
                return "the cause is partly a limit, so more workers would help little"
            goal = f"keep it under {target}" if self.max_lateness > allowed else "prevent that"
            return f"{workers} would {goal}"
        cause = self.limit or "a job that outlasts the gap between its occurrences"
        if is_short:
            return f"the cause is {cause}, and the rest needs {workers} to stay under {target}"
        return f"the cause is {cause}, so more workers would not help"


def limit_in_words(kind: str, name: bytes) -> str:
    return f"the limit or rate of {kind} {quoted(name.decode())}"
