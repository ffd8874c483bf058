"""Every release must open the stores of earlier ones. Never change the files in format_1/."""

import json
import sqlite3
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import pytest
from simulation import World, name
from stores import SqliteStore, dump, restore

import wheelcron
from wheelcron._store import agenda, schema
from wheelcron._store.drivers.postgres.driver import PostgresDatabase
from wheelcron._store.drivers.sqlite.connection import SqliteConnection

FORMAT_1 = Path(__file__).with_name("format_1")
BEGAN = 1_767_225_600_000  # 11.25 s after this, its two replicas died
NEXT = schema.FormatStep(
    main=("ALTER TABLE @entries ADD COLUMN colour TEXT NOT NULL DEFAULT 'red'",),
    live=("ALTER TABLE @journal ADD COLUMN size BIGINT NOT NULL DEFAULT 0",),
)


def frozen_lines():
    return (FORMAT_1 / "dump.jsonl").read_text().splitlines()


def parsed(lines):
    """Without last runs, which a migration takes from history, and format 1's dumps lack."""
    later = ("last_run", "last_success", "failures")
    return [{k: v for k, v in json.loads(line).items() if k not in later} for line in lines]


def frozen_sql(part):
    return (FORMAT_1 / f"{part}.sql").read_text(encoding="utf-8")


@pytest.fixture
def frozen(store, request):
    """The same store on each database, as `sqlite3 .dump` and `pg_dump` gave it."""
    if isinstance(store, SqliteStore):
        for part, suffix in (("main", ""), ("live", "-replicas")):
            with closing(sqlite3.connect(f"{store.path}{suffix}")) as connection:
                connection.executescript(frozen_sql(part).replace("wheelcron", store.namespace))
    else:
        script = frozen_sql("postgres").replace("wheelcron", store.namespace)
        request.getfixturevalue("postgres").sql(script)
    return store


@pytest.fixture
def old_replica(frozen, request):
    """A connection to the leases that was opened before any migration."""
    if isinstance(frozen, SqliteStore):
        connection = SqliteConnection(f"{frozen.path}-replicas", frozen.namespace, 60)
    else:
        raw = request.getfixturevalue("postgres").connect(autocommit=True)
        connection = PostgresDatabase(raw, frozen.namespace, replica=True)
    with closing(connection):
        yield connection


def renew_as_format_1(db):
    sql = f"UPDATE @replicas SET beat = beat + 1, renewed = {db.now} WHERE id = 2 AND state <> 0"
    return db.execute(sql)


def layout(store):
    """Its tables and indexes, as the database describes them."""
    database = store.database()
    if store.url.startswith("sqlite"):
        sql = "SELECT sql FROM sqlite_master WHERE sql NOT NULL AND name GLOB ? || '_*'"
        rows = database.main.query(sql, store.namespace) + database.live.query(sql, store.namespace)
    else:
        rows = database.main.query(
            "SELECT indexdef FROM pg_indexes WHERE schemaname = ? UNION ALL SELECT concat_ws(' ',"
            " table_name, ordinal_position, column_name, data_type, collation_name, is_nullable,"
            " is_identity, column_default) FROM information_schema.columns WHERE table_schema = ?",
            *[store.namespace] * 2,
        )
    return sorted(text.decode().replace(store.namespace, "").split() for (text,) in rows)


def test_a_new_store_is_laid_out_as_one_of_format_1_becomes(frozen):
    assert len(layout(frozen)) > 20
    assert layout(frozen.sibling()) == layout(frozen)


@pytest.mark.parametrize("later_steps", [[], [NEXT]], ids=["today", "migrated"])
def test_format_1_opens_whole_and_goes_on(frozen, monkeypatch, later_steps):
    monkeypatch.setattr(schema, "STEPS", [*schema.STEPS, *later_steps])
    world = World(frozen)
    world.began, world.now = BEGAN, BEGAN + 11_250
    assert parsed(dump(world.client)) == parsed(frozen_lines())
    world.boot()
    world.advance(20_000)
    world.fold()
    stories = defaultdict(list)
    for id in {run.entry_id for run in world.client.history()}:
        stories[id.rstrip("0123456789")] = [story[:2] for story in world.outcomes(id)]
    assert stories == {
        "interval": [(7, "ok"), (14, "ok"), (21, "ok"), (28, "ok")],
        "ended": [(1, "ok")],
        "retrying": [(1, "error"), (1, "ok")],
        "paused": [(-20, "ok"), (-10, "ok")],
        "lent": [(9, "ok")],
        "returned": [(9, "ok")],
        "running": [(11, "ok")],
        "removed": [(11, "cancelled")],
        "claimed": [(11, "crashed")],
        "edited": [(15, "ok"), (30, "ok")],
        "added": [(20, "ok")],
        "grouped": [(11.25, "ok")],
        "restored": [(0, "ok"), (20, "ok")],
    }
    assert not {name("ended"), name("returned")} & {flight.id for flight in world.starts}
    assert not world.notes


def test_a_migration_describes_each_schedule_as_an_add_would(frozen):
    fresh = frozen.sibling()
    restore(fresh.client(), frozen_lines())
    sql = "SELECT id, anchored, one_shot FROM @entries ORDER BY id"
    described = frozen.database().main.query(sql)
    assert described == fresh.database().main.query(sql)
    assert {tuple(flags) for _, *flags in described} == {(0, 0), (1, 0), (0, 1)}


def test_a_migration_lists_the_entries_to_load_first(frozen):
    main = frozen.database().main
    rows = main.query("SELECT due, ids FROM @agenda")
    listed = {id: second for second, ids in rows for id in agenda.ids_in(ids)}
    assert listed[name("added").encode()] == BEGAN + 20_000
    assert name("paused").encode() not in listed


def test_a_store_is_not_migrated_under_a_running_replica(frozen, old_replica, monkeypatch):
    renew_as_format_1(old_replica)
    monkeypatch.setattr(schema, "sleep", lambda _: renew_as_format_1(old_replica))
    with pytest.raises(wheelcron.StoreError, match=r"format 1.*stop those replicas first"):
        frozen.client()
    assert renew_as_format_1(old_replica) == 1
    assert old_replica.query("SELECT version FROM @format") == [(1,)]
    if isinstance(frozen, SqliteStore):
        with closing(SqliteConnection(str(frozen.path), frozen.namespace, 60)) as first_file:
            assert first_file.query("SELECT version FROM @format") == [(1,)]


def test_a_replica_that_was_silent_through_a_migration_is_shut_out(
    frozen, old_replica, monkeypatch
):
    renew_as_format_1(old_replica)
    monkeypatch.setattr(schema, "_FORMAT_1_LEASE_SECONDS", 0.3)
    assert len(list(dump(frozen.client()))) == len(frozen_lines())
    assert renew_as_format_1(old_replica) == 0
    with pytest.raises(wheelcron.StoreError):
        old_replica.execute(
            "INSERT INTO @replicas VALUES (9, 1, 0, 0, 0, '{}') ON CONFLICT DO NOTHING"
        )
    assert old_replica.query("SELECT shard FROM @shards WHERE owner <> 0") == []


def test_a_dump_of_format_1_is_restored_whole(client):
    restore(client, frozen_lines())
    assert parsed(dump(client)) == parsed(frozen_lines())


def test_a_migration_is_all_or_nothing_and_shuts_out_older_releases(store, monkeypatch):
    store.client().add("@daily", "builtins:str", id="a")
    entries = store.client().entries()
    with monkeypatch.context() as patch:
        patch.setattr(schema, "STEPS", [*schema.STEPS, NEXT._replace(main=(*NEXT.main, "BROKEN"))])
        with pytest.raises(wheelcron.StoreError):
            store.client()
    assert store.client().entries() == entries
    with monkeypatch.context() as patch:
        patch.setattr(schema, "STEPS", [*schema.STEPS, NEXT])
        assert store.client().entries() == entries
        assert store.database().main.query("SELECT colour FROM @entries") == [(b"red",)]
        assert store.database().live.query("SELECT size FROM @journal") == []
    with pytest.raises(wheelcron.StoreError, match="upgrade wheelcron"):
        store.client()
