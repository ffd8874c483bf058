"""Chooses what to replay, and puts the results together.

A small load is replayed whole. Of a large one, stretches that are alike are replayed once, the
heaviest first, until the allowance of runs is spent. The work goes in slices, between which the
caller's other threads get a turn.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from itertools import chain
from operator import add, attrgetter
from time import sleep
from typing import NamedTuple, TypeVar

from wheelcron._engine.prediction.demand import Demand
from wheelcron._engine.prediction.replay import Replay
from wheelcron._engine.prediction.shapes import BOUNDLESS, Delay, PoolShape, Replayed, Stretch
from wheelcron._engine.prediction.workload import Workload

Key = TypeVar("Key")

_SLICE = 2000
_SMALL = 100_000  # occurrences
_ALLOWANCE, _TRIAL_ALLOWANCE = 600_000, 200_000  # runs, for a prediction and for one pool's trial
_REPLAYS_KEPT = 16
_ALIKE = math.log(1.03)
_CLOSE_ENOUGH = 1.01  # of a number of workers


class Findings(NamedTuple):
    skipped: int
    minutes: list[Delay]
    tenants: dict[bytes, Delay]
    worst: Replayed | None
    unhindered: Replayed | None  # the same stretch, with all the workers that it could use
    is_estimate: bool


class Planner:
    def __init__(self, workload: Workload, pool: PoolShape) -> None:
        _in_slices(workload.settle)
        self.workload, self.pool = workload, pool
        self._demand = Demand(workload, pool)
        _in_slices(self._demand.count)
        self.occurrences = self._demand.occurrences
        self._replayed: dict[tuple[int, int, PoolShape], Replayed] = {}  # the oldest first

    def findings(self, pool: PoolShape) -> Findings:
        groups = self._groups(min(pool.workers, pool.most_for_a_lane))
        minutes: list[Delay] = []
        tenants: dict[bytes, Delay] = {}
        worst: tuple[Stretch, Replayed] | None = None
        harm = 0, 0
        skipped, skipped_share, left = 0, 0.0, sum(s.occurrences for s in chain(*groups))
        for stretch, *alike in self._within(_ALLOWANCE, groups):
            found = self._replay(stretch, pool)
            minutes += [*found.minutes, *self._repeated(found, stretch, alike)]
            for name, delay in found.tenants.items():
                before = tenants.get(name, Delay(0, 0))
                skips = before.skipped + delay.skipped * (1 + len(alike))
                tenants[name] = Delay(max(before.lateness, delay.lateness), skips)
            if (found.lateness, found.skipped) > harm:
                worst, harm = (stretch, found), (found.lateness, found.skipped)
            skipped += found.skipped * (1 + len(alike))
            skipped_share = found.skipped / max(stretch.occurrences, 1)
            left -= sum(each.occurrences for each in (stretch, *alike))
        guessed = round(left * skipped_share)  # from the lightest stretch that was replayed
        is_estimate = bool(guessed) or any(each.is_cut_short for each in chain(*groups))
        if worst is None:
            return Findings(0, [], {}, None, None, is_estimate)
        stretch, found = worst
        unhindered = self._with_all_workers(stretch)
        return Findings(skipped + guessed, minutes, tenants, found, unhindered, is_estimate)

    def workers_needed(self, lateness: int) -> int:
        """The fluid's answer is near, so the replays that settle it are few."""

        def seems_enough(workers: int) -> bool:
            stretches = self._demand.stretches(workers)
            return workers >= self.occurrences or all(
                stretch.pool_backlog <= max(lateness, stretch.limit_backlog, 1000)
                for stretch in stretches
            )

        def is_enough(workers: int) -> bool:
            groups = self._within(_TRIAL_ALLOWANCE, self._groups(workers))
            pool = self.pool.of_exactly(workers)
            return workers >= self.occurrences * max(len(pool.parts), 1) or all(
                self._keeps_within(lateness, stretch, pool) for stretch, *_ in groups
            )

        return _fewest(is_enough, _fewest(seems_enough, 1))

    def _keeps_within(self, lateness: int, stretch: Stretch, pool: PoolShape) -> bool:
        """A tenant that its limits make later than that anyway may be so much later still."""
        found = self._replay(stretch, pool)
        if found.lateness <= lateness and not found.skipped:
            return True
        best = self._with_all_workers(stretch)
        return found.skipped <= best.skipped and all(
            late <= lateness + least * (least > lateness)
            for late, least in zip(found.by_tenant, best.by_tenant, strict=True)
        )

    def _groups(self, workers: int) -> list[list[Stretch]]:
        """Stretches that are alike. The worst for the pool and for limits come first, in turn."""
        workload = self.workload
        if self.occurrences <= _SMALL:
            whole = Stretch(workload.start, workload.end, self.occurrences, 0, 0, 0, workload.start)
            return [[whole]] if self.occurrences else []
        groups: dict[tuple[int, ...], list[Stretch]] = {}
        stretches = self._demand.stretches(workers)
        by_pool = sorted(stretches, key=attrgetter("pool_backlog"), reverse=True)
        by_limit = sorted(by_pool, key=attrgetter("limit_backlog"), reverse=True)
        for each in dict.fromkeys(chain(*zip(by_pool, by_limit, strict=True))):
            sizes = each.occurrences, each.work, each.pool_backlog, each.limit_backlog
            likeness = tuple(round(math.log(max(size, 1)) / _ALIKE) for size in sizes)
            groups.setdefault(likeness, []).append(each)
        return [*groups.values()]

    def _within(self, allowance: int, groups: list[list[Stretch]]) -> Iterator[list[Stretch]]:
        """Two at least, since the worst for the pool need not be the worst for a limit."""
        for number, group in enumerate(groups):
            if allowance <= 0 and number >= 2:
                return
            yield group
            set_up = (self.workload.cohort_count // 8 + 200) * (1 + len(self.pool.parts))
            allowance -= group[0].occurrences + set_up

    def _replay(self, stretch: Stretch, pool: PoolShape) -> Replayed:
        key = stretch.opens, stretch.closes, pool
        if (found := self._replayed.pop(key, None)) is None:
            found = self._replay_replicas(stretch, pool)
        self._replayed = dict([*self._replayed.items(), (key, found)][-_REPLAYS_KEPT:])
        return found

    def _replay_replicas(self, stretch: Stretch, pool: PoolShape) -> Replayed:
        """Apart, they show an uneven share of the work; and as one, the limits that they share."""
        by_tenant = self.workload.tenant_counters()

        def replayed(shape: PoolShape) -> Replayed:
            replay = Replay(self.workload, shape, stretch.opens, stretch.closes, by_tenant)
            _in_slices(replay.fill)
            _in_slices(replay.play)
            return replay.result()

        if len(pool.parts) > pool.workers or not pool.parts:
            return replayed(pool)
        apart = _merged([*map(replayed, pool.parts)], add)
        is_shared = self.workload.plans or self.workload.throttles
        return _merged([apart, replayed(pool)], max) if is_shared else apart

    def _with_all_workers(self, stretch: Stretch) -> Replayed:
        return self._replay(stretch, self.pool.of_exactly(BOUNDLESS))

    def _repeated(self, found: Replayed, stretch: Stretch, alike: list[Stretch]) -> list[Delay]:
        """What happens in a stretch's busiest step happens in that of each one like it."""
        return [
            delay._replace(at=delay.at - stretch.busiest + other.busiest)
            for delay in found.minutes
            if 0 <= delay.at - stretch.busiest < self._demand.step
            for other in alike
        ]


def _merged(each: list[Replayed], of_skips: Callable[[int, int], int]) -> Replayed:
    def joined(delays: Iterable[tuple[Key, Delay]]) -> dict[Key, Delay]:
        found: dict[Key, Delay] = {}
        for key, delay in delays:
            before = found.get(key, Delay(0, 0))
            found[key] = max(before, delay)._replace(
                skipped=of_skips(before.skipped, delay.skipped)
            )
        return found

    minutes = joined((delay.at // 60_000, delay) for one in each for delay in one.minutes)
    return max(each, key=attrgetter("lateness"))._replace(
        skipped=reduce(of_skips, (one.skipped for one in each)),
        minutes=[*minutes.values()],
        tenants=joined(item for one in each for item in one.tenants.items()),
    )


def let_others_run() -> None:
    """Python would else make another thread wait 5 ms each time that it wants the GIL."""
    sleep(0)


def _in_slices(work: Callable[[int], bool]) -> None:
    while work(_SLICE):
        let_others_run()


def _fewest(is_enough: Callable[[int], bool], guess: int) -> int:
    """Strides away from the guess until it has passed the answer, and then halves the gap."""
    stride = max(int(guess * (_CLOSE_ENOUGH - 1)), 1)
    if is_enough(guess):
        enough = guess
        while (too_few := max(enough - stride, 0)) and is_enough(too_few):
            enough, stride = too_few, 4 * stride
    else:
        too_few = guess
        while not is_enough(enough := too_few + stride):
            too_few, stride = enough, 4 * stride
    while enough > max(too_few + 1, too_few * _CLOSE_ENOUGH):
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if is_enough(middle) else (middle, enough)
    return enough
