"""The supervisor's side of a store: it holds shards, and records each run before it starts."""

import json
import logging
import os
import selectors
from collections import deque
from collections.abc import Callable, Iterable
from time import monotonic
from typing import Any

from wheelcron._engine.accounts import activity_of, apply_state
from wheelcron._engine.allotments.bulletin import GateKey, new_number
from wheelcron._engine.allotments.leasing import Leasing
from wheelcron._engine.cancelling import abort_handed_off, aborted_on_last_owners
from wheelcron._engine.coordinator import Coordinator
from wheelcron._engine.engine import Engine
from wheelcron._engine.ledger import CANCELLED
from wheelcron._engine.pace import Pace
from wheelcron._engine.persistence.journal import SHARDS
from wheelcron._engine.persistence.loading import LONGEST_HAND_OVER, Loading
from wheelcron._engine.persistence.orphans import (
    recover_from,
    take_late_return,
    take_return,
    unfinished,
)
from wheelcron._engine.runs import PERMIT
from wheelcron._engine.waiting import waits_of
from wheelcron._model.rows import Message, Plain
from wheelcron._model.tenants import TenantState
from wheelcron._runtime.channel import PolledChannel
from wheelcron._runtime.supervisor.batches import Batches
from wheelcron._runtime.supervisor.pool import Pool
from wheelcron._runtime.supervisor.stopper import LAPSED
from wheelcron._runtime.supervisor.store_launch import launch_store_process
from wheelcron._store.replay import read_return
from wheelcron._store.replica.liveness import name_this_process
from wheelcron._store.replica.messages import (
    POSTING,
    PROFILE,
    Messenger,
    PortionEnd,
    ToStoreProcess,
    ToSupervisor,
)
from wheelcron._store.replica.terms import Terms, lease_seconds
from wheelcron._store.rows import work_of

_LEAVE_SECONDS = 5.0
# So many departed entries are remembered though the store has them, for it may soon prune them.
_DEPARTED_KEPT = 100_000
_DAMAGE = (ValueError, TypeError, AttributeError, OverflowError)
_TAKEOVERS_KEPT = 8
_NO_LEASE = 1e-3  # long past, by time.monotonic


class Replica(Coordinator, ToSupervisor):
    def __init__(
        self,
        engine: Engine,
        pool: Pool,
        selector: selectors.BaseSelector,
        settings: dict[str, Any],
        emit: Callable[[Message], None],
        publish: Callable[[], None],
        status: Callable[[], dict[str, Any]],
        running: Callable[[], list[Plain]],
        clock: Callable[[], float] = monotonic,
    ) -> None:
        self._clock = clock
        self._engine = engine
        self._persistence = engine.use_store()
        self._saving, self._intake = self._persistence.saving, Loading(engine, work_of)
        self._pool = pool
        self._selector = selector
        self._address = settings["store"], settings["namespace"]
        self._terms = Terms(lease_seconds(), settings["outage"] / 1000, "", new_number())
        engine.gates.use_leases(False)
        self._allotments = Leasing(
            engine.gates,
            self._terms.party,
            self._terms.lease + self._terms.outage,
            lambda posting: self._post((POSTING, posting)),
        )
        self._emit = emit
        self._publish = publish
        self._status, self._running = status, running
        self._early_fd: int | None = settings.get("store_fd")  # of a store process that is booting
        self._channel: PolledChannel | None = None
        self._store_process: ToStoreProcess = Messenger(self._post)
        self._inbox: deque[Message] = deque()
        self._epochs: dict[int, int] = {}
        self._loading: dict[int, int] = {}  # shard: until when its last owner fired it
        self._living_at_take: dict[int, list[int]] = {}  # by shard
        self._takeovers: deque[float] = deque(maxlen=_TAKEOVERS_KEPT)  # when it took unfired shards
        self._recovered: object = None  # what `recover_from` was last told
        self._batches = Batches(self._persistence, emit)
        self._troubles: dict[str, str] = {}
        self._pace = Pace(engine.ready, pool.vacancies)
        self._fired_until = self._ended = self._sealed = 0
        self._results_batch = self._stored = 0  # the last batch with a result, and the last stored
        self._lease_ends = self._runs_end = _NO_LEASE
        self._limits = _NO_LEASE, _NO_LEASE  # as the workers have them
        self._beat_at = 0.0
        self._leave_by: float | None = None
        self._active = self._lapsed = self._evicted = self._left = False
        pool.set_lease(*self._limits)

    def start(self) -> None:
        self._active, self._beat_at = True, 0
        if self._lapsed:
            self._engine.standby()

    def standby(self) -> None:
        self._active, self._beat_at = False, 0

    def record(self, chunk: bytes) -> None:
        if chunk:
            self._batches.records.append(chunk)

    def flush(self, number: int) -> None:
        """Replies once the store has all that has happened here, or soon in any case."""
        self._batches.flush(number, self._clock())

    def poll(self, now: float) -> float:
        if self._engine.firing:
            self._fired_until = self._engine.now
        if self._channel is None and (self._pool.wanted or self._early_fd):
            fd = self._early_fd or launch_store_process(*self._address)
            self._channel = PolledChannel(fd, self._selector, self._inbox.append)
            url, _ = self._address
            self._post(tuple(self._terms._replace(process=name_this_process(url))))
        if self._channel is None:
            self._batches.answer_flushes(now)
            return now + self._terms.beat
        if self._persistence.must_reload:
            self._persistence.must_reload = False
            self.on_release(list(self._epochs))  # to load them again; running runs go on
        self._send_pauses()
        if self._batches.has_unsent:
            self._send(*self._saving.export(), {})
        flush_at = self._batches.answer_flushes(now)
        acted = self._read_inbox() | self._check_lease(now) | self._grant_permits(now)
        if now >= self._beat_at and not self._evicted and self._leave_by is None:
            aborts = aborted_on_last_owners(self._engine)
            self._store_process.on_beat(self._active, json.dumps(self._status()), aborts)
            self._beat_at = now + self._terms.beat
        # Only a replica that is on the roster may post, or others would take it for gone.
        is_listed = self._lease_ends != _NO_LEASE
        firing, sweeping = self._engine.firing, self._engine.tenants.is_sweeping
        allotments_at = self._allotments.poll(now, firing, sweeping) if is_listed else now + 1
        if acted or allotments_at <= now:
            return now
        waits = self._beat_at, self._lease_ends, self._runs_end, self._pace.plan_at, flush_at
        return min(at for at in (*waits, allotments_at, now + 1) if at > now)

    def settled(self) -> bool:
        now, batches = self._clock(), self._batches
        if self._engine.pause_requests or now < batches.pauses_due_by:
            return False
        return not (batches.has_permits or self._awaits_store(now))

    def leave(self) -> bool:
        if self._channel is None:
            return True
        is_posted = self._allotments.leave() or self._lease_ends == _NO_LEASE
        if self._left:  # unless that is posted, others count the whole of its allotments of rates
            return is_posted or self._clock() >= (self._leave_by or 0)
        if self._leave_by is None:
            self._leave_by = self._clock() + _LEAVE_SECONDS
            self._send(*self._saving.hand_over(range(SHARDS), 0), {})
            self._store_process.on_leave(self._last_fired(self._epochs))
            self._epochs.clear()
        if self._clock() < self._leave_by:
            return False
        self.on_note("the store did not confirm this stop, so runs may be repeated")
        return True

    def health(self) -> dict[str, Any]:
        up = not (self._troubles or self._lapsed or self._evicted)
        health = {"up": up, "shards": len(self._epochs), "loading": len(self._loading)}
        why = {"why": "; ".join(self._troubles.values())} if self._troubles else {}
        return {"store": health | why, "takeovers": [*self._takeovers]}

    def _awaits_store(self, now: float) -> bool:
        """Whether a result is not stored yet, and still can be."""
        unsealed = self._engine.ledger.duration.count != self._sealed
        return (unsealed or self._results_batch > self._stored) and now < self._runs_end

    def _post(self, message: Message) -> None:
        assert self._channel
        self._channel.send(message)

    def _read_inbox(self) -> bool:
        assert self._channel
        acted = bool(self._inbox)
        while self._inbox:
            name, *arguments = self._inbox.popleft()
            getattr(self, name)(*arguments)
        if self._channel.ended and not self._left:
            os._exit(1)  # as if this replica had died; the handle starts another
        return acted

    def _check_lease(self, now: float) -> bool:
        limits = min(self._lease_ends, self._batches.overdue_at), self._runs_end
        if limits != self._limits:
            self._limits = limits
            self._pool.set_lease(*limits)
        if now >= self._runs_end and self._pool.busy:
            self._pool.kill_runs(CANCELLED, LAPSED)
        if self._evicted and not (self._pool.busy or self._engine.stopping):
            self._send(*self._saving.export(), {})  # discards the last of what was done before
            self._evicted, self._beat_at = False, 0
            self._store_process.on_rejoin()
        # Running runs are under the lease too, even if their shards were handed off.
        stuck = self._engine.ready.permitted_size or self._batches.has_permits
        at_stake = self._epochs or self._pool.busy or stuck
        lapsed = bool(at_stake) and now >= self._lease_ends and not self._evicted
        has_runs = self._pool.busy or self._awaits_store(now)
        if lapsed and stuck and self._engine.stopping and not has_runs:
            self._forget_all()
        if lapsed == self._lapsed:
            return False
        self._lapsed = lapsed
        if lapsed:
            self.on_note(
                "this replica's lease has run out, so it has stopped firing; running runs go on "
                f"for up to {self._terms.outage:g} s (outage=)",
            )
            self._engine.standby()
        elif self._active:
            self._engine.start()
        return True

    def _grant_permits(self, now: float) -> bool:
        """An at-most-once run is lost if this replica dies now, so only the next few are marked."""
        ended = self._engine.ledger.duration.count
        self._pace.note_ended(ended - self._ended, now)
        self._ended = ended
        if self._engine.ready.available(PERMIT) and self._batches.has_permits:
            return False
        granted = self._saving.grant_permits(min(self._pace.plan(now)))
        self._batches.permits += granted
        return granted > 0

    def _send(self, progress: bytes, number: int, released: dict[int, int]) -> None:
        self._publish()  # progress must never be stored without the records that go with it
        if (ended := self._engine.ledger.duration.count) != self._sealed:
            self._sealed, self._results_batch = ended, number
        if self._evicted:
            self._stored = number
            self._batches.void()
        else:
            batch = self._batches.seal(progress, number, released, self._clock())
            self._store_process.on_batch(batch)

    def _send_pauses(self) -> None:
        if requests := self._engine.pause_requests:
            self._batches.pauses_sent += 1
            self._batches.pauses_due_by = self._clock() + _LEAVE_SECONDS
            stamped = [(*request, self._engine.now) for request in requests]
            self._store_process.on_pauses(self._batches.pauses_sent, stamped)
            requests.clear()

    def _last_fired(self, shards: Iterable[int]) -> dict[int, int]:
        """What a recent hand-over has held up may not have loaded yet."""
        recent = self._engine.now - LONGEST_HAND_OVER
        inherited = {shard: until for shard, until in self._loading.items() if until >= recent}
        return {shard: inherited.get(shard, self._fired_until) for shard in shards}

    def _forget_all(self) -> None:
        """Nothing more is written under this lease."""
        self._evicted, self._lease_ends, self._runs_end = True, _NO_LEASE, _NO_LEASE
        self._pool.set_lease(_NO_LEASE, _NO_LEASE)
        self._pool.kill_runs(CANCELLED, LAPSED)
        self._allotments.void()
        self._saving.hand_over(range(SHARDS), 0)
        self._drop_all()
        self._batches.void()

    def _drop_all(self) -> None:
        self._saving.drop()
        self._saving.departed.clear()
        self._saving.departed_earlier.clear()
        self._epochs.clear()
        self._loading.clear()

    def _take_back(self) -> None:
        for worker in self._pool.workers:
            worker.board.take_back()

    def on_lease(self, ends: float, runs_end: float) -> None:
        if not self._evicted:
            self._lease_ends, self._runs_end = ends, runs_end

    def on_stored(self, batch: int) -> None:
        self._stored = batch
        self._batches.confirm(batch)

    def ask_for_profile(self) -> None:
        """That of the whole store, so that an entry's place does not depend on who owns it."""
        self._post((PROFILE, self._engine.now))

    def on_profile(self, profile: bytes) -> None:
        self._engine.runs.places.install(profile)

    def on_pace(self, per_second: int) -> None:
        self._persistence.pacing.set_pace(per_second)

    def on_folded(self, batch: int) -> None:
        self._saving.forget_departed(batch, _DEPARTED_KEPT)

    def on_departed(self, last_occurrences: list[tuple[bytes, int, bytes]]) -> None:
        self._saving.remember_departed(last_occurrences)

    def on_take(self, shards: list[tuple[int, int, int]], own_id: int, living: list[int]) -> None:
        if not self._evicted and self._leave_by is None:
            self._saving.own_id = own_id
            if not all(fired_until for _, _, fired_until in shards):
                self._takeovers.append(self._engine.now / 1000)
            for shard, epoch, fired_until in shards:
                self._epochs[shard], self._loading[shard] = epoch, fired_until
                self._living_at_take[shard] = living
                self._intake.inherit(shard, fired_until)

    def on_load(self, shard: int, epoch: int, rows: list[Plain], progress: list[Any]) -> None:
        if self._epochs.get(shard) == epoch:
            self._load(shard, rows, progress, self._living_at_take[shard])

    def _load(
        self, shard: int, rows: list[Any], progress: list[Any], living: list[int] | None
    ) -> None:
        for id, cause in self._intake.load(shard, rows, progress, living):
            self._note_unreadable(id, cause)

    def on_loaded(self, shard: int, epoch: int, end: Plain) -> None:
        if self._epochs.get(shard) == epoch:
            rest, living = PortionEnd._make(end), self._living_at_take[shard]
            # A replica that is gone may have said how its runs ended, and that comes first.
            self._load(shard, rest.rows, rest.progress, None if rest.returns else living)
            if rest.returns:
                recover_from(self._engine, {*living, *self._take_returns(rest.returns)}, {shard})
            for id, failures in rest.failures:
                self._engine.edits.set_failures(id, failures)
            self.on_edit(shard, epoch, rest.changes, rest.applied)
            if rest.is_last:
                self._intake.finish(shard)
                del self._loading[shard]

    def on_edit(self, shard: int, epoch: int, changes: list[Plain], applied: list[Any]) -> None:
        """The changes' effects, and the note that they were applied, go in the same batch."""
        if self._epochs.get(shard) != epoch:
            return
        for id, method, arguments in changes:
            try:
                getattr(self._intake, method)(*arguments)
            except _DAMAGE as error:
                self._note_unreadable(id, str(error))
        self._batches.applied += [(shard, note) for note in applied]
        if aborted_on_last_owners(self._engine):
            self._beat_at = 0

    def on_aborts(self, aborts: list[Plain]) -> None:
        for abort in aborts:
            abort_handed_off(self._engine, *abort)

    def on_roll_call(self, number: int, tenants: list[bytes], ids: list[bytes]) -> None:
        asked = ((name.decode(), *activity_of(self._engine, name)) for name in tenants)
        active = [
            (name, running, waiting) for name, running, waiting in asked if running or waiting
        ]
        waiting = [run for id in ids for run in waits_of(self._engine, id)]
        self._store_process.on_active_runs(number, (self._running(), waiting, active))

    def on_plans(self, tenants: list[Plain], throttles: list[Plain], revision: int) -> None:
        for name, state in tenants:
            apply_state(self._engine, name, TenantState._make(state))
        for name, throttle in throttles:
            self._engine.tenants.set_throttle(name, throttle)
        self._allotments.note_revision(revision)

    def on_calendar(self, name: str, row: Plain) -> None:
        self._engine.calendars.install(name, row)

    def on_limits_change(self, revisions: list[tuple[GateKey, int]]) -> None:
        self._allotments.note_changes(revisions)

    def on_reading(self, reading: Plain) -> None:
        self._allotments.hear(reading, self._clock())

    def on_pauses_stored(self, number: int) -> None:
        if number == self._batches.pauses_sent:
            self._batches.pauses_due_by = 0

    def on_release(self, shards: list[int]) -> None:
        if not (shards := [shard for shard in shards if shard in self._epochs]):
            return
        self._take_back()
        self._send(*self._saving.hand_over(shards, self._saving.own_id), self._last_fired(shards))
        self._saving.drop()
        for shard in shards:
            del self._epochs[shard]
            self._loading.pop(shard, 0)

    def on_peers(self, living: list[int], epochs: dict[int, int], returns: list[Plain]) -> None:
        held = {s: epoch for s, epoch in epochs.items() if self._epochs.get(s) == epoch}
        heirs = self._take_returns((seq, text) for seq, shard, text in returns if shard in held)
        holders = {*living, *heirs}
        if (holders, held) != self._recovered:  # it visits every run on a last owner
            self._recovered = holders, held
            recover_from(self._engine, holders, held)

    def _take_returns(self, returns: Iterable[tuple[int, bytes]]) -> set[int]:
        """Returns the replicas that runs have moved to, which may have joined only just now."""
        heirs = set()
        for seq, text in returns:
            try:
                run, holder, heir = read_return(text)
                if holder is not None:
                    take_late_return(self._engine, run, holder, heir)
                    heirs.add(heir)
                else:
                    take_return(self._engine, run)
            except _DAMAGE as error:
                self.on_note(f"return {seq} in the store cannot be read: {error}")
            self._batches.received.append(seq)
        return heirs

    def on_displaced(self) -> None:
        """The shards are lost, but not the runs: those that are running go on, handed off."""
        if self._evicted or self._leave_by is not None:
            return
        self._take_back()
        runs = unfinished(self._engine)
        _, number = self._saving.hand_over(range(SHARDS), 0)
        self._send(b"", number, {})
        self._store_process.on_succeed(runs)
        self._drop_all()
        self._beat_at = 0

    def on_evicted(self) -> None:
        self.on_note(
            "this replica was away past its outage, and others took its shards and runs; "
            "the results that it had not yet stored are void, and it joins again",
        )
        self._forget_all()

    def on_left(self) -> None:
        self._left = True

    def on_trouble(self, task: str, text: str | None) -> None:
        if text:
            self._troubles[task] = text
            self.on_note(text)
        else:
            self._troubles.pop(task, None)
            self.on_note(f"this replica can {task} again", logging.WARNING)

    def on_note(self, text: str, level: int = logging.ERROR) -> None:
        self._emit(("note", level, text))

    def _note_unreadable(self, id: bytes, cause: str) -> None:
        self.on_note(f"entry {id!r} in the store cannot be read, and is left: {cause}")
