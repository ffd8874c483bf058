"""Follows the journal for the ends of occurrences. A look costs the same for any number of them."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from wheelcron._engine.awaited import Awaited, is_unfinished
from wheelcron._engine.persistence.journal import shard_of
from wheelcron._model.keys import Key
from wheelcron._model.rows import Plain, Progress
from wheelcron._store.caller.connections import ConnectionPool
from wheelcron._store.caller.reading import JOINED, recent_progress
from wheelcron._store.drivers.database import Connection, Database
from wheelcron._store.schema import ORPHAN_SHARD

_PAGE_ROWS = 256
_SKEW_MS = 60_000  # between a replica's clock and the store's


class Lookout:
    """`search` finds an occurrence's end in history. It is for what the journal cannot show."""

    def __init__(self, connections: ConnectionPool, search: Callable[[Key], list[Plain]]) -> None:
        self._connections, self._search = connections, search
        self._awaited = Awaited()
        self._shards: dict[Key, int] = {}
        self._seen: dict[int, int] = {}  # by shard: the last row of the journal that was read
        self._unsearched: set[Key] = set()
        self._found: list[Plain] = []  # kept through a failure

    def look(self, added: list[Plain], dropped: list[Plain]) -> list[Plain]:
        """As `operations.ended_runs`. If it raises, the next look makes up for it."""
        for key in map(Key._make, dropped):
            self._awaited.discard(tuple(key))
            self._shards.pop(key, None)
            self._unsearched.discard(key)
        for key in map(Key._make, added):
            self._awaited.add(tuple(key))
            self._shards[key] = shard_of(key.id)
            self._unsearched.add(key)
        if self._shards:
            self._connections.use(partial(self._follow, {*self._shards.values(), ORPHAN_SHARD}))
        for key in [*self._unsearched]:
            self._found += self._search(key)
            self._unsearched.remove(key)
        found, self._found = self._found, []
        return found

    def _follow(self, shards: set[int], database: Database) -> None:
        main, live = database.main, database.live
        sql = f"SELECT shard, max(seq) FROM @journal WHERE shard {live.is_listed} GROUP BY shard"
        newest = dict(live.query(sql, live.listed(sorted(shards))))
        # A shard that is new here needs no reading, since its keys are about to be searched for.
        seen = {shard: self._seen[shard] for shard in shards & self._seen.keys()}
        self._read(live, {shard: seq for shard, seq in seen.items() if newest.get(shard, 0) > seq})
        sql = f"SELECT shard, seq FROM @folded WHERE shard {main.is_listed}"
        folded = dict(main.query(sql, main.listed(sorted(shards))))
        if gaps := {shard for shard, seq in seen.items() if folded[shard] > seq}:
            # Some rows may have been folded unread.
            keys = [key for key, shard in self._shards.items() if shard in gaps]
            self._unsearched.update(
                self._shards if ORPHAN_SHARD in gaps else _maybe_ended(database, keys)
            )
        self._seen = {s: max(seen.get(s, 0), newest.get(s, 0), folded[s]) for s in shards}

    def _read(self, live: Connection, seen: dict[int, int]) -> None:
        sql = (
            f"SELECT shard, seq, records FROM @journal WHERE shard {live.is_listed} AND seq > ?"
            f" AND length(records) > 0 ORDER BY seq LIMIT {_PAGE_ROWS}"
        )
        seq, is_full = min(seen.values(), default=0), bool(seen)
        while is_full:
            page = live.query(sql, live.listed(sorted(seen)), seq)
            for shard, seq, chunk in page:
                with suppress(ValueError, TypeError):  # the fold reports it
                    self._found += self._awaited.find(chunk) if seq > seen[shard] else ()
            is_full = len(page) == _PAGE_ROWS


def _maybe_ended(database: Database, keys: list[Key]) -> list[Key]:
    """Leaves out the occurrences that are yet to come, and those whose runs are unfinished."""
    main, ids = database.main, sorted({key.id for key in keys})
    recent = recent_progress(database, *ids)
    sql = f"SELECT e.id, p.runs FROM {JOINED} WHERE e.id {main.is_listed}"
    runs = dict(main.query(sql, main.listed([id.decode() for id in ids])))
    runs |= {id: Progress._make(state).runs for id, state in recent.items()}
    [(now,)] = main.query(f"SELECT {main.now}")
    return [
        key
        for key in keys
        if (key.nonce or key.at <= now + _SKEW_MS) and not _is_among(key, runs.get(key.id))
    ]


def _is_among(key: Key, runs: bytes | None) -> bool:
    with suppress(ValueError, TypeError):  # its owner reports it
        return bool(runs and is_unfinished(runs, key.at, key.nonce))
    return False
