"""The steps from an `add` to its run, each as one statement, so that it takes one round trip.

A statement is given as a tuple: its text, followed by its parameters.
"""

import json
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate
from operator import itemgetter
from typing import Any

from wheelcron._model.rows import Plain
from wheelcron._store import schema
from wheelcron._store.drivers.database import Connection, EditedRow, JournalAppend
from wheelcron._store.rows import ROW

_ENTRY = schema.columns_of("entries")
_GIVEN = {**_ENTRY, "instant": "int8"}
_since_and_due = itemgetter(*map(list(_ENTRY).index, ("since", "due")))
_encode = json.JSONEncoder(check_circular=False, default=bytes.hex).encode
# Commits that notify take turns across the server. Replicas find an entry that is due later than
# this many ms by polling.
_SOON = 1000

_ONE_ENTRY = "VALUES ({})".format(", ".join(f"?::{kind}" for kind in _GIVEN.values()))
_EACH_ENTRY = "SELECT {} FROM jsonb_array_elements(?::jsonb) AS item".format(
    ", ".join(
        f"decode(item->>{place}, 'hex')" if kind == "bytea" else f"(item->>{place})::{kind}"
        for place, kind in enumerate(_GIVEN.values())
    )
)
_HAS_NO_QUOTA = "(tenant = '' OR (SELECT quotas = 0 FROM @revision WHERE id = 0))"
_IS_REMEMBERED = (
    "instant >= (SELECT least(since, greatest(since - retention, forgotten_before)) FROM @settings)"
)
# Other callers' adds may be waiting behind this one, so it does not wait long for a row.
_IS_IMPATIENT = "set_config('lock_timeout', '50ms', true) <> ''"
_HAS_OUR_FORMAT = f"(SELECT version = {len(schema.STEPS)} FROM @format)"

# A statement that was held up on its way finds a later beat, and does nothing. `parts` has each
# row's progress and records end to end, and `bounds` says where each begins.
_APPEND = f"""WITH fenced AS (
    UPDATE @replicas r SET beat = given.beat, batch = given.batch
    FROM (VALUES (?::int8, ?::int8, ?::int8, ?::int8)) AS given (id, beat, last_beat, batch)
    WHERE r.id = given.id AND state IN {schema.LEASED}
        AND r.beat >= last_beat AND r.beat < given.beat
        AND NOT EXISTS (
            SELECT FROM unnest(?::int2[], ?::int8[]) AS noted (shard, seq)
            WHERE shard IS DISTINCT FROM (SELECT shard FROM @changes c WHERE c.seq = noted.seq))
    RETURNING r.id
), written AS (
    INSERT INTO @journal (shard, progress, records, applied)
    SELECT shard, substr(parts, bounds[2 * n - 1], bounds[2 * n] - bounds[2 * n - 1]),
        substr(parts, bounds[2 * n], bounds[2 * n + 1] - bounds[2 * n]), applied
    FROM (VALUES (?::bytea, ?::int4[])) AS given (parts, bounds),
        unnest(?::int2[], ?::text[]) WITH ORDINALITY AS each_row (shard, applied, n)
    WHERE EXISTS (SELECT FROM fenced)
) SELECT id FROM fenced"""

_FEW_CHANGES, _SHORT_BYTES = 200, 2000
# An item is an id, or a list with the id second. Each LIMIT 1 keeps a look-up from becoming a scan.
_EDITS = f"""SELECT (SELECT number FROM @revision WHERE id = 0), c.*, named.id, p.*, e.* FROM (
    SELECT shard, seq, CASE WHEN octet_length(items) < {_SHORT_BYTES} THEN items END AS items
    FROM @changes WHERE shard = ANY(?::int2[]) AND seq NOT IN (SELECT unnest(?::int8[]))
    LIMIT {_FEW_CHANGES}
) c LEFT JOIN LATERAL (
    SELECT coalesce(item->>1, item->>0) AS id FROM jsonb_array_elements(items::jsonb) AS item
) named ON true LEFT JOIN LATERAL (
    SELECT prev, runs FROM @progress WHERE shard = c.shard AND id = named.id AND ended + 0 <> 0
    LIMIT 1
) p ON true LEFT JOIN LATERAL (SELECT {ROW} FROM @entries WHERE id = named.id LIMIT 1) e ON true
ORDER BY seq"""


def adding(entries: Sequence[Plain], instants: Sequence[int], channel: str | None) -> Plain:
    """For `Connection.add_entries`. In an application's transaction there is no `channel`."""
    rows, is_soon = [], False
    for entry, instant in zip(entries, instants, strict=True):
        since, due = _since_and_due(entry)
        is_soon |= min(due, instant) < since + _SOON
        rows.append((*entry, instant))
    sql = _addition(len(rows) == 1, is_soon, channel)
    return (sql, *rows[0]) if len(rows) == 1 else (sql, _encode(rows))


def appending(db: Connection, append: JournalAppend) -> Plain:
    """It gives a row if it wrote."""
    parts = [part for _, progress, records, _ in append.rows for part in (progress, records)]
    return (
        _APPEND,
        append.lease,
        append.beat,
        append.last_beat,
        append.batch,
        db.listed([shard for shard, _ in append.changes]),
        db.listed([seq for _, seq in append.changes]),
        b"".join(parts),
        db.listed([*accumulate(map(len, parts), initial=1)]),
        db.listed([shard for shard, _, _, _ in append.rows]),
        db.listed([applied for _, _, _, applied in append.rows]),
    )


def editing(db: Connection, shards: Sequence[int], sent: Iterable[int]) -> Plain:
    """For `Connection.announced_edits`. Give its result to `edited_rows`."""
    return _EDITS, db.listed(shards), db.listed([*sent])


def edited_rows(found: list[Any]) -> list[EditedRow]:
    edits = []
    for revision, shard, seq, items, id, prev, runs, *row in found:
        if id is None or len(found) >= _FEW_CHANGES:
            return []
        stored = tuple(row) if any(row) else None
        departed = None if prev is None else (prev, runs)
        edits.append(EditedRow(revision, shard, seq, items, id, stored, departed))
    return edits


@lru_cache
def _addition(is_single: bool, is_soon: bool, channel: str | None) -> str:
    conditions = [_HAS_NO_QUOTA, _IS_IMPATIENT if channel else _HAS_OUR_FORMAT]
    conditions += [_IS_REMEMBERED] * is_soon
    notice = f", pg_notify('{channel}', '')" if channel and is_soon else ""
    return f"""WITH added AS (
        INSERT INTO @entries ({", ".join(_ENTRY)}) SELECT {", ".join(_ENTRY)}
        FROM ({_ONE_ENTRY if is_single else _EACH_ENTRY}) AS given ({", ".join(_GIVEN)})
        WHERE {" AND ".join(conditions)} ON CONFLICT (id) DO NOTHING RETURNING id, shard
    ), noted AS (
        INSERT INTO @changes (shard, items) SELECT shard, to_json(ARRAY[id])::text FROM added
    ) SELECT id{notice} FROM added"""
