"""The store's half of `update`: a row is replaced only if it is still as the caller read it."""

from wheelcron._model.options import options_of
from wheelcron._model.rows import EntryRow, NewRow, Plain, StoredRow
from wheelcron._store.caller import reading
from wheelcron._store.caller.editing import Editor
from wheelcron._store.drivers.database import Database
from wheelcron._store.rows import work_of, write_options


def definition(database: Database, id: bytes) -> tuple[EntryRow, Plain] | None:
    if not (row := reading.entry(database, id)):
        return None
    name, wrappers = row.names
    job, _, _ = work_of(name.encode(), write_options(options_of(row.options), wrappers).encode())
    return row, job


def replace(
    editor: Editor, old: Plain, new: Plain, version: int, keeps_anchor: bool
) -> EntryRow | None:
    """The entry after the edit. None, with nothing changed, if it is no longer `old`."""
    row, db = NewRow._make(new), editor.db
    stored, ended = editor.lock([row.id.decode()]).get(row.id, (None, True))
    if ended or stored is None or not _is_still(stored, NewRow._make(old)):
        return None
    sql = "SELECT 1 FROM @entries WHERE id = ? AND version = ?"
    if version and not db.query(sql, row.id.decode(), version):
        return None
    editor.update(row, stored, keeps_anchor)
    return reading.entry(editor.database, row.id)


def _is_still(stored: StoredRow, old: NewRow) -> bool:
    job, options, _ = work_of(stored.job, stored.options)
    return old == (
        stored.id,
        stored.tenant,
        stored.schedule,
        job,
        options,
        stored.arguments,
        old.at,
    )
