"""The store's half of `update`: a row is replaced only if it is still as the caller read it."""

from contextlib import suppress

from wheelcron._model.errors import StoreError
from wheelcron._model.options import options_of
from wheelcron._model.rows import NO_TIME, EntryRow, NewRow, Plain, Progress, StoredRow
from wheelcron._store.calendars import StoredCalendars
from wheelcron._store.caller import reading
from wheelcron._store.caller.editing import Editor
from wheelcron._store.drivers.database import Database
from wheelcron._store.rows import ROW, work_of, write_options

_NO_PROGRESS = Progress(since=0, due=0, prev=NO_TIME, ended=0, runs=b"")
_BEFORE_EDIT = (
    "SELECT (SELECT quotas FROM @revision WHERE id = 0), (SELECT ended FROM @progress p"
    f" WHERE p.shard = e.shard AND p.id = e.id AND p.since = e.since), version, {ROW}"
    " FROM @entries e WHERE id = ?"
)


def definition(database: Database, id: bytes) -> tuple[EntryRow, Plain] | None:
    """It leaves out the entry's progress, which costs most of a read. So it may have ended."""
    row = None
    sql = f"SELECT version, {ROW} FROM @entries WHERE id = ?"
    for version, *columns in database.main.look_up(sql, id.decode()):
        with suppress(ValueError, TypeError, KeyError, AttributeError, ArithmeticError, StoreError):
            calendars = StoredCalendars(database.main)
            row = reading.entry_row(StoredRow._make(columns), _NO_PROGRESS, version, calendars)
    if not (row := row or reading.entry(database, id)):  # which names any damage
        return None
    name, wrappers = row.names
    job, _, _ = work_of(name.encode(), write_options(options_of(row.options), wrappers).encode())
    return row, job


def replace(
    editor: Editor, old: Plain, new: Plain, version: int, keeps_anchor: bool
) -> EntryRow | None:
    """The entry after the edit. None, with nothing changed, if it is no longer `old`."""
    row, db = NewRow._make(new), editor.db
    recent = reading.recent_progress(editor.database, row.id)
    if not (locked := db.query(f"{_BEFORE_EDIT} {db.for_update}", row.id.decode())):
        return None
    [(quotas, ended, found_version, *columns)] = locked
    stored, editor.quotas.any_set = StoredRow._make(columns), bool(quotas)
    if ended or version not in (0, found_version) or not _is_still(stored, NewRow._make(old)):
        return None
    progress = Progress._make(recent.get(row.id, _NO_PROGRESS))
    if progress.ended and progress.since == stored.since:
        return None
    editor.update(row, stored, keeps_anchor)
    found = reading.select_entries(editor.database, recent, "e.id = ?", row.id.decode())
    return next(iter(found), None)


def _is_still(stored: StoredRow, old: NewRow) -> bool:
    job, options, _ = work_of(stored.job, stored.options)
    now = stored.id, stored.tenant, stored.schedule, job, options, stored.arguments, old.at
    return old == now
