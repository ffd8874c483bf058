"""The entries of a chaos run, and the edits that go on throughout it."""

import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from itertools import count, cycle, islice

import psycopg
from chaos_accounts import EDIT_LAG, Account
from chaos_replica import number_of

from wheelcron import Client, NewEntry, StoreError
from wheelcron._engine.persistence.journal import shard_of

JOB, EVERY_SECOND = "chaos_replica:sign", "* * * * * *"
_EVERY = {"overlap": "allow", "misfire": "all"}
# Options, and the outcomes that they allow.
_KINDS = {
    "every": (_EVERY, {"ok"}),
    "plain": ({}, {"ok", "skipped", "missed"}),
    "queue": ({"overlap": "queue"}, {"ok", "missed"}),
    "most": ({**_EVERY, "delivery": "at_most_once"}, {"ok", "crashed", "cancelled"}),
}
# Half have no options. Those shed what they cannot run, which leaves the others room to catch up.
_MIX = [*_KINDS, "plain", "plain"]
# A fifth as many again are seldom due, so that a replica loads them after the rest.
_SPARSE_PERIOD = 20
_SLOW_ENTRIES = 8  # so that runs are under way whenever shards change hands


class Edits:
    def __init__(self, server, client, namespace, chance, size):
        self._server, self._client, self._namespace = server, client, namespace
        self._chance = chance
        self._numbers = count(size)
        self._steady = [f"{kind}:{n}" for n, kind in enumerate(islice(cycle(_MIX), size))]
        self._paused = {f"toggled:{next(self._numbers)}": False for _ in range(6)}
        self.awaited = []  # one-shots that may end long after they were due
        self._connection = None  # an application's own
        self.made = 0
        self.turn = threading.Lock()  # whoever holds it keeps the random edits waiting
        start = self.began = math.ceil(time.time() + size / 10_000) + 2
        self.accounts = {}
        for id in self._steady:
            options, outcomes = _KINDS[id.partition(":")[0]]
            self.accounts[id] = Account(outcomes, "delivery" in options, [(start, math.inf)])
        for number in islice(self._numbers, size // 5):
            due = [(start + number % _SPARSE_PERIOD, math.inf)]
            self._steady.append(id := f"every:{number}")
            self.accounts[id] = Account({"ok"}, due=due, period=_SPARSE_PERIOD)
        client.add_many(self._entry(id, 0) for id in self._steady)
        for id in self._paused:
            self.accounts[id] = Account({"ok", "cancelled", "missed"})
            client.add(EVERY_SECOND, JOB, args=(0,), id=id, **_EVERY)
            self.accounts[id].due.append((time.time() + 0.01, math.inf))

    def keep_editing(self, stop, pause):
        edits = [self._replace] * 10 + [self._add_one_shot] * 6 + [self._join] * 3
        edits += [self._toggle, self._add_from_threads]
        try:
            while not stop.wait(pause):
                with self.turn:
                    self._chance.choice(edits)()
                self.made += 1
        finally:
            if self._connection:
                self._connection.close()

    def add_due(self, job, args, shares):
        """A one-shot in each of these lists of shards, to end as `ok`. Returns their ids."""
        second, names = int(time.time()), (f"due:{number}" for number in self._numbers)
        ids = [next(id for id in names if shard_of(id.encode()) in share) for share in shares]
        self.accounts |= {id: Account({"ok"}, due=[(second, second)]) for id in ids}
        self.awaited += ids
        when = datetime.fromtimestamp(second, UTC)
        _persist(lambda: self._client.add_many(NewEntry(when, job, args=args, id=id) for id in ids))
        return ids

    def overload(self, seconds):
        """One tenant asks for several times what the workers can do, and then takes it back."""
        ids, start = [f"heavy:{next(self._numbers)}" for _ in range(400)], int(time.time()) + 2
        bounds = [datetime.fromtimestamp(second, UTC) for second in (start, start + seconds)]
        options = {**_EVERY, "start": bounds[0], "end": bounds[1], "tenant": "heavy"}
        self._client.add_many(
            NewEntry(EVERY_SECOND, JOB, args=(0, 0.1), id=id, **options) for id in ids
        )
        time.sleep(max(start + seconds - time.time(), 0) + 0.1)
        for id in ids:
            self._client.remove(id)
            due = [(start, start + seconds - 1)]
            self.accounts[id] = Account({"ok", "cancelled", "skipped"}, due=due)

    def lose(self):
        """Makes edits that the store is about to lose. Returns what to call once it has."""
        added, removed = f"lost:{next(self._numbers)}", self._chance.choice(self._steady)
        self._client.add(EVERY_SECOND, JOB, args=(0,), id=added)
        self._client.remove(removed)  # its account stays as it is
        account = self.accounts[added] = Account({"ok", "skipped"})
        return lambda: account.silent.append((time.time(), math.inf))

    def _entry(self, id, version):
        kind, number = id.partition(":")[0], number_of(id)
        args, tenant = (version, 0.08) if number < _SLOW_ENTRIES else (version,), f"t{number // 10}"
        [(start, _)], period = self.accounts[id].due, self.accounts[id].period
        options = {**_KINDS[kind][0], "start": datetime.fromtimestamp(start, UTC)}
        schedule = EVERY_SECOND if period == 1 else f"@every {period}s"
        return NewEntry(schedule, JOB, args=args, id=id, tenant=tenant, **options)

    def _replace(self):
        ids = self._chance.sample(self._steady, 3)
        entries = [self._entry(id, len(self.accounts[id].versions) + 1) for id in ids]
        _persist(lambda: self._client.add_many(entries))
        for id in ids:
            self.accounts[id].versions.append(time.time())

    def _one_shot(self, happens=True):
        """Gives a function that adds it through a client."""
        id = f"once:{next(self._numbers)}"
        second = int(time.time()) + self._chance.choice([0, 1, 2, _SPARSE_PERIOD])
        account = self.accounts[id] = Account({"ok"})
        (account.due if happens else account.silent).append((second, second))
        return lambda client: client.add(datetime.fromtimestamp(second, UTC), JOB, args=(0,), id=id)

    def _add_one_shot(self):
        _persist(partial(self._one_shot(), self._client))

    def _add_from_threads(self):
        """So that they share commits."""
        with ThreadPoolExecutor(6) as threads:
            list(threads.map(_persist, [partial(self._one_shot(), self._client) for _ in range(6)]))

    def _join(self):
        """In an application's transaction, which an edit that began later overtakes."""
        commits = self._chance.random() < 0.5
        add = self._one_shot(commits)

        def transact():
            if not self._connection or self._connection.closed:
                self._connection = self._server.connect()
            with self._connection.transaction(force_rollback=not commits):
                add(Client(self._connection, namespace=self._namespace))
                self._add_one_shot()

        _persist(transact)

    def _toggle(self):
        id = self._chance.choice(sorted(self._paused))
        account, paused, began = self.accounts[id], self._paused[id], time.time() - 0.01
        _persist(lambda: (self._client.resume if paused else self._client.pause)(id))
        ending, starting = account.due, account.silent
        if paused:
            ending, starting = starting, ending
        ending[-1] = ending[-1][0], began
        starting.append((time.time() + (0.01 if paused else EDIT_LAG), math.inf))
        self._paused[id] = not paused


def _persist(edit):
    """Each of these edits may be made twice, so one whose commit is in doubt is made again."""
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        with suppress(StoreError, psycopg.OperationalError):
            return edit()
        time.sleep(0.1)
    return edit()
