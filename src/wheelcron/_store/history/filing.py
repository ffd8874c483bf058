"""Files run records in history.

A leaf of a few runs would take more room than the runs, and be one more place to look in. So until
there are enough, their blocks are staged in `history_staged`, where SQL searches their `marks`.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from wheelcron._store.drivers.database import Connection, in_chunks
from wheelcron._store.history import blocks
from wheelcron._store.history.index import LEAF_KEY_BITS, NODE_KEY_BITS, Postings, pack_nodes
from wheelcron._store.history.nodes import BLOCK, FIRST_PAGE, LEAF, Node, bits_for, parent_of
from wheelcron._store.history.parts import Part, Ring, open_part, read_parts, unreadable

_FEWEST_BLOCKS, _MOST_BLOCKS = 88, 160  # in a leaf
_MOST_STAGED_BYTES = 256 * 1024  # a read with no id or tenant takes them all


class Leaf(NamedTuple):
    """One that has no place yet: its rows are numbered from 0."""

    node: Node
    children: list[Node]
    rows: list[tuple[int, bytes]]


class Filing:
    """Takes chunks of checked records. Most of the work is done here, before any lock is held."""

    def __init__(self, chunks: list[bytes], on_damage: Callable[[str], None]) -> None:
        self._on_damage = on_damage
        self._leaves: dict[Ring, list[Leaf]] = {}
        self._few: dict[Ring, list[bytes]] = {}
        self.runs = 0
        for ring in Ring:
            cut, count = blocks.cut(chunks, ring is Ring.SUCCESSES)
            self.runs += count
            if len(cut) >= _FEWEST_BLOCKS:
                self._leaves[ring] = [*leaves_of(cut)]
            elif cut:
                self._few[ring] = cut

    def write(self, main: Connection) -> None:
        """Inside a transaction."""
        for ring in Ring:
            if ring in self._leaves or ring in self._few:
                part = open_part(read_parts(main, ring, self._on_damage, lock=True))
                leaves = self._leaves.get(ring) or self._stage(main, ring, self._few[ring])
                add_leaves(main, part, leaves)

    def _stage(self, main: Connection, ring: Ring, chunks: list[bytes]) -> list[Leaf]:
        """Tops up the last staged block. If there are enough by now, it returns them as leaves."""
        sql = "SELECT coalesce(max(place), 0), coalesce(sum(length(body)), 0) FROM @history_staged"
        [(last, size)] = main.query(f"{sql} WHERE ring = ?", int(ring))
        is_enough = last + len(chunks) > _FEWEST_BLOCKS or size > _MOST_STAGED_BYTES
        staged = take_staged(main, ring, 0 if is_enough else last, self._on_damage)
        cut, _ = blocks.cut(staged + chunks, ring is Ring.SUCCESSES)
        if is_enough:
            return [*leaves_of(cut)]
        rows = []
        for place, chunk in enumerate(cut, max(last, 1)):
            newest, oldest, _, outcomes, body = blocks.pack(chunk)
            postings = Postings(NODE_KEY_BITS)
            postings.add_records(chunk, 0)
            rows.append((int(ring), place, newest, oldest, outcomes, postings.marks(), body))
        main.insert("history_staged", rows)
        return []


def take_staged(
    main: Connection, ring: Ring, first: int, on_damage: Callable[[str], None]
) -> list[bytes]:
    """Removes the staged blocks from this place on, and returns their records."""
    where = f"FROM @history_staged WHERE ring = {int(ring)} AND place >= ?"
    chunks = []
    for (body,) in main.query(f"SELECT body {where} ORDER BY place", first):
        try:
            chunks.append(blocks.unpack(body))
        except (ValueError, TypeError) as error:
            on_damage(unreadable(error))
    main.execute(f"DELETE {where}", first)
    return chunks


def leaves_of(cut: list[bytes]) -> Iterator[Leaf]:
    """From the chunks that `blocks.cut` gives, leaves of about one size."""
    count = -(-len(cut) // _MOST_BLOCKS)
    for chunks in in_chunks(cut, -(-len(cut) // count)) if cut else ():
        postings, children, rows = Postings(LEAF_KEY_BITS), [], []
        for child, chunk in enumerate(chunks):
            newest, oldest, records, outcomes, body = blocks.pack(chunk)
            postings.add_records(chunk, child)
            children.append(Node(newest, oldest, child + 1, BLOCK, records, outcomes, 0, 0))
            rows.append((child + 1, body))
        bits = bits_for(len(postings))
        pages, keys = postings.pages(len(children), bits)
        rows += [(FIRST_PAGE + number, page) for number, page in pages.items()]
        yield Leaf(parent_of(children, 0, LEAF, keys, bits), children, rows)


def add_leaves(main: Connection, part: Part, leaves: list[Leaf]) -> None:
    """The part must be locked."""
    rows: list[tuple[int, bytes]] = []
    for leaf in leaves:
        first = part.new_row()
        placed = [child._replace(row=first + child.row) for child in leaf.children]
        rows.append((first, pack_nodes(placed)))
        rows += [(first + row, body) for row, body in leaf.rows]
        part.roots.append(leaf.node._replace(row=first))
    if rows:
        main.insert(part.table, rows)
        part.save(main)
