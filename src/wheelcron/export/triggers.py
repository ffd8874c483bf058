"""UTC triggers that fire at every occurrence of a job, for platforms that know no zones.

They may also fire at other times, which the endpoint turns away. Each time of day belongs to one
trigger only, so no two triggers of a job ever fire together.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby

from wheelcron._folder.job_file import JobFile
from wheelcron._model.errors import ExportError
from wheelcron._model.rows import NEVER
from wheelcron._model.times import from_ms
from wheelcron._schedule import is_native, pack
from wheelcron._schedule.cron.rule import CronRule
from wheelcron._schedule.kinds import Rules
from wheelcron._schedule.schedule import rules_of
from wheelcron.export.calendar import (
    DAY_MINUTES,
    EVERY_DATE,
    MINUTE_MS,
    Dates,
    clocks_of,
    dates_of,
    times_between,
)

NAMED_CALENDAR = (
    "its calendar is only a name, and the platform runs no scheduler that knows the days; "
    "give them in the job's file, as calendar = wheelcron.Calendar(...)"
)
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_MONTH_LENGTHS = (0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)


@dataclass(frozen=True, slots=True, order=True)
class Trigger:
    """A plain five-field cron expression, as the sorted values of each field. 0 is Sunday."""

    minutes: tuple[int, ...]
    hours: tuple[int, ...]
    days: tuple[int, ...]
    months: tuple[int, ...]
    weekdays: tuple[int, ...]

    def text(self, *, weekday_names: bool = True) -> str:
        """The expression. Platforms number the weekdays differently, so names are the default."""
        return " ".join(
            (
                _stepped(self.minutes, 60),
                _stepped(self.hours, 24),
                _listed(self.days, 31),
                _listed(self.months, 12),
                _listed(self.weekdays, 7, _WEEKDAYS if weekday_names else ()),
            )
        )


def utc_triggers(job: JobFile, year: int) -> list[Trigger]:
    """Follows the zone's rules from the start of `year`. Raises ExportError if none can do."""
    rules = job_rules(job)
    dates_at: defaultdict[int, Dates] = defaultdict(Dates)
    shifts = {0}
    if job._effective.roll != "skip":  # an occurrence may then land on any day
        rules.crons = [daily for cron in rules.crons for daily in _daily(cron)]
        moved = (job._timetable(pack(moment, job.tz, None)).instant for moment in rules.instants)
        rules.instants = [from_ms(at) for at in moved if at != NEVER]
        offsets = clocks_of(job.tz, year).offsets
        shifts = {one - other for one in offsets for other in offsets}
    for cron in rules.crons:
        for time, dates in _in_utc(cron, year):
            dates_at[time] = dates_at[time].union(dates)
    for time in interval_times(job, rules):
        dates_at.update(((time + shift) % DAY_MINUTES, EVERY_DATE) for shift in shifts)
    for moment in rules.instants:
        dates_at[_time_of(moment)] = dates_at[_time_of(moment)].union(Dates.of(moment))
    return grouped(dates_at.items())


def job_rules(job: JobFile) -> Rules:
    """Raises ExportError unless they fall on whole minutes."""
    if not is_native(job.schedule):
        raise ExportError("its schedule is an object of your own, whose times no platform can know")
    if job._effective.calendar and not job._calendar:
        raise ExportError(NAMED_CALENDAR)
    rules = rules_of(job._packed, anchor_of(job))
    if any(rule.seconds != {0} for rule in rules.crons) or any(
        moment.second or moment.microsecond for moment in rules.instants
    ):
        raise ExportError("its schedule has seconds, and triggers fire only on whole minutes")
    return rules


def anchor_of(job: JobFile) -> int:
    """Where intervals count from. No process remembers a first add, so the epoch stands in."""
    return job._effective.start or 0


def interval_times(job: JobFile, rules: Rules) -> set[int]:
    """The minutes of each UTC day at which the job's intervals are due."""
    times: set[int] = set()
    first, off_minute = divmod(anchor_of(job), MINUTE_MS)
    for interval in rules.intervals:
        step, rest = divmod(interval, timedelta(minutes=1))
        if rest or DAY_MINUTES % step:
            raise ExportError(
                f"its interval, {interval}, is not a whole number of minutes that divides a day, "
                "so no cron expression follows it; write one as the schedule"
            )
        if off_minute:
            raise ExportError("its interval counts from a start that is not on a whole minute")
        times.update(range(first % step, DAY_MINUTES, step))
    return times


def grouped(dates_at: Iterable[tuple[int, Dates]]) -> list[Trigger]:
    """Few triggers that fire at each time of day, on its dates at least."""
    by_dates: defaultdict[Dates, list[int]] = defaultdict(list)
    for time, dates in dates_at:
        by_dates[dates].append(time)
    by_fields: defaultdict[Dates, list[int]] = defaultdict(list)
    for dates, times in by_dates.items():
        by_fields[_one_day_field(dates)] += times
    return sorted(
        Trigger(minutes, hours, *(tuple(sorted(field)) for field in (days, months, weekdays)))
        for (months, days, weekdays), times in by_fields.items()
        for hours, minutes in min(
            _products((time // 60, time % 60) for time in times),
            [(h, m) for m, h in _products((time % 60, time // 60) for time in times)],
            key=len,
        )
    )


def _daily(cron: CronRule) -> list[CronRule]:
    minutes, hours = (",".join(map(str, sorted(field))) for field in (cron.minutes, cron.hours))
    return rules_of(pack(f"{minutes} {hours} * * *", cron.zone, None)).crons


def _in_utc(cron: CronRule, year: int) -> Iterator[tuple[int, Dates]]:
    clocks = clocks_of(cron.zone, year)
    times = {hour * 60 + minute for hour in cron.hours for minute in cron.minutes}
    for offset in clocks.offsets:
        moved = [divmod(time - offset, DAY_MINUTES) for time in times]
        dates = {shift: dates_of(cron.masks, shift) for shift in {shift for shift, _ in moved}}
        yield from ((time, dates[shift]) for shift, time in moved)
    if cron.fixed_time:
        # A time that the clocks skip is due as the gap ends, which no offset accounts for.
        timetable = cron.masks.timetable(cron.zone)
        for after, until, minutes in clocks.changes:
            for at in times_between(timetable, after, until) if minutes > 0 else ():
                yield _time_of(from_ms(at)), Dates.of(from_ms(at))


def _time_of(moment: datetime) -> int:
    return moment.hour * 60 + moment.minute


def _one_day_field(dates: Dates) -> Dates:
    """Keeps whichever day field fires less. Platforms disagree on what two of them mean."""
    months, days, weekdays = dates
    by_day = sum(day <= _MONTH_LENGTHS[month] for month in months for day in days)
    by_weekday = sum(_MONTH_LENGTHS[month] for month in months) * len(weekdays) / 7
    if by_day < by_weekday:
        return Dates(months, days, EVERY_DATE.weekdays)
    return Dates(months, EVERY_DATE.days, weekdays)


def _products(pairs: Iterable[tuple[int, int]]) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
    """Splits pairs into products, joining the first values that have the same second ones."""
    firsts_with: defaultdict[tuple[int, ...], list[int]] = defaultdict(list)
    for first, group in groupby(sorted(pairs), lambda pair: pair[0]):
        firsts_with[tuple(second for _, second in group)].append(first)
    return [(tuple(firsts), seconds) for seconds, firsts in firsts_with.items()]


def _stepped(values: tuple[int, ...], size: int) -> str:
    if 2 < len(values) < size and values == tuple(range(0, size, values[1])):
        return f"*/{values[1]}"
    return _listed(values, size)


def _listed(values: tuple[int, ...], size: int, names: Sequence[str] = ()) -> str:
    if len(values) == size:
        return "*"
    parts = []
    for _, run in groupby(enumerate(values), lambda pair: pair[1] - pair[0]):
        words = [names[value] if names else str(value) for _, value in run]
        parts += [f"{words[0]}-{words[-1]}"] if len(words) > 2 else words
    return ",".join(parts)
