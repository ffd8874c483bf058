"""Booting, restarts, passwords, PgBouncer, and moving from SQLite."""

import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from postgres_relay import Relay
from support.postgres import PASSWORD, PgBouncer
from support.waiting import wait_for

from wheelcron import Client, NewEntry, StoreError
from wheelcron._store.drivers.address import address_of

JOB = "time:time"


def test_clients_that_boot_together_make_one_schema(site):
    def boot(number):
        with Client(site.server.url, namespace=site.namespace) as client:
            client.add("@daily", JOB, id=str(number))

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(boot, range(8)))
    assert site.sql("SELECT count(*) FROM @entries, @format, @settings") == [(8,)]


@pytest.mark.parametrize("table", ["orders (id int)", "format (version int)"])
def test_a_foreign_schema_is_left_alone(site, table):
    site.sql(f'CREATE SCHEMA "{site.namespace}"; CREATE TABLE @{table}')
    with pytest.raises(StoreError, match="another application's tables"):
        site.client()
    assert len(site.sql(f"SELECT 1 FROM pg_tables WHERE schemaname = '{site.namespace}'")) == 1


def test_a_newer_format_is_refused(site):
    site.client()
    site.sql("UPDATE @format SET version = 99")
    with pytest.raises(StoreError, match=r"format 99.*upgrade wheelcron"):
        site.client()
    assert site.sql("SELECT version FROM @format") == [(99,)]


def test_a_database_that_cannot_hold_all_text_is_refused(site):
    site.sql("CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0")
    with pytest.raises(StoreError, match="UTF8, not LATIN1"):
        site.client(site.server.url.removesuffix("postgres") + "latin")


def test_owning_an_empty_schema_is_privilege_enough(site):
    site.sql(f"CREATE ROLE humble LOGIN PASSWORD '{PASSWORD}'")
    url = site.server.url.replace("app:", "humble:")
    with pytest.raises(StoreError, match="permission denied"):
        site.client(url)
    site.sql(f'CREATE SCHEMA "{site.namespace}" AUTHORIZATION humble')
    site.scheduler(url).add(datetime.now(UTC), JOB, id="a")
    wait_for(lambda: [run.id for run in site.folded()] == ["a"], "the run's record")


@pytest.mark.parametrize("password", ["sesame", "sesame%zz", "a@sesame", "sesame/a", "1/sesame"])
def test_no_error_quotes_the_password(site, password):
    url = site.server.url.replace(PASSWORD, password)
    cause = "authentication failed" if password == "sesame" else "%-encoded"
    with pytest.raises(StoreError, match=cause) as caught:
        Client(url)
    assert "sesame" not in "".join(traceback.format_exception(caught.value))


def test_all_goes_on_after_a_restart(site, caplog):
    scheduler, client = site.scheduler(), site.client()
    site.server.stop()
    try:
        with pytest.raises(StoreError, match="cannot be reached"):
            client.add("@daily", JOB, id="refused")
        wait_for(lambda: "keeps trying" in caplog.text, "the outage to be logged")
    finally:
        site.server.start()
    scheduler.add(datetime.now(UTC), JOB, id="a")
    wait_for(lambda: site.ran() == ["a"], "the run")
    assert PASSWORD not in caplog.text


def test_a_commit_in_doubt_says_so(site):
    relay = site.enter(Relay(site.server))
    client = site.client(relay.url)
    client.add("@hourly", JOB, id="a")
    relay.lose_reply_to = b"COMMIT\0"
    with pytest.raises(StoreError, match="may or may not have been committed"):
        client.add("@daily", JOB, id="a")
    assert client.entry("a").version == 2


def test_a_replica_that_stalls_in_a_copy_loses_its_locks(site):
    address = address_of(site.server.url, site.namespace)
    stalled, other = (site.enter(closing(address.open(replica=True))) for _ in range(2))
    update = "UPDATE @folded SET seq = 0"
    transaction = stalled.writing()
    transaction.__enter__()
    stalled.execute(update)
    stalled._raw.pgconn.exec_(f'COPY "{site.namespace}".history_0 FROM STDIN'.encode())
    with pytest.raises(StoreError, match="lock timeout"), other.writing():
        other.execute(update)
    with other.writing():
        assert other.execute(update)


def test_a_nul_in_an_error_reaches_history(site):
    site.scheduler().add(datetime.now(UTC), "sys:exit", args=("a\0b",), id="a")
    [run] = wait_for(site.folded, "the fold")
    assert r"a\x00b" in run.text


def test_behind_pgbouncer_in_transaction_mode(site, caplog):
    bouncer = site.enter(PgBouncer(site.server))
    first, second = site.scheduler(bouncer.url), site.scheduler(bouncer.url)
    ids = sorted(map(str, range(300)))
    with bouncer.connect() as connection:
        for id in ids[:20]:
            site.client(connection).add(datetime.now(UTC), JOB, id=id)
    first.add_many(NewEntry(datetime.now(UTC), JOB, id=id) for id in ids[20:])
    wait_for(lambda: len(site.folded()) == len(ids), "every record")
    first.stop()
    second.add(datetime.now(UTC), JOB, id="last")
    wait_for(lambda: site.ran() == [*ids, "last"], "each run, once")
    assert not caplog.records
    for _ in range(4):  # nothing is left in the pool's sessions
        assert bouncer.sql("SELECT pg_listening_channels()") == []
        assert bouncer.sql("SHOW enable_seqscan") == [("on",)]


def test_dump_and_restore_move_a_deployment_from_sqlite(site, project):
    old, instant = "sqlite:///old.db", datetime.now(UTC)
    with Client(old) as client:
        client.add("H 9 * * *", "builtins:str", args=(Decimal("1.10"),), id="é", tz="Asia/Tokyo")
        client.add("@every 7h", JOB, id="paused", tenant="acme", retries=2)
        client.pause("paused")
        client.add(instant, JOB, id="waiting")
        entries = client.entries()
    project.write({"moved.jsonl": project.call("dump", "--store", old).stdout})
    store = "--store", site.server.url, "--namespace", site.namespace
    project.call("restore", "moved.jsonl", *store)
    assert site.client().entries() == entries
    site.scheduler()
    wait_for(lambda: "waiting" in site.ran(), "the waiting one-shot")
