"""Which versions of its calendar an entry follows. Engines and readers of a store agree on it."""

import logging
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from wheelcron._model.options import Options
from wheelcron._model.rows import NEVER, NO_TIME, Plain
from wheelcron._schedule.calendars.days import last_year_of
from wheelcron._schedule.calendars.definitions import Versions
from wheelcron._schedule.calendars.rules import binding_of, timetable_with
from wheelcron._schedule.packing import unpack
from wheelcron._schedule.timetable import Timetable

_WAYS = {"skip": 0, "forward": 1, "backward": -1}
_LONGEST_CACHED = 1000
_cached = lru_cache(maxsize=4096)(timetable_with)


class Binding(NamedTuple):
    """All that a schedule needs to follow a calendar."""

    versions: Versions
    step: int  # to which open day an occurrence moves; negative goes back, and 0 drops it
    lead: int | None  # an interval's times are moved only from so many ms after its anchor


def bound(packed: bytes, binding: Plain | None) -> Timetable:
    if binding is None:
        return unpack(packed)
    return (_cached if len(packed) <= _LONGEST_CACHED else timetable_with)(packed, binding)


def binding_at(versions: Versions, options: Options, time: int) -> Plain:
    """For an entry to which no change up to `time` is news."""
    first = len(versions) - 1
    while first and _since(versions, first) > time:
        first -= 1
    (_, days), *later = versions[first:]
    return ((0, days), *later), step_of(options), int(options.start is None)


def binding_for_backfill(versions: Versions, options: Options) -> Plain:
    """The calendar as it is now, since a backfill is how a mistake in it is made good."""
    return tuple(Binding._make(binding_at(versions, options, NEVER))._replace(lead=None))


def step_of(options: Options) -> int:
    return _WAYS[options.roll] * options.working_day


def entry_binding(
    versions: Versions,
    options: Options,
    since: int,
    prev: int,
    anchor: int,
    timetable_of: Callable[[Plain], Timetable],
) -> Plain:
    """For an entry whose timing was set at `since`, and whose last occurrence was `prev`."""
    binding = binding_at(versions, options, since if prev == NO_TIME else min(since, prev))
    (*earlier, (changed, days)), step, lead = binding
    is_late = earlier and max(changed, since) < prev
    if is_late and timetable_of(binding).next_ms(prev - 1, anchor) != prev:
        # It fired by the old days before word of the change came, so for it the change was later.
        return (*earlier, (prev, days)), step, lead
    return binding


def settled_until(versions: Versions) -> int:
    """Up to this time an entry's `next` stands, since versions that it went by may be forgotten.

    The oldest that is kept would not do, because a forgotten one may have rolled a later
    occurrence back.
    """
    return _since(versions, len(versions) // 2) if _since(versions, 0) else NO_TIME


def next_unaccounted(
    timetable: Timetable,
    versions: Versions,
    options: Options,
    since: int,
    prev: int,
    anchor: int,
    due: int,
) -> int:
    """An entry's `next`, given a `due` that may have been worked out from other days."""
    if due == timetable.instant != NEVER or prev < due <= since:
        return due  # a one-shot, or what a restore brings, may be older than the entry
    after = max(since, prev, min(due - 1, settled_until(versions)))
    return timetable.next_due(after, anchor, options.start, options.end)


def warn_of_no_open_day(id: str, options: Options) -> None:
    logging.getLogger("wheelcron").warning(
        "entry %r has no occurrence on an open day of the calendar %r, so it will not run "
        "unless that changes",
        *(id, options.calendar),
    )


def warn_past_holidays(name: str, timetable: Timetable, year: int) -> None:
    """For a preview that reaches this year."""
    if binding := binding_of(timetable):
        *_, (_, days) = Binding._make(binding).versions
        if year > last_year_of(days):
            logging.getLogger("wheelcron").warning("%s", running_out(name, last_year_of(days)))


def running_out(name: str, last_year: int) -> str:
    return (
        f"the public holidays of the calendar {name!r} are known only to the end of {last_year}, "
        "and later ones may count as open days; upgrade the holidays package and set it again"
    )


def _since(versions: Versions, place: int) -> int:
    since, _ = versions[place]
    return since
