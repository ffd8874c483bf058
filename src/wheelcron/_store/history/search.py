"""Finds the newest runs that match a query, in as few round trips as it can."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from heapq import heapify, heappop, heappush, heappushpop
from typing import Any, TypeAlias

from wheelcron._engine.ledger import OK, rows, select
from wheelcron._model.history_query import HistoryQuery, StoredPlace
from wheelcron._model.rows import Plain, RunRow
from wheelcron._store.drivers.database import Connection
from wheelcron._store.history import blocks
from wheelcron._store.history.index import (
    LEAF_KEY_BITS,
    NODE_KEY_BITS,
    hits_in,
    keys_of,
    mark_of,
    read_leads,
)
from wheelcron._store.history.nodes import BLOCK, FIRST_PAGE, LEAF, fetch
from wheelcron._store.history.parts import Ring, unreadable
from wheelcron._store.rows import getter

_KEY_FIELDS = StoredPlace._fields[:-1]
place_of_run = getter(RunRow, *_KEY_FIELDS)
order_of_run = getter(RunRow, *_KEY_FIELDS, *(f for f in RunRow._fields if f not in _KEY_FIELDS))
_finished_of = getter(RunRow, "finished")

_STAGED, _FOLDED = -1, -2  # in place of a part's number
_MOST_AT_ONCE = 512
_FIRST_ROOTS = 48  # that are asked in one round trip whether they have a name
_FEWEST_AT_ONCE = 4  # since the leaves of one second overlap in time

# A block or node that may have a match: its newest time, negated; its part, row and level; how many
# matches it may have, or 0 if it has yet to be asked for the name; and the bits that choose a page.
Lead: TypeAlias = tuple[int, int, int, int, int, int]


class NewestRuns:
    """Gathers the newest RunRows that match, up to and including the place `last`."""

    def __init__(self, query: HistoryQuery, last: Plain | None = None) -> None:
        self.query = query
        self.floor = query.since  # nothing that ended before this can be among them
        self._last = last
        self._runs: list[Plain] = []
        self._times: list[int] = []  # a heap of the newest

    @property
    def lacking(self) -> int:
        return self.query.limit - len(self._times)

    def matches(self, chunk: bytes) -> list[Plain]:
        query, last = self.query, self._last
        kept, _ = select(chunk, query.outcomes, query.id, query.tenant, self.floor, query.until)
        return [run for run in rows(kept) if not last or place_of_run(run) <= last]

    def add(self, runs: list[Plain]) -> None:
        self._runs += runs
        for time in map(_finished_of, runs):
            (heappush if self.lacking else heappushpop)(self._times, time)
        if self._times and not self.lacking:
            self.floor = self._times[0]

    def result(self) -> list[Plain]:
        kept = [run for run in self._runs if _finished_of(run) >= self.floor]
        return sorted(kept, key=order_of_run, reverse=True)[: self.query.limit]


class Search:
    """Goes down the index, newest first, until nothing that is left can be on the page.

    One statement reads the roots, the staged blocks and how far `shards` are folded, so they are
    of one moment. What lies under a root never changes, so the rest needs no transaction.
    """

    def __init__(
        self,
        main: Connection,
        query: HistoryQuery,
        on_damage: Callable[[str], None],
        shards: Iterable[int] = (),
    ) -> None:
        self.folded: dict[int, int] = {}
        self._main, self._query, self._on_damage = main, query, on_damage
        self._names = [
            keys_of(name, is_tenant, query.outcomes)
            for name, is_tenant in ((query.id, False), (query.tenant, True))
            if name is not None
        ]
        cut = NODE_KEY_BITS - LEAF_KEY_BITS
        self._leaf_names = [[key >> cut for key in keys] for keys in self._names[:1]]
        self._leads: list[Lead] = []
        self._bodies: dict[tuple[int, int], bytes] = {}
        self._fetched: set[tuple[int, int]] = set()
        self._floor, self._lacking = query.since, 0
        for part, number, newest, body in self._read_top([*shards]):
            if part == _FOLDED:
                self.folded[number] = newest
            elif part == _STAGED:
                self._bodies[part, number] = body
                self._fetched.add((part, number))
                self._leads.append((-newest, part, number, BLOCK, 1, 0))
            else:
                try:
                    self._add_roots(part, body)
                except (ValueError, TypeError) as error:
                    on_damage(unreadable(error))
        heapify(self._leads)

    def fill(self, found: NewestRuns) -> None:
        """Adds the folded runs."""

        def take(chunk: bytes) -> None:
            found.add(found.matches(chunk))
            self._floor, self._lacking = found.floor, found.lacking

        self._floor, self._lacking = found.floor, found.lacking
        self._walk(take)

    def scan(self, take: Callable[[bytes], None]) -> None:
        """Hands over the records of each block that may have a match, whatever the limit."""
        self._walk(take)

    def _read_top(self, shards: list[int]) -> list[Any]:
        main, query = self._main, self._query
        rings = [Ring.SUCCESSES] * (query.outcomes >> OK & 1)
        rings += [Ring.OTHERS] * bool(query.outcomes & ~(1 << OK))
        in_ring = f"ring IN ({', '.join(str(int(ring)) for ring in rings)})"
        marks = {mark_of(key) for keys in self._names[:1] for key in keys}
        has_name = " OR ".join([main.contains.format("marks")] * len(marks)) or "TRUE"
        sql = (
            f"SELECT part, 0, 0, roots FROM @history_parts WHERE {in_ring} AND length(roots) > 0"
            f" UNION ALL SELECT {_STAGED}, place * 2 + ring, newest, body FROM @history_staged"
            f" WHERE (outcomes & ?) <> 0 AND newest >= ? AND oldest < ? AND ({has_name})"
        )
        parameters = [query.outcomes, query.since, query.until, *marks]
        if shards:
            sql += f" UNION ALL SELECT {_FOLDED}, shard, seq, NULL FROM @folded"
            sql += f" WHERE shard {main.is_listed}"
            parameters.append(main.listed(shards))
        return main.query(sql, *parameters)

    def _add_roots(self, part: int, packed: bytes) -> None:
        query = self._query
        roots = read_leads(packed, part, query.outcomes, query.since, query.until)
        if self._names:
            roots = [(age, part, row, level, 0, bits) for age, _, row, level, _, bits in roots]
        self._leads += roots

    def _walk(self, take: Callable[[bytes], None]) -> None:
        """Each round opens what has been fetched, and fetches what should fill the page.

        Once the page lacks nothing, whatever is newer than its last run must be read.
        """
        leads, fetched, query = self._leads, self._fetched, self._query
        most, from_root = query.limit / _FEWEST_AT_ONCE, query.limit / _FIRST_ROOTS
        while True:
            wanted: list[Lead] = []
            hoped = 0.0
            while leads and len(wanted) < _MOST_AT_ONCE:
                age, part, row, level, matches, bits = leads[0]
                if -age < self._floor or 0 < self._lacking <= hoped:
                    break
                if (part, row) not in fetched:
                    wanted.append(heappop(leads))
                    if -age < query.until:
                        hoped += min(matches, most) or from_root
                    continue
                heappop(leads)
                try:
                    if (body := self._bodies.pop((part, row), None)) is None:
                        continue  # its part has expired
                    if level == BLOCK:
                        take(blocks.unpack(body))
                    else:
                        self._open(part, body, self._pages(row, level, bits))
                except (ValueError, TypeError) as error:
                    self._on_damage(unreadable(error))
            if not wanted:
                return
            self._fetch(wanted)
            from_root /= 8

    def _fetch(self, wanted: list[Lead]) -> None:
        numbers: dict[int, list[int]] = defaultdict(list)
        for lead in wanted:
            _, part, row, level, _, bits = lead
            numbers[part].append(row)
            if level != BLOCK:
                numbers[part] += [page for page, _ in self._pages(row, level, bits)]
            self._fetched.add((part, row))
            heappush(self._leads, lead)
        self._bodies |= fetch(self._main, numbers)

    def _pages(self, row: int, level: int, bits: int) -> list[tuple[int, list[int]]]:
        """For each name: the row of its page in a node, and its keys as they are there."""
        names, width = (
            (self._leaf_names, LEAF_KEY_BITS) if level == LEAF else (self._names, NODE_KEY_BITS)
        )
        return [(row + FIRST_PAGE + (keys[0] >> (width - bits)), keys) for keys in names]

    def _open(self, part: int, header: bytes, pages: list[tuple[int, list[int]]]) -> None:
        hits: dict[int, tuple[int, int]] | None = None
        for row, keys in pages:
            page = self._bodies.get((part, row))
            own = hits_in(page, keys) if page else {}
            if not (hits := own if hits is None else {c: n for c, n in hits.items() if c in own}):
                return
        query = self._query
        for lead in read_leads(header, part, query.outcomes, self._floor, query.until, hits):
            heappush(self._leads, lead)


def newest_runs(
    main: Connection, query: HistoryQuery, on_damage: Callable[[str], None]
) -> list[RunRow]:
    """Of those that have been folded."""
    Search(main, query, on_damage).fill(found := NewestRuns(query))
    return [*map(RunRow._make, found.result())]
