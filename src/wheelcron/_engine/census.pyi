from array import array
from collections.abc import Callable
from typing import Self, final

from wheelcron._engine.load_profile import LoadProfile
from wheelcron._engine.table import Table
from wheelcron._schedule.timetable import Timetable

@final
class Census:
    profile: LoadProfile | None
    counts: array[int]
    step: int
    def __new__(cls, start: int, floor: int, end: int, step: int, expected: int) -> Self: ...
    def scan(
        self, table: Table, first: int, budget: int, custom: Callable[[int], Timetable | None]
    ) -> int: ...
    def add(
        self,
        timetable: Timetable,
        first: int,
        anchor: int,
        until: int,
        jitter: int,
        weight: int,
        last: int = ...,
        is_spread: bool = False,
    ) -> int: ...
    def add_some(
        self,
        timetable: Timetable,
        first: int,
        anchor: int,
        until: int,
        jitter: int,
        weight: int,
        skips: tuple[int, ...],
        most: int,
        misfire: int,
        is_spread: bool = False,
    ) -> int: ...
    def count(self, budget: int) -> bool: ...
    def attribute(
        self, places: list[int], budget: int
    ) -> list[tuple[int, bytes, int, bool, int, int]] | None: ...
