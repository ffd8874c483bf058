"""The thread that renews the lease, takes and sheds shards, and writes batches to the journal."""

import logging
import threading
from contextlib import suppress
from itertools import count
from queue import Empty, SimpleQueue

from wheelcron._model.errors import StoreError
from wheelcron._model.rows import Message, Plain
from wheelcron._store import journal, roll_call
from wheelcron._store.drivers.database import Connection, Database
from wheelcron._store.replica.leases import Lease, LostLeaseError, View
from wheelcron._store.replica.loader import Loader
from wheelcron._store.replica.messages import JournalBatch, ToStoreProcess, ToSupervisor
from wheelcron._store.replica.peers import Watch, read_peers
from wheelcron._store.replica.terms import CLOCK_TOLERANCE_SECONDS, Surroundings, Terms
from wheelcron._store.schema import LEASED

_LOOK_SECONDS = 0.2
_SHED_AT_ONCE = 16  # forgetting a shard's entries is a pause in the supervisor's loop
_LONGEST_REST = 0.02
_REST_OF_NO_BYTES, _REST_FOR_EACH_BYTE = 0.001, 3e-8
_LAST_FOLD_SECONDS = 1.0
_WENT_BACK = (
    "the store has gone back in time, as after a restore or a failover to a standby that lagged: "
    "the edits and history that it lost are gone, and runs of that time may be repeated; "
    "this replica loads its entries again"
)
_REJOINED = (
    "this replica's lease ran out and others took its shards; its runs went on, their results "
    "are stored, and it joins again"
)


class LeaseThread(ToStoreProcess):
    """It renews only when the supervisor asks, so a stuck supervisor loses its shards.

    When the lease is lost, the supervisor is "displaced": it drops its shards, and lists its
    unfinished runs in a "succeed", with which a new lease takes the old one's place. If that comes
    too late it is "evicted": it kills its runs, and sends a "rejoin" once they have ended.
    """

    def __init__(
        self, supervisor: ToSupervisor, loader: Loader, terms: Terms, world: Surroundings
    ) -> None:
        self.inbox: SimpleQueue[Message] = SimpleQueue()
        self.left = threading.Event()
        self.stored = 0  # the last batch that was written
        self._supervisor = supervisor
        self._loader = loader
        self._terms = terms
        self._watch = Watch(world)
        self._world = world
        self._epochs = count(1)
        self._leaving: dict[int, int] | None = None  # shard: until when it was fired
        self._clock_is_wrong = False
        self.on_rejoin()

    def step(self, database: Database) -> None:
        self._read_inbox()
        if self.left.is_set():
            return
        try:
            if self._lost and not self._evicted:
                self._succeed(database.live, self._lost)
            if not (self._lost or self._evicted):
                self._work(database)
        except LostLeaseError:
            self._give_up_shards()
            return
        except StoreError:
            self._failed = True
            self._watch.interrupt()
            raise
        if self._leaving is not None:
            if not self._evicted:
                self._lease.leave(database.live, self._leaving)
            fired_until = self._loader.within_reach(self._leaving)
            self._loader.wanted = {}
            with suppress(StoreError):
                self._loader.agenda.write(database.main)
                self._fold_the_rest(database)
                self._loader.agenda.trim(database.main, fired_until)
            self.left.set()
            self._supervisor.on_left()

    def on_rejoin(self) -> None:
        """Starts afresh. All that was sent before this is void."""
        self._lease = Lease(self._world.new_id(), self._terms)
        self._lost: Lease | None = None  # until `_lease` has taken its place
        self._left_over: tuple[list[JournalBatch], list[Plain]] | None = None  # by the lost lease
        self._batches: list[JournalBatch] = []
        self._held: dict[int, int] = {}
        self._beat: tuple[bool, str, list[Plain]] | None = None
        self._roll_call = 0  # the last that the supervisor was told of
        self._answer: tuple[int, Plain] | None = None
        self._evicted = self._shedding = self._joined = self._failed = self.is_active = False
        self._look_at = self._renewed_at = 0.0

    def on_beat(self, active: bool, status: str, aborts: list[Plain]) -> None:
        self._beat = active, status, aborts

    def on_active_runs(self, roll_call: int, answer: Plain) -> None:
        self._answer = roll_call, answer

    def on_pauses(self, number: int, requests: list[Plain]) -> None:
        self._loader.pauses.inbox.append((number, requests))

    def on_batch(self, batch: Plain) -> None:
        self._batches.append(JournalBatch._make(batch))

    def on_succeed(self, unfinished_runs: list[Plain]) -> None:
        self._left_over, self._batches = (self._batches, unfinished_runs), []

    def on_leave(self, fired_until: dict[int, int]) -> None:
        self._leaving = fired_until

    def _read_inbox(self) -> None:
        idle = self._evicted or self.left.is_set() or not self._joined
        idle |= bool(self._lost) and not self._left_over
        wait = _LOOK_SECONDS if idle else max(self._look_at - self._world.steady(), 0)
        with suppress(Empty):
            name, *arguments = self.inbox.get(timeout=0 if self._failed and not idle else wait)
            while True:
                getattr(self, name)(*arguments)
                name, *arguments = self.inbox.get_nowait()

    def _fold_the_rest(self, database: Database) -> None:
        """So that SQLite's first file alone is a whole backup, once the last replica has left."""
        until = self._world.steady() + _LAST_FOLD_SECONDS
        if any(p.state in LEASED and p.age <= p.terms.lease for p in read_peers(database.live)):
            return
        for _ in journal.fold(database, journal.EVERY_SHARD, self._supervisor.on_note):
            if self._world.steady() >= until:
                break
        database.seal()

    def _give_up_shards(self) -> None:
        self._hold({})
        if self._lost:  # the new lease was lost too, before this thread knew that it had it
            self._evict()
            return
        self._lost, self._lease = self._lease, Lease(self._world.new_id(), self._terms)
        self._shedding, self._look_at, self._roll_call = False, 0, 0
        self._supervisor.on_displaced()

    def _succeed(self, db: Connection, lost: Lease) -> None:
        if self._leaving is not None and not self._left_over:  # so no run is left
            self.on_succeed([])
        if not self._left_over:
            return
        batches, runs = self._left_over
        expired = self._world.steady() >= self._renewed_at + self._terms.running
        in_time = self._lease.succeed(db, lost, batches, runs, expired)
        self._lost = self._left_over = None
        if lost.went_back:
            self._supervisor.on_note(_WENT_BACK)
        elif in_time:
            self._supervisor.on_note(_REJOINED, logging.WARNING)
        if not in_time:
            self._evict()
        elif batches:
            self._note_stored(batches)

    def _evict(self) -> None:
        self._evicted = True
        self._supervisor.on_evicted()

    def _work(self, database: Database) -> None:
        db = database.live
        if self._beat:
            began, (active, status, aborts) = self._world.steady(), self._beat
            self._check_clock(db)
            active &= not self._clock_is_wrong
            self._lease.renew(db, active, status, aborts)
            if self.is_active != active:
                self._look_at = 0
            self._joined, self.is_active, self._beat, self._renewed_at = True, active, None, began
            self._supervisor.on_lease(began + self._terms.firing, began + self._terms.running)
        if not self._joined:
            return
        if self._batches:
            self._write(database)
        if self._world.steady() >= self._look_at and self._leaving is None:
            self._look_at = self._world.steady() + min(_LOOK_SECONDS, self._terms.beat)
            # Taken before the view, which then knows each replica that these shards' runs name.
            opened = self._loader.opened
            self._balance(db, self._lease.look(db, self._watch), opened)
            if (number := roll_call.last_asked(db)) != self._roll_call:
                self._roll_call = number
                self._supervisor.on_roll_call(number, *roll_call.subjects(db))
        if self._answer:
            roll_call.answer(db, self._lease.id, *self._answer)
            self._answer = None
        self._failed = False

    def _check_clock(self, db: Connection) -> None:
        """A slow answer leaves the offset in doubt, and then the clock counts as right."""
        if not db.has_own_clock:
            return
        before = self._world.wall()
        [(theirs,)] = db.query(f"SELECT {db.now}")
        ahead, behind = before - theirs / 1000, theirs / 1000 - self._world.wall()
        is_wrong = max(ahead, behind) > CLOCK_TOLERANCE_SECONDS
        if is_wrong != self._clock_is_wrong:
            self._clock_is_wrong = is_wrong
            offset = f"{ahead:,.0f} s ahead of" if ahead > 0 else f"{behind:,.0f} s behind"
            text = (
                f"this replica takes no shards, because its clock is {offset} the database "
                "server's; correct whichever is wrong"
            )
            self._supervisor.on_trouble("take shards", text if is_wrong else None)

    def _note_stored(self, batches: list[JournalBatch]) -> None:
        self.stored = batches[-1].number
        self._supervisor.on_stored(self.stored)

    def _write(self, database: Database) -> None:
        began = self._world.steady()
        was_at_once = self._lease.append(database, self._batches, set(self._held), self._failed)
        self._note_stored(self._batches)
        rest = min(self._world.steady() - began, _LONGEST_REST)
        if was_at_once:  # a small commit that was slow was held up, and runs are waiting
            size = sum(len(batch.progress) + len(batch.records) for batch in self._batches)
            rest = min(rest, _REST_OF_NO_BYTES + _REST_FOR_EACH_BYTE * size)
        if released := {shard for batch in self._batches for shard in batch.released}:
            self._hold({s: epoch for s, epoch in self._held.items() if s not in released})
            self._shedding, self._look_at = False, 0
        self._batches = []
        # Under steady load, fewer and larger commits leave the processor to the jobs.
        self._world.sleep(rest)

    def _balance(self, db: Connection, view: View, opened: dict[int, int]) -> None:
        if taken := {s: next(self._epochs) for s in view.mine if s not in self._held}:
            shards = [(shard, epoch, view.mine[shard]) for shard, epoch in taken.items()]
            self._supervisor.on_take(shards, self._lease.id, view.living)
            self._hold(self._held | taken)
        self._share_returns(view, opened)
        if view.aborts:
            self._supervisor.on_aborts(view.aborts)
        spare = len(self._held) - view.share
        if spare < 0 and view.free:
            # Replicas that look at the same moment start from different places.
            start = self._lease.id % len(view.free)
            self._lease.take(db, (view.free[start:] + view.free[:start])[:-spare])
            self._look_at = 0
        elif spare > 0 and (view.others_active or self._clock_is_wrong) and not self._shedding:
            self._shedding = True
            # Those that are not loaded yet cost least to give up.
            cheapest = sorted(self._held, key=self._loader.is_whole)
            self._supervisor.on_release(cheapest[: min(spare, _SHED_AT_ONCE)])

    def _share_returns(self, view: View, opened: dict[int, int]) -> None:
        """The supervisor gets a return until its receipt is stored. A repeat changes nothing."""
        ready = {shard: epoch for shard, epoch in self._held.items() if opened.get(shard) == epoch}
        returns = [(seq, shard, run) for seq, shard, run in view.returns if shard in ready]
        if ready:
            self._supervisor.on_peers(view.living, ready, returns)

    def _hold(self, shards: dict[int, int]) -> None:
        self._held = self._loader.wanted = shards
