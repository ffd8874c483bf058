"""The store's tables, as the steps that lead from nothing to today's format.

A released step never changes: a new format is one more step. Times are UTC ms, but those of
runs' starts and ends are µs. The drivers fill in {types}, and `#name` is an index.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from time import monotonic, sleep
from typing import NamedTuple

from wheelcron._engine.persistence.journal import SHARDS
from wheelcron._model.errors import StoreError
from wheelcron._model.rows import NEVER
from wheelcron._store import agenda, last_runs
from wheelcron._store.drivers.database import Connection
from wheelcron._store.history import format_1
from wheelcron._store.history.parts import HISTORY_TABLES, PARTS_IN_RING
from wheelcron._store.rows import timetable_of

ORPHAN_SHARD = SHARDS  # in the journal, for runs that ended after their shard was handed off
GONE, STANDING_BY, ACTIVE, CUT_OFF = range(4)  # a replica's `state`: see replica/peers.py
LEASED = (STANDING_BY, ACTIVE)
DEFAULT_RETENTION = 7 * 86_400_000
_FORMAT_1_LEASE_SECONDS = 6
_EACH_SHARD = ", ".join(f"({shard}, 0)" for shard in range(SHARDS + 1))
_EACH_PART = ", ".join(
    f"({part}, {part // PARTS_IN_RING}, {int(part % PARTS_IN_RING == 0)}, 0, 0, '')"
    for part in range(len(HISTORY_TABLES))
)


class FormatStep(NamedTuple):
    main: tuple[str, ...] = ()
    live: tuple[str, ...] = ()
    postgres: tuple[str, ...] = ()
    sqlite_main: tuple[str, ...] = ()
    sqlite_live: tuple[str, ...] = ()


STEPS = [
    FormatStep(
        main=(
            "CREATE TABLE @settings (retention BIGINT NOT NULL, forgotten_before BIGINT NOT NULL)",
            f"INSERT INTO @settings VALUES ({DEFAULT_RETENTION}, 0)",
            """CREATE TABLE @entries (
                id {name} NOT NULL PRIMARY KEY, tenant {name} NOT NULL, schedule {bytes} NOT NULL,
                job TEXT NOT NULL, options TEXT NOT NULL, args TEXT NOT NULL,
                paused SMALLINT NOT NULL, since BIGINT NOT NULL, anchor BIGINT NOT NULL,
                due BIGINT NOT NULL, shard SMALLINT NOT NULL, job_group {name} NOT NULL)""",
            "CREATE INDEX #entries_by_shard ON @entries (shard)",
            "CREATE INDEX #entries_by_tenant ON @entries (tenant, id) WHERE tenant <> ''",
            "CREATE INDEX #entries_by_group ON @entries (job_group) WHERE job_group <> ''",
            "CREATE TABLE @changes (seq {serial}, shard SMALLINT NOT NULL, items TEXT NOT NULL)"
            " {queue}",
            "CREATE INDEX #changes_by_shard ON @changes (shard, seq)",
            """CREATE TABLE @progress (
                shard SMALLINT NOT NULL, id {name} NOT NULL, since BIGINT NOT NULL,
                due BIGINT NOT NULL, prev BIGINT NOT NULL, ended BIGINT NOT NULL,
                runs {bytes} NOT NULL, PRIMARY KEY (shard, id)) {keyed}""",
            "CREATE INDEX #progress_ended ON @progress (shard, ended) WHERE ended <> 0",
            """CREATE TABLE @runs (
                id {name} NOT NULL, tenant {name} NOT NULL, scheduled BIGINT NOT NULL,
                nonce BIGINT NOT NULL, started BIGINT NOT NULL, finished BIGINT NOT NULL,
                attempt SMALLINT NOT NULL, outcome SMALLINT NOT NULL, detail TEXT NOT NULL,
                occurrences BIGINT NOT NULL, will_retry SMALLINT NOT NULL)""",
            "CREATE INDEX #runs_by_time ON @runs (finished)",
            "CREATE INDEX #runs_by_id ON @runs (id, finished)",
            "CREATE INDEX #runs_by_tenant ON @runs (tenant, finished) WHERE tenant <> ''",
            "CREATE INDEX #runs_by_outcome ON @runs (outcome, finished) WHERE outcome <> 0",
            "CREATE TABLE @folded (shard SMALLINT PRIMARY KEY, seq BIGINT NOT NULL) {queue}",
            f"INSERT INTO @folded VALUES {_EACH_SHARD}",
        ),
        live=(
            """CREATE TABLE @replicas (
                id BIGINT PRIMARY KEY, state SMALLINT NOT NULL, beat BIGINT NOT NULL,
                renewed BIGINT NOT NULL, batch BIGINT NOT NULL, status TEXT NOT NULL) {queue}""",
            """CREATE TABLE @shards (
                shard SMALLINT PRIMARY KEY, owner BIGINT NOT NULL,
                fired_until BIGINT NOT NULL DEFAULT 0) {queue}""",
            f"INSERT INTO @shards (shard, owner) VALUES {_EACH_SHARD}",
            """CREATE TABLE @journal (
                seq {serial}, shard SMALLINT NOT NULL, progress {bytes} NOT NULL,
                records {bytes} NOT NULL, applied TEXT NOT NULL) {queue}""",
            "CREATE INDEX #journal_by_shard ON @journal (shard, seq)",
            "CREATE TABLE @returns (seq {serial}, shard SMALLINT NOT NULL, run TEXT NOT NULL)"
            " {queue}",
        ),
    ),
    FormatStep(
        main=(
            "CREATE TABLE @sessions (id {name} NOT NULL PRIMARY KEY, expires BIGINT NOT NULL)",
            "ALTER TABLE @entries ADD COLUMN anchored SMALLINT NOT NULL DEFAULT 0",
            "ALTER TABLE @entries ADD COLUMN one_shot SMALLINT NOT NULL DEFAULT 0",
            "ALTER TABLE @entries ADD COLUMN pause_reason TEXT NOT NULL DEFAULT ''",
            # See last_runs.py.
            "ALTER TABLE @progress ADD COLUMN last_run {bytes} NOT NULL DEFAULT ''",
            "ALTER TABLE @progress ADD COLUMN last_success BIGINT NOT NULL DEFAULT 0",
            "ALTER TABLE @progress ADD COLUMN failures INTEGER NOT NULL DEFAULT 0",
            "CREATE INDEX #progress_failing ON @progress (id) WHERE failures <> 0",
            "ALTER TABLE @entries ADD COLUMN version BIGINT NOT NULL DEFAULT 1",
            # So that pruning does not go over the ended entries that are kept for their counts.
            "DROP INDEX @progress_ended",
            "CREATE INDEX #progress_ended ON @progress (shard, length(runs), ended)"
            " WHERE ended <> 0",
            # A replica loads these entries first: see replica/portions.py and agenda.py.
            "CREATE INDEX #progress_with_runs ON @progress (shard)"
            " WHERE length(runs) > 0 AND ended = 0",
            """CREATE TABLE @agenda (
                due BIGINT NOT NULL, shard SMALLINT NOT NULL, ids TEXT NOT NULL)""",
            "CREATE INDEX #agenda_by_due ON @agenda (due, shard)",
            # See _model/marks.py. `paused_until` repeats the end of a timed pause, or is 0.
            "ALTER TABLE @entries ADD COLUMN marks TEXT NOT NULL DEFAULT ''",
            "ALTER TABLE @entries ADD COLUMN paused_until BIGINT NOT NULL DEFAULT 0",
            "CREATE INDEX #entries_paused ON @entries (id) WHERE paused = 1 OR paused_until <> 0",
            # See history/. A store of format 1 loses `runs` once that has been read.
            *(
                f"CREATE TABLE @{table} (number BIGINT PRIMARY KEY, body {{bytes}} NOT NULL)"
                for table in HISTORY_TABLES
            ),
            """CREATE TABLE @history_parts (
                part SMALLINT PRIMARY KEY, ring SMALLINT NOT NULL, state SMALLINT NOT NULL,
                closed BIGINT NOT NULL, nodes BIGINT NOT NULL, roots {bytes} NOT NULL) {queue}""",
            f"INSERT INTO @history_parts VALUES {_EACH_PART}",
            """CREATE TABLE @history_staged (
                ring SMALLINT NOT NULL, place SMALLINT NOT NULL, newest BIGINT NOT NULL,
                oldest BIGINT NOT NULL, outcomes SMALLINT NOT NULL, marks {bytes} NOT NULL,
                body {bytes} NOT NULL, PRIMARY KEY (ring, place)) {queue}""",
            "CREATE TABLE @history_traces (finished BIGINT PRIMARY KEY)",
            "ALTER TABLE @settings ADD COLUMN success_retention BIGINT NOT NULL DEFAULT 0",
            "ALTER TABLE @folded ADD COLUMN settled BIGINT NOT NULL DEFAULT 0",  # see journal.py
            "UPDATE @folded SET settled = seq",
            """CREATE TABLE @unsettled_usage (
                id SMALLINT PRIMARY KEY, records {bytes} NOT NULL) {queue}""",
            "INSERT INTO @unsettled_usage VALUES (0, '')",
            # See plans.py. `quotas` is how many rows of `tenants` have one.
            """CREATE TABLE @revision (
                id SMALLINT PRIMARY KEY, number BIGINT NOT NULL, quotas BIGINT NOT NULL) {queue}""",
            "INSERT INTO @revision VALUES (0, 0, 0)",
            """CREATE TABLE @tenants (
                name {name} NOT NULL PRIMARY KEY, revision BIGINT NOT NULL, plan TEXT NOT NULL,
                spans TEXT NOT NULL, reason TEXT NOT NULL, suspended SMALLINT NOT NULL)""",
            "CREATE INDEX #tenants_by_revision ON @tenants (revision)",
            "CREATE INDEX #tenants_suspended ON @tenants (name) WHERE suspended = 1",
            """CREATE TABLE @throttles (
                name {name} NOT NULL PRIMARY KEY, revision BIGINT NOT NULL,
                settings TEXT NOT NULL)""",
            "CREATE INDEX #throttles_by_revision ON @throttles (revision)",
            """CREATE TABLE @calendars (
                name {name} NOT NULL PRIMARY KEY, revision BIGINT NOT NULL, digest TEXT NOT NULL,
                dates TEXT NOT NULL)""",
            """CREATE TABLE @quota_turns (
                tenant {name} NOT NULL PRIMARY KEY, taken SMALLINT NOT NULL) {keyed}""",
            """CREATE TABLE @tenant_usage (
                tenant {name} NOT NULL PRIMARY KEY, worker_time BIGINT NOT NULL,
                ok BIGINT NOT NULL, error BIGINT NOT NULL, timeout BIGINT NOT NULL,
                crashed BIGINT NOT NULL, skipped BIGINT NOT NULL, missed BIGINT NOT NULL,
                cancelled BIGINT NOT NULL) {keyed}""",
        ),
        live=(
            "ALTER TABLE @journal ADD COLUMN carried SMALLINT NOT NULL DEFAULT 0",
            "CREATE TABLE @totals (id SMALLINT PRIMARY KEY, counters TEXT NOT NULL)",
            # A replica of format 1 that was frozen or cut off finds itself evicted. It cannot join
            # again: it names no columns when it inserts its row, and so gives `format` a 0.
            "DROP TABLE @replicas",
            """CREATE TABLE @replicas (
                id BIGINT PRIMARY KEY, state SMALLINT NOT NULL,
                format SMALLINT NOT NULL DEFAULT 2 CHECK (format >= 2), beat BIGINT NOT NULL,
                renewed BIGINT NOT NULL, batch BIGINT NOT NULL, status TEXT NOT NULL,
                lease BIGINT NOT NULL DEFAULT 6000, outage BIGINT NOT NULL DEFAULT 0,
                process TEXT NOT NULL DEFAULT '', aborts TEXT NOT NULL DEFAULT '[]',
                party BIGINT NOT NULL DEFAULT 0) {queue}""",
            """CREATE TABLE @bulletin (
                id SMALLINT PRIMARY KEY, era BIGINT NOT NULL, seq BIGINT NOT NULL,
                server BIGINT NOT NULL) {queue}""",
            "INSERT INTO @bulletin VALUES (0, 0, 0, 0)",
            """CREATE TABLE @sheets (
                party BIGINT NOT NULL, number BIGINT NOT NULL, seq BIGINT NOT NULL,
                body TEXT NOT NULL, PRIMARY KEY (party, number)) {queue}""",
            "CREATE INDEX #sheets_by_seq ON @sheets (seq)",
            "CREATE TABLE @roll_call (id SMALLINT PRIMARY KEY, number BIGINT NOT NULL) {queue}",
            "INSERT INTO @roll_call VALUES (0, 0)",
            """CREATE TABLE @active_runs (
                replica BIGINT PRIMARY KEY, number BIGINT NOT NULL, runs TEXT NOT NULL,
                tenants TEXT NOT NULL) {queue}""",
            """CREATE TABLE @roll_call_tenants (
                id BIGINT PRIMARY KEY, asked BIGINT NOT NULL, names TEXT NOT NULL) {queue}""",
            "UPDATE @shards SET owner = 0, fired_until = 0 WHERE owner <> 0",
        ),
        # A table in a publication takes no UPDATE or DELETE unless it has a replica identity.
        postgres=(
            "ALTER TABLE @changes ADD PRIMARY KEY (seq)",
            "ALTER TABLE @journal ADD PRIMARY KEY (seq)",
            "ALTER TABLE @returns ADD PRIMARY KEY (seq)",
            "ALTER TABLE @agenda REPLICA IDENTITY FULL",
            "ALTER TABLE @format REPLICA IDENTITY FULL",
            "ALTER TABLE @settings REPLICA IDENTITY FULL",
            # History is packed already, and its tables never have a dead row.
            *(
                f"ALTER TABLE @{table} ALTER body SET STORAGE EXTERNAL,"
                " SET (autovacuum_enabled = off, toast.autovacuum_enabled = off)"
                for table in HISTORY_TABLES
            ),
            "ALTER TABLE @history_staged ALTER body SET STORAGE EXTERNAL,"
            " ALTER marks SET STORAGE EXTERNAL, SET (toast_tuple_target = 8160)",
            "ALTER TABLE @history_parts SET (toast_tuple_target = 8160)",
        ),
        # These tell whether SQLite's two files belong together: see sqlite/files.py.
        sqlite_main=("CREATE TABLE @seal (returns TEXT NOT NULL)",),
        sqlite_live=(
            "CREATE TABLE @trimmed (shard INTEGER PRIMARY KEY, seq BIGINT NOT NULL)",
            """CREATE TRIGGER #journal_trimmed AFTER DELETE ON @journal BEGIN
                INSERT INTO @trimmed VALUES (old.shard, old.seq)
                ON CONFLICT (shard) DO UPDATE SET seq = max(seq, excluded.seq); END""",
        ),
    ),
]

# The columns that rows are written with, and their PostgreSQL types; and the size of each key.
COLUMNS = {
    "entries": "id:text shard:int2 tenant:text args:text schedule:bytea anchored:int2 one_shot:int2"
    " job:text options:text job_group:text paused:int2 since:int8 anchor:int8 due:int8",
    "agenda": "due:int8 shard:int2 ids:text",
    "changes": "shard:int2 items:text",
    "progress": "shard:int2 id:text since:int8 due:int8 prev:int8 ended:int8 runs:bytea"
    " last_run:bytea last_success:int8 failures:int4",
    **dict.fromkeys(HISTORY_TABLES, "number:int8 body:bytea"),
    "history_staged": "ring:int2 place:int2 newest:int8 oldest:int8 outcomes:int2 marks:bytea"
    " body:bytea",
    "folded": "shard:int2 seq:int8 settled:int8",
    "journal": "shard:int2 progress:bytea records:bytea applied:text",
    "returns": "shard:int2 run:text",
    "tenants": "name:text revision:int8 plan:text spans:text reason:text suspended:int2",
    "throttles": "name:text revision:int8 settings:text",
    "calendars": "name:text revision:int8 digest:text dates:text",
    "quota_turns": "tenant:text taken:int2",
    # The outcomes are in the order of their codes.
    "tenant_usage": "tenant:text worker_time:int8 ok:int8 error:int8 timeout:int8 crashed:int8"
    " skipped:int8 missed:int8 cancelled:int8",
    "sheets": "party:int8 number:int8 seq:int8 body:text",
}
_KEY_SIZES = {"progress": 2, "sheets": 2}  # the rest have one column
_TOTALS = {"tenant_usage"}  # an upsert adds to these


def columns_of(table: str) -> dict[str, str]:
    return {name: kind for name, _, kind in (c.partition(":") for c in COLUMNS[table].split())}


def tables_of(*parts: str) -> set[str]:
    """`parts` are fields of FormatStep."""
    sql = " ".join(text for step in STEPS for part in parts for text in getattr(step, part))
    return {"format", *re.findall(r"CREATE TABLE @(\w+)", sql)} - {"runs"}


def on_conflict_update(table: str) -> str:
    names, size = list(columns_of(table)), _KEY_SIZES.get(table, 1)
    form = f"{{0}} = excluded.{{0}} + @{table}.{{0}}" if table in _TOTALS else "{0} = excluded.{0}"
    kept = "{0} = CASE length(excluded.last_run) WHEN 0 THEN @progress.{0} ELSE excluded.{0} END"
    updates = ", ".join(
        (kept if table == "progress" and name in last_runs.COLUMNS else form).format(name)
        for name in names[size:]
    )
    if table == "entries":
        updates += ", version = @entries.version + 1"
    return f"ON CONFLICT ({', '.join(names[:size])}) DO UPDATE SET {updates}"


def checked_version(db: Connection, where: str) -> int:
    match db.query("SELECT version FROM @format"):
        case [(int(version),)] if version >= 1:
            return version
    raise StoreError(f"{where} is damaged: its format has no version")


def is_current(version: int, where: str) -> bool:
    if version > len(STEPS):
        raise StoreError(
            f"{where} has format {version}, and this wheelcron reads up to {len(STEPS)}: "
            "upgrade wheelcron"
        )
    return version == len(STEPS)


def await_old_replicas(live: Connection, version: int, where: str) -> None:
    """Refuses to migrate under a running replica. The lease of one that has died is waited out."""
    if version != 1:
        return
    sql = f"SELECT id, beat FROM @replicas WHERE state <> 0 AND renewed > {live.now} - ?"
    until, first = monotonic() + _FORMAT_1_LEASE_SECONDS, None
    while monotonic() < until and (beats := set(live.query(sql, _FORMAT_1_LEASE_SECONDS * 1000))):
        first = first or beats
        if beats - first:
            raise StoreError(
                f"{where} has format 1, and a replica of an older wheelcron is running on it: "
                "stop those replicas first, and this release will migrate the store"
            )
        sleep(0.1)


def migrate(
    connection: Connection, version: int, parts: tuple[str, ...], types: Mapping[str, str]
) -> None:
    """Inside a transaction that keeps out others who migrate. `parts` are fields of FormatStep."""
    if not version:
        connection.execute("CREATE TABLE @format (version BIGINT NOT NULL, store TEXT NOT NULL)")
        connection.execute("INSERT INTO @format VALUES (0, '')")
    for step in STEPS[version:]:
        for part in parts:
            for statement in getattr(step, part):
                connection.execute(statement.format_map(types))
    if version == 1 and "main" in parts:
        _describe_schedules(connection)
        last_runs.take_from_history(connection)
        for shard in range(SHARDS):
            connection.insert("agenda", agenda.rows_from_tables(connection, shard))
        format_1.convert_runs(connection)
    if version <= 1 and "main" in parts:
        connection.execute("DROP TABLE @runs")
    connection.execute("UPDATE @format SET version = ?", len(STEPS))


def _describe_schedules(main: Connection) -> None:
    """Fills in the columns that tell SQL what it needs to know of a packed schedule."""
    for shard in range(SHARDS):
        ids: dict[str, list[str]] = {"anchored": [], "one_shot": []}
        for id, packed in main.query("SELECT id, schedule FROM @entries WHERE shard = ?", shard):
            with suppress(ValueError, TypeError):  # a damaged entry is in no forecast
                if (timetable := timetable_of(packed)).anchored:
                    ids["anchored"].append(id.decode())
                elif timetable.instant != NEVER:
                    ids["one_shot"].append(id.decode())
        for column, names in ids.items():
            sql = f"UPDATE @entries SET {column} = 1 WHERE id {main.is_listed}"
            main.execute(sql, main.listed(names))
