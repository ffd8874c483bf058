"""Replicas with no process and no real clock: the real engine, coordinator, lease thread and
loader on a real database, each moved one step at a time, with pretended workers."""

import pickle
from collections import deque
from itertools import count
from queue import Empty
from time import time
from types import SimpleNamespace

from wheelcron._api.handle import service_of
from wheelcron._engine.allotments.bulletin import Posting
from wheelcron._engine.engine import Engine
from wheelcron._engine.ledger import CANCELLED, ERROR, OK
from wheelcron._engine.persistence.journal import shard_of
from wheelcron._engine.runs import PLAIN
from wheelcron._runtime.supervisor.replica import Replica
from wheelcron._schedule import unpack
from wheelcron._store import journal
from wheelcron._store.replica import pruning
from wheelcron._store.replica.bulletin import exchange
from wheelcron._store.replica.compactor import Compactor
from wheelcron._store.replica.lease_thread import LeaseThread
from wheelcron._store.replica.loader import Loader
from wheelcron._store.replica.messages import POSTING, Messenger
from wheelcron._store.replica.terms import LEASE_SECONDS, Surroundings, Terms
from wheelcron._store.schema import ORPHAN_SHARD

SHARDS = 4  # that the store offers to replicas, so that a boot is quick


def name(prefix):
    """An id in one of the shards that the simulated replicas take."""
    return next(id for n in count() if shard_of((id := f"{prefix}{n}").encode()) < SHARDS)


class World:
    def __init__(self, store):
        self.now = self.began = int(time()) // 60 * 60_000
        self.lag = 0  # how long ago the next edit was called
        self.nodes = []
        self.starts = []  # every Flight there has been
        self.notes = []
        self.processes = []
        self.ended_processes = set()  # those whose end the other replicas can see
        self.store = store
        self.client = store.client()
        service_of(self.client).now = lambda: self.now - self.lag
        self.database = store.database()
        self.clock_error = 0  # in seconds, of every replica against the database server
        live = self.database.live
        if store.url.startswith("sqlite"):  # no power fails here, so a flush would only be a wait
            for connection in (self.database.main, live):
                connection.query("PRAGMA synchronous = OFF")
        live.execute("DELETE FROM @shards WHERE shard >= ? AND shard <> ?", SHARDS, ORPHAN_SHARD)
        [(last_id,)] = live.query("SELECT coalesce(max(id), 0) FROM @replicas")
        self.surroundings = Surroundings(
            is_gone=self.ended_processes.__contains__,
            steady=self.steady,
            wall=lambda: time() + self.clock_error,
            sleep=lambda _: None,
            new_id=count(last_id + 1000).__next__,  # in order, so that a seed gives one story
        )

    def steady(self):
        return (self.now - self.began) / 1000 + 100

    def set_database_clock(self):
        """The replicas' SQL reads this world's time too."""
        self.database.live.now, self.database.live.has_own_clock = _Now(self), False

    def boot(self, workers=2, outage=60):
        self.nodes.append(Node(self, workers, outage))
        return self.nodes[-1]

    def settle(self, finish=True):
        """Lets everything happen that can with no passing of time."""
        while any([node.step(finish) for node in self.nodes[:]]):  # noqa: C419 (all must step)
            pass

    def advance(self, ms, finish=True, step=250):
        end = self.now + ms
        self.settle(finish)
        while self.now < end:
            self.now = min(self.now + step, end)
            self.settle(finish)

    def cut_off(self, node, seconds):
        """Its supervisor goes on, but its store process cannot reach the store."""
        self.nodes.remove(node)
        for _ in range(seconds * 2):
            self.advance(500, finish=False, step=500)
            node.turn()
        self.nodes.append(node)

    def fold(self, shards=journal.EVERY_SHARD, may_carry=()):
        list(journal.fold(self.database, shards, self.notes.append, may_carry))

    def prune(self, before):
        pruning.prune_ended(self.database, [*range(SHARDS)], before)

    def outcomes(self, id):
        """(seconds since the world began, outcome, count), in order of schedule."""
        runs = self.client.history(id, limit=10**6)
        return [
            (run.scheduled_at.timestamp() - self.began / 1000, str(run.outcome), run.count)
            for run in sorted(runs, key=lambda run: (run.scheduled_at, run.finished_at))
        ]


class _Now:
    def __init__(self, world):
        self.world = world

    def __format__(self, _):
        return f"CAST({self.world.now} AS BIGINT)"


class Pipe(deque):
    """In place of a channel and the queue behind it."""

    def send(self, message):
        self.append(pickle.loads(pickle.dumps(message)))

    def get(self, timeout=None):
        if not self:
            raise Empty
        return self.popleft()

    get_nowait = get


class Flight(SimpleNamespace):
    """`end` is None while it runs, and then an outcome, or "lost" if its replica died."""


class Workers:
    """What the coordinator uses of a Pool. A run is handed out as it starts."""

    wanted = 1
    workers = ()

    def __init__(self, node, size):
        self.node, self.size, self.flights, self.gate = node, size, [], 0

    @property
    def busy(self):
        return len(self.flights)

    def vacancies(self):
        return self.size

    def set_lease(self, ends, runs_end):
        self.gate, self.runs_end = ends, runs_end

    def kill_runs(self, outcome, text):
        for flight in self.flights[:]:
            self.finish(flight, outcome, text)

    def start(self):
        engine, world = self.node.engine, self.node.world
        if self.busy >= self.size or world.steady() >= self.gate or not (run := engine.take(PLAIN)):
            return False
        at, nonce, attempt, _, _, row = engine.describe(run)
        flight = Flight(
            run=run, id=row[1].decode(), at=at, nonce=nonce, attempt=attempt, args=row[6],
            delivery=row[5][10], started=world.now, node=self.node, end=None, overlaps=False,
        )  # fmt: skip
        for other in world.starts:
            if (other.id, other.at, other.nonce) == (flight.id, at, nonce) and other.end is None:
                # A frozen replica's real workers would have ended the run by themselves.
                flight.overlaps |= world.steady() < other.node.pool.runs_end
        self.flights.append(flight)
        world.starts.append(flight)
        return True

    def finish(self, flight, outcome=None, text=b""):
        """A job whose arguments say "fail" fails at its first attempt."""
        if outcome is None:
            outcome = ERROR if b"fail" in flight.args and flight.attempt == 1 else OK
        self.flights.remove(flight)
        flight.end, flight.ended = outcome, self.node.world.now
        self.node.set_time()
        now = self.node.world.now
        self.node.engine.finish(flight.run, outcome, flight.started * 1000, now * 1000, text)


class Node:
    def __init__(self, world, workers, outage):
        self.world = world
        self.process = f"process {len(world.processes)}"
        world.processes.append(self.process)
        self.engine = Engine(unpack)
        self.pool = Workers(self, workers)
        settings = world.store.settings | {"outage": outage * 1000}
        self.replica = Replica(
            self.engine,
            self.pool,
            None,
            settings,
            self._hear,
            self._publish,
            dict,
            list,
            world.steady,
        )
        self.from_store_process = Pipe()
        self.supervisor = Messenger(self.from_store_process.send)
        self.loader = Loader(self.supervisor)
        terms = Terms(LEASE_SECONDS, outage, self.process, self.replica._terms.party)
        self.leases = LeaseThread(self.supervisor, self.loader, terms, world.surroundings)
        self.leases.inbox = Pipe()
        self.postings = Pipe()
        self.replica._channel = SimpleNamespace(send=self._send, ended=False)
        self.harmed = False  # it died or was evicted, so some of its results may be void
        self.set_time()
        self.start()

    def set_time(self):
        self.engine.set_time(self.world.now, int(self.world.steady() * 1000))

    def start(self):
        self.set_time()
        self.engine.start()
        self.replica.start()

    def standby(self):
        self.engine.standby()
        self.replica.standby()

    def stop(self):
        self.engine.stop()
        self.replica.standby()

    def crash(self, seen=True):
        """Unless it is `seen`, it was on another machine, and might only be cut off."""
        if seen:
            self.world.ended_processes.add(self.process)
        for flight in self.pool.flights:
            flight.end = "lost"
        self.harmed = True
        self.world.nodes.remove(self)

    def turn(self, messages=1000):
        """A turn of the supervisor, which reads so many messages of the store process."""
        engine, heard = self.engine, False
        while self.from_store_process and messages:
            message, messages = self.from_store_process.popleft(), messages - 1
            self.replica._inbox.append(message)
            self.harmed |= message[0] == "on_evicted"
            heard |= message[0] != "on_peers"
        self.set_time()
        fired = engine.advance(1000)
        if engine.recall:
            engine.recall = False
            for flight in [f for f in self.pool.flights if engine.abort_reason(f.run)]:
                self.pool.finish(flight, CANCELLED, engine.abort_reason(flight.run))
        self._publish()
        self.replica.poll(self.world.steady())
        idle = not (self.pool.busy or engine.ready.permitted_size) and self.replica.settled()
        if engine.stopping and idle and self.replica.leave() and self in self.world.nodes:
            self.harmed |= self.replica._evicted or not self.replica._left
            self.world.nodes.remove(self)
        return heard or bool(fired)

    def hold(self):
        self.leases.step(self.world.database)
        if self.postings:
            _, posting = self.postings.get()
            reading = exchange(self.world.database.live, Posting._make(posting))
            self.supervisor.on_reading(tuple(reading))

    def load(self):
        self.loader.step(self.world.database)

    def tidy(self):
        compactor = Compactor(self.supervisor, self.leases, self.loader, self.world.surroundings)
        compactor.step(self.world.database)

    def step(self, finish):
        acted = self.turn()
        while self.pool.start():
            acted = True
        if finish and self.pool.flights:
            self.pool.finish(self.pool.flights[0])
            acted = True
        if self not in self.world.nodes:
            return True
        acted |= bool(self.leases.inbox) or self.engine.use_store().saving.has_changes
        self.hold()
        self.load()
        return acted or any(message[0] != "on_peers" for message in self.from_store_process)

    def _send(self, message):
        (self.postings if message[0] == POSTING else self.leases.inbox).send(message)

    def _publish(self):
        self.replica.record(self.engine.ledger.flush())

    def _hear(self, message):
        self.world.notes.append(message[-1])
