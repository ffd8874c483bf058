"""A store's two files. Leases and the journal are in the second, which no long edit can lock.

The first lacks whatever the journal has yet to fold, so it opens only with its own second file, of
the same moment. The exception is a sealed first file, which is whole alone: a new store, a backup,
or one whose last replica stopped cleanly. The seal is a row of `seal`, which also keeps a copy of
`returns`. It is set under the second file's write lock, and removed before the journal is written.
"""

import json
import logging
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from enum import StrEnum
from time import sleep
from typing import Any

from wheelcron._model.errors import StoreError
from wheelcron._store import schema
from wheelcron._store.drivers.database import no_store
from wheelcron._store.drivers.sqlite.connection import SqliteConnection
from wheelcron._store.drivers.sqlite.urls import path_and_timeout

LIVE_SUFFIX = "-replicas"
_URGENT_LOCK_SECONDS = 2.0
_POLL_SECONDS = 0.05
_LAST_APPLIED = (
    "SELECT coalesce(max(value), 0) FROM (SELECT applied FROM @journal WHERE applied <> ''"
    " AND json_valid(applied) ORDER BY seq DESC LIMIT 200), json_each(applied)"
    " WHERE type = 'integer'"
)
_log = logging.getLogger("wheelcron")


class Mismatch(StrEnum):
    """What is wrong with the second file."""

    MISSING = "is missing, or is another store's"
    OLDER = "is older than the store"
    NEWER = "is newer than the store"


class _LiveConnection(SqliteConnection):
    before_insert: Callable[[], None]

    def insert(self, table: str, rows: Sequence[Sequence[Any]], ending: str = "") -> None:
        if rows:
            self.before_insert()
        super().insert(table, rows, ending)


class SqliteDatabase:
    """With `recover`, it accepts a second file that does not match, and notes that in `mended`."""

    def __init__(
        self,
        url: str,
        namespace: str,
        *,
        replica: bool = False,
        urgent: bool = False,
        create: bool = True,
        recover: bool = False,
    ) -> None:
        path, timeout = path_and_timeout(url)
        timeout = min(timeout, _URGENT_LOCK_SECONDS) if urgent else timeout
        self._namespace = namespace
        self.mended: Mismatch | None = None
        if not (create or os.path.exists(path)):
            raise no_store(f"at {path}")
        with ExitStack() as undo:
            self.main = SqliteConnection(path, namespace, timeout)
            undo.callback(self.main.close)
            version, identity = self.main.read_format()
            if not (create or version):
                raise no_store(f"with the namespace {namespace} in {path}")
            current = schema.is_current(version, path)
            if current and not (recover or self._read_seal() or os.path.exists(path + LIVE_SUFFIX)):
                raise self._refusal(Mismatch.MISSING)
            self.live = _LiveConnection(path + LIVE_SUFFIX, namespace, timeout)
            undo.callback(self.live.close)
            live_version, _ = self.live.read_format()
            live_current = schema.is_current(live_version, self.live.path)
            schema.await_old_replicas(self.live, live_version, path)
            self.main.tune()
            self.live.tune()
            if not current:
                identity = self._migrate_main()
            if not live_current or self._mismatch(identity):
                self._mend_live(identity, recover)
            self.live.before_insert = self._unseal
            if replica and not urgent:  # early, where a wait for a long edit risks no lease
                self._unseal()
            undo.pop_all()

    def announce(self) -> None:
        """Replicas poll."""

    def await_change(self) -> None:
        sleep(_POLL_SECONDS)

    def seal(self) -> None:
        with self.live.writing():
            if not self.live.query("SELECT 1 FROM @journal LIMIT 1"):
                returns = self.live.query("SELECT shard, run FROM @returns ORDER BY seq")
                text = json.dumps([(shard, run.decode()) for shard, run in returns])
                with self.main.writing():
                    self.main.execute("DELETE FROM @seal")
                    self.main.execute("INSERT INTO @seal VALUES (?)", text)

    def drop_dead_rows(self, now: float) -> None:
        """SQLite keeps none."""

    def close(self) -> None:
        self.main.close()
        self.live.close()

    def _read_seal(self) -> list[tuple[bytes]]:
        return self.main.query("SELECT returns FROM @seal")

    def _unseal(self) -> None:
        if self._read_seal():
            self.main.execute("DELETE FROM @seal")
            self.main.write_through()  # or a copy without its WAL would still pass for whole

    def _migrate_main(self) -> bytes:
        main = self.main
        with main.writing():
            version, identity = main.format()
            if not schema.is_current(version, main.path):
                identity = identity or new_identity().encode()
                main.migrate(version, "main", identity.decode())
                _, owner = self.live.format()
                if version <= 1 and owner != identity:
                    main.execute("INSERT INTO @seal VALUES ('[]')")
                    if version:
                        self._warn(Mismatch.MISSING)
        return identity

    def _mismatch(self, identity: bytes) -> Mismatch | None:
        """Each pair is read with the lesser first, so that running replicas cannot upset it."""
        main, live = self.main, self.live
        _, owner = live.format()
        if owner != identity:
            return Mismatch.MISSING
        if self._last_folded() > live.last_seq("journal"):
            return Mismatch.OLDER
        trimmed = live.query("SELECT shard, seq FROM @trimmed")
        # While a shard's last folded row is not settled, it stays in the journal.
        folded = dict(main.query("SELECT shard, max(seq - 1, settled) FROM @folded"))
        [(applied,)] = live.query(_LAST_APPLIED)
        if applied > main.last_seq("changes") or any(seq > folded[s] for s, seq in trimmed):
            return Mismatch.NEWER
        return None

    def _mend_live(self, identity: bytes, recover: bool) -> None:
        live = self.live
        with live.writing():
            version, owner = live.format()
            if owner == identity and not schema.is_current(version, live.path):
                live.migrate(version, "live", identity.decode())
            if not (mismatch := self._mismatch(identity)):
                return
            seal = self._read_seal()
            if not seal or mismatch is Mismatch.NEWER:
                if recover:
                    self.mended = mismatch
                elif version == 1 and owner == identity:
                    self._warn(mismatch)
                else:
                    raise self._refusal(mismatch)
            if seal or mismatch is not Mismatch.OLDER:  # an older journal still adds to the first
                for table in schema.tables_of("live", "sqlite_live"):
                    live.execute(f"DROP TABLE IF EXISTS @{table}")
                live.migrate(0, "live", identity.decode())
                for (returns,) in seal:
                    for shard, run in json.loads(returns):
                        live.execute("INSERT INTO @returns (shard, run) VALUES (?, ?)", shard, run)
            live.set_last_seq("journal", self._last_folded())

    def _last_folded(self) -> int:
        [(last,)] = self.main.query("SELECT max(seq) FROM @folded")
        return int(last)

    def _refusal(self, mismatch: Mismatch) -> StoreError:
        return StoreError(
            f"the store {self.main.path} needs its second file, but {self.main.path}{LIVE_SUFFIX} "
            f"{mismatch}. Put the right one back; or stop every replica and run "
            f"`wheelcron recover --namespace {self._namespace}` on the store, after which its "
            "last runs may repeat"
        )

    def _warn(self, mismatch: Mismatch) -> None:
        """Format 1 had no seal, and its backups were two copies made one after the other."""
        _log.warning(
            "%s %s; if the store was copied while replicas ran, their last runs may repeat",
            self.live.path,
            mismatch,
        )


def new_identity() -> str:
    """Both files hold it, in `format`."""
    return os.urandom(16).hex()
