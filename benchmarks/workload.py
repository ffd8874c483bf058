"""The entries that every contender is given, as (schedule, zone, id, tenant, argument)."""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import jobs

from wheelcron import NewEntry

SIZES = (10_000, 100_000, 1_000_000)
ENTRIES_PER_TENANT = 10
ZONES = (
    "UTC",
    "Africa/Cairo",
    "Africa/Johannesburg",
    "America/Chicago",
    "America/Denver",
    "America/Los_Angeles",
    "America/Mexico_City",
    "America/New_York",
    "America/Sao_Paulo",
    "America/Toronto",
    "Asia/Dubai",
    "Asia/Kolkata",
    "Asia/Shanghai",
    "Asia/Singapore",
    "Asia/Tokyo",
    "Australia/Sydney",
    "Europe/Berlin",
    "Europe/London",
    "Europe/Madrid",
    "Pacific/Auckland",
)
_SHAPES = ["{0} * * * *"] * 3 + ["{0} {1} * * *"] * 4 + ["*/5 * * * *"] + ["{0} {1} * * 1-5"] * 2


def mixed(count, first=0):
    """30% hourly, 40% daily, 10% every five minutes and 20% on weekdays."""

    def schedule(zone, chance):
        return chance.choice(_SHAPES).format(chance.randrange(60), chance.randrange(24))

    return _rows(count, first, schedule)


def dormant(count, first=0):
    """Daily entries, of which none is due within the hour."""
    hours = {zone: datetime.now(ZoneInfo(zone)).hour for zone in ZONES}

    def schedule(zone, chance):
        return f"{chance.randrange(60)} {(hours[zone] + chance.randrange(3, 23)) % 24} * * *"

    return _rows(count, first, schedule)


def every_second(count, first=0):
    return _rows(count, first, lambda zone, chance: "* * * * * *")


def evenly_every_second(count, start, seconds, first=0):
    """NewEntries that run `seconds` times from `start`, as many in each millisecond."""
    begins, end = (datetime.fromtimestamp(at, UTC) for at in (start, start + seconds - 0.001))
    # Being held up for a second must show as lateness, not as skipped or missed runs.
    options = {"end": end, "overlap": "queue", "misfire": "all"}
    for _, _, id, tenant, number in every_second(count, first):
        options["start"] = begins + timedelta(milliseconds=number % 1000)
        yield NewEntry("@every 1s", jobs.nothing, args=(number,), id=id, tenant=tenant, **options)


def burst_schedules(due):
    """For each zone, the daily schedule that fires at `due`, in whole seconds of Unix time."""
    local = {zone: datetime.fromtimestamp(due, ZoneInfo(zone)) for zone in ZONES}
    # In the second pass of an hour that the clocks repeat, only an hourly schedule fires.
    return {
        zone: f"{at.second} {at.minute} {'*' if at.fold else at.hour} * * *"
        for zone, at in local.items()
    }


def burst(count, due):
    schedules = burst_schedules(due)
    return _rows(count, 0, lambda zone, chance: schedules[zone])


def new_entries(rows, job=jobs.nothing, **options):
    for schedule, zone, id, tenant, number in rows:
        yield NewEntry(schedule, job, args=(number,), id=id, tz=zone, tenant=tenant, **options)


def _rows(count, first, schedule):
    chance = random.Random(first)
    rows = []
    for number in range(first, first + count):
        tenant, place = divmod(number, ENTRIES_PER_TENANT)
        zone = ZONES[tenant % len(ZONES)]
        rows.append((schedule(zone, chance), zone, f"t{tenant}:{place}", f"t{tenant}", number))
    return rows
