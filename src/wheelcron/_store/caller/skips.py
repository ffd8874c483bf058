"""The operations `skip` and `unskip`, in a store."""

from collections.abc import Callable

from wheelcron._engine.course import Course, SkipAnswer
from wheelcron._model.marks import Marks, text_of
from wheelcron._store.caller.editing import Editor
from wheelcron._store.caller.marking import write_marks
from wheelcron._store.caller.reading import recent_progress, select_courses


def skip(editor: Editor, id: bytes, due: int | None, _: bool, at: int) -> SkipAnswer | None:
    return _change(editor, id, lambda course: course.skip(due, False, at))


def unskip(editor: Editor, id: bytes, due: int | None, at: int) -> SkipAnswer | None:
    return _change(editor, id, lambda course: course.unskip(due, at))


def _change(
    editor: Editor, id: bytes, change: Callable[[Course], tuple[Marks, SkipAnswer]]
) -> SkipAnswer | None:
    found, database = editor.lock([id.decode()]), editor.database
    courses = select_courses(database, recent_progress(database, id), "e.id = ?", id.decode())
    if id not in found or not (course := next(courses, None)):
        return None
    marks, answer = change(course)
    if marks != course.marks:
        row, _ = found[id]
        write_marks(editor.db, [(id, text_of(marks))])
        editor.db.execute("UPDATE @entries SET version = version + 1 WHERE id = ?", id.decode())
        editor.changes.add("put", id, row)
    return answer
