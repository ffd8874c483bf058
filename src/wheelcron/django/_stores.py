"""Where the project's store is."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlencode, urlsplit

from django.core.exceptions import ImproperlyConfigured
from django.db import connections

from wheelcron._model.extras import needing
from wheelcron._model.rows import Plain
from wheelcron.django._setting import app_settings, scheduler_settings
from wheelcron.django._testing import has_test_database, is_testing, scratch_file

_NAME_A_STORE = 'name a store, as in WHEELCRON = {"store": "sqlite:///schedules.db"}'


class ProjectStore(NamedTuple):
    url: str
    alias: str | None  # of the database whose transactions it joins
    is_for_tests: bool = False

    def __repr__(self) -> str:
        return f"ProjectStore(alias={self.alias!r})"  # the URL may hold a password


_carried: list[ProjectStore] = []  # in a worker, the store of the test that started it


def project_store() -> ProjectStore:
    if _carried:
        return _carried[0]
    return _test_store() if is_testing() else _configured_store()


def _configured_store() -> ProjectStore:
    if (url := scheduler_settings().get("store")) is not None:
        return ProjectStore(url, None)
    connection = connections[app_settings().database]
    if connection.vendor == "postgresql":
        return ProjectStore(_postgres_url(connection), connection.alias)
    if connection.vendor == "sqlite":
        return ProjectStore(_sqlite_url(connection), connection.alias)
    engine = connection.settings_dict["ENGINE"]
    raise ImproperlyConfigured(
        f"wheelcron keeps its entries in PostgreSQL or SQLite, and the database "
        f"{connection.alias!r} is {engine}; {_NAME_A_STORE}"
    )


def _test_store() -> ProjectStore:
    """It joins the test database's transactions where it can, so that a TestCase rolls it back."""
    connection = connections[app_settings().database]
    alias, vendor = connection.alias, connection.vendor
    if vendor == "postgresql" and has_test_database(alias) and find_spec("psycopg"):
        return ProjectStore(_postgres_url(connection), alias, True)
    return ProjectStore(
        _url_of_file(scratch_file.path), alias if vendor == "sqlite" else None, True
    )


def _postgres_url(connection: Any) -> str:
    """With those of its OPTIONS that are libpq's. The rest are Django's or psycopg's."""
    known = _libpq_options()
    given = connection.get_connection_params().items()
    options = {name: value for name, value in given if name in known and value is not None}
    if role := connection.settings_dict["OPTIONS"].get("assume_role"):
        escaped = role.replace("\\", "\\\\").replace(" ", "\\ ")
        options["options"] = f"{options.get('options', '')} -c role={escaped}".strip()
    return f"postgresql://?{urlencode(options, quote_via=quote)}"


@cache
def _libpq_options() -> frozenset[str]:
    with needing("postgres"):
        from psycopg.pq import Conninfo

    return frozenset(option.keyword.decode() for option in Conninfo.get_defaults())


def _sqlite_url(connection: Any) -> str:
    """A store needs files of its own: db.sqlite3 gets db.wheelcron.sqlite3 beside it."""
    name = str(connection.settings_dict["NAME"])
    if not name or connection.is_in_memory_db():
        raise ImproperlyConfigured(
            f"the database {connection.alias!r} has no file for wheelcron's store to lie beside; "
            f"{_NAME_A_STORE}"
        )
    path = Path(unquote(urlsplit(name).path) if name.startswith("file:") else name)
    return _url_of_file(path.with_suffix(f".wheelcron{path.suffix}"))


def _url_of_file(path: Path) -> str:
    return f"sqlite:///{path.absolute()}"


def capture() -> Plain | None:
    """With `set_up`, it keeps the jobs of a test's real scheduler off the real store."""
    from django.apps import apps

    return tuple(project_store()) if apps.apps_ready and is_testing() else None


def set_up(captured: Plain) -> None:
    _carried.append(ProjectStore._make(captured))
