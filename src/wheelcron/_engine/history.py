"""Recent run records, in bounded memory.

A record's position is the number of bytes that were recorded before it. It stays the same as the
record is handed down from tier to tier, so it serves as a cursor.
"""

from array import array
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from wheelcron._engine.ledger import OK, offsets, pieces, rows, select
from wheelcron._model.history_query import EVERY_OUTCOME, HistoryQuery
from wheelcron._model.outcomes import FAILURES, mask_of
from wheelcron._model.rows import NEVER, Plain

_TIER_BYTES = 8 * 1024 * 1024
_CHUNK_BYTES = 16 * 1024
_LARGEST_CHUNK_BYTES = 1024 * 1024
# What each tier hands down when it is full, so that a burst of successes evicts no failure.
_HANDED_DOWN = (EVERY_OUTCOME & ~(1 << OK), mask_of(FAILURES), 0)

# The position of its first record; the records; and, below the first tier, where some records
# have been left out, the position of each, as int64s.
PlacedChunk: TypeAlias = tuple[int, bytes, bytes]


class History:
    """Tiers of chunks. Every record in a tier is newer than any in the next."""

    def __init__(self) -> None:
        self.tiers: list[deque[PlacedChunk]] = [deque() for _ in _HANDED_DOWN]
        self.forgotten = 0
        self._sizes = [0 for _ in _HANDED_DOWN]
        self._end = 0

    def add(self, chunk: bytes) -> None:
        # A chunk is evicted whole, and that of a stop or a bulk edit may be larger than a tier.
        for piece in pieces(chunk) if len(chunk) > _LARGEST_CHUNK_BYTES else (chunk,):
            self._file(0, self._end, piece, b"")
            self._end += len(piece)

    def chunks(self) -> list[PlacedChunk]:
        """Newest first."""
        return [chunk for tier in self.tiers for chunk in reversed(tier)]

    def _file(self, level: int, first: int, records: bytes, positions: bytes) -> None:
        tier = self.tiers[level]
        self._sizes[level] += len(records) + len(positions)
        if tier:
            start, earlier, their_positions = tier[-1]
            if len(earlier) < _CHUNK_BYTES:
                tier.pop()
                first, records, positions = start, earlier + records, their_positions + positions
        tier.append((first, records, positions))
        while self._sizes[level] > _TIER_BYTES:
            _, records, positions = oldest = tier.popleft()
            self._sizes[level] -= len(records) + len(positions)
            kept, _ = select(records, _HANDED_DOWN[level])
            _, lost = select(records, EVERY_OUTCOME & ~_HANDED_DOWN[level])
            self.forgotten += lost
            if kept:
                places = _positions(oldest, HistoryQuery(0, outcomes=_HANDED_DOWN[level]))
                self._file(level + 1, places[0], kept, array("q", places).tobytes())


def _positions(chunk: PlacedChunk, query: HistoryQuery) -> Sequence[int]:
    """Those of the records that match."""
    first, records, positions = chunk
    found = offsets(records, query.outcomes, query.id, query.tenant, query.since, query.until)
    if not positions:
        return [first + offset for offset in found]
    by_offset = dict(zip(offsets(records, EVERY_OUTCOME), array("q", positions), strict=True))
    return [by_offset[offset] for offset in found]


def search(chunks: list[PlacedChunk], plain: Plain) -> Iterator[list[tuple[int, Plain]]]:
    """The position and RunRow of the newest matches of a HistoryQuery, a slice at a time.

    It gives one more than the limit if there is one, which tells that another page follows.
    """
    query = HistoryQuery._make(plain)
    [before], left = query.before or [NEVER], query.limit + 1
    found: list[tuple[int, Plain]] = []
    for count, chunk in enumerate(chunks, 1):
        first, records, _ = chunk
        if first >= before:
            continue
        matches, _ = select(
            records, query.outcomes, query.id, query.tenant, query.since, query.until
        )
        if matches:
            places = _positions(chunk, query)
            end = bisect_left(places, before)
            start = max(end - left, 0)
            found += reversed([*zip(places[start:end], rows(matches)[start:end], strict=True)])
            if not (left := left - (end - start)):
                break
        if len(found) > 1000 or count % 64 == 0:
            yield found
            found = []
    yield found
