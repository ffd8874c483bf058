"""Where a store is, and which driver opens it. A driver is imported only when it is needed."""

from dataclasses import dataclass
from importlib import import_module

from wheelcron._model.errors import StoreError
from wheelcron._store.drivers.database import Database


@dataclass(frozen=True, slots=True)
class Address:
    url: str
    namespace: str

    def __repr__(self) -> str:
        return f"Address(namespace={self.namespace!r})"  # the URL may hold a password

    def import_driver(self) -> None:
        driver = "sqlite.files" if self.url.startswith("sqlite:") else "postgres.driver"
        import_module(f"{__package__}.{driver}")

    def open(self, *, replica: bool = False, urgent: bool = False, create: bool = True) -> Database:
        """Creates or migrates the store if need be. `urgent` gives up on a lock within seconds.

        On PostgreSQL so does a `replica`, and others may end its transaction if it stalls.
        """
        if self.url.startswith("sqlite:"):
            from wheelcron._store.drivers.sqlite.files import SqliteDatabase

            return SqliteDatabase(
                self.url, self.namespace, replica=replica, urgent=urgent, create=create
            )
        from wheelcron._store.drivers.postgres.driver import PostgresDatabase

        return PostgresDatabase.open(self.url, self.namespace, replica, create)


def address_of(store: object, namespace: str) -> Address:
    """Checks a store's URL, without opening it."""
    scheme, _, rest = store.strip().partition("://") if isinstance(store, str) else ("", "", "")
    # SQLAlchemy's URLs name a driver too, as in postgresql+psycopg://.
    kind = scheme.lower().partition("+")[0] if rest else ""
    if kind == "sqlite":
        from wheelcron._store.drivers.sqlite.urls import absolute_url

        return Address(absolute_url(rest), namespace)
    if kind in ("postgresql", "postgres"):
        from wheelcron._store.drivers.postgres.server import checked_url

        return Address(checked_url(f"postgresql://{rest}"), namespace)
    raise StoreError(
        "store must be a URL such as 'sqlite:///schedules.db' or 'postgresql://user@host/database'"
    )
