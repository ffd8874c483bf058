"""Which entries are due in each coming second, so that a replica can load those first.

It is only a hint. An id may be stale or repeated, and an entry that is missing loads with the rest
of its shard. An index on `progress.due` would be exact, but then each run would rewrite a random
page of every index of that table.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

from wheelcron._model.rows import NO_TIME, Plain
from wheelcron._model.times import now_ms
from wheelcron._store.drivers.database import Connection, in_chunks

SECOND = 1000
# It reaches no further, or each edit of a distant entry would leave a stale id for years.
REACH = 3 * 86_400_000
_IDS_PER_ROW = 500
_ROWS_AT_ONCE = 500
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_DUES = (
    "SELECT e.id, coalesce(p.due, e.due) FROM @entries e LEFT JOIN @progress p"
    " ON p.shard = e.shard AND p.id = e.id AND p.since = e.since WHERE e.shard = ?"
    " AND e.paused = 0 AND coalesce(p.due, e.due) BETWEEN ? AND ?"
)


def rows_of(dues: Iterable[tuple[int, str, int]]) -> list[Plain]:
    """Takes (shard, id, due) of each entry."""
    latest = now_ms() + REACH
    groups: defaultdict[tuple[int, int], list[str]] = defaultdict(list)
    for shard, id, due in dues:
        if type(due) is int and 0 <= due <= latest:
            groups[due - due % SECOND, shard].append(id)
    return [
        (second, shard, _encode(some))
        for (second, shard), ids in groups.items()
        for some in in_chunks(ids, _IDS_PER_ROW)
    ]


def rows_from_tables(main: Connection, shard: int, earliest: int = NO_TIME) -> list[Plain]:
    found = main.query(_DUES, shard, earliest, now_ms() + REACH)
    return rows_of((shard, id.decode(errors="replace"), due) for id, due in found)


def read(
    main: Connection, shards: Sequence[int], after: int, until: int
) -> tuple[list[tuple[int, bytes]], int]:
    """(shard, ids) of the seconds that begin in after < t <= until, in order; and `until`.

    It lowers `until` if there are many.
    """
    rest = f"FROM @agenda WHERE due > ? AND due <= ? AND shard {main.is_listed} ORDER BY due"
    listed = main.listed(shards)
    match main.query(f"SELECT due {rest} LIMIT 1 OFFSET {_ROWS_AT_ONCE}", after, until, listed):
        case [(int(second),)]:
            until = second
    return main.query(f"SELECT shard, ids {rest}", after, until, listed), until


def ids_in(text: bytes) -> list[bytes]:
    with suppress(ValueError, TypeError, AttributeError):  # damage only makes its entries late
        return [id.encode() for id in json.loads(text)]
    return []
