"""Keeps the busiest tables small, where autovacuum cannot.

That comes once a minute, by when the journal may have a million dead rows, so we vacuum it sooner.

While a long transaction stops vacuum, a table is rewritten: its live rows are copied out, it is
truncated, and they are copied back. That is one message to the server, so a replica that freezes
cannot be left holding the lock.

A snapshot from before a rewrite finds the table empty. So each of ours locks these tables first,
and a call in the application's own transaction checks that its snapshot is not too old.
"""

from collections import deque

from wheelcron._store.drivers.database import Connection

_MB = 2**20
# Each is left alone until it has this size. The dead rows of the small ones slow every commit.
_SIZES = {
    "journal": 16 * _MB,
    "progress": 16 * _MB,
    "changes": 4 * _MB,
    "agenda": 8 * _MB,
    "tenant_usage": 8 * _MB,
    "unsettled_usage": 16 * _MB,
    "history_parts": _MB // 2,
    "history_staged": 2 * _MB,
    "folded": _MB // 4,
    "replicas": _MB // 4,
}
_DEAD_FOR_EACH_LIVE = 3
_MOST_LIVE_ROWS = 250_000  # a rewrite holds up all who use the table
_FEWEST_VACUUMED = 5000
_LONG_SECONDS = 10
LOCK_TABLES = f"LOCK TABLE {', '.join(f'@{table}' for table in _SIZES)} IN ACCESS SHARE MODE"

_STATISTICS = f"""SELECT relname::text, pg_total_relation_size(c.oid),
        pg_stat_get_live_tuples(c.oid), pg_stat_get_dead_tuples(c.oid)
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname = ? AND relname IN {tuple(_SIZES)}"""
# pg_dump takes its snapshot a moment before its locks. With a stricter default isolation, so does
# every single statement.
_IS_DUMPING = """EXISTS (SELECT 1 FROM pg_stat_activity
    WHERE application_name = 'pg_dump' AND datname = current_database())"""
# The next transaction id, and how far behind it the oldest is that this server may still need.
# A standby's reader does not count: it may be a dump, which a rewrite's lock would cancel.
_HORIZON = f"""SELECT txid_snapshot_xmax(txid_current_snapshot()), (SELECT max(age(x)) FROM (
        SELECT unnest(ARRAY[backend_xmin, backend_xid]) FROM pg_stat_activity
        WHERE datname = current_database()
        UNION ALL SELECT xmin FROM pg_replication_slots WHERE NOT active
        UNION ALL SELECT transaction FROM pg_prepared_xacts WHERE database = current_database()
    ) AS held (x))
    WHERE current_setting('default_transaction_isolation') = 'read committed'
        AND NOT {_IS_DUMPING}"""
# It never waits in line for the lock, since all who came later would wait behind it.
# It is undone if a dump has started meanwhile.
_REWRITE = f"""BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL jit = off; DO $$ BEGIN
    FOR attempt IN 1..50 LOOP
        BEGIN
            LOCK TABLE @{{table}} IN ACCESS EXCLUSIVE MODE NOWAIT;
            CREATE UNLOGGED TABLE @rewritten AS SELECT * FROM @{{table}};
            TRUNCATE @{{table}};
            INSERT INTO @{{table}} OVERRIDING SYSTEM VALUE SELECT * FROM @rewritten;
            DROP TABLE @rewritten;
            IF {_IS_DUMPING} THEN
                RAISE object_in_use;
            END IF;
            RETURN;
        EXCEPTION
            WHEN lock_not_available THEN PERFORM pg_sleep(0.002);
            WHEN object_in_use THEN RETURN;
        END;
    END LOOP;
END $$; COMMIT"""
# For after some work in the application's transaction. Its locks show which tables it has used,
# and keep the answer true.
CHECK_SNAPSHOT = f"""DO $$ DECLARE newer oid[]; BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        SELECT array_agg(oid) INTO newer FROM pg_class
        WHERE relfilenode <> pg_relation_filenode(oid)
            AND oid IN ({", ".join(f"to_regclass('@{table}')" for table in _SIZES)});
    END IF;
    IF newer IS NOT NULL THEN
        IF EXISTS (SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND relation = ANY(newer)) THEN
            RAISE serialization_failure USING MESSAGE =
                'its tables were rewritten after this transaction began; retry the transaction';
        END IF;
    END IF;
END $$"""


class Rewriter:
    def __init__(self, db: Connection, namespace: str) -> None:
        self._db, self._namespace = db, namespace
        self._seen: deque[tuple[float, int]] = deque()  # when, and the next transaction id then

    def step(self, now: float) -> None:
        is_held = self._is_vacuum_held(now)
        for name, size, live, dead in self._db.query(_STATISTICS, self._namespace):
            if size <= _SIZES[table := name.decode()] or dead <= _DEAD_FOR_EACH_LIVE * live:
                continue
            if is_held and live <= _MOST_LIVE_ROWS:
                self._db.execute(_REWRITE.format(table=table))
            elif table == "journal" and dead >= _FEWEST_VACUUMED:
                self._db.execute("VACUUM (SKIP_LOCKED, TRUNCATE false) @journal")

    def _is_vacuum_held(self, now: float) -> bool:
        for next_id, age in self._db.query(_HORIZON):
            self._seen.append((now, next_id))
            while len(self._seen) > 1 and self._seen[1][0] <= now - _LONG_SECONDS:
                self._seen.popleft()
            then, id_then = self._seen[0]
            return bool(then <= now - _LONG_SECONDS and next_id - (age or 0) < id_then)
        return False
