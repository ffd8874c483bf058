"""The thread that folds the journal of this replica's shards, prunes, and indexes history."""

from statistics import median

from wheelcron._store import journal
from wheelcron._store.drivers.database import Connection, Database
from wheelcron._store.history.expiry import expire
from wheelcron._store.history.joining import Joiner
from wheelcron._store.history.parts import Ring
from wheelcron._store.replica import pruning
from wheelcron._store.replica.lease_thread import LeaseThread
from wheelcron._store.replica.loader import Loader
from wheelcron._store.replica.messages import ToSupervisor
from wheelcron._store.replica.terms import Surroundings
from wheelcron._store.schema import ORPHAN_SHARD
from wheelcron._store.usage import settle_usage

# Each pass rewrites what is carried, so passes that take long are made less often.
_FOLD_SECONDS, _SELDOM_FOLD_SECONDS = 1.0, 2.5
# So early in a pass, it pauses after each slice, and the runs that waited for the processor go on.
_UNHURRIED_SECONDS, _LONGEST_PAUSE = 0.4, 0.03
_PRUNE_SECONDS = 5.0
_SETTLE_SECONDS = 60.0  # the longest that progress is carried, or usage left unsettled
_USUAL_LAG = 250  # ms, within which an entry that is due has fired
_JOIN_SECONDS = 0.5  # after each fold
# A pass over the journal that has taken this long, and so many slices, is being outrun.
_BEHIND_SECONDS, _BEHIND_SLICES = 4.0, 3
# The pace is in occurrences a second. It starts at half the fold's speed, and grows until it lifts.
_SLOWEST_PACE, _FASTEST_PACE, _PACE_GROWTH = 1000, 500_000, 1.25


class Compactor:
    """The owner of shard 0 also does what belongs to no shard."""

    def __init__(
        self, supervisor: ToSupervisor, leases: LeaseThread, loader: Loader, world: Surroundings
    ) -> None:
        self._supervisor = supervisor
        self._leases = leases
        self._loader = loader
        self._now, self._sleep, self._wall = world.steady, world.sleep, world.wall
        self._cutoff = pruning.Cutoff(world.steady)
        self._success_cutoff = pruning.Cutoff(world.steady, pruning.SUCCESS_RETENTION)
        self._joiner = Joiner(supervisor.on_note)
        self._settle_at: dict[int, float] = {}  # by shard
        self._prune_at = self._upkeep_at = self._usage_at = 0.0
        self._pace = 0

    def step(self, database: Database) -> None:
        stored, opened = self._leases.stored, self._loader.opened
        shards = list(opened)
        began, period, more = self._now(), _FOLD_SECONDS, False
        if shards and len(shards) >= len(self._loader.wanted):  # opening comes first
            now = int(self._wall() * 1000)
            self._loader.agenda.write(database.main)  # before the fold deletes these changes
            self._fold(database, [*shards, ORPHAN_SHARD] if 0 in shards else shards)
            period = min(max(2 * (self._now() - began), period), _SELDOM_FOLD_SECONDS)
            self._loader.folded = stored, opened
            if self._leases.is_active:
                self._keep_agenda(database.main, shards, now)
            if self._now() >= self._prune_at:
                more = self._prune(database, shards)
            if 0 in shards:
                self._keep_up(database)
        if not more:
            self._sleep(max(began + period - self._now(), 0))

    def _fold(self, database: Database, shards: list[int]) -> None:
        began = started = self._now()
        speeds: list[float] = []
        may_carry = {shard for shard in shards if not self._is_to_settle(shard, began)}
        for count in journal.fold(database, shards, self._supervisor.on_note, may_carry):
            took = self._now() - started
            speeds.append(count / max(took, 1e-3))
            if self._now() - began < _UNHURRIED_SECONDS:
                self._sleep(min(took, _LONGEST_PAUSE))
            started = self._now()
            if self._now() - began > _BEHIND_SECONDS and len(speeds) >= _BEHIND_SLICES:
                # The median, since a slice that waited for a lock says nothing of the speed.
                self._set_pace(max(int(median(speeds) / 2), _SLOWEST_PACE))
        if self._now() - began < _SELDOM_FOLD_SECONDS:
            faster = int(self._pace * _PACE_GROWTH)
            self._set_pace(faster if faster <= _FASTEST_PACE else 0)

    def _keep_agenda(self, main: Connection, shards: list[int], now: int) -> None:
        loader = self._loader
        loader.agenda.trim(main, loader.within_reach(dict.fromkeys(shards, now - _USUAL_LAG)))
        loader.agenda.renew(main, {*filter(loader.is_whole, shards)}, now)

    def _is_to_settle(self, shard: int, now: float) -> bool:
        """Shards take turns, so that each fold writes about as many rows."""
        due = self._settle_at.setdefault(shard, now + _SETTLE_SECONDS * (shard + 1) / ORPHAN_SHARD)
        if now < due:
            return False
        self._settle_at[shard] = now + _SETTLE_SECONDS - (now - due) % _SETTLE_SECONDS
        return True

    def _keep_up(self, database: Database) -> None:
        """Each time is moved on first, so that a step which fails holds up no fold."""
        until = self._now() + _JOIN_SECONDS
        while self._joiner.step(database.main) and self._now() < until:
            pass
        if self._now() >= self._usage_at:
            self._usage_at = self._now() + _SETTLE_SECONDS
            settle_usage(database.main)
        if self._now() >= self._upkeep_at:
            self._upkeep_at = self._now() + _PRUNE_SECONDS
            database.drop_dead_rows(self._now())

    def _set_pace(self, pace: int) -> None:
        if pace != self._pace:
            self._pace = pace
            self._supervisor.on_pace(pace)

    def _prune(self, database: Database, shards: list[int]) -> bool:
        before, until = self._cutoff.find(database), self._now() + _FOLD_SECONDS
        pruning.pull_back_horizon(database)
        rings = []
        if 0 in shards:
            cutoff = self._success_cutoff
            rings.append((Ring.SUCCESSES, cutoff.find(database) * 1000, cutoff.retention * 1000))
            rings.append((Ring.OTHERS, before * 1000, self._cutoff.retention * 1000))
        more = True
        while more and self._now() < until:
            more = pruning.prune_ended(database, shards, before)
            for ring, time, kept_for in rings:
                more |= expire(database.main, ring, time, kept_for, self._supervisor.on_note)
            self._sleep(0.01 * more)  # SQLite's other writers get a turn
        self._prune_at = 0 if more else self._now() + _PRUNE_SECONDS
        return more
