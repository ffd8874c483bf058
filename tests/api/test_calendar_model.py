"""Calendars against a plain model, which follows each occurrence by itself through every change."""

import random
from datetime import UTC, date, datetime, time, timedelta
from itertools import count, islice
from zoneinfo import ZoneInfo

import pytest

from wheelcron.testing import FakeScheduler

DAY, MINUTE = timedelta(days=1), timedelta(minutes=1)
NAMES = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
# Each begins shortly before a change of its clocks.
PLACES = [
    ("Europe/Berlin", date(2027, 3, 20)),
    ("Europe/Berlin", date(2027, 10, 22)),
    ("America/New_York", date(2027, 3, 5)),
    ("America/Santiago", date(2027, 8, 28)),
    ("America/Santiago", date(2027, 3, 27)),
    ("America/Nuuk", date(2027, 3, 20)),
    ("Australia/Lord_Howe", date(2027, 9, 25)),
    ("Pacific/Kiritimati", date(2027, 12, 24)),
]
TIMES = [time(0), time(0, 30), time(2, 15), time(2, 30), time(3), time(9), time(23, 30)]


class Days:
    def __init__(self, chance, first):
        self.weekend = chance.sample(NAMES, chance.randrange(4))
        near = chance.sample([first + n * DAY for n in range(-5, 30)], chance.randrange(16))
        self.open, self.closed = near[::4], [day for n, day in enumerate(near) if n % 4]

    def is_open(self, day):
        return day in self.open or not (day in self.closed or NAMES[day.weekday()] in self.weekend)

    def open_days(self, first, way):
        return filter(self.is_open, (first + way * n * DAY for n in count()))


class Case:
    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        name, self.first = chance.choice(PLACES)
        self.zone = ZoneInfo(name)
        self.began = datetime.combine(self.first, time(0), UTC) + chance.randrange(3000) * MINUTE
        self.until = self.began + 20 * DAY
        self.is_rule = chance.random() < 0.3
        self.weekdays = chance.sample(NAMES, chance.choice([1, 2, 7]))
        self.times = chance.sample(TIMES, chance.randint(1, 3))
        self.roll = chance.choice(["skip", "forward", "forward", "backward", "backward"])
        self.nth = 1 if self.roll == "skip" else chance.choice([1, 1, 1, 2, 5])
        if self.roll == "skip" and name == "America/Nuuk":  # its gap ends on the next day
            self.times = [min(each, time(9)) for each in self.times]
        self.start = chance.choice([None, self.moment()])
        self.end = chance.choice([None, max(self.moment(), self.start or self.began)])
        changes = sorted({self.moment() for _ in range(chance.choice([0, 1, 3, 8]))})
        self.versions = [(at, Days(chance, self.first)) for at in (self.began, *changes)]
        self.shown = {at: max(self.wall_at(at - n * MINUTE) for n in range(61)) for at in changes}

    def moment(self):
        return self.began + self.chance.randrange(1, 18 * 48) * 30 * MINUTE

    def schedule(self):
        if not self.is_rule:
            return [f"{t.minute} {t.hour} * * {','.join(self.weekdays)}" for t in self.times]
        rule = "RRULE:FREQ=WEEKLY;BYDAY=" + ",".join(day[:2] for day in self.weekdays)
        return [f"DTSTART;TZID={self.zone}:20260101T{t:%H%M}00\n{rule}" for t in self.times]

    def instant(self, day, clock):
        wall = datetime.combine(day, clock)
        while not self.is_rule and self.wall_at(wall.replace(tzinfo=self.zone)) != wall:
            wall += MINUTE  # cron runs a skipped time as the gap ends
        return wall.replace(tzinfo=self.zone).astimezone(UTC)

    def wall_at(self, moment):
        return moment.astimezone(UTC).astimezone(self.zone).replace(tzinfo=None, fold=0)

    def has_passed(self, day, clock, moment):
        """By the clock on the wall, which may have been put back."""
        return datetime.combine(day, clock) <= self.shown[moment]

    def fate(self, day, clock):
        if self.roll == "skip":
            due = self.instant(day, clock)
            in_force = [days for at, days in self.versions if at < due or at == self.began][-1]
            return due if in_force.is_open(day) else None
        way, target = 1 if self.roll == "forward" else -1, None
        for at, days in self.versions:
            if target and self.has_passed(target, clock, at):
                break
            is_first = target is None
            target = next(islice(days.open_days(day, way), self.nth - 1, None))
            if not is_first and self.has_passed(target, clock, at):
                coming = days.open_days(target, 1)
                target = next(each for each in coming if not self.has_passed(each, clock, at))
        return self.instant(target, clock)

    def expected(self):
        days = (self.first + n * DAY for n in range(-25, 45))
        named = (day for day in days if NAMES[day.weekday()] in self.weekdays)
        fates = {self.fate(day, clock) for day in named for clock in self.times} - {None}
        first, last = self.start or self.began, min(self.end or self.until, self.until)
        return sorted(due for due in fates if due > self.began and first <= due <= last)


def play(case, *, down):
    """With `down`, nothing fires until every change has been made."""
    scheduler, runs = FakeScheduler(case.began), []
    for at, days in case.versions:
        if down:
            scheduler.jump(at - scheduler.now)
        else:
            runs += scheduler.advance(at - scheduler.now)
        scheduler.set_calendar("c", weekend=days.weekend, closed=days.closed, open=days.open)
        if at == case.began:
            scheduler.add(
                case.schedule(), str, id="e", tz=case.zone, calendar="c", roll=case.roll,
                working_day=case.nth, start=case.start, end=case.end, misfire="all",
            )  # fmt: skip
    entry, read_at = scheduler.entry("e"), scheduler.now
    runs += scheduler.advance(case.until - scheduler.now)
    assert {run.outcome for run in runs} <= {"ok"}
    ran = [run.scheduled_at for run in runs]
    promised = [due for due in entry.upcoming(200) if read_at < due <= case.until] if entry else []
    assert promised == [due for due in ran if due > read_at]
    return ran


@pytest.mark.parametrize("seeds", range(0, 240, 60))
def test_each_occurrence_runs_once_where_the_model_puts_it(seeds):
    for seed in range(seeds, seeds + 60):
        case = Case(seed)
        expected = case.expected()
        assert play(case, down=False) == expected, seed
        assert play(case, down=True) == expected, seed
