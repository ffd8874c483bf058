"""Creates or migrates a namespace's schema, however many processes do so at once."""

import zlib

from wheelcron._model.errors import StoreError
from wheelcron._store import schema
from wheelcron._store.drivers.database import Connection
from wheelcron._store.drivers.postgres import sequences

_TYPES = {
    "name": 'TEXT COLLATE "C"',
    "bytes": "BYTEA",
    "serial": "BIGINT GENERATED ALWAYS AS IDENTITY",
    "keyed": "WITH (fillfactor = 50)",
    "queue": "WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000)",
}


def prepare(db: Connection, namespace: str, encoding: str | None) -> None:
    where = f"the schema {namespace}"
    if schema.is_current(version := version_of(db, namespace), where):
        return
    if encoding != "UTF8":
        raise StoreError(f"the store needs a database whose encoding is UTF8, not {encoding}")
    schema.await_old_replicas(db, version, where)
    with db.writing():
        db.query("SELECT 1 FROM pg_advisory_xact_lock(?)", zlib.crc32(where.encode()))
        if not schema.is_current(version := version_of(db, namespace), where):
            if not db.query("SELECT 1 FROM pg_namespace WHERE nspname = ?", namespace):
                db.execute(f'CREATE SCHEMA "{namespace}"')
            schema.migrate(db, version, ("main", "live", "postgres"), _TYPES)
            _pack_journal_quickly(db)
            sequences.guard(db)


def _pack_journal_quickly(db: Connection) -> None:
    """Runs wait for the journal, and the default compression is most of that wait."""
    has_lz4 = db.query(
        "SELECT 1 FROM pg_settings"
        " WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals)"
    )
    how = "COMPRESSION lz4" if has_lz4 else "STORAGE EXTERNAL"
    db.execute(f"ALTER TABLE @journal ALTER progress SET {how}, ALTER records SET {how}")
    db.execute(f"ALTER TABLE @unsettled_usage ALTER records SET {how}")


def version_of(db: Connection, namespace: str) -> int:
    """0 if there is no store yet. It refuses a schema that is not a store."""
    columns = db.query(
        "SELECT attname::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
        " LEFT JOIN pg_attribute ON attrelid = c.oid AND relname = 'format'"
        " WHERE nspname = ? AND relkind IN ('r', 'p')",
        namespace,
    )
    if not columns:
        return 0
    if not {(b"version",), (b"store",)}.issubset(columns):
        raise StoreError(
            f"the schema {namespace} holds another application's tables; "
            "give the store a namespace of its own"
        )
    return schema.checked_version(db, f"the schema {namespace}")
