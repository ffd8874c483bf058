"""The short way for an `add`: a new id, which no quota, calendar or count of runs has a say in.

Whatever it declines is left untouched, for the Editor, which also finds the error if there is one.
"""

from wheelcron._model.options import options_of
from wheelcron._model.rows import NewRow, Plain
from wheelcron._store.bulk import new_values
from wheelcron._store.caller.editing import columns_for
from wheelcron._store.drivers.database import Database
from wheelcron._store.rows import getter, timetable_of

_id_of = getter(NewRow, "id")
_options_of = getter(NewRow, "options")
_schedule_of = getter(NewRow, "schedule")


def is_simple(row: Plain) -> bool:
    options = options_of(_options_of(row))
    return not (options.calendar or options.max_runs)


def add_new(database: Database, rows: list[Plain]) -> list[bool]:
    """Says which of these simple NewRows it added, in one commit."""
    firsts = {_id_of(row): row for row in reversed(rows)}
    distinct = [firsts[id] for id in sorted(firsts)]  # rows are locked in the order of their ids
    entries = new_values(distinct, timetable_of, columns_for, _leave_to_the_database)
    instants = [timetable_of(_schedule_of(row)).instant for row in distinct]
    added = {*database.main.add_entries(entries, instants)}
    return [_id_of(row) in added and firsts[_id_of(row)] is row for row in rows]


def _leave_to_the_database(_id: bytes, _instant: int, _at: int) -> None:
    """`add_entries` declines an instant from before the store's retention."""
