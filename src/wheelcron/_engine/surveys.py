"""Reads that go over every entry. Each yields after a slice of the work, and last its result."""

from collections.abc import Iterator
from typing import TypeAlias

from wheelcron._engine.attribution import PeakRow, peaks_of
from wheelcron._engine.census import Census
from wheelcron._engine.finder import Finder
from wheelcron._engine.load_profile import PROFILED_MS, LoadProfile
from wheelcron._engine.table import Table
from wheelcron._model.rows import EntryRow
from wheelcron._schedule.packing import unpack
from wheelcron._schedule.timetable import Timetable

# where the steps start, the earliest time that counts, the end, the length of a step
Window: TypeAlias = tuple[int, int, int, int]
# each step's count, and the peaks
ForecastRow: TypeAlias = tuple[list[int], list[PeakRow]]
# a page of entries; and the id that the next page comes after, if there may be one
Found: TypeAlias = tuple[list[EntryRow], bytes | None]

# Each slice takes a few tenths of a millisecond.
_SCAN_SLICE, _CENSUS_BUDGET = 2000, 50_000


def search(
    table: Table, text: bytes, tenant: bytes | None, after: bytes, limit: int
) -> Iterator[list[Found]]:
    finder = Finder(text, tenant, after, limit + 1)
    for first in range(1, table.entries.end, _SCAN_SLICE):
        finder.scan(table, first, first + _SCAN_SLICE)
        yield []
    ids = finder.ids[:limit]
    rows = [row for id in dict.fromkeys(ids) if (row := table.get(id))]
    yield [(rows, ids[-1] if len(finder.ids) > limit else None)]


def forecast(table: Table, window: Window, custom: dict[int, bytes]) -> Iterator[list[ForecastRow]]:
    """`custom` has the times of custom schedules, by their tokens."""

    def times_of(token: int) -> Timetable | None:
        return unpack(custom[token]) if token in custom else None

    census = Census(*window, table.count)
    place = 1
    while place := census.scan(table, place, _CENSUS_BUDGET, times_of):
        yield []
    yield from conclude(census)


def profile_window(now: int) -> Window:
    start = now - now % 1000
    return start, now, start + PROFILED_MS, 1000


def load_profile(table: Table, now: int) -> Iterator[list[bytes]]:
    """A custom schedule counts with the times that the engine has of it."""
    census, place = Census(*profile_window(now), table.count), 1
    while place := census.scan(table, place, _CENSUS_BUDGET, lambda _: None):
        yield []
    yield from conclude_profile(census, now)


def conclude_profile(census: Census, now: int) -> Iterator[list[bytes]]:
    """For a census of `profile_window` that has all its entries."""
    start, *_ = profile_window(now)
    census.profile = profile = LoadProfile(start)
    while census.count(_CENSUS_BUDGET):
        yield []
    while (folded := profile.fold(census.counts, _CENSUS_BUDGET)) is None:
        yield []
    yield [folded]


def conclude(census: Census) -> Iterator[list[ForecastRow]]:
    """Counts the occurrences of a census that has all its entries."""
    while census.count(_CENSUS_BUDGET):
        yield []
    counts = census.counts.tolist()
    peaks = yield from peaks_of(census, counts, _CENSUS_BUDGET)
    yield [(counts, peaks)]
