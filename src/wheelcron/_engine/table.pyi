from collections.abc import Iterable, Sequence
from typing import Any, final

from wheelcron._engine.course import Course
from wheelcron._engine.slab import Names, Shared, Slab
from wheelcron._model.rows import EntryRow

@final
class Table:
    entries: Names
    tenants: Names
    runs: Slab
    lines: Slab
    levels: Slab
    timetables: Shared
    jobs: Shared
    policies: Shared
    count: int
    orders: list[Any]
    def has(self, id: bytes) -> bool: ...
    def get(self, id: bytes) -> EntryRow | None: ...
    def course(self, id: bytes) -> Course | None: ...
    def places(self, tenant: bytes | None = None) -> Sequence[int]: ...
    def scan(
        self,
        places: Iterable[int],
        tenant: bytes | None = None,
        group: str | None = None,
        before: tuple[int, bytes] | None = None,
    ) -> list[tuple[int, bytes]]: ...
