from array import array
from collections.abc import Iterable
from typing import Any, Self, final

from wheelcron._model.rows import Plain

@final
class Workload:
    start: int
    end: int
    jobs: list[Plain]
    plans: dict[bytes, Plain]
    throttles: dict[bytes, Plain]
    unknown_jobs: set[str]
    profile: bytes | None
    has_spread: bool
    size: int
    cohort_count: int
    def __new__(cls, start: int, end: int) -> Self: ...
    def add_lot(
        self, entries: bytes, keys: list[Any], jobs: list[Plain], options: list[Plain]
    ) -> None: ...
    def add_timings(self, rows: Iterable[Any]) -> None: ...
    def settle(self, budget: int) -> bool: ...
    def tenant_counters(self) -> array[int]: ...
    def has_tenants(self) -> bool: ...
