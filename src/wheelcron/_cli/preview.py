"""`next`: a schedule's coming times, and what daylight saving does to them."""

from datetime import UTC, datetime, timedelta, tzinfo
from typing import Annotated, Any

import typer

from wheelcron._cli.calendars import Closed, Holidays, Open, Weekend, settings_from
from wheelcron._cli.output import clock_time, data, note, table, to_json
from wheelcron._cli.parameters import (
    NAMESPACE,
    AsJson,
    Namespace,
    OptionalStore,
    Zone,
    moment,
    setting,
)
from wheelcron._cli.sources import open_client
from wheelcron._model.errors import OptionError, ScheduleError
from wheelcron._model.options import OPTIONS
from wheelcron._model.times import to_us
from wheelcron._schedule import pack
from wheelcron._schedule.calendars.calendar import Calendar
from wheelcron._schedule.calendars.definitions import unknown_calendar
from wheelcron._schedule.occurrences import Occurrences
from wheelcron._schedule.schedule import parse, rules_of
from wheelcron._schedule.zones import load_zone, zone_of

_SECOND = timedelta(seconds=1)


def next_times(
    words: Annotated[
        list[str], typer.Argument(help='In quotes, as in "0 9 * * MON-FRI".', metavar="SCHEDULE")
    ],
    tz: Zone = "UTC",
    count: Annotated[int, setting("count", "How many times.", "-n", min=1, max=100_000)] = 5,
    after: Annotated[
        str | None, typer.Option(help="Start here and not now.", metavar="TIME")
    ] = None,
    id: Annotated[str | None, typer.Option(help="The entry's id, which settles each H.")] = None,
    calendar: Annotated[str | None, typer.Option(help="A calendar of the store.")] = None,
    store: OptionalStore = None,
    namespace: Namespace = NAMESPACE,
    holidays: Holidays = None,
    weekend: Weekend = None,
    closed: Closed = None,
    open: Open = None,
    roll: Annotated[str, typer.Option(help=OPTIONS["roll"].help)] = "skip",
    working_day: Annotated[int, typer.Option(help=OPTIONS["working_day"].help)] = 1,
    as_json: AsJson = False,
) -> None:
    """Describe a schedule and show its coming times.

    It marks each time that daylight saving moves.
    """
    expression, *unquoted = words
    if unquoted:
        raise ScheduleError('put the schedule in quotes, as in: wheelcron next "0 9 * * *"')
    try:
        schedule = parse(expression, tz, key=id)
    except ScheduleError:
        if id is not None:
            raise
        parse(expression, tz, key="")
        raise ScheduleError("H picks its value from the entry's id; give that as --id") from None
    packed = pack(schedule, tz, id)
    tz = rules_of(packed).zone
    start = moment("--after", after, tz) if after else datetime.now(UTC).replace(microsecond=0)
    days = _calendar(calendar, store, namespace, settings_from(holidays, weekend, closed, open))
    if not days and (roll, working_day) != ("skip", 1):
        raise OptionError("--roll needs days to go by: give --calendar, --holidays or --weekend")
    if days:
        schedule = parse(expression, tz, key=id, calendar=days, roll=roll, working_day=working_day)
    times = schedule.upcoming(start, count)
    notes = _clock_notes(packed, start, times)
    if as_json:
        listed = [
            {"local": time, "utc": time.astimezone(UTC), "daylight_saving": remark}
            for time, remark in zip(times, notes, strict=True)
        ]
        data(to_json({"description": schedule.describe(), "tz": tz, "times": listed}))
        return
    data(schedule.describe())
    if times:
        table(
            ("Time", "Daylight saving"),
            (
                (f"{time:%a} {clock_time(time)}", (remark or "", "yellow"))
                for time, remark in zip(times, notes, strict=True)
            ),
        )
    if len(times) < count:
        note("The schedule has no later times.")


def _calendar(
    name: str | None, store: str | None, namespace: str, settings: dict[str, Any]
) -> Calendar | None:
    has_settings = settings["weekend"] is not None or any(settings.values())
    if name is None:
        return Calendar(settings["holidays"] or "preview", **settings) if has_settings else None
    if has_settings or not store:
        raise OptionError("--calendar goes with --store, and with no days of its own")
    with open_client(store, namespace) as client:
        if not (found := client.calendar(name)):
            raise unknown_calendar(name)
    return found


def _clock_notes(packed: bytes, start: datetime, times: list[datetime]) -> list[str | None]:
    rules = rules_of(packed, to_us(start) // 1000)
    zone = zone_of(rules.zone)
    # The same expression in UTC gives the times of day that were asked for.
    steady = (cron.masks.timetable("UTC") for cron in rules.crons if cron.fixed_time)
    fixed = next((Occurrences(timetable, load_zone("UTC")) for timetable in steady), None)
    notes = []
    for earlier, time in zip([start, *times], times, strict=False):
        try:
            notes.append(_clock_note(earlier, time, zone, fixed))
        except OverflowError:  # within a day of the ends of the calendar
            notes.append(None)
    return notes


def _clock_note(
    earlier: datetime, time: datetime, zone: tzinfo, fixed: Occurrences | None
) -> str | None:
    local = time.astimezone(zone)
    if fixed:
        asked = fixed.next((time - _SECOND).astimezone(zone).replace(tzinfo=UTC))
        if asked and asked < local.replace(tzinfo=UTC):
            return f"moved from {asked:%H:%M}, which the clocks skip"
    if local.replace(fold=0).utcoffset() != local.replace(fold=1).utcoffset():
        if fixed:
            return f"the clocks repeat {local:%H:%M}; it runs the first time only"
        return f"the clocks repeat {local:%H:%M}; this is the {('first', 'second')[local.fold]}"
    change = _offset(local) - _offset(earlier.astimezone(zone))
    if change:
        return f"the clocks have gone {'forward' if change > timedelta() else 'back'}"
    return None


def _offset(local: datetime) -> timedelta:
    return local.utcoffset() or timedelta()
