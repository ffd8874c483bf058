"""Where a block, a leaf or a node lies in its part's table, and what is known of it from above."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from wheelcron._store.drivers.database import Connection

BLOCK, LEAF = 0, 1  # levels; a node's is higher than that of its children
# Each leaf or node has so many rows to itself: its header, its blocks, and then its pages.
ROWS_OF_NODE, FIRST_PAGE = 1 << 24, 256
_POSTINGS_ON_PAGE = 400


class Node(NamedTuple):
    """Its fields are in the order in which index.pyx stores them."""

    newest: int  # µs
    oldest: int
    row: int  # the block's, or the header's
    level: int
    records: int
    outcomes: int  # a mask
    keys: int  # how many different ones
    bits: int  # of a key, that choose its page


def parent_of(children: Sequence[Node], row: int, level: int, keys: int, bits: int) -> Node:
    return Node(
        max(child.newest for child in children),
        min(child.oldest for child in children),
        row,
        level,
        sum(child.records for child in children),
        reduce(or_, (child.outcomes for child in children)),
        keys,
        bits,
    )


def bits_for(postings: int) -> int:
    return min((postings // _POSTINGS_ON_PAGE).bit_length(), 22)


def fetch(main: Connection, wanted: Mapping[int, Iterable[int]]) -> dict[tuple[int, int], bytes]:
    """From {part: rows}, {(part, row): its bytes}. A row is missing if it has expired."""
    sql = " UNION ALL ".join(
        f"SELECT {part}, number, body FROM @history_{part} WHERE number {main.is_listed}"
        for part in wanted
    )
    found = main.query(sql, *(main.listed([*rows]) for rows in wanted.values()))
    return {(part, row): body for part, row, body in found}
