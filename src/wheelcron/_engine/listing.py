"""Lists of entries. Each yields after a slice of the work, and holds little more than that."""

import heapq
import sys
from collections.abc import Iterable, Iterator

from wheelcron._engine.ordering import Matcher, order_for
from wheelcron._engine.table import Table
from wheelcron._model.entry_filter import EntryFilter
from wheelcron._model.rows import EntryRow, Plain

_SLICE, _BUILD_SLICE, _WALK_SLICE = 1000, 500, 10_000
_PART_BYTES = 1024 * 1024
_INVERTED = bytes(range(255, -1, -1))


def ids(table: Table, tenant: bytes | None, group: str | None = None) -> Iterator[list[bytes]]:
    for places in _slices(table, tenant):
        yield _ids_at(table, places, tenant, group)


def entries(table: Table, wanted: Plain, limit: int | None) -> Iterator[list[EntryRow]]:
    """In no order: every entry that matches an EntryFilter, or the soonest `limit`."""
    matcher = Matcher(table, wanted)
    places = _slices(table, matcher.tenant)
    if EntryFilter._make(wanted) != EntryFilter(matcher.tenant):  # `scan` knows only of tenants
        places = map(matcher.select, places)
    if limit is None or limit >= table.count:
        slices: Iterable[list[bytes]] = (_ids_at(table, some, matcher.tenant) for some in places)
    else:
        slices = _soonest(table, places, matcher, limit)
    for some in slices:
        yield from _rows(matcher, some)


def entries_by_id(
    table: Table, wanted: Plain, after: bytes, limit: int | None
) -> Iterator[list[EntryRow]]:
    """Each slice goes on from an id, so no entry that stays is repeated or missed."""
    matcher, left = Matcher(table, wanted), sys.maxsize if limit is None else limit
    reached: bytes | None = after
    while left and reached is not None:
        most = min(left, _SLICE)
        if order := order_for(matcher):
            while order.build(table, _BUILD_SLICE):
                yield []
            some, reached = order.walk(matcher, reached, most, _WALK_SLICE)
        else:
            own = _ids_at(table, matcher.select(table.places(matcher.tenant)))
            some = sorted(id for id in own if id > reached)[:most]
            reached = some[-1] if len(some) == most else None
        for part in _rows(matcher, some):
            left -= len(part)
            yield part


def _ids_at(
    table: Table, places: Iterable[int], tenant: bytes | None = None, group: str | None = None
) -> list[bytes]:
    return [id for _, id in table.scan(places, tenant, group)]


def _slices(table: Table, tenant: bytes | None) -> Iterator[Iterable[int]]:
    places = table.places(tenant)
    return (places[first : first + _SLICE] for first in range(0, len(places), _SLICE))


def _soonest(
    table: Table, slices: Iterable[Iterable[int]], matcher: Matcher, limit: int
) -> Iterator[list[bytes]]:
    # The heap's first item is the latest, since its time and id are turned about.
    heap: list[tuple[int, bytes, bytes]] = []
    for places in slices:
        before = None
        if len(heap) == limit:
            negated, _, last = heap[0]
            before = -negated, last
        for due, id in table.scan(places, matcher.tenant, before=before):
            item = -matcher.unskipped(due, id), id.translate(_INVERTED) + b"\xff", id
            (heapq.heappush if len(heap) < limit else heapq.heappushpop)(heap, item)
        yield []
    while heap:
        yield [id for _, _, id in heap[-_SLICE:]]
        del heap[-_SLICE:]


def _rows(matcher: Matcher, some: list[bytes]) -> Iterator[list[EntryRow]]:
    part: list[EntryRow] = []
    size = 0
    for row in filter(None, map(matcher.row_of, some)):  # it may be edited between two slices
        _, _, _, schedule, _, _, arguments, *_ = row
        part.append(row)
        size += len(schedule) + len(arguments)
        if size > _PART_BYTES:
            yield part
            part, size = [], 0
    yield part
