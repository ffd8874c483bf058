"""The store on a connection of psycopg2."""

from typing import Any

import psycopg2
from psycopg2 import extensions

from wheelcron._store.drivers.joined.database import JoinedDatabase, reporting, with_text_as_bytes
from wheelcron._store.drivers.postgres.dialect import named


class JoinedPsycopg2(JoinedDatabase):
    def __init__(self, raw: Any, namespace: str) -> None:
        self.raw, self.namespace = raw, namespace
        self.check_usable()

    def query(self, sql: str, *parameters: object) -> list[Any]:
        with reporting(psycopg2.Error), self._cursor() as cursor:
            cursor.execute(named(sql, self.namespace), parameters or None)
            return with_text_as_bytes(cursor.fetchall())

    def execute(self, sql: str, *parameters: object) -> int:
        with reporting(psycopg2.Error), self._cursor() as cursor:
            cursor.execute(named(sql, self.namespace), parameters or None)
            return int(cursor.rowcount)

    def is_closed(self) -> bool:
        return bool(self.raw.closed)

    def is_idle(self) -> bool:
        return bool(self.raw.info.transaction_status == extensions.TRANSACTION_STATUS_IDLE)

    def autocommits(self) -> bool:
        """Inside `with connection`, psycopg2 opens a transaction whatever `autocommit` says."""
        if self.raw.autocommit and self.is_idle():
            self.execute("SELECT 1")
            return self.is_idle()
        return False

    def setting(self, name: str) -> str | None:
        value: str | None = self.raw.info.parameter_status(name)
        return value

    def conninfo(self) -> str:
        options = extensions.parse_dsn(self.raw.dsn) | {"password": self.raw.info.password or None}
        return str(extensions.make_dsn(**options))

    def _cursor(self) -> Any:
        """The connection's own kind may give dicts."""
        return self.raw.cursor(cursor_factory=extensions.cursor)
