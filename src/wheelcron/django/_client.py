"""The project's client, which joins Django's transaction whenever there is one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import tzinfo
from functools import lru_cache
from typing import Any, TypeVar

from django.db import connections
from django.utils.asyncio import async_unsafe

from wheelcron._api.client import Client
from wheelcron._model.changes import Id
from wheelcron._model.options import Duration
from wheelcron._model.records import Run
from wheelcron._model.rows import Plain
from wheelcron._store.caller.connections import ConnectionPool, connections_to
from wheelcron._store.caller.group_commit import PendingAdd
from wheelcron._store.drivers.address import Address, address_of
from wheelcron._store.drivers.database import Database
from wheelcron.django._setting import app_settings, namespace, scheduler_settings
from wheelcron.django._stores import ProjectStore, project_store
from wheelcron.django._testing import is_testing, scratch_file

T = TypeVar("T")


@async_unsafe(  # type: ignore[untyped-decorator]
    "wheelcron.django.client() would block the event loop. "
    "Await the calls of wheelcron.AsyncClient(client()), or use sync_to_async."
)
def _refuse_event_loop() -> None:
    """As Django's ORM does."""


class ProjectClient(Client):
    def run_now(self, id: Id) -> str:
        key = super().run_now(id)
        if connection := _open_transaction(project_store()):
            # Django replaces this list as each transaction ends, so it stands for the present one.
            connection.wheelcron_uncommitted = key, connection.run_on_commit
        return key

    def wait(self, key: str, timeout: Duration | None = 60) -> Run:
        if connection := _open_transaction(project_store()):
            uncommitted, transaction = getattr(connection, "wheelcron_uncommitted", (None, None))
            if key == uncommitted and transaction is connection.run_on_commit:
                raise TimeoutError(
                    f"the run {key!r} cannot start until this transaction commits, so wait outside "
                    "it. With ATOMIC_REQUESTS, mark the view with transaction.non_atomic_requests"
                )
        return super().wait(key, timeout)


class ProjectConnections(ConnectionPool):
    """Django's connection inside a transaction, and otherwise connections of the store's own.

    The store is looked up for each call, since a test runner moves it after modules are imported.
    """

    def __init__(self, namespace: str) -> None:
        self._namespace = namespace
        self._own: tuple[str, ConnectionPool] | None = None

    @property
    def address(self) -> Address:  # type: ignore[override]
        return self._pool_of(project_store()).address

    def use(self, work: Callable[[Database], T], *, edits: bool = False) -> T:
        _refuse_event_loop()
        store = project_store()
        if connection := _open_transaction(store):
            if edits:
                connection.wheelcron_edited_in = connection.atomic_blocks[:1]
            if connection.vendor == "postgresql":
                return connections_to(connection, self._namespace).use(work, edits=edits)
            if _has_edited(connection):  # until then, a read need not take SQLite's one lock
                return _use_attached(connection, self._pool_of(store), work)
        with self._own_connections(store) as pool:
            return pool.use(work, edits=edits)

    def add(self, row: Plain) -> PendingAdd:
        _refuse_event_loop()
        store = project_store()
        if not (connection := _open_transaction(store)):
            with self._own_connections(store) as pool:
                return pool.add(row)
        if connection.vendor != "postgresql":
            return PendingAdd(row)
        connection.wheelcron_edited_in = connection.atomic_blocks[:1]
        return connections_to(connection, self._namespace).add(row)

    @contextmanager
    def committing(self) -> Iterator[ConnectionPool]:
        _refuse_event_loop()
        with self._own_connections(project_store()) as pool:
            yield pool

    def close(self) -> None:
        if self._own:
            _, pool = self._own
            pool.close()

    @contextmanager
    def _own_connections(self, store: ProjectStore) -> Iterator[ConnectionPool]:
        pool = self._pool_of(store)
        try:
            yield pool
        finally:
            if store.is_for_tests:  # an open connection keeps the runner from dropping the database
                pool.close()

    def _pool_of(self, store: ProjectStore) -> ConnectionPool:
        url, pool = self._own or (None, None)
        if pool is None or url != store.url:
            pool = ConnectionPool(address_of(store.url, self._namespace))
            self._own = store.url, pool
        return pool


def _open_transaction(store: ProjectStore) -> Any:
    """This thread's connection, if it is in a transaction that the store can join."""
    if store.alias is None:
        return None
    connection = connections[store.alias]
    is_manual = connection.connection is not None and not connection.autocommit
    return connection if connection.in_atomic_block or is_manual else None


def _has_edited(connection: Any) -> bool:
    """In its present transaction; or in an earlier call of the same `@atomic` function."""
    return bool(getattr(connection, "wheelcron_edited_in", None) == connection.atomic_blocks[:1])


def _use_attached(connection: Any, pool: ConnectionPool, work: Callable[[Database], T]) -> T:
    from wheelcron._store.drivers.sqlite.attached import AttachedConnection, AttachedDatabase
    from wheelcron._store.drivers.sqlite.urls import path_and_timeout

    connection.validate_no_broken_transaction()
    path, _ = path_and_timeout(pool.address.url)
    pool.use(lambda _: None)  # creates the store, if need be
    main = AttachedConnection(connection.connection, path, pool.address.namespace)
    main.attach()
    with main.locked():
        return pool.use(lambda own: work(AttachedDatabase(main, own.live)))


def shared_client() -> Client:
    return _client_of(scheduler_settings()["tz"], namespace())


@lru_cache
def _client_of(tz: str | tzinfo, namespace: str) -> Client:
    return ProjectClient(ProjectConnections(namespace), tz=tz, namespace=namespace)


def prepare_store(alias: str) -> None:
    """After `migrate`, creates the store. In tests, where a flush calls it too, empties it."""
    if alias != app_settings().database:
        return
    if is_testing():
        scratch_file.renew()
    store, connection = project_store(), connections[alias]
    if store.alias and connection.vendor == "postgresql":
        if store.is_for_tests:
            with connection.cursor() as cursor:
                cursor.execute(f'DROP SCHEMA IF EXISTS "{namespace()}" CASCADE')
        connections_to(connection, namespace()).use(lambda _: None)
    elif store.alias and not store.is_for_tests:
        address_of(store.url, namespace()).open().close()
