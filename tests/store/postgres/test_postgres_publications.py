"""A publication of every table, as change-data-capture tools make, leaves the store working."""

from contextlib import closing
from datetime import timedelta
from pathlib import Path
from time import time_ns

import psycopg
import pytest
from history_rig import expire_all
from support.postgres import PostgresServer
from support.waiting import wait_for

import wheelcron
from wheelcron._store.drivers.address import address_of

FORMAT_1 = Path(__file__).parents[1] / "format_1" / "postgres.sql"
WITHOUT_IDENTITY = """
    SELECT relname FROM pg_class c WHERE relkind = 'r' AND relreplident <> 'f'
    AND relnamespace = %s::regnamespace
    AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)"""


@pytest.fixture(scope="module")
def server():
    with PostgresServer(fsync="off", wal_level="logical") as server:
        server.sql("CREATE PUBLICATION everything FOR ALL TABLES")
        yield server


@pytest.mark.parametrize("namespace", ["fresh", "migrated"])
def test_the_store_is_made_folded_and_pruned(server, namespace):
    if namespace == "migrated":
        server.sql(FORMAT_1.read_text(encoding="utf-8").replace("wheelcron", namespace))
        with pytest.raises(psycopg.Error, match="replica identity"):
            server.sql("DELETE FROM migrated.journal")

    def count(rows):
        [(found,)] = server.sql(f"SELECT count(*) FROM {namespace}.{rows}")
        return found

    with wheelcron.Scheduler(
        1, store=server.url, namespace=namespace, retention=86400
    ) as scheduler:
        assert server.sql(WITHOUT_IDENTITY, namespace) == []
        scheduler.add(timedelta(milliseconds=100), "builtins:str", id="tick")
        wait_for(lambda: count("history_staged"), "a fold")
        [(last,)] = server.sql(f"SELECT max(seq) FROM {namespace}.folded")
        wait_for(lambda: not count(f"journal WHERE seq <= {last}"), "the journal to be emptied")
        wait_for(lambda: not count("changes"), "the edits to be deleted")
    with closing(address_of(server.url, namespace).open()) as database:
        expire_all(database, time_ns() // 1000)
    assert count("history_traces")
    assert not count("history_0") + count("history_staged")
