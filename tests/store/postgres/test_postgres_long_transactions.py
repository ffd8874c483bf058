"""What the store does while a transaction elsewhere keeps vacuum from removing dead rows."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from itertools import count
from time import time_ns

import psycopg
import pytest
from support.postgres import PgBouncer, PostgresServer, Standby
from support.waiting import wait_for

import wheelcron
from wheelcron._store.drivers.address import address_of
from wheelcron._store.drivers.postgres import dead_rows
from wheelcron._store.history.expiry import expire
from wheelcron._store.history.parts import Ring

FILE_OF = "SELECT pg_relation_filenode('@{}')"
SECONDS = count(step=6)


@pytest.fixture
def every_table_is_bloated(monkeypatch):
    monkeypatch.setattr(dead_rows, "_SIZES", dict.fromkeys(dead_rows._SIZES, 0))
    # Real statistics come late.
    counted = re.sub(r"pg_stat_get_live_tuples.*", "0, 9999", dead_rows._STATISTICS)
    monkeypatch.setattr(dead_rows, "_STATISTICS", counted)


@pytest.fixture
def database(site, every_table_is_bloated):
    with closing(address_of(site.server.url, site.namespace).open(replica=True)) as database:
        yield database


def old_snapshot(site, **options):
    connection = site.connect(**options)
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
    assert rewrites(site, database, "progress")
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


def test_an_old_snapshot_may_add_and_use_the_tables_that_were_left_alone(site, database):
    site.client().add("@daily", "builtins:str", id="a")
    late = old_snapshot(site)
    dead_rows._SIZES.update(progress=2**40, journal=2**40)
    assert rewrites(site, database, "changes")
    assert site.client(late).entry("a")
    site.client(late).add("@daily", "builtins:str", id="b")
    late.commit()
    assert site.sql("SELECT items FROM @changes ORDER BY seq") == [('["a"]',), ('["b"]',)]


def test_a_read_that_trips_over_an_emptied_table_is_told_to_retry(site, database):
    site.client().add("@daily", "builtins:str", id="a", tenant="acme")
    late = old_snapshot(site)
    dead_rows._SIZES.update(dict.fromkeys(dead_rows._SIZES, 2**40), unsettled_usage=0)
    assert rewrites(site, database, "unsettled_usage")
    with pytest.raises(wheelcron.StoreError, match="retry the transaction"):
        site.client(late).tenant("acme")
    assert late.execute("SELECT 1").fetchall() == [(1,)]


def test_a_dump_that_starts_during_a_rewrite_finds_every_row(site, database):
    site.sql(
        "CREATE FUNCTION @dawdle() RETURNS trigger LANGUAGE plpgsql"
        " AS 'BEGIN PERFORM pg_advisory_xact_lock(19); RETURN NULL; END';"
        " CREATE TRIGGER dawdle AFTER INSERT ON @folded EXECUTE FUNCTION @dawdle()"
    )
    holder = old_snapshot(site)
    holder.execute("SELECT pg_advisory_xact_lock(19)")
    with ThreadPoolExecutor(1) as thread:
        rewriting = thread.submit(rewrites, site, database, "folded")
        try:
            wait_for(site.is_blocked, "the rewrite to be under way")
            dump = old_snapshot(site, application_name="pg_dump")
        finally:
            holder.rollback()
        rewriting.result()
    assert dump.execute(f'SELECT count(*) FROM "{site.namespace}".folded').fetchall() == [(129,)]


def test_a_dump_on_a_standby_brings_on_no_rewrite_that_would_cancel_it(every_table_is_bloated):
    feedback = {"hot_standby_feedback": "on", "wal_receiver_status_interval": 1}
    with (
        PostgresServer(fsync="off") as primary,
        closing(address_of(primary.url, "wheelcron").open(replica=True)) as database,
        Standby(primary, max_standby_streaming_delay=0, **feedback) as standby,
        closing(standby.connect()) as dump,
    ):
        dump.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        dump.execute("LOCK wheelcron.folded IN ACCESS SHARE MODE; SELECT 1")
        holding = "SELECT 1 FROM pg_stat_replication WHERE backend_xmin IS NOT NULL"
        wait_for(lambda: primary.sql(holding), "the standby's feedback")
        for _ in range(4):
            primary.sql("SELECT txid_current()")
            database.drop_dead_rows(next(SECONDS))
        standby.catch_up()
        assert dump.execute("SELECT count(*) FROM wheelcron.folded").fetchall() == [(129,)]
