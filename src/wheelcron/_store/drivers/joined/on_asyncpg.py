"""The store on a connection of asyncpg."""

import ssl
from collections.abc import Sequence
from typing import Any

import asyncpg
from psycopg.conninfo import make_conninfo

from wheelcron._model.errors import StoreError
from wheelcron._store.drivers.joined.awaited import AwaitedDatabase
from wheelcron._store.drivers.joined.database import with_text_as_bytes
from wheelcron._store.drivers.postgres.dialect import named

_CASTS = {bool: "::bool", float: "::float8", bytes: "::bytea"}


class JoinedAsyncpg(AwaitedDatabase):
    errors = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)

    def listed(self, values: Sequence[int] | Sequence[str]) -> object:
        return list(values)

    def query(self, sql: str, *parameters: object) -> list[Any]:
        return with_text_as_bytes(super().query(sql, *parameters))

    async def fetch(self, sql: str, parameters: tuple[object, ...]) -> list[Any]:
        rows: list[Any] = await self.raw.fetch(self._numbered(sql, parameters), *parameters)
        return rows

    async def change(self, sql: str, parameters: tuple[object, ...]) -> int:
        status = await self.raw.execute(self._numbered(sql, parameters), *parameters)
        _, _, count = status.rpartition(" ")
        return int(count) if count.isdigit() else -1

    def is_closed(self) -> bool:
        try:
            return bool(self.raw.is_closed())
        except asyncpg.InterfaceError:  # it has gone back to its pool
            return True

    def is_idle(self) -> bool:
        return not self.raw.is_in_transaction()

    def autocommits(self) -> bool:
        return True

    def setting(self, name: str) -> str | None:
        value: str = getattr(self.raw.get_settings(), name)
        return value.upper().replace("-", "").replace("_", "")  # it asks for "utf-8"

    def conninfo(self) -> str:
        """asyncpg has no public way to tell where it is connected."""
        try:
            return self._conninfo()
        except AttributeError as error:
            raise StoreError(
                f"asyncpg {asyncpg.__version__} does not tell where it is connected, and this call "
                "needs a second connection: make it on an AsyncClient that has the store's URL"
            ) from error

    def _conninfo(self) -> str:
        address, given = self.raw._addr, self.raw._params
        if isinstance(address, str):
            host, _, port = address.rpartition("/.s.PGSQL.")
        else:
            host, port = address
        return make_conninfo(
            host=host,
            port=port,
            dbname=given.database,
            user=given.user,
            password=given.password if isinstance(given.password, str) else None,
            sslmode=_ssl_mode(given.ssl, given.sslmode.name.replace("_", "-")),
        )

    def _numbered(self, sql: str, parameters: tuple[object, ...]) -> str:
        """asyncpg sends no types, and the server would take a bare parameter for text."""
        first, *rest = named(sql, self.namespace, "?").split("?")
        marks = (f"${number}{_cast_of(value)}" for number, value in enumerate(parameters, 1))
        return str(first + "".join(map(str.__add__, marks, rest)))


def _cast_of(value: object) -> str:
    if type(value) is int:
        return "::int4" if abs(value) < 2**31 else "::int8"
    return _CASTS.get(type(value), "")


def _ssl_mode(context: object, mode: str) -> str:
    """libpq's mode that is no weaker. With a context of the user's, asyncpg's mode is "disable"."""
    if not context or mode != "disable":
        return mode
    if isinstance(context, ssl.SSLContext) and context.verify_mode == ssl.CERT_NONE:
        return "require"
    return "verify-full"
