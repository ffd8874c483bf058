"""What the store does while a transaction elsewhere keeps vacuum from removing dead rows."""

import re
from contextlib import closing
from datetime import timedelta
from itertools import count
from time import time_ns

import psycopg
import pytest
from support.postgres import PgBouncer, PostgresServer
from support.waiting import wait_for

import wheelcron
from wheelcron._store.drivers.address import address_of
from wheelcron._store.drivers.postgres import dead_rows
from wheelcron._store.history.expiry import expire
from wheelcron._store.history.parts import Ring

FILE_OF = "SELECT pg_relation_filenode('@{}')"
SECONDS = count(step=6)


@pytest.fixture
def database(site, monkeypatch):
    monkeypatch.setattr(dead_rows, "_SIZES", dict.fromkeys(dead_rows._SIZES, 0))
    # Real statistics come late.
    counted = re.sub(r"pg_stat_get_live_tuples.*", "0, 9999", dead_rows._STATISTICS)
    monkeypatch.setattr(dead_rows, "_STATISTICS", counted)
    with closing(address_of(site.server.url, site.namespace).open(replica=True)) as database:
        yield database


def old_snapshot(site):
    connection = site.connect()
    connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
    connection.execute("SELECT 1")
    return connection


def rewrites(site, database, table, tries=4):
    before = site.sql(FILE_OF.format(table))
    for _ in range(tries):
        site.sql("SELECT txid_current()")
        database.drop_dead_rows(next(SECONDS))
    return site.sql(FILE_OF.format(table)) != before


def test_tables_are_rewritten_under_a_replica_and_nothing_is_lost_or_doubled(site, database):
    scheduler, client = site.scheduler(), site.client()
    scheduler.add(timedelta(milliseconds=50), "builtins:str", id="tick", tenant="acme")
    scheduler.start()
    wait_for(lambda: site.sql("SELECT 1 FROM @progress"), "a fold")
    old_snapshot(site)
    folds = set()
    while len(folds) < 3:
        wait_for(lambda: rewrites(site, database, "journal", 1), "a rewrite")
        folds.update(site.sql("SELECT max(seq) FROM @folded"))
        assert client.entry("tick").prev
    scheduler.stop()
    assert client.history(limit=10**6) == sorted(site.runs, key=lambda r: r.finished_at)[::-1]
    assert len({run.key for run in site.runs}) == len(site.runs) > 20
    assert client.tenant("acme").usage.ok == scheduler.stats().ok


def test_the_journal_is_vacuumed_without_waiting_for_autovacuum(site, database):
    database.drop_dead_rows(0)
    vacuums = "SELECT 1 FROM pg_stat_user_tables WHERE relid = '@journal'::regclass"
    wait_for(lambda: site.sql(f"{vacuums} AND vacuum_count > 0"), "the vacuum")


def test_a_table_in_use_is_left_alone_and_an_old_snapshot_is_told_to_retry(site, database):
    site.client().add("@daily", "builtins:str", id="a")
    user, late = old_snapshot(site), old_snapshot(site)
    assert site.client(user).entry("a")
    assert not rewrites(site, database, "progress", 3)
    user.rollback()
    joined = site.client(site.connect())
    assert rewrites(site, database, "folded")
    assert joined.entry("a")
    with pytest.raises(wheelcron.StoreError, match="retry the transaction") as raised:
        site.client(late).entry("a")
    assert isinstance(raised.value.__cause__, psycopg.errors.SerializationFailure)
    assert late.execute("SELECT 1").fetchall() == [(1,)]


def test_history_is_emptied_through_a_pooler_by_a_role_that_only_owns_its_schema():
    def size():
        return server.sql("SELECT pg_relation_size('wheelcron.history_0')")[0][0]

    def expire_successes():
        for _ in range(3):
            expire(database.main, Ring.SUCCESSES, time_ns() // 1000, 1, pytest.fail)

    with PostgresServer(fsync="off") as server:
        server.sql("CREATE ROLE plain; CREATE SCHEMA wheelcron AUTHORIZATION plain")
        server.sql("REVOKE TEMPORARY ON DATABASE postgres FROM PUBLIC")
        server.sql("ALTER ROLE app SET role = plain")
        with PgBouncer(server, pool_size=4) as pooler, server.connect() as dump:
            with wheelcron.Scheduler(1, store=pooler.url) as scheduler:
                scheduler.add(timedelta(milliseconds=20), "builtins:str", id="tick")
                wait_for(scheduler.history, "a run")
            with closing(address_of(pooler.url, "wheelcron").open(replica=True)) as database:
                assert database.main.query("SELECT current_user::text") == [(b"plain",)]
                dump.execute("SELECT FROM wheelcron.history_0")
                expire_successes()
                assert size()
                dump.rollback()
                dump.execute("SELECT txid_current()")
                expire_successes()
                assert not size()
                server.sql("UPDATE wheelcron.folded SET seq = seq;" * 50)
                before = server.sql("SELECT pg_relation_filenode('wheelcron.folded')")

                def is_rewritten():
                    database.drop_dead_rows(next(SECONDS))
                    return server.sql("SELECT pg_relation_filenode('wheelcron.folded')") != before

                wait_for(is_rewritten, "the rewrite")
