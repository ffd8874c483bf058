"""The operations `skip` and `unskip`, in memory."""

from collections.abc import Callable
from typing import Any

from wheelcron._engine.course import SkipAnswer
from wheelcron._engine.engine import Engine


def handlers(engine: Engine) -> dict[str, Callable[..., Any]]:
    # They go by the engine's time, since the entry may have fired while the call was on its way.
    def skip(id: bytes, due: int | None, is_checked: bool, at: int) -> SkipAnswer | None:
        if not (course := engine.table.course(id)):
            return None
        marks, answer = course.skip(due, is_checked, max(at, engine.now))
        engine.edits.set_marks(id, tuple(marks))
        return answer

    def unskip(id: bytes, due: int | None, at: int) -> SkipAnswer | None:
        if not (course := engine.table.course(id)):
            return None
        marks, answer = course.unskip(due, max(at, engine.now))
        engine.edits.set_marks(id, tuple(marks))
        return answer

    return {"skip": skip, "unskip": unskip}
