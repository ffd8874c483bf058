"""Random edits, crashes, freezes, hand-overs and folds, in any order, against a plain account."""

import os
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from random import Random

import pytest
from simulation import SHARDS, World, name

from wheelcron import OptionError, UnknownEntryError
from wheelcron._engine.ledger import CANCELLED
from wheelcron._model.times import from_ms
from wheelcron._store.schema import ORPHAN_SHARD
from wheelcron.testing import FakeScheduler

SEEDS = range(int(os.environ.get("STORE_SEEDS", 6)))
JOB = "builtins:str"
PERIODS = {name("second"): 1000, name("two"): 2000, name("three"): 3000, name("once"): None}
OUTAGES = (0, 6, 6)
FOREVER = float("inf")


def ms(time):
    return round(time.timestamp() * 1000)


def random_options(random):
    return {
        "overlap": random.choice(["skip", "allow", "queue", "replace"]),
        "misfire": random.choice(["once", "all", "skip"]),
        "grace": random.choice([0.5, 60]),
        "retries": random.choice([0, 1]),
        "jitter": random.choice([0, 0, 0.7]),
        "args": [random.choice(["pass", "fail"])],
    }


def schedule_of(id, instant):
    return f"*/{PERIODS[id] // 1000} * * * * *" if PERIODS[id] else from_ms(instant)


class Account:
    """What users asked for: each entry's spells of being live, and the extra runs."""

    def __init__(self, world, random):
        self.world, self.random, self.client = world, random, world.client
        self.spells = defaultdict(list)  # [after, until, end bound, instant]
        self.asked = {}  # id: [end bound, instant, paused]
        self.edited_at = defaultdict(lambda: world.began)
        self.extra = set()
        self.backfilled_to = world.began - 600_000
        self.delivery = {id: random.choice(["at_least_once", "at_most_once"]) for id in PERIODS}

    def edit(self):
        world, random = self.world, self.random
        id = random.choice(list(PERIODS))
        world.now += 2
        # A slow commit: the call was made a while ago, though after the entry's last edit.
        world.lag = min(random.choice([0, 0, 3000]), world.now - self.edited_at[id] - 2)
        at = self.edited_at[id] = world.now - world.lag
        action = random.choice(
            [self.add] * 4 + [self.remove, self.pause, self.resume] * 2 + [self.ask, self.skip]
        )
        with suppress(UnknownEntryError):
            action(id, at)
        world.lag = 0

    def add(self, id, at):
        random, now = self.random, self.world.now
        end, instant, _ = self.asked.get(id, (None, None, False))
        if id not in self.asked or random.random() < 0.5:
            end = random.choice([None, None, now + 1500])
            if not PERIODS[id]:
                end, instant = None, now + random.randrange(1, 3000)
        self.client.add(
            schedule_of(id, instant), JOB, id=id, end=end and from_ms(end),
            delivery=self.delivery[id], **random_options(random),
        )  # fmt: skip
        entry = self.client.entry(id)
        self._become(id, at, [end, instant, bool(entry and entry.paused)])

    def remove(self, id, at):
        self.client.remove(id)
        self._become(id, at, None)

    def pause(self, id, at):
        self.client.pause(id)
        self._become(id, at, [*self.asked[id][:2], True])

    def resume(self, id, at):
        self.client.resume(id)
        self._become(id, at, [*self.asked[id][:2], False])

    def skip(self, id, at):
        """A skipped occurrence is owed its record like any other."""
        with suppress(OptionError):
            self.random.choice([self.client.skip, self.client.skip, self.client.unskip])(id)

    def ask(self, id, at):
        if not PERIODS[id] or self.random.random() < 0.5:
            self.extra.add(self.client.run_now(id))
            return
        after, until = self.backfilled_to - 6000, self.backfilled_to
        self.client.backfill(id, from_ms(after), from_ms(until))
        self.backfilled_to = after
        self.extra.update((id, t) for t in range(until, after, -PERIODS[id]))

    def _become(self, id, at, state):
        spells = self.spells[id]
        if spells and spells[-1][1] == FOREVER:
            spells[-1][1] = at
        self.asked.pop(id, None)
        if state:
            self.asked[id] = state
            if not state[2]:
                spells.append([at, FOREVER, state[0] or FOREVER, state[1]])

    def owed(self):
        owed = set(self.extra)
        for id, spells in self.spells.items():
            for after, until, end, instant in spells:
                period, last = PERIODS[id], min(until, end)
                times = range(after - after % period, last + 1, period) if period else [instant]
                owed.update((id, t) for t in times if after < t <= last)
        return owed


def endings(world):
    """How many times each occurrence has come to its end, by the store's history."""
    found = Counter()
    for run in world.client.history(limit=10**6):
        if run.will_retry:
            continue
        if "#" in run.key:
            found[run.key] += 1
            continue
        for n in range(run.count):
            found[run.entry_id, ms(run.scheduled_at) + n * (PERIODS[run.entry_id] or 0)] += 1
    return found


@pytest.fixture(autouse=True)
def carrying(monkeypatch):
    """`tidy` then leaves the progress of even one entry in the journal, if it recurs."""
    monkeypatch.setattr("wheelcron._store.journal._FEWEST_CARRIED", 1)


def stir(world, random, harm):
    """One step of one thread of one replica, or of the clock."""
    node = random.choice(world.nodes) if world.nodes else None
    roll = random.random()
    if roll < 0.08:
        world.now += random.choice([10, 100, 400])
        if not harm:
            for each in world.nodes[:]:
                each.turn(), each.hold(), each.turn()
    elif roll < 0.09 and node:
        node.tidy()
    elif roll < 0.1:
        world.fold([random.choice([*range(SHARDS), ORPHAN_SHARD])])
    elif roll < 0.11 and len(world.nodes) < 3:
        world.boot(outage=random.choice(OUTAGES))
    elif not node:
        world.now += random.choice([0, 0, 0, 500])
    elif roll < 0.116:
        crash = partial(node.crash, seen=random.random() < 0.5)
        random.choice([node.stop, node.standby, node.start, crash if harm else node.stop])()
    elif roll < 0.118 and harm:
        world.nodes.remove(node)  # frozen
        world.advance(random.choice([3000, 5500, 9000]), step=500)
        world.nodes.append(node)
    elif roll < 0.12 and harm:
        world.cut_off(node, random.choice([3, 9, 13]))
    elif roll < 0.4:
        node.turn(random.choice([1, 1, 1000]))
    elif roll < 0.6:
        node.hold()
    elif roll < 0.75:
        node.load()
    elif roll < 0.92:
        node.pool.start()
    elif node.pool.flights:
        node.pool.finish(random.choice(node.pool.flights))


@pytest.mark.parametrize("harm", [False, True], ids=["graceful", "crashes"])
@pytest.mark.parametrize("seed", SEEDS)
def test_every_occurrence_ends_exactly_once(store, monkeypatch, seed, harm):
    random = Random(seed)
    world = World(store)
    monkeypatch.setattr("wheelcron._runtime.supervisor.replica._DEPARTED_KEPT", 0)
    account = Account(world, random)
    world.boot(outage=max(OUTAGES))
    for _ in range(2000):
        account.edit() if random.random() < 0.04 else stir(world, random, harm)
    world.boot()
    world.advance(10_000 + max(OUTAGES) * 1000, step=500)
    for id in PERIODS:
        account.remove(id, world.now)
    world.advance(2000, step=500)

    found = endings(world)
    assert len(account.owed()) > 5
    assert not account.owed() - found.keys(), "lost"
    assert not {key for key, times in found.items() if times > 1}, "doubled"
    earlier = {}
    for flight in world.starts:
        key = flight.id, flight.at, flight.nonce, flight.attempt
        if first := earlier.get(key):
            assert harm, key
            assert flight.delivery == "at_least_once", key
            assert first.node.harmed or first.end == CANCELLED, key
        earlier[key] = flight
        assert not flight.overlaps, key
        assert flight.nonce or (flight.id, flight.at) in found
    assert harm or not world.notes

    world.fold()
    assert endings(world) == found
    world.prune(world.now + 1)
    for table in ("changes", "progress", "entries"):
        assert not world.database.main.query(f"SELECT * FROM @{table}"), table
    for table in ("journal", "returns"):
        assert not world.database.live.query(f"SELECT * FROM @{table}"), table


@pytest.mark.parametrize("harm", [False, True], ids=["graceful", "crashes"])
@pytest.mark.parametrize("seed", SEEDS[: max(len(SEEDS) // 3, 1)])
def test_no_more_than_max_runs_occurrences_ever_start(store, monkeypatch, seed, harm):
    random, world = Random(seed), World(store)
    monkeypatch.setattr("wheelcron._runtime.supervisor.replica._DEPARTED_KEPT", 0)
    client, most = world.client, {name(f"n{n}"): random.randrange(1, 9) for n in range(5)}

    def add(id):
        options = random_options(random) | {"max_runs": most[id]}
        delivery = random.choice(["at_least_once", "at_most_once"])
        schedule = random.choice(["* * * * * *", "*/2 * * * * *"])
        client.add(schedule, JOB, id=id, delivery=delivery, **options)

    def allow_more(id):
        most[id] += 1
        add(id)

    def pause_a_while(id):
        client.pause(id, until=from_ms(world.now + random.randrange(1, 4000)))

    def cancel(id):
        client.cancel(f"{id}@{from_ms(world.now):%Y-%m-%dT%H:%M:%S}Z")

    def starts():
        return Counter(id for id, _ in {(f.id, f.at) for f in world.starts if not f.nonce})

    edits = [add, add, add, allow_more, pause_a_while, cancel, client.pause, client.resume]
    edits += [client.resume, client.skip, client.unskip, client.run_now]
    for id in most:
        add(id)
    world.boot(outage=max(OUTAGES))
    for _ in range(2000):
        if random.random() < 0.04:
            world.now += 2
            with suppress(UnknownEntryError, OptionError):
                random.choice(edits)(random.choice([*most]))
        elif random.random() < 0.005:
            world.prune(world.now + 1)
        else:
            stir(world, random, harm)
        assert starts() <= Counter(most)
    world.boot()
    world.advance(10_000 + max(OUTAGES) * 1000, step=500)
    for entry in client.entries():
        client.resume(entry.id)
    for _ in range(30):
        if client.entries():
            world.advance(3000, step=1000)

    assert not client.entries()
    assert Counter() < starts() <= Counter(most)
    assert harm or starts() == most


@pytest.mark.parametrize("seed", SEEDS)
def test_a_store_across_restarts_agrees_with_memory_across_standbys(store, seed):
    random = Random(seed)
    world = World(store)
    memory = FakeScheduler(from_ms(world.now), timeout=None)  # a Client knows no default
    both = (memory, world.client)
    node = None
    for _ in range(80):
        id, roll = random.choice(list(PERIODS)), random.random()
        if roll < 0.3:
            options = random_options(random) | {"args": [], "jitter": 0}
            options["max_runs"] = random.choice([None, 4, 9]) if PERIODS[id] else None
            schedule = schedule_of(id, world.now + random.randrange(1, 9) * 500)
            for front in both:
                front.add(schedule, JOB, id=id, **options)
        elif roll < 0.55 and memory.entry(id):
            action = random.choice(
                ["pause", "pause", "resume", "resume", "remove", "skip", "unskip"]
            )
            given = (
                {"until": from_ms(world.now + 3100)} if action == "pause" and roll < 0.45 else {}
            )
            for front in both:
                with suppress(OptionError):
                    getattr(front, action)(id, **given)
        elif roll < 0.7 and node:
            memory.standby()
            node.stop()
            node = None
        elif roll < 0.7:
            memory.start()
            node = world.boot()
        elif roll < 0.8:
            world.fold(may_carry=range(SHARDS) if roll < 0.78 else ())
        if not node:
            memory.standby()
        length = random.choice([250, 500] if node else [2000, 7000])
        memory.advance(timedelta(milliseconds=length))
        world.advance(length)
    memory.start()
    memory.advance(0)
    world.advance(0) if node else (world.boot(), world.advance(0))

    def story(front):
        runs = front.history(limit=10**6)
        return sorted((run.key, run.outcome, run.count, run.reason) for run in runs)

    def entries(front):
        # In a store, an entry that ended and was added again goes on from its last version.
        return [replace(entry, version=0) for entry in front.entries()]

    assert len(story(memory)) > 5
    assert story(world.client) == story(memory)
    assert entries(world.client) == entries(memory)
    memory.stop()
