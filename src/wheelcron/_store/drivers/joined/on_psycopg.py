"""The store on a connection of psycopg 3, plain or async."""

from typing import Any

import psycopg
from psycopg.conninfo import make_conninfo
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row
from psycopg.types.string import ByteaBinaryLoader

from wheelcron._model.errors import StoreError
from wheelcron._store.drivers.joined.awaited import AwaitedDatabase
from wheelcron._store.drivers.joined.database import JoinedDatabase
from wheelcron._store.drivers.postgres.dialect import named
from wheelcron._store.drivers.postgres.driver import PostgresDatabase


class _PsycopgState(JoinedDatabase):
    raw: "psycopg.Connection[Any] | psycopg.AsyncConnection[Any]"

    def is_closed(self) -> bool:
        return self.raw.closed

    def is_idle(self) -> bool:
        return self.raw.info.transaction_status == TransactionStatus.IDLE

    def autocommits(self) -> bool:
        return self.raw.autocommit

    def setting(self, name: str) -> str | None:
        return self.raw.info.parameter_status(name)

    def conninfo(self) -> str:
        return make_conninfo(self.raw.info.dsn, password=self.raw.info.password or None)

    def check_usable(self) -> None:
        super().check_usable()
        if self.raw.pgconn.pipeline_status:
            raise StoreError(
                "the store's connection is in pipeline mode; call this outside that block"
            )


class JoinedPsycopg(_PsycopgState, PostgresDatabase):
    """Its statements are those of the store's own driver, COPY included."""

    def __init__(self, raw: "psycopg.Connection[Any]", namespace: str) -> None:
        self.raw, self.namespace = raw, namespace
        self.check_usable()
        PostgresDatabase.__init__(self, raw, namespace, replica=False)


class JoinedAsyncPsycopg(_PsycopgState, AwaitedDatabase):
    raw: "psycopg.AsyncConnection[Any]"
    errors = (psycopg.Error,)

    async def fetch(self, sql: str, parameters: tuple[object, ...]) -> list[Any]:
        async with psycopg.AsyncCursor(self.raw, row_factory=tuple_row) as cursor:
            cursor.adapters.register_loader("text", ByteaBinaryLoader)
            await cursor.execute(named(sql, self.namespace), parameters, prepare=False, binary=True)
            return await cursor.fetchall()

    async def change(self, sql: str, parameters: tuple[object, ...]) -> int:
        async with psycopg.AsyncCursor(self.raw) as cursor:
            await cursor.execute(named(sql, self.namespace), parameters or None, prepare=False)
            return cursor.rowcount
