"""Expressions for a platform that knows zones, and runs the job whenever one of them fires."""

from datetime import UTC, datetime
from itertools import combinations
from typing import NamedTuple

from wheelcron._folder.job_file import JobFile
from wheelcron._model.checks import instant
from wheelcron._model.errors import ExportError
from wheelcron._model.times import from_ms
from wheelcron._schedule import pack, unpack
from wheelcron._schedule.cron.rule import CronRule
from wheelcron._schedule.timetable import Timetable
from wheelcron.export.calendar import (
    DAY_MINUTES,
    DAY_MS,
    EVERY_DATE,
    MINUTE_MS,
    clocks_of,
    times_between,
)
from wheelcron.export.project import Project, warn_of_anchor
from wheelcron.export.triggers import (
    Trigger,
    grouped,
    interval_times,
    job_rules,
)

_COMPARED_MS = 12 * 366 * DAY_MS  # long enough for each date to fall on each weekday


class Zoned(NamedTuple):
    trigger: Trigger
    zone: str
    timetable: Timetable  # as the platform reads it


def zoned_triggers(project: Project, job: JobFile) -> list[Zoned]:
    """Triggers that fire at the job's occurrences and at no other time, or else ExportError."""
    if job._effective.calendar:
        raise ExportError("it has a calendar, whose closed days cron cannot leave out or move from")
    rules = job_rules(job)
    start = job.options.get("start")
    if job.options.get("end") or (start and start > datetime.now(UTC)):
        raise ExportError("it has an end, or a start that is still to come, which cron cannot say")
    if rules.inexact:
        raise ExportError(rules.inexact)
    if rules.instants:
        raise ExportError("its schedule has a single instant, which cron would repeat each year")
    daily = grouped((time, EVERY_DATE) for time in interval_times(job, rules))
    found = []
    for cron in rules.crons:
        found.append(Zoned(_exactly(cron), cron.zone, _in_real_time(cron)))
        _refuse_clock_changes(cron, project._year)
    found += [Zoned(each, "UTC", unpack(pack(each.text(), "UTC", None))) for each in daily]
    warn_of_anchor(project, job)
    for one, other in combinations(found, 2):
        if at := _first_together(one, other, project._year):
            raise ExportError(
                f"{one.trigger.text()!r} and {other.trigger.text()!r} both fire at "
                f"{from_ms(at):%Y-%m-%d %H:%M} UTC, so it would run twice; keep them apart"
            )
    return found


def _in_real_time(cron: CronRule) -> Timetable:
    """Due whenever the clock matches, even if that is twice or never."""
    return cron.masks._replace(fixed_time=False).timetable(cron.zone)


def _exactly(rule: CronRule) -> Trigger:
    if rule.years:
        raise ExportError("its schedule has a year field, which the platform lacks")
    if rule.last_day or rule.last_working_day or rule.nearest_days or rule.counts_back:
        raise ExportError("its day of month has L or W, which the platform lacks")
    if rule.nth_weekdays or rule.last_weekdays:
        raise ExportError("its weekday has L or #, which the platform lacks")
    if rule.needs_both_days:
        raise ExportError("it needs a day of month and a weekday at once, where cron takes either")
    fields = rule.minutes, rule.hours, rule.days, rule.months, rule.weekdays
    return Trigger(*(tuple(sorted(field)) for field in fields))


def _refuse_clock_changes(cron: CronRule, year: int) -> None:
    """The platform follows real time, where wheelcron runs a fixed time once whatever happens."""
    if not cron.fixed_time:
        return
    ours, theirs = cron.masks.timetable(cron.zone), _in_real_time(cron)
    for after, until, minutes in clocks_of(cron.zone, year).changes:
        differing = {*times_between(ours, after, until)} ^ {*times_between(theirs, after, until)}
        if differing:
            change, effect = ("skip", "not run") if minutes > 0 else ("repeat", "run twice")
            raise ExportError(
                f"when the clocks in {cron.zone} {change} its time, it would {effect} "
                f"(as at {from_ms(min(differing)):%Y-%m-%d %H:%M} UTC); choose another time, or UTC"
            )


def _first_together(one: Zoned, other: Zoned, year: int) -> int | None:
    if one.zone == other.zone:
        if _times_of_day(one.trigger, 0).isdisjoint(_times_of_day(other.trigger, 0)):
            return None
    elif _utc_times(one, year).isdisjoint(_utc_times(other, year)):
        return None
    first, second = one.timetable, other.timetable
    at = instant("year", datetime(year, 1, 1, tzinfo=UTC))
    until = at + _COMPARED_MS
    while (at := first.next_ms(at - MINUTE_MS, 0)) < until:
        if (later := second.next_ms(at - MINUTE_MS, 0)) == at:
            return at
        at = later
    return None


def _utc_times(zoned: Zoned, year: int) -> set[int]:
    offsets = clocks_of(zoned.zone, year).offsets
    return {time for offset in offsets for time in _times_of_day(zoned.trigger, offset)}


def _times_of_day(trigger: Trigger, offset: int) -> set[int]:
    return {(h * 60 + m - offset) % DAY_MINUTES for h in trigger.hours for m in trigger.minutes}
