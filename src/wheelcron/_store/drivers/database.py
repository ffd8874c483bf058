"""What the store needs of a database.

In SQL, `@name` is a table in the store's namespace, and `?` is a parameter. Text is written as
str, and read as bytes.
"""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from wheelcron._model.errors import StoreError
from wheelcron._model.rows import Plain


class RetryableError(StoreError):
    """The transaction had no effect, and may succeed on a fresh connection."""


class InDoubtError(RetryableError):
    """A write was sent, and no answer came. Only what is safe to repeat may raise this."""


class ServerFullError(StoreError):
    """The server, or its pooler, has no room for another connection now."""


class JournalAppend(NamedTuple):
    """A replica's usual commit: see replica/leases.py."""

    lease: int
    beat: int
    last_beat: int  # that is known to be committed
    batch: int
    changes: list[tuple[int, int]]  # the shard and seq of each that must still be there
    rows: list[Plain]


class EditedRow(NamedTuple):
    """A change, with one of the entries that it is about."""

    revision: int  # of the store's plans
    shard: int
    seq: int
    items: bytes
    id: bytes
    row: Plain | None  # a StoredRow
    departed: tuple[int, bytes] | None  # `prev` and `runs`, if its progress has ended


class Connection(Protocol):
    """Every failure is a StoreError."""

    now: str  # SQL for the database's time, in ms
    server: str  # SQL for a number that changes when the server restarts, or is another
    has_own_clock: bool  # so that time may differ from this machine's
    for_update: str  # what locks the rows of a SELECT
    unless_locked: str  # the same, but it leaves out the rows that another has locked
    is_listed: str  # goes after a column, and takes a parameter made by `listed`
    contains: str  # a format for a column of bytes, which takes the bytes to look for
    caseless: str  # a format for a column, with which LIKE ignores ASCII case

    def listed(self, values: Sequence[int] | Sequence[str]) -> object: ...
    def query(self, sql: str, *parameters: object) -> list[Any]: ...
    def look_up(self, sql: str, *parameters: object) -> list[Any]:
        """As `query`, for rows found by key. It may be planned once, so its text is fixed."""

    def execute(self, sql: str, *parameters: object) -> int:
        """Returns how many rows it changed."""

    def count_alike(
        self, table: str, columns: Sequence[str], where: str, *parameters: object
    ) -> Iterable[Any]:
        """As GROUP BY with a count, but a group may come in parts, and a number as digits."""

    def insert(self, table: str, rows: Sequence[Sequence[Any]]) -> None:
        """Each row has every column but the generated ones."""

    def insert_new(self, table: str, lots: Iterable[list[Plain]]) -> bool:
        """False, with nothing inserted, if another transaction has just taken one of the keys.

        Lots may be drawn while a statement is under way, so making one must not use the connection.
        """

    def upsert(self, table: str, rows: Sequence[Sequence[Any]]) -> None: ...
    def empty(self, table: str) -> bool | None:
        """Inside a transaction. False if it has more to do; None if another is using the table."""

    def add_entries(self, entries: Sequence[Plain], instants: Sequence[int]) -> list[bytes]:
        """In a transaction of its own, inserts rows of `entries` with their changes.

        It leaves out one whose id is taken, whose tenant may have a quota, or whose only instant
        is from before the store's retention; and it may leave out any. Gives the ids that it added.
        """

    def append_at_once(self, append: JournalAppend) -> bool:
        """False, with nothing written, if that cannot be done in one round trip."""

    def announced_edits(self, shards: Sequence[int], sent: Iterable[int]) -> list[EditedRow]:
        """Every change to these shards but those `sent`, in order and as of one moment.

        It gives none unless `await_change` has just heard of one, and they are few and short.
        """

    def writing(self) -> AbstractContextManager[object]: ...
    def snapshot(self) -> AbstractContextManager[object]: ...


class Database(Protocol):
    """For one thread at a time. `live` holds the leases and the journal; `main` has the rest."""

    @property
    def main(self) -> Connection: ...
    @property
    def live(self) -> Connection: ...
    def announce(self) -> None:
        """Inside a transaction of `main`: its commit is to end others' `await_change`."""

    def await_change(self) -> None:
        """Waits a short while, or less if there is a change."""

    def seal(self) -> None:
        """Notes that `main` is whole without `live`, if the journal is empty."""

    def drop_dead_rows(self, now: float) -> None:
        """Does so if the database cannot. Call it every few seconds, with a steady time."""

    def close(self) -> None: ...


def no_store(where: str) -> StoreError:
    return StoreError(f"there is no store {where}; run, add and restore create one")


def in_chunks(items: list[Any], size: int) -> Iterable[list[Any]]:
    return (items[first : first + size] for first in range(0, len(items), size))
