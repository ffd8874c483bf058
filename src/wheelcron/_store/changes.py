"""The queue of edits that a shard's owner has yet to apply.

A row of `changes` is a JSON list of items: [action, id, the entry's row before it, *arguments], or
only the id of a new entry. Walking back from today's rows gives the row after each item, and the
row that the stored progress belongs to. So edits are replayed exactly, however late.
"""

import json
from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from wheelcron._engine.persistence.journal import shard_of
from wheelcron._model.rows import Plain, StoredRow
from wheelcron._store.bulk import ids_by_shard
from wheelcron._store.drivers.database import Database, in_chunks

_ITEMS_PER_ROW = 1000
_MOST_BYTES = 12_000_000  # roughly, of items held in memory
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class ChangeItem(NamedTuple):
    action: str
    id: bytes
    before: Plain | None  # a StoredRow; None if there was none
    arguments: Sequence[Any]


class Changes:
    """Gathers the items of one transaction."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._items: defaultdict[int, list[Any]] = defaultdict(list)
        self._bytes = 0

    def add(self, action: str, id: bytes, before: StoredRow | None, *arguments: object) -> None:
        image = [plain(value) for value in before[1:]] if before else None  # without its id
        self._items[shard_of(id)].append([action, id.decode(), image, *arguments])
        self._grow(
            300 + (len(before.arguments) if before and type(before.arguments) is bytes else 0)
        )

    def add_new(self, entries: list[Plain]) -> None:
        """Takes the rows that were inserted into `entries`."""
        for shard, ids in ids_by_shard(entries).items():
            self._items[shard] += ids
        self._grow(100 * len(entries))

    def write(self) -> None:
        rows = [
            (shard, _encode(chunk))
            for shard, items in self._items.items()
            for chunk in in_chunks(items, _ITEMS_PER_ROW)
        ]
        if rows:
            self._database.main.insert("changes", rows)
            self._database.announce()
        self._items.clear()
        self._bytes = 0

    def _grow(self, size: int) -> None:
        self._bytes += size
        if self._bytes > _MOST_BYTES:
            self.write()


def plain(value: object) -> object:
    return b64encode(value).decode() if isinstance(value, bytes) else value


def restored(values: Sequence[Any]) -> Any:
    return tuple(b64decode(value) if type(value) is str else value for value in values)


def read_items(text: bytes) -> list[ChangeItem]:
    items = []
    for item in json.loads(text):
        if type(item) is str:
            items.append(ChangeItem("put", item.encode(), None, ()))
        else:
            action, name, image, *arguments = item
            before = None if image is None else (name.encode(), *restored(image))
            if before and len(before) == len(StoredRow._fields) - 1:
                before += (b"",)  # format 1 had no marks
            if before and len(before) != len(StoredRow._fields):
                raise ValueError(f"its copy of entry {name!r} is damaged")
            items.append(ChangeItem(action, name.encode(), before, arguments))
    return items


def items_of(ids: set[str], text: bytes) -> str:
    """The part of a change that is about these entries."""
    kept = []
    with suppress(ValueError, TypeError):  # the loader reports it
        kept = [item for item in json.loads(text) if _name_of(item) in ids]
    return json.dumps(kept)


def _name_of(item: Any) -> Any:
    _action, name, *_ = ("put", item) if type(item) is str else item
    return name
