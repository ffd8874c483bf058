"""Recurrence rules.

For a next time, 300 daily, weekly and monthly rules in New York are each asked from Python about
two instants, so that no answer is remembered. Cron gets daily, weekly and monthly expressions, and
dateutil the first 60 of the same rules, parsed beforehand. New rules began in the month before the
first instant.

For memory and the burst, every entry has a daily, weekly or monthly rule with its own `DTSTART`,
or else the cron expression that is due at the same time. Memory is the growth of the supervisor's
resident size.
"""

import multiprocessing
import random
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime, timedelta
from functools import partial
from timeit import timeit
from zoneinfo import ZoneInfo

import processes
import pytest
import workload
from dateutil import rrule
from timing import all_ok, sleep_until, with_lead

import wheelcron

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


def rule_rows(first, count, due):
    """No two have the same start. The oldest of a million began 27 years ago."""
    local = {zone: datetime.fromtimestamp(due, ZoneInfo(zone)) for zone in workload.ZONES}
    chance, rows = random.Random(first), []
    for _, zone, id, tenant, number in workload.every_second(min(LOT, count - first), first):
        at = local[zone]
        start = at.replace(tzinfo=None) - timedelta(
            days=1, seconds=864 * number + chance.randrange(864)
        )
        days = ("DAILY", f"WEEKLY;BYDAY={at:%a}"[:-1], f"MONTHLY;BYMONTHDAY={at.day}")[number % 3]
        rule = f"FREQ={days};BYHOUR={at.hour};BYMINUTE={at.minute};BYSECOND={at.second}"
        text = f"DTSTART;TZID={zone}:{start:%Y%m%dT%H%M%S}\nRRULE:{rule}"
        rows.append((wheelcron.parse(text), zone, id, tenant, number))
    return rows


def rule_lots(count, due):
    """Parsing a million texts takes a core over a minute, so every core helps."""
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork")) as pool:
        lots = pool.map(partial(rule_rows, count=count, due=due), range(0, count, LOT))
        yield []  # it has forked, before the scheduler has any thread
        yield from lots


def cron_lots(count, due):
    rows = workload.burst(count, due)
    yield []
    yield from (rows[first : first + LOT] for first in range(0, count, LOT))


def memory_and_burst(count, lots_due_at, seconds_to_add):
    def attempt(due):
        next(lots := lots_due_at(count, due))
        with wheelcron.Scheduler(8) as scheduler:
            empty = processes.supervisor().memory_info().rss
            for rows in lots:
                scheduler.add_many(workload.new_entries(rows))
            assert scheduler.stats().entries == count
            memory = (processes.supervisor().memory_info().rss - empty) / count
            return (memory, all_ok(scheduler, count).lateness.max) if sleep_until(due) else None

    return with_lead(count * seconds_to_add, attempt)


@pytest.mark.timeout(900)
def test_a_start_for_each_entry(figures, scaled):
    size = workload.SIZES[-1]
    cron = memory_and_burst(scaled(size), cron_lots, 8e-6)
    rules = memory_and_burst(scaled(size), rule_lots, 70e-6)
    limits = (MEMORY, "B", 2), (BURST, "s", 1.5)
    for (measure, unit, times), ours, theirs in zip(limits, rules, cron, strict=True):
        figures.ours(measure, ours, unit, size=size, at_most=times * theirs)
        figures.peer(measure, "cron expressions", theirs, size=size)
