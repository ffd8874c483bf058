"""What every library's connection does alike: each call is a savepoint."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

from wheelcron._model.errors import StoreError
from wheelcron._model.rows import Plain
from wheelcron._store.drivers.postgres import migration, statements
from wheelcron._store.drivers.postgres.dead_rows import CHECK_SNAPSHOT
from wheelcron._store.drivers.postgres.dialect import READING, WRITING, PostgresDialect
from wheelcron._store.drivers.postgres.server import first_line

_SAVE, _RELEASE = "SAVEPOINT wheelcron", "RELEASE wheelcron"
_UNDO = f"ROLLBACK TO wheelcron; {_RELEASE}"
# SQLSTATEs for a schema, a table or a column that is missing: the store is yet to be prepared.
_NO_STORE = ("3F000", "42P01", "42703")
_SERIALIZATION_FAILURE = "40001"


class JoinedDatabase(PostgresDialect):
    """It lasts for one call. `raw` is the library's connection."""

    raw: Any
    namespace: str

    @abstractmethod
    def is_closed(self) -> bool: ...
    @abstractmethod
    def is_idle(self) -> bool:
        """Whether no transaction is open."""

    @abstractmethod
    def autocommits(self) -> bool:
        """If not, the library opens a transaction with the next statement."""

    @abstractmethod
    def setting(self, name: str) -> str | None:
        """One of those that the server reports unasked."""

    @abstractmethod
    def conninfo(self) -> str:
        """What makes another connection like this one. It holds the password."""

    def check_usable(self) -> None:
        if self.is_closed():
            raise StoreError("the store's connection is closed")
        if (encoding := self.setting("client_encoding")) != "UTF8":
            raise StoreError(f"the store's connection needs client_encoding=UTF8, not {encoding}")

    def prepare(self) -> None:
        migration.prepare(self, self.namespace, self.setting("server_encoding"))

    def shielding(self) -> AbstractContextManager[None]:
        """A statement that fails in this block leaves the application's transaction usable."""
        return nullcontext() if self._stands_alone() else self._savepoint()

    def add_entries(self, entries: Sequence[Plain], instants: Sequence[int]) -> list[bytes]:
        """It reads no table that is ever rewritten, so a snapshot of any age will do."""
        try:
            with self.writing() if self._stands_alone() else self._block(_SAVE, _RELEASE, _UNDO):
                return [id for (id,) in self.query(*statements.adding(entries, instants, None))]
        except StoreError as error:
            if _sqlstate_of(error) in _NO_STORE:
                return []
            raise

    def writing(self) -> AbstractContextManager[None]:
        return self._within(WRITING)

    def snapshot(self) -> AbstractContextManager[None]:
        return self._within(READING)

    def announce(self) -> None:
        """Replicas poll. NOTIFY would make the application's commits queue, and bar two-phase."""

    def await_change(self) -> None:
        raise StoreError("only a connection of the store's own can wait for a change")

    def close(self) -> None:
        """The connection is the application's to close."""

    def _control(self, sql: str) -> None:
        """Opens or ends a savepoint or a transaction."""
        self.execute(sql)

    def _stands_alone(self) -> bool:
        return self.autocommits() and self.is_idle()

    def _within(self, begin: str) -> AbstractContextManager[None]:
        if self._stands_alone():
            return self._block(begin, "COMMIT", "ROLLBACK")
        return self._savepoint()

    @contextmanager
    def _savepoint(self) -> Iterator[None]:
        """Work that has found a table empty, after a rewrite, may end in any way."""
        with self._block(_SAVE, f"{CHECK_SNAPSHOT}; {_RELEASE}", _UNDO):
            try:
                yield
            except Exception as error:
                if not _sqlstate_of(error):
                    self._refuse_old_snapshot()
                raise

    def _refuse_old_snapshot(self) -> None:
        try:
            self.execute(CHECK_SNAPSHOT)
        except StoreError as error:
            if _sqlstate_of(error) == _SERIALIZATION_FAILURE:
                raise

    @contextmanager
    def _block(self, begin: str, keep: str, undo: str) -> Iterator[None]:
        self._control(begin)
        try:
            yield
            self._control(keep)
        except BaseException:
            with suppress(StoreError):  # the connection is lost, as the first error says
                self._control(undo)
            raise


def _sqlstate_of(error: Exception) -> str | None:
    cause = error.__cause__
    return getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None)


@contextmanager
def reporting(*kinds: type[Exception]) -> Iterator[None]:
    """Turns a library's errors into StoreErrors, of which they are the cause."""
    try:
        yield
    except kinds as error:
        raise StoreError(f"the store failed: {first_line(error)}") from error


def with_text_as_bytes(rows: Iterable[Sequence[Any]]) -> list[Any]:
    return [tuple(map(_as_stored, row)) for row in rows]


def _as_stored(value: object) -> object:
    if type(value) is str:
        return value.encode()
    return bytes(value) if type(value) is memoryview else value
