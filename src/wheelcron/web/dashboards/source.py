"""A scheduler or a client, as the dashboard sees it."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple, TypeAlias

from wheelcron._api.client import Client
from wheelcron._api.handle import Handle, service_of
from wheelcron._engine.persistence.journal import SHARDS
from wheelcron._model.errors import OptionError, StoreError
from wheelcron._model.names import encoded_name
from wheelcron._model.times import from_ms
from wheelcron._store import totals
from wheelcron._store.caller.connections import Borrowed
from wheelcron._store.caller.reading import count_entries
from wheelcron._store.caller.sessions import StoredSessions
from wheelcron._store.caller.surveys import shards_by_owner
from wheelcron.web.dashboards.sessions import HostSessions

Status: TypeAlias = dict[str, Any]  # see _runtime/supervisor/monitor.py


class ReplicaView(NamedTuple):
    status: Status
    heard: datetime
    alive: bool = True
    shards: Sequence[int] = ()

    @property
    def name(self) -> str:
        return f"{self.status['host']}-{self.status['boot']}"


class Cluster(NamedTuple):
    """The live replicas, then the last hour's. While the store is lost, only a scheduler's own."""

    replicas: list[ReplicaView]
    now: datetime
    unowned: int = 0  # shards
    store_failure: str = ""

    @property
    def alive(self) -> list[ReplicaView]:
        return [replica for replica in self.replicas if replica.alive]

    @property
    def lost(self) -> list[ReplicaView]:
        """Those that went without stopping, the latest first."""
        return [each for each in self.replicas if not (each.alive or each.status["stopping"])]


class Source:
    def __init__(self, handle: Handle) -> None:
        self.handle, self.service = handle, service_of(handle)
        self._store = self.service.store
        self.name = "the store" if isinstance(handle, Client) else "the scheduler"
        if self._store and isinstance(self._store.connections, Borrowed):
            raise OptionError("the dashboard needs connections of its own: give the Client a URL")
        self.sessions = StoredSessions(self._store.connections) if self._store else HostSessions()

    def now(self) -> datetime:
        return from_ms(self.service.now())

    def own_replicas(self) -> list[ReplicaView]:
        """A client has none. An answer shows that the scheduler's loop is turning."""
        own = self.service.status()
        return [ReplicaView(own, self.now())] if own else []

    def cluster(self, own: list[ReplicaView] | None = None) -> Cluster:
        """It raises only if the scheduler does not answer."""
        own = self.own_replicas() if own is None else own
        try:
            replicas = self._replicas(own)
        except StoreError as error:
            return Cluster(own, self.now(), store_failure=str(error))
        owned = sum(len(replica.shards) for replica in replicas if replica.alive)
        return Cluster(replicas, self.now(), SHARDS - owned if self._store else 0)

    def _replicas(self, own: list[ReplicaView]) -> list[ReplicaView]:
        now = self.now()
        if self._store is None:
            return own
        for this in own:
            if not (health := this.status["health"]["store"])["up"]:
                unknown = "this replica cannot use the store; its log says why"
                raise StoreError(health.get("why") or unknown)
        shards = self._store.connections.use(shards_by_owner)
        found = {}
        # One that was evicted and has joined again has two rows, of which the newer counts.
        for row in sorted(self._store.replicas(), key=lambda row: -row["age"]):
            if row["status"]:
                heard = now - timedelta(seconds=row["age"])
                replica = ReplicaView(row["status"], heard, row["alive"], shards.get(row["id"], ()))
                found[replica.name] = replica
        for this in own:
            found[this.name] = this._replace(shards=found.get(this.name, this).shards)
        gone = [replica for replica in found.values() if not replica.alive]
        return [found[name] for name in sorted(found) if found[name].alive] + gone[::-1]

    def entry_count(self, alive: list[ReplicaView]) -> int:
        """While the replicas hold every entry, their sum is much quicker than the store's count."""
        statuses = [replica.status for replica in alive]
        if self._store:
            held = [status["health"]["store"] for status in statuses]
            if sum(each["shards"] - each["loading"] for each in held) != SHARDS:
                return self._store.read(count_entries)
        return sum(status["stats"]["entries"] for status in statuses)

    def has_tenant(self, tenant: str) -> bool:
        """It reads rows, so that no entry's arguments are loaded."""
        return self.service.has_entries(encoded_name("tenant", tenant))

    def has_heard_of(self, tenant: str) -> bool:
        return self.service.knows_tenant(tenant) or bool(
            self.handle.history(tenant=tenant, limit=1)
        )

    def forgotten(self) -> int:
        """How many runs have left the history for want of room. A store keeps them by age."""
        return 0 if self._store else self.handle.stats().forgotten

    def totals(self) -> Counter[str]:
        """The counters of all the store's replicas, past and present."""
        assert self._store
        return self._store.connections.use(lambda database: totals.read(database.live))
