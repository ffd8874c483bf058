"""Writes entries' Marks, inside an editor's transaction and on rows that it has locked."""

import os
from collections.abc import Iterable

from wheelcron._model.marks import NO_MARKS, Marks, read_marks, text_of
from wheelcron._model.rows import NEVER, StoredRow
from wheelcron._store.drivers.database import Connection

_PAUSE = (
    "UPDATE @entries SET paused = ?, due = ?, marks = ?, paused_until = ?,"
    " version = version + 1,"
    " since = CASE WHEN since + 0 >= ? THEN since + 1 ELSE ? END"  # "+ 0" reads damage as 0
)


def new_series() -> int:
    return int.from_bytes(os.urandom(6)) + 1


def marks_of(row: StoredRow) -> Marks:
    """Damaged marks count as none: an edit must be able to replace them."""
    try:
        return read_marks(row.marks)
    except ValueError:
        return NO_MARKS


def has_damage(row: StoredRow) -> bool:
    return row.marks != b"" and marks_of(row) == NO_MARKS


def is_paused(row: StoredRow, at: int) -> bool:
    return bool(row.paused) or marks_of(row).is_timed_at(at)


def with_pause(row: StoredRow, at: int, until: int) -> StoredRow:
    """A pause that goes on from an earlier one keeps its start."""
    marks = marks_of(row)
    marks = marks.with_pause(start_of_pause(row) if is_paused(row, at) else at, until)
    return row._replace(paused=int(until == NEVER), due=NEVER, marks=text_of(marks))


def with_resume(row: StoredRow, at: int) -> StoredRow:
    marks = marks_of(row)._replace(paused_at=start_of_pause(row)).with_resume(at)
    return row._replace(paused=0, marks=text_of(marks))


def start_of_pause(row: StoredRow) -> int:
    """A pause from format 1 has no marks."""
    return marks_of(row).paused_at or (row.since if type(row.since) is int else 0)


def write_pauses(db: Connection, rows: Iterable[StoredRow], at: int) -> None:
    alike: dict[tuple[int, int, bytes], list[str]] = {}
    for row in rows:
        alike.setdefault((row.paused, row.due, row.marks), []).append(row.id.decode())
    for (paused, due, marks), names in alike.items():
        sql = f"{_PAUSE} WHERE id {db.is_listed}"
        db.execute(sql, paused, due, marks.decode(), _timed_end(marks), at, at, db.listed(names))


def write_marks(db: Connection, marked: Iterable[tuple[bytes, bytes]]) -> None:
    """Takes ids, each with the text of its marks. An upsert of `entries` leaves those alone."""
    alike: dict[bytes, list[str]] = {}
    for id, marks in marked:
        alike.setdefault(marks, []).append(id.decode())
    for marks, names in alike.items():
        sql = f"UPDATE @entries SET marks = ?, paused_until = ? WHERE id {db.is_listed}"
        db.execute(sql, marks.decode(), _timed_end(marks), db.listed(names))


def _timed_end(text: bytes) -> int:
    """So that SQL can tell which entries are paused."""
    marks = read_marks(text)
    return marks.paused_until if marks.timed else 0
