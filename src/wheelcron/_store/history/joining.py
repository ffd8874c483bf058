"""Joins a part's roots under new nodes, so that a read has few places to start from.

A join only adds rows, a slice to a commit, and its last commit puts the node in its children's
place. One that is given up leaves rows that nothing refers to, which go when the part expires.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress

from wheelcron._store.drivers.database import Connection
from wheelcron._store.history import blocks
from wheelcron._store.history.index import NODE_KEY_BITS, Postings, pack_nodes, read_nodes
from wheelcron._store.history.nodes import FIRST_PAGE, LEAF, Node, bits_for, fetch, parent_of
from wheelcron._store.history.parts import Part, PartState, Ring, lock_part, read_parts

_CHILDREN = 32
_FEWEST_CHILDREN = 12  # in a closed part, which will get no more
_PAGE_BITS_IN_SLICE = 10
_FINISHED = object()


class Joiner:
    """Has a join under way for each part and level, so that a long one holds up no lower one."""

    def __init__(self, on_damage: Callable[[str], None], *, in_transaction: bool = False) -> None:
        self._on_damage = on_damage
        self._in_transaction = in_transaction
        self._joins: dict[tuple[int, int], Iterator[None]] = {}  # by level and part
        self._main: Connection | None = None

    def step(self, main: Connection) -> bool:
        """Does a slice of the lowest join. Says whether there was one."""
        if main is not self._main:  # those under way were on a connection that has failed
            self._main, self._joins = main, {}
        writing = nullcontext if self._in_transaction else main.writing
        for ring in Ring:
            for part in read_parts(main, ring, self._on_damage):
                for level, children in _families(part):
                    if (level, part.number) not in self._joins:
                        join = _join(main, writing, part.number, children, self._on_damage)
                        self._joins[level, part.number] = join
        if not self._joins:
            return False
        lowest = min(self._joins)
        if next(self._joins[lowest], _FINISHED) is _FINISHED:
            del self._joins[lowest]
        return True


def _families(part: Part) -> Iterator[tuple[int, list[Node]]]:
    fewest = _CHILDREN if part.state == PartState.OPEN else _FEWEST_CHILDREN
    for level in {root.level for root in part.roots}:
        alike = sorted(root for root in part.roots if root.level == level)
        if len(alike) >= fewest:
            yield level, alike[:_CHILDREN]


def _join(
    main: Connection,
    writing: Callable[[], AbstractContextManager[object]],
    number: int,
    children: list[Node],
    on_damage: Callable[[str], None],
) -> Iterator[None]:
    with writing():
        part = lock_part(main, number, on_damage)
        first = part.new_row()
        part.save(main)
    level = max(child.level for child in children)
    bits, keys = bits_for(sum(child.keys for child in children)), 0
    slices = 1 if level == LEAF else 1 << max(bits - _PAGE_BITS_IN_SLICE, 0)
    width = (1 << NODE_KEY_BITS) // slices
    for place in range(slices):
        postings = Postings(NODE_KEY_BITS, with_blocks=level == LEAF)
        if level == LEAF:
            _add_leaves(main, number, children, postings)
        else:
            _add_nodes(main, number, children, postings, place * width, (place + 1) * width)
        pages, distinct = postings.pages(len(children), bits)
        rows = [(first + FIRST_PAGE + page, body) for page, body in pages.items()]
        keys += distinct
        with writing():
            part = lock_part(main, number, on_damage)
            if not set(children).issubset(part.roots):  # expired, or joined by another replica
                return
            main.insert(part.table, rows)
            if place == slices - 1:
                main.insert(part.table, [(first, pack_nodes(children))])
                part.roots = [root for root in part.roots if root not in children]
                part.roots.append(parent_of(children, first, level + 1, keys, bits))
                part.save(main)
                return
        yield


def _add_leaves(main: Connection, part: int, leaves: list[Node], postings: Postings) -> None:
    """Their pages lack the keys' low bits, so this goes by their blocks."""
    headers = fetch(main, {part: [leaf.row for leaf in leaves]})
    for child, leaf in enumerate(leaves):
        rows = []
        with suppress(ValueError, TypeError):  # a read reports it
            rows = [Node._make(each).row for each in read_nodes(headers.get((part, leaf.row), b""))]
        for (_, row), body in fetch(main, {part: rows}).items():
            with suppress(ValueError, TypeError, OverflowError):
                postings.add_records(blocks.unpack(body), child, row - leaf.row)


def _add_nodes(
    main: Connection, part: int, nodes: list[Node], postings: Postings, low: int, high: int
) -> None:
    """Takes their keys with low <= key < high."""
    rows = []
    for node in nodes:
        first, shift = node.row + FIRST_PAGE, NODE_KEY_BITS - node.bits
        rows.append(range(first + (low >> shift), first + ((high - 1) >> shift) + 1))
    pages = fetch(main, {part: [row for own in rows for row in own]})
    for child, own in enumerate(rows):
        for page in filter(None, (pages.get((part, row)) for row in own)):
            with suppress(ValueError, TypeError):  # a read reports it
                postings.add_page(page, child, low, high)
