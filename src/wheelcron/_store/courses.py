"""A stored entry's Course, from its row and its progress."""

from wheelcron._engine.course import Course
from wheelcron._engine.persistence.journal import count_in
from wheelcron._model.marks import read_marks
from wheelcron._model.rows import NEVER, Plain, StoredRow
from wheelcron._schedule.calendars.bindings import bound
from wheelcron._store.rows import read_options, timetable_of


def course_of(row: StoredRow, due: int, runs: bytes | None, binding: Plain | None) -> Course:
    """`runs` is from its progress, even if that is older than the row: a count outlasts edits."""
    marks, (series, spent) = read_marks(row.marks), count_in(runs or b"")
    return Course(
        bound(row.schedule, binding) if binding else timetable_of(row.schedule),
        row.anchor,
        read_options(row.options),
        NEVER if row.paused else due,
        bool(row.paused),
        marks,
        spent if series == marks.series else 0,
    )


def with_due_after_pause(row: StoredRow) -> StoredRow:
    """Moves `due` past the row's timed pause, if it has one."""
    marks = read_marks(row.marks)
    if not marks.is_timed_at(row.since) or row.due >= marks.paused_until:
        return row
    options, timetable = read_options(row.options), timetable_of(row.schedule)
    due = timetable.next_due(marks.paused_until - 1, row.anchor, options.start, options.end)
    return row._replace(due=due)
