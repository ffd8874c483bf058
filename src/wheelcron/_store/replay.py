"""From a shard's stored edits and returns to what an engine must be told."""

import json
from collections.abc import Container
from datetime import timedelta
from typing import NamedTuple

from wheelcron._model.rows import NEVER, Plain, Progress, ReturnedRun, StoredRow
from wheelcron._schedule import pack
from wheelcron._store.changes import ChangeItem, restored
from wheelcron._store.rows import since_of


class Replay(NamedTuple):
    """An item of `changes`, as the engine is to apply it."""

    seq: int  # its row of `changes`
    id: bytes
    row: Plain | None  # as the edit left it; None for a removal
    method: str
    arguments: Plain


class Return(NamedTuple):
    """A row of `returns`. A late one is from a replica that lost its lease."""

    run: ReturnedRun
    holder: int | None = None  # if it is late: the lost lease, or 0 if the store went back in time
    heir: int = 0  # the lease that the run goes on under, if it is running


def read_return(text: bytes) -> Return:
    name, *fields = json.loads(text)
    size = len(ReturnedRun._fields) - 1
    return Return(ReturnedRun(name.encode(), *fields[:size]), *fields[size:])


def rewind(changes: dict[int, list[ChangeItem]], rows: dict[bytes, Plain]) -> list[Replay]:
    """Takes `rows` back from today's to those before the first item, and gives the way forward."""
    edits = []
    for seq, items in reversed(changes.items()):
        for action, id, before, given in reversed(items):
            after = rows.pop(id, None)
            if before:
                rows[id] = before
            if action == "remove":
                edits.append(Replay(seq, id, None, "erase", (id, *given)))
            elif action == "cancel":  # a run may outlive its entry's row
                edits.append(Replay(seq, id, after, "cancel", (id, *given)))
            elif after is None:
                continue  # its row was deleted by hand
            elif action == "restore":
                edits.append(Replay(seq, id, after, "restore", (after, restored(given))))
            elif action == "failures":  # from a dump
                edits.append(Replay(seq, id, after, "set_failures", (id, *given)))
            elif action != "put":
                edits.append(
                    Replay(seq, id, after, "request", (after, action == "backfill", *given))
                )
            elif before and since_of(before) == since_of(after):
                edits.append(Replay(seq, id, after, "set_work", (after,)))
            else:
                edits.append(Replay(seq, id, after, "set_timing", (after, before is None)))
    return edits[::-1]


def still_to_apply(
    edits: list[Replay],
    rows: dict[bytes, Plain],
    progress: dict[bytes, Plain],
    loaded: Container[bytes] = (),
) -> list[Replay]:
    """The edits that a load cannot do without. It changes `rows` and `progress` to suit them."""
    kept, edited = [], {edit.id for edit in edits if edit.id in loaded}
    for edit in edits:
        id, state = edit.id, progress.get(edit.id)
        if edit.method == "set_timing" and id not in edited:
            row, is_new = edit.arguments
            # A new entry may have been loaded, and have made progress, before its change was noted.
            if is_new and (state is None or Progress._make(state).since == since_of(row)):
                rows[id] = row
                continue
        if edit.method == "restore" and edit.arguments == (edit.row, state):
            del progress[id]  # the restore wrote this itself, and its replay brings it again
        kept.append(edit)
        edited.add(id)
    return kept


def stand_in(id: bytes, runs: bytes) -> Plain:
    """A StoredRow for a removed entry, whose last run has yet to end or must not be repeated."""
    tenant = runs[2 : 2 + int.from_bytes(runs[:2], "little")]
    any_schedule = pack(timedelta(days=1), "UTC", None)
    return tuple(StoredRow(id, tenant, any_schedule, b"", b"{}", b"{}", 0, 0, 0, NEVER))
