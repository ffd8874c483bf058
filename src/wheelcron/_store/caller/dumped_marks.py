"""An entry's last pause, its skips and its count, as fields of its line in a dump."""

from datetime import datetime
from typing import Any

from wheelcron._model.checks import instant, whole_number
from wheelcron._model.marks import MOST_SKIPS, Marks
from wheelcron._model.options import Options
from wheelcron._model.rows import NEVER
from wheelcron._model.times import from_ms
from wheelcron._store.caller.marking import new_series

FIELDS = {"paused_at", "paused_until", "skips", "spent"}


def fields_of(marks: Marks, spent: int) -> dict[str, Any]:
    """Those that are false are left out of the line."""
    return {
        "paused_at": marks.paused_at and _stamp(marks.paused_at),
        "paused_until": marks.paused_until != NEVER and _stamp(marks.paused_until),
        "skips": [*map(_stamp, marks.skips)],
        "spent": spent,
    }


def read_fields(fields: dict[str, Any], options: Options, at: int) -> tuple[Marks, int]:
    """The marks, and how much of `max_runs` is spent."""
    skips = fields.get("skips", [])
    if type(skips) is not list or len(skips) > MOST_SKIPS:
        raise ValueError(f"skips must be a list of {MOST_SKIPS:,} times at most")
    since = _time("paused_at", fields["paused_at"]) if "paused_at" in fields else 0
    until = _time("paused_until", fields["paused_until"]) if "paused_until" in fields else NEVER
    if fields.get("paused") and until != NEVER:
        raise ValueError("paused is for a pause with no end, so it cannot go with paused_until")
    marks = Marks(
        since,
        until,
        at < until < NEVER,
        tuple(sorted({_time("a skip", skip) for skip in skips})),
        new_series() if options.max_runs else 0,
    )
    spent = whole_number("spent", fields.get("spent", 0), 0, 2**40)
    return marks, spent if options.max_runs else 0


def _stamp(time: int) -> str:
    return from_ms(time).isoformat()


def _time(name: str, text: str) -> int:
    return instant(name, datetime.fromisoformat(text))
