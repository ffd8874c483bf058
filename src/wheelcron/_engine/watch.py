"""Gathers the ends of the occurrences that a handle is waiting for, until it asks for them."""

from collections.abc import Iterator

from wheelcron._engine.awaited import Awaited, first_finish
from wheelcron._engine.history import History, PlacedChunk
from wheelcron._engine.table import Table
from wheelcron._model.rows import EntryRow, LastRow, Plain

_OUT_OF_ORDER_MS = 5000  # records are written nearly in the order in which their runs finish
_SLICE_BYTES = 1024 * 1024


class Watch:
    def __init__(self, table: Table, history: History) -> None:
        self._table, self._history = table, history
        self._awaited: Awaited | None = None
        self._found: list[Plain] = []

    def record(self, chunk: bytes) -> None:
        if self._awaited is not None:
            self._found += self._awaited.find(chunk)

    def ended_runs(self, added: list[Plain], dropped: list[Plain]) -> Iterator[list[Plain]]:
        awaited = self._awaited or Awaited()
        for key in dropped:
            awaited.discard(key)
        for key in added:
            awaited.add(key)
        self._awaited = awaited if awaited.keys else None
        found, self._found = self._found, []
        return self._search(found, added, self._history.chunks() if added else [])

    def _search(
        self, found: list[Plain], keys: list[Plain], chunks: list[PlacedChunk]
    ) -> Iterator[list[Plain]]:
        """Goes back through history once for all the keys, as far as the earliest."""
        wanted, size = Awaited(), 0
        for id, at, nonce in keys:
            wanted.add((id, at, nonce))
            # A burst may have pushed it out of history already.
            if (row := self._table.get(id)) and (last := EntryRow._make(row).last):
                found.append(LastRow._make(last).run)
        earliest = min((at for _, at, _ in keys), default=0)
        for _, chunk, _ in chunks:
            found += wanted.find(chunk)
            if first_finish(chunk) // 1000 < earliest - _OUT_OF_ORDER_MS:
                break
            if (size := size + len(chunk)) > _SLICE_BYTES:
                yield found
                found, size = [], 0
        yield found
