"""Moves the history of a store of format 1, which had a row for each run, into blocks."""

import logging
from collections.abc import Iterator
from contextlib import suppress

from wheelcron._model.rows import NO_TIME, Plain
from wheelcron._store.drivers.database import Connection
from wheelcron._store.history import blocks
from wheelcron._store.history.expiry import turn_ring
from wheelcron._store.history.filing import Filing
from wheelcron._store.history.joining import Joiner
from wheelcron._store.history.parts import PARTS_IN_RETENTION, PartState, Ring, read_parts

_ROWS_AT_ONCE = 32_768
_COLUMNS = (
    "finished, id, tenant, scheduled, nonce, started, attempt, outcome, detail, occurrences,"
    " will_retry"
)
_warn = logging.getLogger("wheelcron").warning


def convert_runs(main: Connection) -> None:
    """Inside the migration's transaction."""
    [(retention,)] = main.query("SELECT retention FROM @settings")
    span, opened = retention * 1000 // PARTS_IN_RETENTION, None
    joiner = Joiner(_warn, in_transaction=True)
    for oldest, newest, chunk in _chunks(main, span):
        opened = oldest if opened is None else opened
        if newest - opened > span:
            opened = oldest
            for ring in Ring:
                parts = read_parts(main, ring, _warn)
                if any(part.state == PartState.FREE for part in parts):
                    turn_ring(main, ring, parts, oldest, _warn)
        Filing([chunk], _warn).write(main)
        while joiner.step(main):
            pass


def _chunks(main: Connection, span: int) -> Iterator[tuple[int, int, bytes]]:
    """The oldest time, the newest and the records of each lot. No lot is longer than `span`."""
    after = NO_TIME
    following = "SELECT finished FROM @runs WHERE finished > ? ORDER BY finished LIMIT 1 OFFSET ?"
    while first := main.query(following, after, 0):
        [(oldest,)], bound = first, main.query(following, after, _ROWS_AT_ONCE)
        if type(oldest) is not int:  # SQLite can hold anything there
            after = oldest
            continue
        last = min([oldest + span, *(time for (time,) in bound if type(time) is int)])
        sql = f"SELECT {_COLUMNS} FROM @runs WHERE finished > ? AND finished <= ?"
        yield oldest, last, b"".join(map(_record, main.query(sql, after, last)))
        after = last


def _record(row: Plain) -> bytes:
    with suppress(ValueError, TypeError, OverflowError):
        return blocks.record_of(*row)
    _warn("a damaged row of the store's history is left out")
    return b""
