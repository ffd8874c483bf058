"""How many workers there should be. It does no I/O and reads no clock, so the fake clock uses it.

Beyond `workers`, the pool may have two kinds, which together stop at `max_workers`:

- Extras take any run. There are as many as blocked work has needed lately, or is about to need.
- Spares serve only starved tenants: those that have a run waiting and none on a worker.

Times are milliseconds of the steady clock.
"""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from wheelcron._engine.engine import Engine
from wheelcron._engine.lookahead import has_tenants
from wheelcron._model.rows import NEVER
from wheelcron._runtime.supervisor.peaks import Peaks

GROWTH_STEP = 20  # how long runs wait before the pool grows, and between two steps of growth
PATIENCE = 2000  # of a starved tenant's wait; a run that has taken as long is a long one
IDLE = 10_000  # how long a worker stays after it was last needed
_CLAIM_GAP = 350  # a run is out of the queue while it is being claimed, yet its tenant waits
_SPARES_AT_ONCE = 4  # the first few may well serve every tenant that waits
_SPARES_A_WORKER = 3  # as many as there is room for when `max_workers` is not given
_SAMPLES_KEPT = 32


def kept_for_spares(workers: int, headroom: int) -> int:
    """The part of an elastic pool's headroom that extras may not take, once it has tenants."""
    return min(_SPARES_A_WORKER * workers, math.ceil(headroom / 2))


class Sample(NamedTuple):
    """What one busy worker was doing at one moment."""

    job: str | None  # None if its run had just ended
    blocked: bool


class Load(NamedTuple):
    """The state of the workers that are ready. All but `busy_spares` leave spares out."""

    busy: int
    idle: int
    busy_spares: int
    held_since: int  # since when half of them have had the same runs, or NEVER
    samples: Sequence[Sample] = ()
    unstarted: int = 0  # runs that wait in a worker's batch
    lacking: int = 0  # workers that one lane needs because other lanes hold them all


class HighWater:
    """The highest that a level has been in the last IDLE milliseconds."""

    def __init__(self) -> None:
        self._level = 0
        self._past: deque[tuple[int, int]] = deque()  # (level, when it is forgotten), highest first

    def set(self, level: int, now: int) -> None:
        while self._past and self._lowest_past() <= level:
            self._past.pop()
        if level < self._level:
            self._past.append((self._level, now + IDLE))
        self._level = level

    def read(self, now: int) -> tuple[int, int]:
        """The mark, and when it falls."""
        while self._past:
            level, until = self._past[0]
            if until > now:
                return level, until
            self._past.popleft()
        return self._level, NEVER

    def reset(self, level: int) -> None:
        self._level = level
        self._past.clear()

    def _lowest_past(self) -> int:
        level, _ = self._past[-1]
        return level


class Sizing:
    """`rooms` says how many runs of each lane one worker holds."""

    def __init__(
        self, engine: Engine, settings: Mapping[str, Any], rooms: Mapping[int, int], cores: int
    ) -> None:
        self.extras = self.spares = 0
        self.elastic: bool = settings["elastic"]
        self._engine = engine
        self._workers: int = settings["workers"]
        self._headroom: int = settings["max_workers"] - self._workers
        self._rooms = rooms
        self._cores = cores
        self._peaks = Peaks(engine, rooms, settings["tenant_limit"])
        self._extras, self._spares = HighWater(), HighWater()
        self._blocked: deque[bool] = deque(maxlen=_SAMPLES_KEPT)
        self._grow_at = self._starved_since = self._served_since = NEVER

    def review(self, load: Load, now: int) -> int:
        """Sets `extras` and `spares`. Returns when they may change though the load does not."""
        if self._headroom <= 0:
            return NEVER
        wake, is_short = NEVER, False
        needed = load.busy + load.idle + load.lacking if load.lacking else 0
        most_extras = self._headroom - max(self.spares, self._kept_for_spares())
        if self.elastic:
            self._peaks.learn(load.samples)
            for_runs = self._needed_for_runs(load, now)
            is_short = for_runs > load.busy >= self._workers + most_extras
            for_peak, wake = self._peaks.needed(now)
            needed = max(needed, for_runs, for_peak)
        self._extras.set(min(max(needed - self._workers, 0), most_extras), now)
        extras, extras_fall_at = self._extras.read(now)
        self.extras = min(extras, most_extras)
        wake = min(wake, extras_fall_at, self._review_spares(load, is_short, now))
        may_grow = self.extras + self.spares < self._headroom
        return min(wake, self._grow_at) if may_grow and self._grow_at > now else wake

    def note_busy_spares(self, count: int, now: int) -> None:
        """Call it as spares take runs, since a quick run is over before the next review."""
        self._spares.set(count, now)

    def give_up(self, extras: int, spares: int) -> None:
        """A worker could not start. More than these are tried only if runs still need them."""
        self.extras, self.spares = min(self.extras, extras), min(self.spares, spares)
        self._extras.reset(self.extras)
        self._spares.reset(self.spares)

    def _kept_for_spares(self) -> int:
        """Hung runs would else take every extra, and leave no room for a starved tenant."""
        if not (self.elastic and has_tenants(self._engine.table)):
            return 0
        return kept_for_spares(self._workers, self._headroom)

    def _needed_for_runs(self, load: Load, now: int) -> int:
        """It at most doubles the pool, and then looks again at what the workers are doing."""
        if not load.busy:
            self._blocked.clear()
        self._blocked += (sample.blocked for sample in load.samples)
        useful = self._useful()
        available = self._engine.ready.available
        lacking = sum(math.ceil(available(lane) / room) for lane, room in self._rooms.items())
        lacking += load.unstarted
        if load.idle or not lacking or useful <= load.busy:
            self._grow_at = NEVER
            return int(min(load.busy, useful))
        if now < self._grow_at:
            self._grow_at = min(self._grow_at, now + GROWTH_STEP)
            return load.busy
        self._grow_at = now + GROWTH_STEP
        return int(min(load.busy + min(lacking, load.busy), useful))

    def _useful(self) -> float:
        """How many workers it takes to fill the cores; none if they compute more than they wait."""
        seen, computing = len(self._blocked), self._blocked.count(False)
        if 2 * computing >= seen:
            return 0
        return self._cores * seen / computing if computing else math.inf

    def _review_spares(self, load: Load, is_short: bool, now: int) -> int:
        """`is_short` says that the pool would grow now, but for the room kept for spares."""
        most = self._headroom - self.extras
        self._spares.set(load.busy_spares, now)
        starved = self._engine.ready.starved(self._rooms, _SPARES_AT_ONCE)
        if starved:
            if self._starved_since == NEVER or now - self._served_since > _CLAIM_GAP:
                self._starved_since = now
            self._served_since = NEVER
        else:
            self._served_since = min(self._served_since, now)
        # With most workers turning over, a wait is plain overload, which no one tenant has caused.
        due = min(max(self._starved_since, load.held_since) + PATIENCE, NEVER) if starved else NEVER
        if is_short or now >= due:
            self._spares.set(min(load.busy_spares + starved, most), now)
        spares, falls_at = self._spares.read(now)
        self.spares = min(spares, most)
        return min(falls_at, due) if due > now else falls_at
