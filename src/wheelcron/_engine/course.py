"""The rules of skips, which memory and the stores both follow."""

from typing import NamedTuple, TypeAlias

from wheelcron._model.marks import MOST_SKIPS, Marks, Standing
from wheelcron._model.options import Options
from wheelcron._model.rows import NEVER, Plain
from wheelcron._model.times import from_ms
from wheelcron._schedule.timetable import Timetable

# The occurrence that was skipped or brought back, or NEVER; and why it was refused, or "".
SkipAnswer: TypeAlias = tuple[int, str]


class Course(NamedTuple):
    """All that decides which of an entry's coming occurrences will run."""

    timetable: Timetable
    anchor: int
    options: Options
    due: int  # its first occurrence that has neither a run nor a record
    paused: bool  # with no end
    marks: Marks
    spent: int  # of `max_runs`

    def standing(self) -> Plain:
        most = self.options.max_runs
        remaining = None if most is None else max(most - self.spent, 0)
        marks = self.marks._replace(skips=self._real_skips())
        return tuple(Standing(self._first_unskipped(self.due), remaining, (*marks,)))

    def skip(self, time: int | None, is_checked: bool, now: int) -> tuple[Marks, SkipAnswer]:
        """`is_checked`: the caller knows that `time` is an occurrence of a custom schedule."""
        if time is None:
            time = self._first_unskipped(self.due if self.due > now else self._after(now))
        elif time <= now:
            return self._refusal(f"{_stamp(time)} has passed; to stop a run that is due, cancel it")
        elif not (self._is_occurrence(time) or (is_checked and self._is_in_bounds(time))):
            following = self._after(time)
            hint = "" if following == NEVER else f"; the first after it is {_stamp(following)}"
            return self._refusal(f"it has no occurrence at {_stamp(time)}{hint}")
        if time == NEVER and self.paused:
            return self._refusal("it is paused, so it has no next occurrence; name one with at=")
        if time == NEVER:
            return self._refusal("it has no coming occurrence")
        # One that has passed must stay until the entry has been fired past it.
        skips = {time, *(skip for skip in self.marks.skips if skip > now or skip >= self.due)}
        if len(skips) > MOST_SKIPS:
            return self._refusal(f"it may have {MOST_SKIPS:,} skips at most; use a calendar")
        return self.marks._replace(skips=tuple(sorted(skips))), (time, "")

    def unskip(self, time: int | None, now: int) -> tuple[Marks, SkipAnswer]:
        if time is None:
            time = next((skip for skip in self._real_skips() if skip > now), NEVER)
        if time <= now or time not in self.marks.skips:
            return self.marks, (NEVER, "")
        skips = tuple(skip for skip in self.marks.skips if skip != time)
        return self.marks._replace(skips=skips), (time, "")

    def _refusal(self, cause: str) -> tuple[Marks, SkipAnswer]:
        return self.marks, (NEVER, cause)

    def _real_skips(self) -> tuple[int, ...]:
        """A change of schedule leaves skips that name no occurrence, until it is changed back."""
        if self.options.custom:  # only its next few times are known
            return self.marks.skips
        return tuple(filter(self._is_occurrence, self.marks.skips))

    def _after(self, time: int) -> int:
        return self.timetable.next_due(time, self.anchor, self.options.start, self.options.end)

    def _is_occurrence(self, time: int) -> bool:
        return self._after(time - 1) == time

    def _is_in_bounds(self, time: int) -> bool:
        return self.options.end is None or time <= self.options.end

    def _first_unskipped(self, due: int) -> int:
        if self.options.max_runs is not None and self.spent >= self.options.max_runs:
            return NEVER
        for skip in self.marks.skips:
            if skip == due:
                due = self._after(due)
        return due


def _stamp(time: int) -> str:
    return from_ms(time).isoformat()
