"""Learns how occurrences have ended, from memory or from a store."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from wheelcron._api.backend import Backend
from wheelcron._model import operations
from wheelcron._model.history_query import HistoryQuery
from wheelcron._model.keys import Key
from wheelcron._model.rows import NEVER, EntryRow, Plain, RunRow
from wheelcron._schedule.calendars.bindings import bound

_SKEW_MS = 60_000  # between the clock that named an occurrence and the one that ended it
_PAGE = 1000

# Takes the keys that have been added and dropped, and gives RunRows as `operations.ended_runs`.
Look = Callable[[list[Plain], list[Plain]], list[Plain]]


def look_in_memory(backend: Backend) -> Look:
    return lambda added, dropped: backend.execute(operations.ended_runs, added, dropped)


def endings_among(backend: Backend, keys: Iterable[Key], rows: list[Plain]) -> dict[Key, RunRow]:
    """The last record of each of these occurrences that the rows show to have ended."""
    by_id: dict[bytes, list[RunRow]] = {}
    for run in sorted(map(RunRow._make, rows), key=lambda run: -run.finished):
        if run.will_retry != 1:  # it may be PAUSED_ENTRY
            by_id.setdefault(run.id.encode(), []).append(run)
    found = {}
    for key in keys if by_id else ():
        if ending := _ending_of(backend, key, by_id.get(key.id, [])):
            found[key] = ending
    return found


def search_history(backend: Backend, key: Key, now: int) -> list[Plain]:
    """The record that ended an occurrence, if any did. The search spreads from its due time."""
    since, reach = (key.at - _SKEW_MS) * 1000, _SKEW_MS
    while since != NEVER:
        until = (key.at + reach) * 1000 if key.at + reach < now else NEVER
        query = HistoryQuery(_PAGE, key.id, since=since, until=until)
        while True:
            rows, onward = backend.execute(operations.history, tuple(query))
            if found := endings_among(backend, [key], rows):
                return [*found.values()]
            if onward is None:
                break
            query = query._replace(before=onward)
        since, reach = until, 8 * reach
    return []


def _ending_of(backend: Backend, key: Key, runs: list[RunRow]) -> RunRow | None:
    for run in runs:
        if (run.at, run.nonce) == (key.at, key.nonce):
            return run._replace(occurrences=1)
    stretches = (run for run in runs if run.occurrences > 1 and run.at < key.at and not key.nonce)
    # Stretches do not overlap, so only the last one to begin can hold it.
    stretch = max(stretches, key=lambda run: run.at, default=None)
    if stretch and _holds(backend, stretch, key):
        return stretch._replace(at=key.at, occurrences=1)
    return None


def _holds(backend: Backend, stretch: RunRow, key: Key) -> bool:
    """A stretch has only its first time and a count, so the entry's schedule must say."""
    if key.at > stretch.finished // 1000:
        return False
    if not (row := backend.execute(operations.entry, key.id)):
        return True  # the entry ended with this stretch, or was removed
    with suppress(ValueError):  # a custom schedule's past is not known here
        entry = EntryRow._make(row)
        timetable, anchor = bound(entry.schedule, entry.binding), entry.anchor
        if timetable.next_ms(key.at - 1, anchor) == key.at:
            count, _ = timetable.count(stretch.at, key.at, anchor)
            return count < stretch.occurrences
    return False
