"""`backup` and `recover`: the files of a SQLite store."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from wheelcron._cli.output import note
from wheelcron._cli.parameters import NAMESPACE, Namespace, Store
from wheelcron._model.errors import StoreError
from wheelcron._model.settings import checked_namespace
from wheelcron._store.drivers.address import address_of


def backup(store: Store, file: Annotated[Path, typer.Argument(help="Where to write.")]) -> None:
    """Copy a SQLite store, with every namespace, into one file. Replicas may keep running.

    The file is itself a store, with all that was committed when the command began, and with the
    store's permissions. An earlier backup is replaced only once the new one is whole, so the folder
    needs room for both. The copy has this release's format, even if the store is older.
    """
    from wheelcron._store.drivers.sqlite.backup import back_up

    url = _sqlite_url(store, "back up PostgreSQL with pg_dump --schema=NAMESPACE")
    if file == Path("-"):
        raise StoreError("a backup is a database, which cannot go to stdout; name a file")
    back_up(url, file)
    note(f"Backed up to {file}.")


def recover(store: Store, namespace: Namespace = NAMESPACE) -> None:
    """Open a SQLite store that has lost its -replicas file. Its last runs may then repeat.

    Stop every replica first. Every entry and edit stays. Runs that only the lost file recorded
    follow `misfire`, even under `at_most_once`. It mends one namespace, and does nothing to a store
    that is whole.
    """
    from wheelcron._store.drivers.sqlite.files import SqliteDatabase

    url = _sqlite_url(store, "a PostgreSQL store has no second file to lose")
    database = SqliteDatabase(url, checked_namespace(namespace), create=False, recover=True)
    with closing(database):
        if database.mended:
            note("Recovered. Runs that only the lost file recorded follow misfire, and may repeat.")
        else:
            note("The store is whole; there was nothing to recover.")


def _sqlite_url(store: str, otherwise: str) -> str:
    if not (url := address_of(store, NAMESPACE).url).startswith("sqlite:"):
        raise StoreError(f"this command is for SQLite; {otherwise}")
    return url
