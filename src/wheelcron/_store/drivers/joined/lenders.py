"""Adapters for what an application may give as its store. Each lends its connection for one call.

A library is imported only by the application: what it has not imported, it cannot have given.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from wheelcron._model.errors import StoreError

if TYPE_CHECKING:
    from wheelcron._store.drivers.joined.database import JoinedDatabase

Loan: TypeAlias = AbstractContextManager["JoinedDatabase"]


class Lender(NamedTuple):
    lend: Callable[[str], Loan]  # it takes the namespace
    is_async: bool


class _Driver(NamedTuple):
    module: str  # beside this one
    name: str
    is_async: bool


# By the module and name of the library's class.
_DRIVERS = {
    "psycopg:Connection": _Driver("on_psycopg", "JoinedPsycopg", False),
    "psycopg2.extensions:connection": _Driver("on_psycopg2", "JoinedPsycopg2", False),
    "psycopg:AsyncConnection": _Driver("on_psycopg", "JoinedAsyncPsycopg", True),
    "asyncpg:Connection": _Driver("on_asyncpg", "JoinedAsyncpg", True),
}
_DJANGO = (
    "django.db.backends.base.base:BaseDatabaseWrapper",
    "django.utils.connection:ConnectionProxy",
)
_AFTER_COMMIT = "the code that follows your commit"
_SESSIONS = ("sqlalchemy.orm:Session", "sqlalchemy.orm:scoped_session")
_POOLS = (
    "sqlalchemy:Engine",
    "sqlalchemy.orm:sessionmaker",
    "sqlalchemy.ext.asyncio:AsyncEngine",
    "sqlalchemy.ext.asyncio:async_sessionmaker",
    "sqlalchemy.ext.asyncio:async_scoped_session",
    "asyncpg:Pool",
    "psycopg_pool:ConnectionPool",
    "psycopg_pool:AsyncConnectionPool",
)


def lender_of(store: Any) -> Lender:
    """It does no I/O, and for what is async it imports nothing."""
    if driver := _driver_of(store):
        if not driver.is_async:
            _joined(store, "")  # so that a connection that cannot serve is refused at once
        return Lender(partial(_lend_raw, store), driver.is_async)
    if _is_one_of(store, *_DJANGO):
        _check_postgresql(store.vendor, "transaction.on_commit")
        return Lender(partial(_lend_django, store), False)
    if _is_one_of(store, *_SESSIONS):
        return Lender(partial(_lend_sqlalchemy, store.connection), False)
    if _is_one_of(store, "sqlalchemy:Connection"):
        return Lender(partial(_lend_sqlalchemy, lambda: store), False)
    if _is_one_of(store, "sqlalchemy.ext.asyncio:AsyncSession"):
        return Lender(partial(_lend_async_sqlalchemy, store, lambda sync: sync.connection()), True)
    if _is_one_of(store, "sqlalchemy.ext.asyncio:AsyncConnection"):
        return Lender(partial(_lend_async_sqlalchemy, store, lambda sync: sync), True)
    if _is_one_of(store, "sqlite3:Connection"):
        _check_postgresql("sqlite", _AFTER_COMMIT)
    kind = type(store).__name__
    if _is_one_of(store, *_POOLS):
        raise StoreError(
            f"this {kind} has no transaction to join: give one of its sessions or connections, "
            "or the database's URL"
        )
    raise StoreError(
        "store must be a URL such as 'postgresql://user@host/database', or a connection or session "
        f"of psycopg, psycopg2, asyncpg, Django or SQLAlchemy, not {kind}"
    )


def _is_one_of(value: object, *paths: str) -> bool:
    names = (path.split(":") for path in paths)
    return any(isinstance(value, getattr(sys.modules.get(m), name, ())) for m, name in names)


def _driver_of(raw: object) -> _Driver | None:
    return next((driver for path, driver in _DRIVERS.items() if _is_one_of(raw, path)), None)


def _joined(raw: object, namespace: str) -> "JoinedDatabase":
    if not (driver := _driver_of(raw)):
        raise StoreError(
            "a transaction can be joined on psycopg, psycopg2 or asyncpg, "
            f"not on {type(raw).__module__.partition('.')[0]}"
        )
    import_module("wheelcron._store.drivers.postgres")  # it names the extra, if that is missing
    module = import_module(f"{__package__}.{driver.module}")
    database: JoinedDatabase = getattr(module, driver.name)(raw, namespace)
    return database


def _check_postgresql(vendor: str, later: str) -> None:
    if vendor != "postgresql":
        raise StoreError(
            f"only a PostgreSQL transaction can be joined, and this connection is to {vendor}. "
            "Give the client a store's URL, such as 'sqlite:///schedules.db', and make your edits "
            f"in {later}"
        )


def _lend_raw(raw: object, namespace: str) -> Loan:
    return nullcontext(_joined(raw, namespace))


@contextmanager
def _lend_django(connection: Any, namespace: str) -> Iterator["JoinedDatabase"]:
    from django.db import Error

    try:
        connection.validate_no_broken_transaction()
        connection.cursor().close()  # connects, after the checks that Django makes for a query
    except Error as error:
        raise _failure(error) from error
    try:
        yield _joined(connection.connection, namespace)
    except StoreError:
        connection.errors_occurred = True  # so that Django drops the connection if it is dead
        raise


@contextmanager
def _lend_sqlalchemy(connect: Callable[[], Any], namespace: str) -> Iterator["JoinedDatabase"]:
    with _sqlalchemy_errors():
        connection = connect()
        _check_postgresql(connection.dialect.name, _AFTER_COMMIT)
        if not connection.in_transaction():  # or SQLAlchemy would find nothing to commit
            connection.begin()
        raw = connection.connection.driver_connection
    if connection.dialect.is_async:
        raise StoreError(
            "this session belongs to an async engine: give AsyncClient the AsyncSession"
        )
    yield _joined(raw, namespace)


@contextmanager
def _lend_async_sqlalchemy(
    store: Any, connection_of: Callable[[Any], Any], namespace: str
) -> Iterator["JoinedDatabase"]:
    from wheelcron._store.drivers.joined.bridge import current_bridge

    def raw_of(sync: Any) -> object:
        connection = connection_of(sync)
        _check_postgresql(connection.dialect.name, _AFTER_COMMIT)
        # SQLAlchemy sends asyncpg its BEGIN only with the first statement.
        connection.exec_driver_sql("SELECT 1").close()
        return connection.connection.driver_connection

    # Nothing is held until there is a connection, so a wait for the pool may be interrupted.
    waits_for_pool = not store.in_transaction()
    with _sqlalchemy_errors():
        raw = current_bridge.get().wait(
            lambda: store.run_sync(raw_of), interruptible=waits_for_pool
        )
    yield _joined(raw, namespace)


@contextmanager
def _sqlalchemy_errors() -> Iterator[None]:
    from sqlalchemy.exc import SQLAlchemyError

    try:
        yield
    except (SQLAlchemyError, OSError) as error:
        raise _failure(error) from error


def _failure(error: Exception) -> StoreError:
    cause, _, _ = str(error).strip().partition("\n")
    return StoreError(f"the store's connection cannot be used: {cause}")
