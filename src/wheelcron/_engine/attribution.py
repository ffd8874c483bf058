"""Chooses a forecast's peaks, and says which schedules make each. It yields between slices.

A spike that comes back every hour or day is one peak, so the rest can be others.
"""

import math
from collections.abc import Generator, Hashable
from heapq import nlargest
from typing import Any, TypeAlias

from wheelcron._engine.census import Census
from wheelcron._schedule.packing import spelling_of

# a packed schedule (empty: single instants), how many zones have it, jitter, entries,
# occurrences, spread
ShareRow: TypeAlias = tuple[bytes, int, int, int, int, int]
PeakRow: TypeAlias = tuple[int, list[ShareRow]]  # the step, and the schedules that make it

_PEAKS = _SHARES = 5
_HEIGHTS = 8  # different ones, of which the busiest step of each is looked into
_SAME_HEIGHT = math.log(1.1)
_NEIGHBOURS = 120  # steps on each side of a peak, whose median is its background
_DISCOUNT = 0.9  # of the background. Not all, or one stray entry would be blamed before it.
_DAY = 86_400_000
_RANK_SLICE = 1000


class _Share:
    """Schedules that are spelt alike, in whatever zone."""

    __slots__ = ("count", "entries", "jitter", "packed", "spread", "zones")

    def __init__(self, packed: bytes, jitter: int, spread: int) -> None:
        self.packed, self.jitter, self.spread = packed, jitter, spread
        self.entries = self.count = 0
        self.zones: set[str] = set()

    def row(self) -> ShareRow:
        return self.packed, len(self.zones), self.jitter, self.entries, self.count, self.spread


_Key: TypeAlias = tuple[str, tuple[int, int]]  # the spelling; the jitter and the spread
_Shares: TypeAlias = dict[_Key, _Share]


def peaks_of(
    census: Census, counts: list[int], budget: int
) -> Generator[list[Any], None, list[PeakRow]]:
    """For a census that has been counted, which it uses up. The busiest comes first."""
    candidates: list[int] = []
    for first in range(0, len(counts), _RANK_SLICE):
        fresh = range(len(counts))[first : first + _RANK_SLICE]
        candidates = _candidates([*candidates, *fresh], counts, census.step)
        yield []
    backgrounds = _backgrounds(candidates, counts)
    places = sorted({*candidates, *backgrounds.values()})
    shares: dict[int, _Shares] = {place: {} for place in places}
    while (found := census.attribute(places, budget)) is not None:
        for place, packed, delay, is_spread, entries, count in found:
            share = _share_of(shares[place], packed, delay, is_spread)
            share.entries += entries
            share.count += count
        yield []
    peaks: dict[Hashable, PeakRow] = {}
    for place in candidates:
        usual = shares[backgrounds[place]] if place in backgrounds else {}
        ranked = _ranked(shares[place], usual)
        leader = shares[place][ranked[0]]
        cause = (ranked[0], frozenset(leader.zones)) if leader.packed else place
        peaks.setdefault(cause, (place, [shares[place][key].row() for key in ranked]))
        yield []
    return [*peaks.values()][:_PEAKS]


def _candidates(places: list[int], counts: list[int], step: int) -> list[int]:
    """The busiest at different times of day, and of different heights; of equals, the earliest."""
    by_time: dict[int, int] = {}
    by_height: dict[int, int] = {}
    for place in sorted(filter(counts.__getitem__, places), key=counts.__getitem__, reverse=True):
        if len(by_time) < _PEAKS:
            by_time.setdefault(place * step % _DAY if step < _DAY else place, place)
        if len(by_height) < _HEIGHTS:
            by_height.setdefault(int(math.log(counts[place]) / _SAME_HEIGHT), place)
    chosen = {*by_time.values(), *by_height.values()}
    return sorted(chosen, key=lambda place: (-counts[place], place))


def _backgrounds(candidates: list[int], counts: list[int]) -> dict[int, int]:
    """An ordinary step for each that has a background. Each costs a pass, so they are shared."""
    by_height: dict[int, int] = {}
    found = {}
    for place in candidates:
        near = range(len(counts))[max(place - _NEIGHBOURS, 0) : place + _NEIGHBOURS + 1]
        median = sorted(near, key=counts.__getitem__)[(len(near) - 1) // 2]
        if counts[median]:
            height = int(math.log(counts[median]) / _SAME_HEIGHT)
            found[place] = by_height.setdefault(height, median)
    return found


def _share_of(shares: _Shares, packed: bytes, delay: int, is_spread: bool) -> _Share:
    zone, source = spelling_of(packed) if packed else ("", "")
    delays = (0, delay) if is_spread else (delay, 0)
    share = shares.setdefault((" ".join(source.upper().split()), delays), _Share(packed, *delays))
    share.zones.add(zone)
    return share


def _ranked(shares: _Shares, usual: _Shares) -> list[_Key]:
    """The keys of those that add most to what they have in an ordinary step."""

    def excess(key: _Key) -> float:
        count = shares[key].count
        return count - _DISCOUNT * min(usual[key].count, count) if key in usual else count

    return nlargest(_SHARES, sorted(shares), key=excess)  # ties must not go by the reading order
