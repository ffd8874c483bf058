"""A server's URL, and connecting to it. No message here repeats a password."""

import os
import re
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from wheelcron._model.errors import StoreError
from wheelcron._store.drivers.database import ServerFullError

# A lost network must show as an error, and not as a wait without end.
_DEFAULTS: dict[str, Any] = {
    "application_name": "wheelcron",
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}
# A failure to connect has no SQLSTATE. The last of these is PgBouncer's.
_FULL = re.compile("too many (clients|connections)|slots are reserved|no more connections allowed")
_READ_ONLY_FLAGS = ("in_hot_standby", "default_transaction_read_only")


def checked_url(url: str) -> str:
    """libpq would take the parts of an unescaped password for a host or a port, and quote them."""
    try:
        ports = str(conninfo_to_dict(url).get("port", ""))
    except (psycopg.Error, ValueError):
        ports = "?"
    past_password = re.sub(r"^postgresql://([^@/]*@)?", "", url)
    if "@" in past_password.partition("?")[0] or not re.fullmatch(r"[\d,]*", ports):
        raise StoreError(
            "the store's URL is not one that PostgreSQL takes: write "
            "postgresql://user:password@host:5432/database, with special characters %-encoded"
        )
    return url


def connect(url: str) -> "psycopg.Connection[Any]":
    """To a server that takes writes. A lone host that takes none can still serve reads."""
    options = {**_DEFAULTS, **conninfo_to_dict(url), "client_encoding": "UTF8"}
    if "target_session_attrs" in options or "PGTARGETSESSIONATTRS" in os.environ:
        return _connect(options)
    writable = {**options, "target_session_attrs": "read-write"}
    if "," in (options.get("hostaddr") or options.get("host") or os.environ.get("PGHOST", "")):
        return _connect(writable)
    first = _connect(options)
    if "on" in map(first.info.parameter_status, _READ_ONLY_FLAGS):
        with suppress(StoreError):  # its name may have other addresses
            primary = _connect(writable)
            first.close()
            return primary
    return first


def _connect(options: dict[str, Any]) -> "psycopg.Connection[Any]":
    try:
        return psycopg.connect(autocommit=True, prepare_threshold=None, **options)
    except psycopg.Error as error:
        kind = ServerFullError if _FULL.search(str(error)) else StoreError
        raise kind(f"the store cannot be reached: {first_line(error)}") from None


def is_direct(raw: "psycopg.Connection[Any]") -> bool:
    """A pooler makes up its process ids."""
    return raw.execute("SELECT pg_backend_pid()").fetchone() == (raw.info.backend_pid,)


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
