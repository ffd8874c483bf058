"""The store's SQL for PostgreSQL, whichever library carries it to the server."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any, Self

from wheelcron._model.rows import Plain
from wheelcron._store import schema
from wheelcron._store.drivers.database import EditedRow, JournalAppend
from wheelcron._store.drivers.postgres.dead_rows import LOCK_TABLES

# The queues swell and empty faster than they are analysed, so the planner's guesses are wild.
_PLANNING = "SET LOCAL jit = off"
WRITING = f"BEGIN ISOLATION LEVEL READ COMMITTED; {_PLANNING}; SET LOCAL enable_seqscan = off"
READING = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_PLANNING}; {LOCK_TABLES}"


class PostgresDialect(ABC):
    """It is its own `main` and `live`."""

    now = "(extract(epoch FROM clock_timestamp()) * 1000)::bigint"
    server = "(extract(epoch FROM pg_postmaster_start_time()) * 1000000)::bigint"
    has_own_clock = True
    for_update = "FOR UPDATE"
    unless_locked = "FOR UPDATE SKIP LOCKED"
    is_listed = "= ANY(?)"
    contains = "position(?::bytea in {}) > 0"
    caseless = "lower({})"

    @abstractmethod
    def query(self, sql: str, *parameters: object) -> list[Any]: ...
    @abstractmethod
    def execute(self, sql: str, *parameters: object) -> int: ...
    @abstractmethod
    def add_entries(self, entries: Sequence[Plain], instants: Sequence[int]) -> list[bytes]: ...
    @abstractmethod
    def writing(self) -> AbstractContextManager[None]: ...
    @abstractmethod
    def snapshot(self) -> AbstractContextManager[None]: ...

    @property
    def main(self) -> Self:
        return self

    @property
    def live(self) -> Self:
        return self

    def listed(self, values: Sequence[int] | Sequence[str]) -> object:
        """As an array's text, which is several times quicker to write than by psycopg's lists."""
        return (
            "{" + ",".join(map(_quoted if values and type(values[0]) is str else str, values)) + "}"
        )

    def look_up(self, sql: str, *parameters: object) -> list[Any]:
        return self.query(sql, *parameters)

    def count_alike(
        self, table: str, columns: Sequence[str], where: str, *parameters: object
    ) -> list[Any]:
        names = ", ".join(columns)
        sql = f"SELECT {names}, count(*) FROM @{table} WHERE {where} GROUP BY {names}"
        return self.query(sql, *parameters)

    def insert(self, table: str, rows: Sequence[Sequence[Any]]) -> None:
        if len(rows) == 1:
            self.execute(_insertion(table, single=True), *rows[0])
        elif rows:
            self._insert_many(table, rows)

    def insert_new(self, table: str, lots: Iterable[list[Plain]]) -> bool:
        match lots:
            case [[row]]:
                sql = _insertion(table, single=True) + " ON CONFLICT DO NOTHING"
                return bool(self.execute(sql, *row))
        self.execute("SAVEPOINT wheelcron_new")
        if inserted := self._insert_many_new(table, lots):
            self.execute("RELEASE wheelcron_new")
        else:
            self.execute("ROLLBACK TO wheelcron_new; RELEASE wheelcron_new")
        return inserted

    def upsert(self, table: str, rows: Sequence[Sequence[Any]]) -> None:
        if len(rows) == 1:  # arrays take longer to plan
            sql = f"{_insertion(table, single=True)} {schema.on_conflict_update(table)}"
            self.execute(sql, *rows[0])
        elif rows:
            self._insert_arrays(table, rows, schema.on_conflict_update(table))

    def empty(self, table: str) -> bool | None:
        """It does not wait for the lock, which a dump may hold for hours."""
        self.execute(
            f"DO $$ BEGIN LOCK TABLE @{table} NOWAIT; TRUNCATE @{table};"
            " EXCEPTION WHEN lock_not_available THEN NULL; END $$"
        )
        return None if self.query(f"SELECT 1 FROM @{table} LIMIT 1") else True

    def append_at_once(self, append: JournalAppend) -> bool:
        return False

    def announced_edits(self, shards: Sequence[int], sent: Iterable[int]) -> list[EditedRow]:
        return []

    def drop_dead_rows(self, now: float) -> None:  # noqa: B027
        """Only a replica's own connection does."""

    def seal(self) -> None:  # noqa: B027
        """`main` and `live` are never apart."""

    def _insert_many(self, table: str, rows: Sequence[Sequence[Any]]) -> None:
        self._insert_arrays(table, rows, "")

    def _insert_many_new(self, table: str, lots: Iterable[list[Plain]]) -> bool:
        """Inside the savepoint `wheelcron_new`. False if a key was taken."""
        rows = [row for lot in lots for row in lot]
        return self._insert_arrays(table, rows, "ON CONFLICT DO NOTHING") == len(rows)

    def _listed_bytes(self, values: Sequence[bytes]) -> object:
        return list(values)

    def _insert_arrays(self, table: str, rows: Sequence[Sequence[Any]], ending: str) -> int:
        columns = zip(zip(*rows, strict=True), schema.columns_of(table).values(), strict=True)
        arrays = (
            self._listed_bytes(each) if kind == "bytea" else self.listed(each)
            for each, kind in columns
        )
        return self.execute(f"{_insertion(table, single=False)} {ending}", *arrays)


@lru_cache(maxsize=512)
def named(sql: str, namespace: str, mark: str = "%s") -> Any:
    """With its tables in the namespace, and `mark` for each parameter."""
    return re.sub(r"@(\w+)", rf'"{namespace}".\1', sql).replace("#", "").replace("?", mark)


def _quoted(text: Any) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'


@lru_cache
def _insertion(table: str, single: bool) -> str:
    """It takes the values of one row, or else an array for each column."""
    columns = schema.columns_of(table)
    marks = ", ".join("?" if single else f"?::{kind}[]" for kind in columns.values())
    source = f"VALUES ({marks})" if single else f"SELECT * FROM unnest({marks})"
    return f"INSERT INTO @{table} ({', '.join(columns)}) {source}"
