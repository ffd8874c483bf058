"""Gathers a prediction's entries, durations and pool, and makes the result."""

import inspect
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from heapq import nlargest
from operator import attrgetter
from typing import Literal

from wheelcron._api.pool_shapes import shape_of
from wheelcron._api.prediction import (
    LONGEST_DAYS,
    TOLERATED_SECONDS,
    LateTenant,
    LateTime,
    Prediction,
    limit_in_words,
)
from wheelcron._api.service import Service
from wheelcron._engine.prediction.planner import Findings, Planner, let_others_run
from wheelcron._engine.prediction.shapes import BOUNDLESS, PoolRow
from wheelcron._engine.prediction.workload import Workload
from wheelcron._model import operations
from wheelcron._model.checks import instant, whole_number
from wheelcron._model.errors import OptionError, SchedulerError
from wheelcron._model.rows import JobSpec, Plain
from wheelcron._model.tenants import DEFAULTS, UNSET, in_force
from wheelcron._model.times import from_ms

_WORST = 5
_MOSTLY = 0.8  # of the lateness remains with any number of workers, so the pool is not its cause


def predict(service: Service, start: object, end: object, workers: object) -> Prediction:
    opens, closes = instant("start", start), instant("end", end)
    if not 0 < closes - opens <= LONGEST_DAYS * 86_400_000:
        raise OptionError(f"end must be later than start, by {LONGEST_DAYS} days at most")
    exactly = None if workers is None else whole_number("workers", workers, 1, 1_000_000)
    pools = _pools(service)
    if not (exactly or any(pool.is_firing for pool in pools)):
        raise SchedulerError("no replica is firing, and no number of workers was given")
    planner = _planner(service, opens, closes, pools)
    pool = planner.pool.of_exactly(exactly) if exactly else planner.pool
    found = planner.findings(pool)
    cause, limit = _cause(found, planner)
    times = nlargest(_WORST, found.minutes, key=lambda d: (d.lateness, d.skipped, -d.at))
    tenants = [
        LateTenant(name.decode() or None, delay.lateness / 1e6, delay.skipped)
        for name, delay in found.tenants.items()
    ]
    return Prediction(
        from_ms(opens),
        from_ms(closes),
        None if pool.workers == BOUNDLESS else min(pool.workers, pool.most_for_a_lane),
        planner.occurrences,
        found.worst.lateness / 1e6 if found.worst else 0.0,
        found.skipped,
        tuple(LateTime(from_ms(at), late / 1e6, skips) for late, skips, at in times),
        tuple(nlargest(_WORST, tenants, key=attrgetter("skipped", "lateness"))),
        cause,
        limit,
        tuple(sorted(planner.workload.unknown_jobs)),
        _has_durations(planner.workload),
        found.is_estimate,
        cache(planner.workers_needed),
    )


def workers_needed_soon(service: Service, span: float, within: Iterable[int]) -> dict[int, int]:
    """By the lateness that is allowed, in seconds. It is empty without durations."""
    now = service.now()
    planner = _planner(service, now, now + round(span * 1000), _pools(service))
    if not _has_durations(planner.workload):
        return {}
    return {seconds: planner.workers_needed(seconds * 1_000_000) for seconds in within}


def _has_durations(workload: Workload) -> bool:
    names = {JobSpec._make(job).name for job in workload.jobs}
    return not names or bool(names - workload.unknown_jobs)


def _pools(service: Service) -> list[PoolRow]:
    return [*map(PoolRow._make, service.execute(operations.pools))]


def _planner(service: Service, opens: int, closes: int, pools: list[PoolRow]) -> Planner:
    """With no replica firing, a worker is taken to be like those of the last that did."""
    now = service.now()
    floor = min(max(opens, now), closes)
    workload = Workload(floor, closes)
    times = service.custom.all_between(floor - 1, closes)
    for kind, item in service.execute(operations.workload, floor, closes, times):
        if kind == "entries":
            workload.add_lot(*item)
            let_others_run()
        else:
            workload.plans.update(item)
    timings = (row for pool in pools for row in pool.timings)
    workload.add_timings([*timings, *_known_to_be_async(workload.jobs)])
    workload.throttles.update(service.execute(operations.throttles))
    if workload.has_spread:
        workload.profile = service.execute(operations.load_profile, now)
    used = [pool for pool in pools if pool.is_firing] or pools[:1]
    return Planner(workload, shape_of(used, workload.has_tenants()))


def _known_to_be_async(jobs: list[Plain]) -> Iterator[Plain]:
    """A store has only names, and a replica learns the rest when it first runs the job."""
    for name in {JobSpec._make(job).name for job in jobs}:
        module, _, function = name.partition(":")
        if inspect.iscoroutinefunction(getattr(sys.modules.get(module), function, None)):
            yield name, True, []


def _cause(
    found: Findings, planner: Planner
) -> tuple[Literal["workers", "limit", "overlap"] | None, str | None]:
    worst, best = found.worst, found.unhindered
    if not (worst and best):
        return None, None
    if worst.skipped * _MOSTLY > best.skipped:
        return "workers", None
    is_slight = worst.skipped and worst.lateness <= TOLERATED_SECONDS * 1e6
    if worst.lateness * _MOSTLY > best.lateness and not is_slight:
        return "workers", None
    plans = planner.workload.plans
    plan = in_force(plans.get(best.tenant, UNSET.plan), plans.get(DEFAULTS, UNSET.plan))
    if best.throttle in planner.workload.throttles:
        return "limit", limit_in_words("throttle", best.throttle or b"")
    if best.tenant and (plan.limit or plan.rate or planner.pool.tenant_limit):
        return "limit", limit_in_words("tenant", best.tenant)
    return "overlap", None
