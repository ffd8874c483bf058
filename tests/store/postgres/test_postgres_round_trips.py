"""Adds and journal commits that are one statement: directly, behind PgBouncer, and joined."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import pytest
from postgres_relay import Relay
from support.postgres import PgBouncer
from support.waiting import wait_for

from wheelcron import AsyncClient, Client, ConflictError, NewEntry, QuotaError, StoreError
from wheelcron._engine.persistence.journal import SHARDS, shard_of
from wheelcron._store.drivers.address import address_of
from wheelcron._store.drivers.database import JournalAppend
from wheelcron._store.drivers.postgres import lone_statements
from wheelcron._store.drivers.postgres.driver import PostgresDatabase
from wheelcron._store.replica.leases import Lease
from wheelcron._store.replica.terms import Terms
from wheelcron._store.rows import ROW

JOB = "time:time"
IDS = [f"{number:02}" for number in range(40)]


@pytest.fixture
def statements(monkeypatch):
    """Those that go through a cursor, which a lone statement does not."""
    seen = []

    def spy(method):
        return lambda self, sql, *given: seen.append(sql) or method(self, sql, *given)

    for name in ("query", "execute"):
        monkeypatch.setattr(PostgresDatabase, name, spy(getattr(PostgresDatabase, name)))
    return seen


@pytest.mark.parametrize("pooled", [False, True])
def test_a_new_entry_takes_one_statement(site, statements, pooled):
    server = site.enter(PgBouncer(site.server)) if pooled else site.server
    client = site.client(server.url)
    statements.clear()
    for id in IDS:
        client.add(datetime.now(UTC), JOB, id=id, tenant="acme")
    assert not statements
    assert site.sql("SELECT count(*) FROM @entries JOIN @changes ON items::json->>0 = id") == [
        (40,)
    ]
    sql = "SELECT 1 FROM pg_prepared_statements"
    assert len(client._store.read(lambda database: database.main.query(sql))) == (not pooled)
    for _ in range(4):
        assert server.sql("SHOW lock_timeout") == [("0",)]


def test_a_pooler_that_passes_for_a_server_loses_no_add(site, monkeypatch):
    monkeypatch.setattr(lone_statements, "is_direct", lambda _: True)
    bouncer = site.enter(PgBouncer(site.server))
    with bouncer.connect() as one, bouncer.connect() as other:  # so that it has two sessions
        one.execute("SELECT 1"), other.execute("SELECT 1")
    client = site.client(bouncer.url)
    for id in IDS:
        client.add("@daily", JOB, id=id, if_exists="error")
    assert client.count() == len(IDS)


def test_tasks_add_and_replicas_run_each_once_behind_pgbouncer(site, caplog):
    bouncer = site.enter(PgBouncer(site.server))
    site.scheduler(bouncer.url)

    async def add_all():
        async with AsyncClient(bouncer.url, namespace=site.namespace) as client:
            await asyncio.gather(*(client.add(datetime.now(UTC), JOB, id=id) for id in IDS))

    asyncio.run(add_all())
    wait_for(lambda: len(site.client().history()) == len(IDS), "every record")
    wait_for(lambda: site.ran() == IDS, "each run, once")
    assert not caplog.records


def test_a_joined_add_is_one_statement_in_a_savepoint(site, statements):
    outside, connection = site.client(), site.connect()
    client = site.client(connection)
    statements.clear()
    client.add("@daily", JOB, id="undone", tenant="acme")
    assert len(statements) == 3
    assert connection.execute("SHOW lock_timeout").fetchall() == [("0",)]
    connection.rollback()
    client.add("@daily", JOB, id="kept")
    assert not outside.entries()
    connection.commit()
    assert [entry.id for entry in outside.entries()] == ["kept"]
    site.sql("UPDATE @format SET version = 99")
    with pytest.raises(StoreError, match="format 99"):
        client.add("@daily", JOB, id="refused")


def test_an_add_that_waits_for_a_transaction_holds_up_no_other(site):
    client, connection = site.client(), site.connect()
    site.client(connection).add("@hourly", JOB, id="contested")
    with ThreadPoolExecutor(1) as threads:
        waiting = threads.submit(client.add, "@daily", JOB, id="contested", if_exists="error")
        wait_for(site.is_blocked, "the add to wait")
        client.add("@daily", JOB, id="other")
        connection.commit()
        assert type(waiting.exception()) is ConflictError


def test_only_an_entry_that_is_due_soon_notifies(site):
    client, listener = site.client(), site.connect(autocommit=True)
    listener.execute(f'LISTEN "wheelcron {site.namespace}"')
    client.add("@every 1h", JOB, id="later")
    client.add(datetime.now(UTC), JOB, id="now")
    site.sql(f"NOTIFY \"wheelcron {site.namespace}\", 'end'")
    heard = []
    while "end" not in heard:
        heard += [each.payload for each in listener.notifies(timeout=30, stop_after=1)]
    assert heard == ["", "end"]


def test_an_add_whose_answer_is_lost_is_repeated_or_says_so(site):
    relay = site.enter(Relay(site.server))
    client = site.client(relay.url)
    relay.lose_reply_to = b"first in doubt"
    client.add("@daily", JOB, id="a", args=["first in doubt"])
    assert not relay.lose_reply_to
    relay.lose_reply_to = b"second in doubt"
    with pytest.raises(StoreError, match="may or may not have been committed"):
        client.add("@daily", JOB, id="b", args=["second in doubt"], if_exists="error")
    assert site.sql("SELECT id, version FROM @entries ORDER BY id") == [("a", 1), ("b", 1)]
    assert site.sql("SELECT count(*) FROM @changes") == [(2,)]


def test_a_connection_that_ended_while_idle_leaves_nothing_in_doubt(site):
    client = site.client()
    client.add("@daily", JOB, id="a")
    [(pid,)] = client._store.read(lambda database: database.main.query("SELECT pg_backend_pid()"))
    assert site.sql(f"SELECT pg_terminate_backend({pid}, 30000)") == [(True,)]
    with pytest.raises(ConflictError):
        client.add("@daily", JOB, id="a", if_exists="error")


def test_a_journal_commit_in_one_statement_is_fenced(site):
    db = site.enter(closing(address_of(site.server.url, site.namespace).open(replica=True)))
    site.client().add("@daily", JOB, id="a")
    [(shard, seq)] = site.sql("SELECT shard, seq FROM @changes")
    Lease(7, Terms(6, 60, "", 1)).renew(db, True, "{}", [])
    rows = [(1, b"\0a", b"", ""), (2, b"", b"\xffbc", '[[3, ["\\"é"]]]'), (3, b"d", b"e", "")]
    usual = JournalAppend(7, 2, 1, 5, [(shard, seq)], rows)
    for wrong in (
        {"lease": 8},
        {"last_beat": 2, "beat": 3},  # the database has lost a commit
        {"last_beat": 0, "beat": 1},  # it was held up, and a later write came first
        {"changes": [(shard, seq + 1)]},
        {"changes": [(shard + 1, seq)]},
    ):
        assert not db.append_at_once(usual._replace(**wrong))
    assert db.append_at_once(usual)
    assert db.append_at_once(JournalAppend(7, 3, 2, 6, [], []))
    site.sql("UPDATE @replicas SET state = 0")
    assert not db.append_at_once(usual._replace(beat=4))
    assert site.sql("SELECT shard, progress, records, applied FROM @journal ORDER BY seq") == rows
    assert site.sql("SELECT beat, batch FROM @replicas") == [(3, 6)]


def test_a_journal_commit_that_meets_a_lock_is_left_to_a_transaction(site):
    db = site.enter(closing(address_of(site.server.url, site.namespace).open(replica=True)))
    Lease(7, Terms(6, 60, "", 1)).renew(db, True, "{}", [])
    holder = site.connect()
    holder.execute(f'LOCK "{site.namespace}".journal')
    usual = JournalAppend(7, 2, 1, 5, [], [(1, b"", b"", "")])
    assert not db.append_at_once(usual)
    holder.rollback()
    assert db.append_at_once(usual)
    assert db.query("SHOW lock_timeout") == [(b"0",)]


def test_a_stricter_default_isolation_takes_the_long_way(site, statements):
    client = site.client(
        f"{site.server.url}?options=-cdefault_transaction_isolation%3Dserializable"
    )
    client.add("@daily", JOB, id="a")
    assert any(sql.startswith("BEGIN ISOLATION LEVEL READ COMMITTED") for sql in statements[-6:])
    assert client.entry("a")


def test_a_renamed_schema_is_a_store_of_its_own(site):
    site.client().add("@daily", JOB, id="before")
    site.server.sql(f'ALTER SCHEMA "{site.namespace}" RENAME TO "{site.namespace}-old"')
    with Client(site.server.url, namespace=f"{site.namespace}-old") as renamed:
        renamed.add("@daily", JOB, id="after")
        assert [entry.id for entry in renamed.entries()] == ["after", "before"]
    assert not site.client().entries()


def test_joined_edits_hold_to_their_transaction_behind_pgbouncer(site, caplog):
    bouncer = site.enter(PgBouncer(site.server, pool_size=3))
    outside = site.scheduler(bouncer.url)
    outside.add("@yearly", JOB, id="theirs", tenant="other")
    connection = site.enter(bouncer.connect(prepare_threshold=None))
    client = site.client(connection)
    for end in (connection.rollback, connection.commit):
        assert outside.count() == 1
        client.add(datetime.now(UTC), JOB, id="single", tenant="acme")
        client.add_many(NewEntry(datetime.now(UTC), JOB, id=id) for id in IDS)
        client.add("@yearly", JOB, id="updated")
        client.update("updated", schedule=datetime.now(UTC), if_version=1)
        with pytest.raises(ConflictError):
            client.add("@daily", JOB, id="theirs", tenant="acme")
        client.set_tenant("other", max_entries=1)
        with pytest.raises(QuotaError):
            client.add("@daily", JOB, id="over", tenant="other")
        end()
    wait_for(lambda: site.ran() == [*IDS, "single", "updated"], "each run, once")
    assert not caplog.records


def test_announced_edits_come_whole_or_not_at_all(site):
    db = site.enter(closing(address_of(site.server.url, site.namespace).open(replica=True)))
    db.await_change()  # it begins to listen
    client, odd = site.client(), 'a"\\é'

    def announced(sent=()):
        site.sql(f'NOTIFY "wheelcron {site.namespace}"')
        wait_for(lambda: db.await_change() or db._was_woken, "the notification")
        return db.announced_edits(range(SHARDS), sent)

    client.add("@daily", JOB, id=odd)
    client.add("@daily", JOB, id="gone")
    client.remove("gone")
    db.upsert("progress", [(shard_of(b"gone"), "gone", 0, 0, 77, 1, b"r", b"", 0, 0)])
    found = announced()
    assert [(each.id.decode(), each.row, each.departed) for each in found] == [
        (odd, *db.query(f"SELECT {ROW} FROM @entries"), None),
        *[("gone", None, (77, b"r"))] * 2,
    ]
    changes = db.query("SELECT shard, seq, items FROM @changes ORDER BY seq")
    assert [(each.shard, each.seq, each.items) for each in found] == changes
    assert announced([found[0].seq]) == found[1:]
    assert not db.announced_edits(range(SHARDS), [])  # nothing has been heard since
    for rows in ([(0, "{")], [(0, f'["{"a" * 2000}"]')], [(0, '["a"]')] * 200):
        db.insert("changes", rows)
        assert not announced()
        db.execute("DELETE FROM @changes WHERE seq > ?", found[-1].seq)


@pytest.mark.parametrize("pooled", [False, True])
def test_a_page_of_entries_is_planned_once(site, pooled):
    server = site.enter(PgBouncer(site.server)) if pooled else site.server
    client = site.client(server.url)
    for id in IDS:
        client.add("@daily", JOB, id=id, tenant="acme")
    client.pause("07")
    for _ in range(4):
        assert [entry.id for entry in client.entries(order="id", paused=True)] == ["07"]
    sql = "SELECT generic_plans FROM pg_prepared_statements WHERE statement ~ 'IS TRUE ORDER'"
    plans = client._store.read(lambda database: database.main.query(sql))
    assert plans == ([] if pooled else [(3,)])
    assert server.sql("SHOW enable_seqscan") == [("on",)]
