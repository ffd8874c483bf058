"""Statements that are each a whole transaction, sent through libpq without a cursor's work."""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import sha1
from typing import Any

import psycopg
from psycopg import generators
from psycopg.adapt import Transformer
from psycopg.pq import DiagnosticField, ExecStatus, Format
from psycopg.pq.abc import PGresult

from wheelcron._store.drivers.database import InDoubtError, RetryableError
from wheelcron._store.drivers.postgres.dialect import named
from wheelcron._store.drivers.postgres.server import first_line, is_direct

_NO_SUCH_STATEMENT = b"26000"


class LoneStatements:
    """One that is used again is prepared, unless a pooler stands before the server.

    `settings` is a statement that goes ahead of each, in its transaction and its round trip.
    """

    def __init__(self, cursor: "psycopg.Cursor[Any]", namespace: str, settings: str) -> None:
        self._raw, self._link = cursor.connection, cursor.connection.pgconn
        self._reader = Transformer(cursor)
        self._namespace, self._settings = namespace, settings
        self._names: dict[str, bytes | None] = {}  # of those that have been used
        self._is_usable: bool | None = None
        self._may_prepare = False

    def ask(self, sql: str, *parameters: object) -> list[Any] | None:
        """The statement's rows. None if it was refused, with no effect."""
        try:
            # A server that closed this connection as it lay idle left a message, and then the
            # stream's end. To meet those before sending leaves nothing in doubt.
            self._link.consume_input()
            self._link.consume_input()
            if not (self._is_usable or self._look_at_server()):
                return None
            name = self._names.get(sql) or self._name_for(sql)
            first_name = self._name_for(self._settings) if self._settings else None
        except psycopg.Error as error:
            raise RetryableError(f"the store failed: {first_line(error)}") from error
        try:
            if self._settings:
                self._link.enter_pipeline_mode()
                self._send(first_name, self._settings, ())
                self._send(name, sql, parameters)
                result = self._outcome_of_pipeline()
            else:
                self._send(name, sql, parameters)
                result = self._outcome(self._raw.wait(generators.execute(self._link)))
        except psycopg.Error as error:
            raise InDoubtError(f"the store failed: {first_line(error)}") from error
        if result.status == ExecStatus.TUPLES_OK:
            self._reader.set_pgresult(result)
            return self._reader.load_rows(0, result.ntuples, tuple)
        if result.error_field(DiagnosticField.SQLSTATE) == _NO_SUCH_STATEMENT:
            self._names, self._may_prepare = {}, False  # there is a pooler after all
        return None

    def _look_at_server(self) -> bool:
        """Such a statement cannot choose its isolation, and a stricter one could fail others."""
        if self._is_usable is None:
            level = self._raw.execute("SHOW default_transaction_isolation").fetchone()
            can_send = not self._settings or psycopg.Pipeline.is_supported()
            self._may_prepare = is_direct(self._raw)
            self._is_usable = level == ("read committed",) and can_send
        return self._is_usable

    def _name_for(self, sql: str) -> bytes | None:
        if sql not in self._names:
            self._names[sql] = None
        elif self._may_prepare and not self._names[sql]:
            text = _numbered(sql, self._namespace)
            name = b"wheelcron_" + sha1(text, usedforsecurity=False).hexdigest().encode()
            self._link.send_prepare(name, text)
            result = self._outcome(self._raw.wait(generators.execute(self._link)))
            self._may_prepare = result.status == ExecStatus.COMMAND_OK
            self._names[sql] = name if self._may_prepare else None
        return self._names[sql]

    def _send(self, name: bytes | None, sql: str, parameters: Sequence[object]) -> None:
        values = [each if type(each) is bytes else str(each).encode() for each in parameters]
        formats = [type(each) is bytes for each in parameters]
        if name:
            self._link.send_query_prepared(name, values, formats, Format.BINARY)
        else:
            text = _numbered(sql, self._namespace)
            self._link.send_query_params(text, values, None, formats, Format.BINARY)

    def _outcome_of_pipeline(self) -> PGresult:
        self._link.pipeline_sync()
        results: list[PGresult] = self._raw.wait(generators.execute(self._link))
        while not (self._raw.closed or results[-1].status == ExecStatus.PIPELINE_SYNC):
            results += self._raw.wait(generators.fetch_many(self._link))
        if self._raw.closed:
            raise psycopg.OperationalError(self._link.get_error_message() or "connection lost")
        self._link.exit_pipeline_mode()
        return self._outcome(results[:-1])

    def _outcome(self, results: list[PGresult]) -> PGresult:
        """A commit that fails gives an error after the rows. A lost connection raises."""
        for result in results:
            if result.status == ExecStatus.FATAL_ERROR:
                if self._raw.closed:
                    raise psycopg.errors.error_from_result(result)
                return result
        return results[-1]


@lru_cache(maxsize=512)
def _numbered(sql: str, namespace: str) -> bytes:
    first, *rest = str(named(sql, namespace, "?")).split("?")
    return (first + "".join(f"${number}{text}" for number, text in enumerate(rest, 1))).encode()
