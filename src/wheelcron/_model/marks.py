"""What edits other than `add` leave on an entry: its last pause and its skips."""

import json
from functools import lru_cache
from typing import NamedTuple

from wheelcron._model.rows import NEVER, EntryRow

MOST_SKIPS = 1000
SKIPPED_ON_REQUEST = b"it was skipped on request"


class Marks(NamedTuple):
    """A store keeps only what differs from these defaults, so they are part of its format.

    An entry in a timed pause is not flagged as paused. Its next occurrence simply lies at or
    after the pause's end, so nothing has to be running at that time to resume it.
    """

    paused_at: int = 0  # 0 if it has never been paused
    paused_until: int = NEVER
    timed: bool = False  # the end was set by `pause`, and not by `resume`
    skips: tuple[int, ...] = ()  # sorted
    series: int = 0  # in a store, names the count of `max_runs`: a count of another name is void

    def is_timed_at(self, now: int) -> bool:
        return self.timed and now < self.paused_until

    def with_pause(self, since: int, until: int) -> "Marks":
        return self._replace(paused_at=since, paused_until=until, timed=until != NEVER)

    def with_resume(self, at: int) -> "Marks":
        return self._replace(paused_until=at, timed=False)


NO_MARKS = Marks()


class Standing(NamedTuple):
    """What readers are told of an entry that has marks or `max_runs`."""

    next: int  # the first occurrence that is not skipped
    remaining: int | None
    marks: tuple[int, int, bool, tuple[int, ...], int]  # with only the skips that are occurrences


def past_skips(row: EntryRow) -> EntryRow:
    """With the `next` that users see, so that it sorts by that."""
    if not row.standing:
        return row
    return row._replace(next=max(row.next, Standing._make(row.standing).next))


def text_of(marks: Marks) -> bytes:
    defaults = Marks._field_defaults
    changed = {name: value for name, value in marks._asdict().items() if value != defaults[name]}
    return json.dumps(changed, separators=(",", ":")).encode() if changed else b""


@lru_cache(maxsize=1024)
def read_marks(text: bytes) -> Marks:
    """Raises ValueError for what `text_of` cannot have written."""
    try:
        marks = Marks(**json.loads(text or b"{}"))
        times = marks.paused_at, marks.paused_until, marks.series, *marks.skips
        if all(type(time) is int and abs(time) <= NEVER for time in times):
            return marks._replace(timed=bool(marks.timed), skips=tuple(sorted(marks.skips)))
    except (ValueError, TypeError):
        pass
    raise ValueError("its pause or its skips are damaged")
