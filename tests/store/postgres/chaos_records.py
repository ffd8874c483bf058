"""The ledger and history, sorted into files by entry, so that the audit holds one at a time."""

import math
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from chaos_replica import SIGNATURE, number_of

from wheelcron._engine.ledger import rows
from wheelcron._engine.persistence.journal import SHARDS
from wheelcron._model.history_query import HistoryQuery
from wheelcron._model.rows import NO_TIME, RunRow
from wheelcron._store import journal
from wheelcron._store.history.search import Search
from wheelcron._store.rows import getter
from wheelcron._store.schema import ORPHAN_SHARD

# As chaos_replica.SIGNATURE packs them. `late` is from the due second to the job's first line.
SIGNED = np.dtype(
    [("entry", "<u4"), ("second", "<u4"), ("late", "<f4"), ("version", "<u2"), ("replica", "<u2")]
)
ENDED = np.dtype([("entry", "u4"), ("second", "f8"), ("outcome", "u1")])
assert SIGNED.itemsize == SIGNATURE.size
_LOT = 500_000  # records in memory at a time
_BYTES_AT_ONCE = 500_000
_FIELDS = {"id": object, "at": "i8", "outcome": "u1", "occurrences": "i8", "will_retry": "?"}


def starts_of(signed):
    return signed["second"] + signed["late"].astype(float)


def read_ledger(path):
    """Yields arrays of SIGNED."""
    with path.open("rb") as ledger:
        while len(lot := np.fromfile(ledger, SIGNED, _LOT)):
            yield lot


def read_history(client, ids, take, since=NO_TIME):
    """Calls `take` with arrays of ENDED for these ids. Some may have ended before `since`.

    It reads whole blocks, since `client.history` would take minutes to sort them into pages.
    """
    numbers, pending = {id: number_of(id) for id in ids}, bytearray()

    def gather(chunk, least=_BYTES_AT_ONCE):
        pending.extend(chunk)
        if len(pending) >= least:
            take(endings(rows(bytes(pending)), numbers))
            pending.clear()

    with closing(client._store.connections.take()) as database:
        unfolded = [*journal.read(database, "shard, seq, records", "carried = 0")]
        query, shards = HistoryQuery(1, since=since), [*range(SHARDS), ORPHAN_SHARD]
        search = Search(database.main, query, pytest.fail, shards)
        search.scan(gather)
    gather(b"".join(chunk for shard, seq, chunk in unfolded if seq > search.folded[shard]), 0)


def endings(found, numbers):
    """One for each occurrence of a stretch, and none for an attempt that another followed."""
    runs = np.fromiter(map(getter(RunRow, *_FIELDS), found), [*_FIELDS.items()], len(found))
    entries = np.array([numbers.get(id, -1) for id in runs["id"].tolist()], int)
    counts = runs["occurrences"] * ((entries >= 0) & ~runs["will_retry"])
    ended = np.empty(counts.sum(), ENDED)
    offsets = np.arange(len(ended)) - np.repeat(counts.cumsum() - counts, counts)
    ended["entry"] = np.repeat(entries, counts)
    ended["second"] = np.repeat(runs["at"] / 1000, counts) + offsets
    ended["outcome"] = np.repeat(runs["outcome"], counts)
    return ended


class Shelf:
    """About `size` records on disk. Looking up entries in their `order` reads each file once."""

    def __init__(self, prefix, dtype, size):
        self._paths = [Path(f"{prefix}-{n}") for n in range(math.ceil(size / _LOT) or 1)]
        self._dtype = dtype
        self._loaded = self._records = self._entries = None

    def add(self, records):
        files = self.order(records["entry"])
        for number, path in enumerate(self._paths):
            with path.open("ab") as file:
                records.compress(files == number).tofile(file)

    def order(self, entry):
        return entry % len(self._paths)

    def __getitem__(self, entry):
        if (path := self._paths[self.order(entry)]) != self._loaded:
            records = np.fromfile(path, self._dtype)
            self._loaded, self._records = path, records.take(records["entry"].argsort())
            self._entries = self._records["entry"].astype(int)
        first, end = self._entries.searchsorted((entry, entry + 1))
        return self._records[first:end]
