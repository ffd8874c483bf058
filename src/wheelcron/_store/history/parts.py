"""The parts of history: a ring of tables for successes, and another for all other runs.

A part is free, then open while runs are filed in it, then closed. Once all its runs are past the
retention it has expired: no read goes to it, and its table is emptied. The tables are never made or
dropped after the store is, so grants and publications go on covering them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

from wheelcron._store.drivers.database import Connection
from wheelcron._store.history.index import pack_nodes, read_nodes
from wheelcron._store.history.nodes import ROWS_OF_NODE, Node

PARTS_IN_RING = 6
HISTORY_TABLES = [f"history_{part}" for part in range(2 * PARTS_IN_RING)]
# A part holds runs of this share of the retention. So five are in use, and one is to spare.
PARTS_IN_RETENTION = PARTS_IN_RING - 2


class Ring(IntEnum):
    SUCCESSES = 0
    OTHERS = 1


class PartState(IntEnum):
    FREE = 0
    OPEN = 1
    CLOSED = 2
    EXPIRED = 3


@dataclass
class Part:
    number: int
    state: int
    closed: int  # when, in µs
    nodes: int  # how many it has ever had. No row's number is used again, so reads need no lock.
    roots: list[Node]

    @property
    def table(self) -> str:
        return HISTORY_TABLES[self.number]

    def new_row(self) -> int:
        """The number of a new leaf's or node's header."""
        self.nodes += 1
        return self.nodes * ROWS_OF_NODE

    def save(self, main: Connection) -> None:
        main.execute(
            "UPDATE @history_parts SET state = ?, closed = ?, nodes = ?, roots = ? WHERE part = ?",
            int(self.state), self.closed, self.nodes, pack_nodes(self.roots), self.number,
        )  # fmt: skip


def read_parts(
    main: Connection, ring: Ring, on_damage: Callable[[str], None], *, lock: bool = False
) -> list[Part]:
    """Whoever changes a ring, or its staged blocks, first locks it so."""
    sql = "SELECT part, state, closed, nodes, roots FROM @history_parts WHERE ring = ? ORDER BY 1"
    parts = []
    for number, state, closed, nodes, roots in main.query(
        f"{sql} {main.for_update}" if lock else sql, int(ring)
    ):
        parts.append(part := Part(number, state, closed, nodes, []))
        try:
            part.roots += map(Node._make, read_nodes(roots))
        except (ValueError, TypeError) as error:
            on_damage(unreadable(error))
    return parts


def lock_part(main: Connection, number: int, on_damage: Callable[[str], None]) -> Part:
    parts = read_parts(main, Ring(number // PARTS_IN_RING), on_damage, lock=True)
    return parts[number % PARTS_IN_RING]


def open_part(parts: list[Part]) -> Part:
    """A ring always has one."""
    return next(part for part in parts if part.state == PartState.OPEN)


def unreadable(error: Exception) -> str:
    return f"some of the store's history cannot be read, and is left out: {error}"
