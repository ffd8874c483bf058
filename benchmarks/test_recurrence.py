"""Recurrence rules.

For a next time, 300 daily, weekly and monthly rules in New York are each asked from Python about
two instants, so that no answer is remembered. Cron gets daily, weekly and monthly expressions, and
dateutil the first 60 of the same rules, parsed beforehand. New rules began in the month before the
first instant.

For memory and the burst, every entry has a daily, weekly or monthly rule with its own `DTSTART`,
or else the cron expression that is due at the same time. Memory is the growth of the supervisor's
resident size. Parsing a million texts takes about a minute, so each start is written into a rule
that is already parsed, and a sample is checked to be what its text gives.
"""

import random
import time
from datetime import datetime, timedelta
from itertools import islice
from timeit import timeit
from zoneinfo import ZoneInfo

import processes
import pytest
import workload
from dateutil import rrule
from timing import all_ok, sleep_until, with_lead

import wheelcron
from wheelcron._schedule.layout import bytes_of
from wheelcron._schedule.packing import pack, unpack
from wheelcron._schedule.zones import load_zone

ZONE = ZoneInfo("America/New_York")
LOT = 1000
SLOW = 60  # how many of the rules dateutil gets
TODAY = datetime(2027, 3, 1, tzinfo=ZONE)
RULES = ["FREQ=DAILY", "FREQ=WEEKLY;INTERVAL=2;BYDAY=TU,TH", "FREQ=MONTHLY;BYDAY=2TU"]
CRONS = ["{} {} * * *", "{} {} * * TUE,THU", "{} {} * * TUE#2"]
NEW, OLD = "The next time of a new rule", "The next time of a rule that began 20 years ago"
MEMORY, BURST = "Memory per entry", "The last job of a burst starts, with 8 workers"


def seconds_each(asks, questions, rounds):
    """The best round of each, taking turns so that they meet the same machine."""

    def one_round(functions):
        return [
            next_after(at)
            for next_after, pair in zip(functions, questions, strict=True)
            for at in pair
        ]

    times = [[timeit(lambda: one_round(each), number=1) for each in asks] for _ in range(rounds)]  # noqa: B023
    return [min(column) / (2 * len(questions)) for column in zip(*times, strict=True)]


def test_next_times(figures, scaled):
    chance, count = random.Random(0), scaled(300, 6)
    starts = [TODAY - timedelta(minutes=chance.randrange(40_000)) for _ in range(count)]
    questions = [[TODAY + timedelta(days + chance.random()) for days in (45, 0)] for _ in starts]

    def texts(age):
        for n, start in enumerate(starts):
            stamp = f"{start.replace(year=start.year - age):%Y%m%dT%H%M%S}"
            yield f"DTSTART;TZID={ZONE.key}:{stamp}\nRRULE:{RULES[n % 3]}"

    crons = [CRONS[n % 3].format(start.minute, start.hour) for n, start in enumerate(starts)]
    ours = [
        [wheelcron.parse(text, ZONE).next for text in each] for each in (crons, texts(0), texts(20))
    ]
    theirs = [[rrule.rrulestr(text).after for text in texts(age)][:SLOW] for age in (0, 20)]
    for one, other, (at, _) in zip(ours[-1], theirs[-1], questions[:6], strict=False):
        assert one(at).timestamp() == other(at).timestamp()
    cron, new, old = seconds_each(ours, questions, 200)
    dateutil_new, dateutil_old = seconds_each(theirs, questions[:SLOW], 1)
    figures.ours(NEW, new, "s", at_most=3 * cron)
    figures.peer(NEW, "a cron expression", cron)
    figures.peer(NEW, "dateutil", dateutil_new)
    figures.ours(OLD, old, "s")
    figures.peer(OLD, "a new rule", new)
    figures.peer(OLD, "dateutil", dateutil_old, times=1000)


def rule_text(zone, kind, due, start):
    at = datetime.fromtimestamp(due, ZoneInfo(zone))
    days = ("DAILY", f"WEEKLY;BYDAY={at:%a}"[:-1].upper(), f"MONTHLY;BYMONTHDAY={at.day}")[kind]
    rule = f"FREQ={days};BYHOUR={at.hour};BYMINUTE={at.minute};BYSECOND={at.second}"
    return f"DTSTART;TZID={zone}:{stamp_of(start)}\nRRULE:{rule}"


def stamp_of(wall):
    return time.strftime("%Y%m%dT%H%M%S", time.gmtime(wall))


def rule_rows(rows, due):
    """No two have the same start. The oldest of a million began 27 years ago."""
    newest, chance = due - 2 * 86_400, random.Random(0)
    old_wall, old_stamp = bytes_of(newest), stamp_of(newest).encode()
    models = {
        (zone, kind): (pack(rule_text(zone, kind, due, newest), zone, None), load_zone(zone))
        for zone in workload.ZONES
        for kind in range(3)
    }
    for _, zone, id, tenant, number in rows:
        start = newest - int(864 * (number + chance.random()))
        model, offsets = models[zone, number % 3]
        packed = model.replace(old_wall, bytes_of(start))
        packed = packed.replace(old_stamp, stamp_of(start).encode())
        if number % 997 == 0:
            assert packed == pack(rule_text(zone, number % 3, due, start), zone, None)
        yield wheelcron.Schedule(unpack(packed), offsets), zone, id, tenant, number


def cron_rows(rows, due):
    schedules = workload.burst_schedules(due)
    return ((schedules[zone], zone, *rest) for _, zone, *rest in rows)


def memory_and_burst(rows, due_at, seconds_to_add):
    count = len(rows)

    def attempt(due):
        with wheelcron.Scheduler(8) as scheduler:
            empty = processes.supervisor().memory_info().rss
            timed = due_at(rows, due)
            while lot := list(islice(timed, LOT)):
                scheduler.add_many(workload.new_entries(lot))
            assert scheduler.stats().entries == count
            memory = (processes.supervisor().memory_info().rss - empty) / count
            return (memory, all_ok(scheduler, count).lateness.max) if sleep_until(due) else None

    return with_lead(count * seconds_to_add, attempt)


@pytest.mark.timeout(900)
def test_a_start_for_each_entry(figures, scaled):
    size = workload.SIZES[-1]
    rows = workload.every_second(scaled(size))
    cron = memory_and_burst(rows, cron_rows, 6e-6)
    rules = memory_and_burst(rows, rule_rows, 18e-6)
    limits = (MEMORY, "B", 2), (BURST, "s", 1.5)
    for (measure, unit, times), ours, theirs in zip(limits, rules, cron, strict=True):
        figures.ours(measure, ours, unit, size=size, at_most=times * theirs)
        figures.peer(measure, "cron expressions", theirs, size=size)
