"""SQLite's `Connection.add_entries`."""

import json
from collections.abc import Sequence
from operator import itemgetter

from wheelcron._model.rows import Plain
from wheelcron._store.drivers.database import Connection
from wheelcron._store.schema import columns_of

_COLUMNS = list(columns_of("entries"))
_INSERT = (
    f"INSERT INTO @entries ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})"
    " ON CONFLICT (id) DO NOTHING"
)
_LIMITS = "SELECT quotas, retention, forgotten_before FROM @revision, @settings"
_parts_of = itemgetter(*map(_COLUMNS.index, ("id", "shard", "tenant", "since")))


def add_entries(main: Connection, entries: Sequence[Plain], instants: Sequence[int]) -> list[bytes]:
    added = []
    with main.writing():
        [(quotas, retention, forgotten_before)] = main.query(_LIMITS)
        for entry, instant in zip(entries, instants, strict=True):
            id, shard, tenant, at = _parts_of(entry)
            is_forgotten = instant < min(at, max(at - retention, forgotten_before))
            if not (is_forgotten or (tenant and quotas)) and main.execute(_INSERT, *entry):
                sql = "INSERT INTO @changes (shard, items) VALUES (?, ?)"
                main.execute(sql, shard, f"[{json.dumps(id)}]")
                added.append(id.encode())
    return added
