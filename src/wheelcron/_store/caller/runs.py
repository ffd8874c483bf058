"""Runs that have not ended, as a caller finds them: in the store, or by asking the replicas."""

import logging
import math
from collections import Counter
from contextlib import suppress
from functools import partial
from time import monotonic, sleep
from typing import TypeAlias

from wheelcron._engine.cancelling import cancel
from wheelcron._engine.engine import Engine
from wheelcron._engine.persistence.journal import shard_of
from wheelcron._engine.persistence.loading import Loading
from wheelcron._engine.persistence.orphans import take_return
from wheelcron._model.rows import ActiveRow, Plain, Progress
from wheelcron._model.wording import counted
from wheelcron._schedule import unpack
from wheelcron._store import calendars, roll_call
from wheelcron._store.caller.connections import Borrowed, ConnectionPool
from wheelcron._store.changes import read_items
from wheelcron._store.drivers.database import Database
from wheelcron._store.replay import read_return, rewind, stand_in, still_to_apply
from wheelcron._store.replica.peers import Peer, read_peers
from wheelcron._store.rows import by_id, getter, work_of
from wheelcron._store.schema import LEASED
from wheelcron._store.shards import read_shard

# For each tenant that has runs: how many are in progress, and how many wait for what.
Activity: TypeAlias = dict[bytes, tuple[int, dict[str, int]]]

_log = logging.getLogger("wheelcron")
_POLL_SECONDS = 0.02
_DAMAGE = (ValueError, TypeError, AttributeError, OverflowError)  # the shard's owner reports it
_tenant_of = getter(ActiveRow, "tenant")


def has_unfinished(database: Database, id: bytes, at: int, nonce: int, now: int) -> bool:
    """Whether a cancel would find a run. It is tried on the entry as a replica would load it.

    No run starts before the store has it, so this needs no replica.
    """
    shard = shard_of(id)
    stored = read_shard(database, shard, lambda _: None, only=id)
    rows, progress, items = by_id(stored.rows), stored.progress, {}
    for seq, text in stored.changes:
        with suppress(*_DAMAGE):
            items[seq] = [item for item in read_items(text) if item.id == id]
    edits = still_to_apply(rewind(items, rows), rows, progress)
    engine = Engine(unpack)
    engine.set_time(now, 0)
    with suppress(calendars.UnreadableCalendarError):
        for name, calendar in calendars.rows(database, None).items():
            engine.calendars.install(name, calendar)
    loading = Loading(engine, work_of)
    with suppress(*_DAMAGE):
        if id in progress and id not in rows and not Progress._make(progress[id]).since:
            rows[id] = stand_in(id, Progress._make(progress[id]).runs)
        loading.load(shard, [*rows.values()], [progress.get(id)])
    for _, text in stored.returns:
        with suppress(*_DAMAGE):
            if not (found := read_return(text)).heir:
                take_return(engine, found.run)
    for edit in edits:
        with suppress(*_DAMAGE):
            getattr(loading, edit.method)(*edit.arguments)
    return cancel(engine, id, at, nonce, b"")


def running(connections: ConnectionPool | Borrowed, tenant: bytes | None) -> list[Plain]:
    """ActiveRows from every replica that answers before its lease runs out."""
    rows = _ask_every_replica(connections, []).running
    return rows if tenant is None else [row for row in rows if _tenant_of(row) == tenant.decode()]


def activity(connections: ConnectionPool | Borrowed, tenants: list[bytes]) -> Activity:
    return activity_in(_ask_every_replica(connections, tenants))


def activity_in(answer: roll_call.Answer) -> Activity:
    found: Activity = {}
    for name, running, waiting in answer.tenants:
        others, causes = found.get(name.encode(), (0, {}))
        found[name.encode()] = others + running, dict(Counter(causes) + Counter(waiting))
    return found


def call_roll(
    connections: ConnectionPool | Borrowed,
    tenants: list[bytes],
    ids: list[bytes],
    patience: float = math.inf,
) -> tuple[roll_call.Answer, int]:
    """The replicas' answers as one, and how many gave none in `patience` seconds or their lease."""
    if not connections.use(_peers_with_runs):
        return roll_call.Answer([], [], []), 0
    with connections.committing() as own:
        number = own.use(lambda database: roll_call.ask(database.live, tenants, ids), edits=True)
        began = monotonic()
        while True:
            silent = own.use(partial(_silent_peers, number=number))
            if (waited := monotonic() - began) > patience:
                break
            if not any(p.state in LEASED and max(p.age, waited) <= p.terms.lease for p in silent):
                break
            sleep(_POLL_SECONDS)
        answer = own.use(lambda database: roll_call.answers(database.live, number))
        if tenants or ids:
            own.use(lambda database: roll_call.withdraw(database.live, number), edits=True)
    return answer, len(silent)


def _ask_every_replica(
    connections: ConnectionPool | Borrowed, tenants: list[bytes]
) -> roll_call.Answer:
    answer, silent = call_roll(connections, tenants, [])
    if silent:
        replicas = counted(silent, "replica")
        _log.warning("%s did not answer, so runs in progress may be missing", replicas)
    return answer


def _peers_with_runs(database: Database) -> list[Peer]:
    """Past its lease and its outage, a replica's workers have ended their runs by themselves."""
    peers = read_peers(database.live)
    return [peer for peer in peers if peer.age <= peer.terms.lease + peer.terms.outage]


def _silent_peers(database: Database, number: int) -> list[Peer]:
    answered = roll_call.answered(database.live, number)
    return [peer for peer in _peers_with_runs(database) if peer.id not in answered]
