"""Replicas that lease allotments by the real policy, on plain models of gates and a bulletin."""

import copy
import random
from collections import Counter, defaultdict, deque
from itertools import count

from wheelcron._engine.allotments.bulletin import HEADER, Posting, Reading
from wheelcron._engine.allotments.leasing import Leasing

STEP = 5  # ms
LEASE, OUTAGE = 1000, 1000


class Gates:
    """A run needs room at each of its keys."""

    def __init__(self, fleet):
        self.fleet, self.settings = fleet, {}
        self.waiting, self.running = defaultdict(deque), []  # lengths by keys; (end, keys)
        self.starts, self.allowed = defaultdict(list), {}
        self.wanting, self.idle = {}, {}

    @property
    def has_wanting(self):
        return bool(self.wanting)

    def take_wanting(self, most):
        return [self.wanting.pop(key) for key in list(self.wanting)[:most]]

    def take_idle(self, most):
        return [self.idle.pop(key) for key in list(self.idle)[:most]]

    def state(self, key):
        limit, most, window = self.settings.get(key, (0, 0, 0))
        waiting = sum(len(runs) for keys, runs in self.waiting.items() if key in keys)
        self.starts[key] = [at for at in self.starts[key] if at + window > self.fleet.now]
        used = sum(key in keys for _, keys in self.running)
        return limit, most, window, waiting, used, len(self.starts[key])

    def allow(self, key, slots, starts):
        self.allowed[key] = slots, starts

    def has_room(self, key):
        limit, most, _, _, used, started = self.state(key)
        slots, starts = self.allowed.get(key, (0, 0))
        return (not limit or used < min(slots, limit)) and (not most or started < min(starts, most))


class Node:
    def __init__(self, fleet, party):
        self.fleet, self.party, self.gates = fleet, party, Gates(fleet)
        self.leasing = Leasing(self.gates, party, (LEASE + OUTAGE) / 1000, self._send)
        self.posting = self.reading = None
        self.revision = self.frozen_until = self.cut_until = self.postings = self.started = 0
        self.wake = 0
        self.leaving, self.workers = False, 1000

    def add(self, keys, lengths):
        self.gates.waiting[keys] += lengths
        self.gates.wanting.update(zip(keys, keys, strict=True))
        self.wake = 0

    def step(self):
        fleet, gates, now = self.fleet, self.gates, self.fleet.now
        is_evicted = now >= fleet.renewed[self.party] + LEASE + OUTAGE
        for run in [(end, keys) for end, keys in gates.running if end <= now or is_evicted]:
            gates.running.remove(run)
            gates.idle.update(zip(run[1], run[1], strict=True))
        if now < self.frozen_until:
            return
        if now >= self.cut_until:
            if is_evicted:
                self.leasing.void()
            fleet.renewed[self.party] = now
            self._carry()
        if not self.leaving and now < fleet.renewed[self.party] + LEASE:
            self._start_runs()
        if now / 1000 >= self.wake or gates.idle or gates.wanting:
            self.wake = self.leasing.poll(now / 1000, True)
        if self.leaving:
            if not gates.running and self.leasing.leave():
                fleet.nodes.remove(self)
                fleet.renewed[self.party] = now - LEASE - OUTAGE
            self.wake = 0
        elif now < fleet.renewed[self.party] + LEASE:
            self._start_runs()

    def _send(self, posting):
        assert self.posting is self.reading is None
        self.posting = Posting._make(posting)

    def _carry(self):
        fleet, chance = self.fleet, self.fleet.chance
        if chance.random() < fleet.slowness:
            return
        if self.revision < len(fleet.changes):
            key, setting = fleet.changes[self.revision]
            self.revision += 1
            self.leasing.note_changes([(key, self.revision)])
            self.gates.settings[key], self.gates.wanting[key] = setting, key
            self.leasing.note_revision(self.revision)
            self.leasing.poll(fleet.now / 1000, True)
        if self.reading:
            reading, self.reading, self.wake = self.reading, None, 0
            self.leasing.hear(reading, fleet.now / 1000)
        elif self.posting:
            self.postings += self.posting.writes
            reading = fleet.exchange(self.posting)
            if chance.random() >= fleet.slowness / 5:  # else the answer is lost
                self.posting, self.reading = None, reading

    def _start_runs(self):
        fleet, gates = self.fleet, self.gates
        for keys, lengths in gates.waiting.items():
            while lengths and len(gates.running) < self.workers and all(map(gates.has_room, keys)):
                gates.running.append((fleet.now + lengths.popleft(), keys))
                self.started += 1
                for key in keys:
                    gates.starts[key].append(fleet.now)
                    fleet.check_start(self, key)


class Fleet:
    def __init__(self, seed, size, slowness=0.0):
        self.chance, self.slowness = random.Random(seed), slowness
        self.now = 1_000_000
        self.nodes, self.changes, self.renewed = [], [], {}
        self.starts, self.peaks = defaultdict(list), Counter()
        self.era, self.seq, self.sheets = 1, 0, {}  # (party, number): (seq, text)
        self._parties = count(1)
        for _ in range(size):
            self.boot()

    def boot(self):
        """It hears of every setting before it has a run."""
        node = Node(self, next(self._parties))
        self.renewed[node.party] = self.now
        for node.revision, (key, setting) in enumerate(self.changes, 1):
            node.leasing.note_changes([(key, node.revision)])
            node.gates.settings[key] = setting
        node.leasing.note_revision(node.revision)
        self.nodes.append(node)
        return node

    def set(self, key, limit=0, rate=(0, 0)):
        self.changes.append((key, (limit, *rate)))

    def advance(self, ms):
        for _ in range(ms // STEP):
            self.now += STEP
            for node in self.chance.sample(self.nodes, len(self.nodes)):
                node.step()

    def snapshot(self):
        return self.seq, copy.copy(self.sheets)

    def fail_over(self, snapshot):
        self.era, (self.seq, self.sheets) = self.era + 1, snapshot

    def check_start(self, node, key):
        """By the setting that the replica knows, unless a later one is on its way to it."""
        limit, most, window = node.gates.settings.get(key, (0, 0, 0))
        running = sum(
            key in keys and end > self.now
            for each in self.nodes
            for end, keys in each.gates.running
            if self.now < self.renewed[each.party] + LEASE + OUTAGE
        )
        self.peaks[key] = max(self.peaks[key], running)
        if most:
            self.starts[key].append(self.now)
        if all(changed != key for changed, _ in self.changes[node.revision :]):
            assert not limit or running <= limit
            assert sum(at + window > self.now for at in self.starts[key][-most - 1 :]) <= most

    def exchange(self, posting):
        cursor = posting.cursor if posting.era == self.era else 0
        self.seq += 1
        for number, text in posting.sheets:
            self.sheets[posting.party, number] = self.seq, text.encode()
        for party, text in [*posting.ended, *((party, None) for party in posting.forgotten)]:
            written, _ = self.sheets.get((party, HEADER), (0, b""))
            if not cursor or written > cursor:
                continue
            if text:
                self.sheets[party, HEADER] = self.seq, text.encode()
            else:
                self.sheets = {at: sheet for at, sheet in self.sheets.items() if at[0] != party}
        news = [
            (party, number, text)
            for (party, number), (seq, text) in sorted(self.sheets.items(), key=lambda x: x[1])
            if seq > cursor and party != posting.party
        ]
        roster = [
            (party, self.now < at + LEASE + OUTAGE, at + LEASE)
            for party, at in self.renewed.items()
        ]
        return Reading(self.era, self.seq, self.now, news, roster if posting.wants_roster else None)
