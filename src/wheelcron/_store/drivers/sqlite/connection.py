"""A connection to one SQLite file."""

import json
import os
import re
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import lru_cache
from itertools import count
from time import monotonic, sleep
from typing import Any

from wheelcron._model.errors import StoreError
from wheelcron._model.rows import Plain
from wheelcron._store import schema
from wheelcron._store.bulk import parameters_of
from wheelcron._store.drivers.database import EditedRow, JournalAppend
from wheelcron._store.drivers.sqlite import checkpoints, new_entries

APPLICATION_ID = 0x7743726E  # "wCrn"
_ROWS_AT_ONCE = 80  # SQLite before 3.32 allows 999 parameters
_EMPTIED_AT_ONCE = 20_000
_FETCH_ROWS, _MOST_GROUPS = 2000, 200_000
_TYPES = {
    "name": "TEXT",
    "bytes": "BLOB",
    "serial": "INTEGER PRIMARY KEY AUTOINCREMENT",
    "keyed": "WITHOUT ROWID",
    "queue": "",
}


class SqliteConnection:
    now = "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)"
    server = "0"
    has_own_clock = False
    for_update = unless_locked = ""
    is_listed = "IN (SELECT value FROM json_each(?))"
    contains = "instr({}, ?) > 0"
    caseless = "{}"

    def __init__(self, path: str, namespace: str, timeout: float) -> None:
        self.path = path
        self._namespace = namespace
        self._timeout = timeout
        try:
            self._raw = sqlite3.connect(
                path, timeout=timeout, isolation_level=None, check_same_thread=False
            )
        except sqlite3.Error as error:
            raise self._failure(error) from error
        self._raw.text_factory = bytes

    def listed(self, values: Sequence[int] | Sequence[str]) -> object:
        return json.dumps(values, ensure_ascii=False)

    def query(self, sql: str, *parameters: object) -> list[Any]:
        try:
            return self._raw.execute(_named(sql, self._namespace), parameters).fetchall()
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def look_up(self, sql: str, *parameters: object) -> list[Any]:
        return self.query(sql, *parameters)

    def execute(self, sql: str, *parameters: object) -> int:
        try:
            return self._raw.execute(_named(sql, self._namespace), parameters).rowcount
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def count_alike(
        self, table: str, columns: Sequence[str], where: str, *parameters: object
    ) -> Iterator[Any]:
        """SQLite groups by sorting. It is far quicker to fetch many rows as one value, and hash."""
        comma, newline = os.urandom(8), os.urandom(8)  # separators that no value holds
        line = f" || x'{comma.hex()}' || ".join(f"({column})" for column in columns)
        sql = (
            f"SELECT max(n), CAST(group_concat(line, x'{newline.hex()}') AS BLOB) FROM"
            f" (SELECT rowid AS n, {line} AS line FROM @{table}"
            f" WHERE rowid > ? AND {where} ORDER BY rowid LIMIT {_FETCH_ROWS})"
        )
        groups: Counter[bytes] = Counter()
        last: int | None = 0
        while last is not None:
            [(last, lines)] = self.query(sql, last, *parameters)
            groups.update(lines.split(newline) if lines else ())
            if last is None or len(groups) > _MOST_GROUPS:
                yield from ((*group.split(comma), size) for group, size in groups.items())
                groups.clear()

    def insert(self, table: str, rows: Sequence[Sequence[Any]], ending: str = "") -> None:
        whole = len(rows) - len(rows) % _ROWS_AT_ONCE
        try:
            if whole:
                shared, parameters = parameters_of(list(rows), _ROWS_AT_ONCE)
                sql = _insertion(table, shared) + ending
                self._raw.executemany(_named(sql, self._namespace), parameters)
            if rest := rows[whole:]:
                self._raw.executemany(_named(_insertion(table) + ending, self._namespace), rest)
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def insert_new(self, table: str, lots: Iterable[list[Plain]]) -> bool:
        """There is one writer, so no key has been taken meanwhile."""
        self.insert(table, [row for lot in lots for row in lot])
        return True

    def upsert(self, table: str, rows: Sequence[Sequence[Any]]) -> None:
        self.insert(table, rows, schema.on_conflict_update(table))

    def empty(self, table: str) -> bool | None:
        """A slice at a time, since edits wait meanwhile. SQLite uses the pages again."""
        first = f"SELECT rowid FROM @{table} LIMIT {_EMPTIED_AT_ONCE}"
        return self.execute(f"DELETE FROM @{table} WHERE rowid IN ({first})") < _EMPTIED_AT_ONCE

    def add_entries(self, entries: Sequence[Plain], instants: Sequence[int]) -> list[bytes]:
        return new_entries.add_entries(self, entries, instants)

    def append_at_once(self, append: JournalAppend) -> bool:
        return False  # there are no round trips to save

    def announced_edits(self, shards: Sequence[int], sent: Iterable[int]) -> list[EditedRow]:
        return []

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._transaction("BEGIN IMMEDIATE"):
            yield
        checkpoints.after_commit(self._raw, self.path)

    def write_through(self) -> None:
        checkpoints.write_through(self._raw, self.path)

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        try:
            self.execute(begin)
            yield
            self.execute("COMMIT")
        finally:
            with suppress(sqlite3.Error):
                self._raw.rollback()

    def snapshot(self) -> AbstractContextManager[None]:
        return self._transaction("BEGIN")

    def close(self) -> None:
        self._raw.close()

    def read_format(self) -> tuple[int, bytes]:
        """The namespace's version and its store's identity. It refuses what is not a store."""
        with self.snapshot():
            tables = {name for (name,) in self.query("SELECT name FROM sqlite_master")}
            [(application,)] = self.query("PRAGMA application_id")
            if application != APPLICATION_ID and (tables or application):
                raise StoreError(
                    f"{self.path} is another application's database; give the store its own file"
                )
            return self.format()

    def format(self) -> tuple[int, bytes]:
        if not self.query(
            "SELECT 1 FROM sqlite_master WHERE name = ?", f"{self._namespace}_format"
        ):
            return 0, b""
        version = schema.checked_version(self, self.path)
        [(identity,)] = self.query("SELECT store FROM @format")
        return version, identity

    def tune(self) -> None:
        self.query("PRAGMA fullfsync = ON")  # on macOS, plain fsync stops at the drive's cache
        self.query("PRAGMA page_size = 8192")
        deadline = monotonic() + self._timeout
        while True:
            try:
                self.query("PRAGMA journal_mode = WAL")
                break
            except StoreError as error:  # SQLite does not wait for this lock by itself
                if "is locked" not in str(error) or monotonic() > deadline:
                    raise
                sleep(0.01)
        self.query("PRAGMA synchronous = FULL")
        self.query("PRAGMA mmap_size = 2147418112")  # a shard's rows are spread over the file
        self.query("PRAGMA cache_size = -32768")
        for pragma in checkpoints.pragmas():
            self.query(pragma)

    def migrate(self, version: int, part: str, identity: str) -> None:
        schema.migrate(self, version, (part, f"sqlite_{part}"), _TYPES)
        self.execute("UPDATE @format SET store = ?", identity)
        self.query(f"PRAGMA application_id = {APPLICATION_ID}")

    def last_seq(self, table: str) -> int:
        """The highest number that a row of this table has ever had."""
        sql = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = ?"
        [(last,)] = self.query(sql, f"{self._namespace}_{table}")
        return int(last)

    def set_last_seq(self, table: str, last: int) -> None:
        name = f"{self._namespace}_{table}"
        self.execute("DELETE FROM sqlite_sequence WHERE name = ?", name)
        self.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", name, last)

    def _failure(self, error: sqlite3.Error) -> StoreError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_CANTOPEN:
            return StoreError(f"the store {self.path} {_why_unopened(self.path)}")
        fault = {
            sqlite3.SQLITE_BUSY: f"is locked: another writer held it for {self._timeout:g} s",
            sqlite3.SQLITE_FULL: "cannot grow: its disk is full",
            sqlite3.SQLITE_NOTADB: "is not a SQLite database, or is damaged",
            sqlite3.SQLITE_CORRUPT: "is damaged; restore it from a backup",
            sqlite3.SQLITE_READONLY: "is read-only; it and its folder must be writable",
            sqlite3.SQLITE_IOERR: f"cannot be read or written ({error}); is its disk full?",
        }.get(code, f"failed: {error}")
        return StoreError(f"the store {self.path} {fault}")


def _why_unopened(path: str) -> str:
    """SQLite has one code for every cause. No check here needs a descriptor."""
    if not os.access(os.path.dirname(path), os.W_OK) or not os.path.isdir(os.path.dirname(path)):
        return "cannot be opened; its folder must exist and be writable"
    for file in filter(os.path.exists, (path, f"{path}-wal", f"{path}-shm")):
        if not (os.path.isfile(file) and os.access(file, os.R_OK | os.W_OK)):
            return f"cannot be opened; {file} must be a file that can be read and written"
    return "cannot be opened, most likely because too many files are open; see ulimit -n"


@lru_cache(maxsize=512)
def _named(sql: str, namespace: str) -> str:
    return re.sub(r"[@#](\w+)", rf'"{namespace}_\1"', sql)


@lru_cache
def _insertion(table: str, shared: bytes | None = None) -> str:
    """Of one row; or of many, whose `shared` columns are bound once, as `parameters_of` has it."""
    names = schema.columns_of(table)
    if shared is None:
        source = f"VALUES ({', '.join('?' * len(names))})"
    else:
        numbers = count(1)
        columns = ", ".join("?" if flag else f"column{next(numbers)}" for flag in shared)
        rows = ", ".join([f"({', '.join('?' * shared.count(0))})"] * _ROWS_AT_ONCE)
        source = f"SELECT {columns} FROM (VALUES {rows}) WHERE 1"  # an upsert needs the WHERE
    # OR FAIL spares SQLite a journal for each statement; a failure ends the transaction anyway.
    return f"INSERT OR FAIL INTO @{table} ({', '.join(names)}) {source} "
