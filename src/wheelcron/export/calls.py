"""Reading a platform's call: which minute it stands for, and whether the job is due then."""

from wheelcron._folder.job_file import JobFile
from wheelcron._model.times import from_ms
from wheelcron._schedule import pack, unpack
from wheelcron._schedule.calendars.bindings import warn_past_holidays
from wheelcron._schedule.schedule import rules_of
from wheelcron.export.calendar import DAY_MS, MINUTE_MS
from wheelcron.export.triggers import anchor_of, utc_triggers

LATEST_CALL_MS = DAY_MS
CLOCK_SKEW_MS = 10_000
_HOUR_MS = 60 * MINUTE_MS


def fired_at(expression: str, now: int, *, within_hour: bool = False) -> int | None:
    """When a UTC trigger fired, for a call at `now`; None if it has not in the last day.

    `within_hour` is for Vercel, whose Hobby plan calls a daily trigger at any minute of its hour.
    """
    packed = pack(expression, "UTC", None)
    timetable, minute = unpack(packed), now - now % MINUTE_MS
    if timetable.next_ms(minute - 1, 0) == minute:
        return minute
    until = now + CLOCK_SKEW_MS
    if within_hour and all(len(r.minutes) * len(r.hours) == 1 for r in rules_of(packed).crons):
        until = max(until, now - now % _HOUR_MS + _HOUR_MS - 1)
    count, latest = timetable.count(now - LATEST_CALL_MS, until, 0)
    return latest if count else None


def is_due(job: JobFile, at: int) -> bool:
    options = job._effective
    if job._calendar:
        warn_past_holidays(job._calendar.name, job._timetable(), from_ms(at).year)
    return job._timetable().next_due(at - 1, anchor_of(job), options.start, options.end) == at


def is_exported(job: JobFile, at: int) -> bool:
    """Whether the job's triggers, if they were exported now, would fire at this time."""
    expressions = (trigger.text() for trigger in utc_triggers(job, from_ms(at).year))
    return any(unpack(pack(text, "UTC", None)).next_ms(at - 1, 0) == at for text in expressions)
