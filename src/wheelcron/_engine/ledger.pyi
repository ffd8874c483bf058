from collections.abc import Iterator
from typing import final

from wheelcron._model.rows import RunRow

OK: int
ERROR: int
TIMEOUT: int
CRASHED: int
SKIPPED: int
MISSED: int
CANCELLED: int
OUTCOMES: int
NOT_LOADED: int
ABANDONED: int
SNOOZED: int

@final
class Histogram:
    count: int
    total: int
    def filled(self) -> list[tuple[int, int]]: ...

@final
class Ledger:
    lateness: Histogram
    duration: Histogram
    elsewhere: int
    def counts(self) -> list[int]: ...
    def flush(self) -> bytes: ...

def bucket_top(value: int) -> int: ...
def select(
    chunk: bytes,
    outcomes: int,
    id: bytes | None = None,
    tenant: bytes | None = None,
    since: int = ...,
    until: int = ...,
) -> tuple[bytes, int]: ...
def offsets(
    chunk: bytes,
    outcomes: int,
    id: bytes | None = None,
    tenant: bytes | None = None,
    since: int = ...,
    until: int = ...,
) -> list[int]: ...
def pieces(chunk: bytes) -> Iterator[bytes]: ...
def rows(chunk: bytes) -> list[RunRow]: ...
