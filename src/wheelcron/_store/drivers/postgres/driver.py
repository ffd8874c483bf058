"""The PostgreSQL driver. Behind a pooler, it does without its LISTEN and prepared statements."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import tee
from time import sleep
from typing import Any, Self

import psycopg
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row
from psycopg.types.string import ByteaBinaryLoader

from wheelcron._model.errors import StoreError
from wheelcron._model.rows import Plain
from wheelcron._store import schema
from wheelcron._store.bulk import copy_data
from wheelcron._store.drivers.database import EditedRow, JournalAppend, RetryableError, no_store
from wheelcron._store.drivers.postgres import migration, statements
from wheelcron._store.drivers.postgres.dead_rows import Rewriter
from wheelcron._store.drivers.postgres.dialect import READING, WRITING, PostgresDialect, named
from wheelcron._store.drivers.postgres.lone_statements import LoneStatements
from wheelcron._store.drivers.postgres.server import connect, first_line, is_direct

_POLL_SECONDS = 0.1
_ROWS_AT_ONCE = 500  # other threads wait while rows are made
# A replica that freezes or is cut off inside a transaction must not hold its locks past its lease.
_REPLICA_LIMITS = (
    "; SET LOCAL lock_timeout = '2s'; SET LOCAL idle_in_transaction_session_timeout = '4s'"
    "; SET LOCAL application_name = '{label}'"
)
# A plan that is made while a table is small must still do when it has grown.
_PLAN_ONCE = (
    "SELECT set_config('jit', 'off', true), set_config('enable_seqscan', 'off', true),"
    " set_config('plan_cache_mode', 'force_generic_plan', true)"
)
# For a replica's lone statements. One that gives up on a lock is made again in a transaction.
_LONE_SETTINGS = _PLAN_ONCE + (
    ", set_config('lock_timeout', '50ms', true), set_config('application_name', '{label}', true)"
)
# A snapshot holds up vacuum. A parallel worker takes longer to start than a portion takes to load.
_SNAPSHOT_LIMIT = (
    "; SET LOCAL idle_in_transaction_session_timeout = '5min'"
    "; SET LOCAL max_parallel_workers_per_gather = 0"
)
# No timeout ends a session whose client stopped in the middle of a statement, as in a COPY.
_END_STALLED = (
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = ?"
    " AND datname = current_database() AND usename = current_user AND wait_event_type = 'Client'"
    " AND state_change < now() - interval '2s'"
)
# A server that has turned read-only was demoted, and a fresh connection finds the new primary.
_PASSING = (psycopg.errors.DeadlockDetected, psycopg.errors.ReadOnlySqlTransaction)
_COPY_HEADER, _COPY_TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
_INTEGER_WIDTHS = {"int2": 2, "int4": 4, "int8": 8}


class PostgresDatabase(PostgresDialect):
    def __init__(self, raw: "psycopg.Connection[Any]", namespace: str, replica: bool) -> None:
        self._raw = raw
        self._namespace = namespace
        self._label = f"wheelcron {namespace}"  # its replicas' transactions, and its channel
        self._replica = replica
        self._listening: bool | None = None
        self._announced = self._was_woken = False
        self._rewriter = Rewriter(self, namespace)
        self._cursor = psycopg.Cursor(raw, row_factory=tuple_row)
        self._cursor.adapters.register_loader("text", ByteaBinaryLoader)
        settings = _LONE_SETTINGS.format(label=self._label) if replica else ""
        self._lone = LoneStatements(self._cursor, namespace, settings)
        self._look_ups = LoneStatements(self._cursor, namespace, _PLAN_ONCE)

    @classmethod
    def open(cls, url: str, namespace: str, replica: bool, create: bool) -> Self:
        raw = connect(url)
        database = cls(raw, namespace, replica)
        try:
            if not (create or migration.version_of(database, namespace)):
                raise no_store(f"with the namespace {namespace} in the database {raw.info.dbname}")
            database.prepare()
        except BaseException:
            raw.close()
            raise
        return database

    def prepare(self) -> None:
        migration.prepare(self, self._namespace, self._raw.info.parameter_status("server_encoding"))

    def query(self, sql: str, *parameters: object) -> list[Any]:
        sql = named(sql, self._namespace)
        with self._guard():
            cursor = self._cursor.execute(sql, parameters, prepare=False, binary=True)
            rows = cursor.fetchmany(_ROWS_AT_ONCE)
            while len(rows) < cursor.rowcount:
                rows += cursor.fetchmany(_ROWS_AT_ONCE)
            return rows

    def look_up(self, sql: str, *parameters: object) -> list[Any]:
        is_alone = self._raw.info.transaction_status == TransactionStatus.IDLE
        rows = self._look_ups.ask(sql, *parameters) if is_alone else None
        return self.query(sql, *parameters) if rows is None else rows

    def execute(self, sql: str, *parameters: object) -> int:
        sql = named(sql, self._namespace)
        with self._guard():
            return self._cursor.execute(sql, parameters or None, prepare=False).rowcount

    def add_entries(self, entries: Sequence[Plain], instants: Sequence[int]) -> list[bytes]:
        added = self._lone.ask(*statements.adding(entries, instants, self._label))
        return [id for id, *_ in added or ()]

    def append_at_once(self, append: JournalAppend) -> bool:
        return bool(self._lone.ask(*statements.appending(self, append)))

    def announced_edits(self, shards: Sequence[int], sent: Iterable[int]) -> list[EditedRow]:
        was_woken, self._was_woken = self._was_woken, False
        if not was_woken:
            return []
        return statements.edited_rows(self._lone.ask(*statements.editing(self, shards, sent)) or [])

    def writing(self) -> AbstractContextManager[None]:
        limits = _REPLICA_LIMITS.format(label=self._label) if self._replica else ""
        return self._transaction(WRITING + limits)

    def snapshot(self) -> AbstractContextManager[None]:
        return self._transaction(READING + (_SNAPSHOT_LIMIT if self._replica else ""))

    def announce(self) -> None:
        self._announced = True

    def await_change(self) -> None:
        if self._listening is None:
            with self._guard():  # a pooler would pass our LISTEN on to its other clients
                self._listening = is_direct(self._raw)
            if self._listening:
                self.execute(f'LISTEN "{self._label}"')
        elif self._listening:
            with self._guard():
                self._was_woken = bool([*self._raw.notifies(timeout=_POLL_SECONDS, stop_after=1)])
        else:
            sleep(_POLL_SECONDS)

    def drop_dead_rows(self, now: float) -> None:
        self._rewriter.step(now)

    def close(self) -> None:
        self._raw.close()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        self._announced = False
        try:
            self.execute(begin)
            yield
        except BaseException as error:
            if self._raw.info.transaction_status == TransactionStatus.ACTIVE:
                self._raw.close()
            elif not self._raw.closed:
                self.execute("ROLLBACK")
                if self._replica and isinstance(error.__cause__, psycopg.errors.LockNotAvailable):
                    self.query(_END_STALLED, self._label)
            raise
        try:
            self.execute(f'NOTIFY "{self._label}"; COMMIT' if self._announced else "COMMIT")
        except RetryableError as error:
            raise StoreError(f"{error}; the change may or may not have been committed") from error

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            retryable = self._raw.closed or isinstance(error, _PASSING)
            kind = RetryableError if retryable else StoreError
            raise kind(f"the store failed: {first_line(error)}") from error

    def _listed_bytes(self, values: Sequence[bytes]) -> object:
        """psycopg would quote each with a regular expression."""
        return "{\\\\x" + ",\\\\x".join(map(bytes.hex, values)) + "}"

    def _insert_many(self, table: str, rows: Sequence[Sequence[Any]]) -> None:
        self._copy(table, [rows])

    def _insert_many_new(self, table: str, lots: Iterable[list[Plain]]) -> bool:
        lots, again = tee(lots)
        try:
            self._copy(table, lots)
        except StoreError as error:
            if not isinstance(error.__cause__, psycopg.errors.UniqueViolation):
                raise
            # Where this transaction can never see that row, an INSERT fails as it should.
            self.execute("ROLLBACK TO wheelcron_new")
            return super()._insert_many_new(table, again)
        return True

    def _copy(self, table: str, lots: Iterable[Sequence[Sequence[Any]]]) -> None:
        columns = schema.columns_of(table)
        widths = bytes(_INTEGER_WIDTHS.get(kind, 0) for kind in columns.values())
        sql = f"COPY @{table} ({', '.join(columns)}) FROM STDIN (FORMAT BINARY)"
        with self._guard(), self._cursor.copy(named(sql, self._namespace)) as copy:
            copy.write(_COPY_HEADER)
            for lot in lots:
                copy.write(copy_data(lot, widths))
            copy.write(_COPY_TRAILER)
