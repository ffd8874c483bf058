"""A store's first file, attached to an application's own SQLite connection.

An edit is then part of the application's transaction and savepoints. SQLite commits the two files
one after the other, so a crash between the two keeps only one.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass

from wheelcron._store.drivers.database import Connection
from wheelcron._store.drivers.sqlite.connection import SqliteConnection

_NAME = "wheelcron_store"


class AttachedConnection(SqliteConnection):
    """It lasts for one call, inside a transaction that the application has open."""

    def __init__(self, raw: sqlite3.Connection, path: str, namespace: str) -> None:
        self._raw, self.path, self._namespace = raw, path, namespace
        [(milliseconds,)] = self.query("PRAGMA busy_timeout")
        self._timeout = milliseconds / 1000

    def attach(self) -> None:
        files = {name: file for _, name, file in self.query("PRAGMA database_list")}
        if files.get(_NAME) != self.path:
            if _NAME in files:
                self.execute(f"DETACH {_NAME}")
            self.execute(f"ATTACH ? AS {_NAME}", self.path)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Takes the write lock first: SQLite does not wait for it once a transaction has read."""
        self.execute("UPDATE @settings SET retention = retention WHERE 0")
        theirs, self._raw.text_factory = self._raw.text_factory, bytes
        try:
            yield
        finally:
            self._raw.text_factory = theirs

    @contextmanager
    def writing(self) -> Iterator[None]:
        self.execute("SAVEPOINT wheelcron")
        try:
            yield
        except BaseException:
            with suppress(sqlite3.Error):  # a full disk ends the whole transaction
                self._raw.execute("ROLLBACK TO wheelcron")
                self._raw.execute("RELEASE wheelcron")
            raise
        self.execute("RELEASE wheelcron")

    def snapshot(self) -> AbstractContextManager[None]:
        return nullcontext()

    def close(self) -> None:
        """The connection is the application's to close."""


@dataclass(frozen=True, slots=True)
class AttachedDatabase:
    """Its second file is read through a connection of the store's own."""

    main: AttachedConnection
    live: Connection

    def announce(self) -> None:
        """Replicas poll."""

    def await_change(self) -> None:
        """Only a replica waits."""

    def drop_dead_rows(self, now: float) -> None:
        """SQLite keeps none."""

    def seal(self) -> None:
        """Only a replica seals."""

    def close(self) -> None:
        """Both connections are borrowed."""
