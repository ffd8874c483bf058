"""Platforms' limits on the number of triggers, and on how long a call may last."""

import math
from collections import Counter

from wheelcron._folder.job_file import JobFile
from wheelcron.export.project import Project

_SHOWN = 5
_LONGEST_BACKOFF = 3600
_START_AND_STOP_SECONDS = 15  # for the run's processes, and for reporting a run that is cut off
_LEAST_RUN_SECONDS = 30


def check_count(
    project: Project, total: int, by_job: Counter[str], limit: int, whose: str, *, hard: bool
) -> None:
    """Refuses a total past a hard limit, and warns of one past a plan's."""
    if total > limit:
        most = ", ".join(f"{id} ({count})" for id, count in by_job.most_common(_SHOWN))
        report = project.refuse if hard else project.warn
        report(f"{total} triggers are needed, and {whose} allows {limit}; the most are for {most}")


def call_seconds(project: Project, job: JobFile, limit: int, whose: str) -> int:
    """How long the job's call must be able to stay open. Refuses it, with 0, past the limit.

    A job that sets no timeout takes the time that there is, so it needs little.
    """
    options = job._effective
    running = (options.retries + 1) * (job.options.get("timeout") or 0) or _LEAST_RUN_SECONDS
    waiting = retry_waits(options.retries, options.backoff / 1000, _LONGEST_BACKOFF)
    needed: float = (
        running + waiting + (options.jitter + options.spread) / 1000 + _START_AND_STOP_SECONDS
    )
    if needed <= limit:
        return math.ceil(needed)
    causes = ", ".join(
        name for name in ("timeout", "retries", "jitter", "spread") if job.options.get(name)
    )
    span = "without end" if needed == math.inf else f"{math.ceil(needed)} s"
    project.refuse(
        f"its call may last {span}, and {whose} is ended at {limit} s; "
        f"lower its {causes}, or use `wheelcron run`",
        job,
    )
    return 0


def retry_waits(retries: int, first: float, longest: float) -> float:
    """The sum of waits that start at `first` and double up to `longest`."""
    return sum(max(first, min(first * 2.0**retry, longest)) for retry in range(retries))
