"""A Client inside the transactions of psycopg2, Django and SQLAlchemy."""

import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import psycopg2.extras
import pytest
import sqlalchemy
from sqlalchemy import orm
from support.postgres import PASSWORD
from support.waiting import wait_for

from wheelcron import Client, ConflictError, NewEntry, StoreError

JOB = "time:time"


class Undo(Exception):
    pass


def ids_in(client):
    return sorted(entry.id for entry in client.entries())


def engine_for(site, driver, **options):
    url = site.server.url.replace("postgresql:", f"postgresql+{driver}:")
    return sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, **options)


def on_psycopg2(site):
    raw = psycopg2.connect(site.server.url, cursor_factory=psycopg2.extras.RealDictCursor)
    site.enter(closing(raw))
    raw.autocommit = True  # `with raw` opens a transaction all the same

    @contextmanager
    def savepoint():
        raw.cursor().execute("SAVEPOINT app")
        try:
            yield
        except Undo:
            raw.cursor().execute("ROLLBACK TO app")

    return raw, lambda: raw, savepoint, lambda sql: raw.cursor().execute(sql)


def on_sqlalchemy(site, driver, kind):
    engine = engine_for(site, driver)
    store = site.enter(engine.connect() if kind == "connection" else orm.Session(engine))
    return store, store.begin, store.begin_nested, lambda sql: store.execute(sqlalchemy.text(sql))


APPLICATIONS = {
    "psycopg2": on_psycopg2,
    "session on psycopg": lambda site: on_sqlalchemy(site, "psycopg", "session"),
    "session on psycopg2": lambda site: on_sqlalchemy(site, "psycopg2", "session"),
    "connection on psycopg": lambda site: on_sqlalchemy(site, "psycopg", "connection"),
    "connection on psycopg2": lambda site: on_sqlalchemy(site, "psycopg2", "connection"),
}


@pytest.fixture(params=APPLICATIONS)
def app(request, site):
    store, transaction, savepoint, sql = APPLICATIONS[request.param](site)
    client = site.client(store)
    return SimpleNamespace(client=client, transaction=transaction, savepoint=savepoint, sql=sql)


def test_edits_commit_and_roll_back_with_the_application(site, app):
    with suppress(Undo), app.transaction():
        app.client.add("@daily", JOB, id="undone with the tables")
        raise Undo
    outside = site.client()
    with app.transaction():
        with suppress(Undo), app.savepoint():
            app.client.add_many(NewEntry("@daily", JOB, id=id) for id in ("x", "y"))
            raise Undo
        app.client.add("@daily", JOB, id="kept é 100%", tenant="acme", args=("a'\\",))
        app.client.add_many(NewEntry("@daily", JOB, id=id) for id in ('"{a,b}\\', "NULL"))
        assert (len(ids_in(app.client)), ids_in(outside)) == (3, [])
    with suppress(Undo), app.transaction():
        app.client.remove(tenant="acme")
        raise Undo
    assert ids_in(outside) == ['"{a,b}\\', "NULL", "kept é 100%"]
    with app.transaction():
        assert app.client.entries() == outside.entries()


def test_a_refused_edit_or_read_leaves_the_transaction_usable(site, app):
    outside, rival = site.client(), site.connect()
    outside.add("@daily", JOB, id="theirs", tenant="other")
    rival.execute(f'LOCK "{site.namespace}".history_parts')
    with app.transaction():
        app.sql("SET LOCAL lock_timeout = 20")
        app.client.add("@daily", JOB, id="first")
        with pytest.raises(ConflictError):
            app.client.add_many(NewEntry("@daily", JOB, id=id) for id in ("new", "theirs"))
        with pytest.raises(StoreError, match="lock timeout"):
            app.client.history()
        app.client.add("@daily", JOB, id="last")
    assert ids_in(outside) == ["first", "last", "theirs"]


def test_every_kind_of_statement_works_on_psycopg2(site):
    site.scheduler()
    raw = site.enter(closing(psycopg2.connect(site.server.url)))
    raw.autocommit = True
    client, now = site.client(raw), datetime.now(UTC)
    client.set_tenant("acme", max_entries=5)
    client.add("@daily", JOB, id="a", tenant="acme")
    client.pause("a", reason="why")
    client.resume(tenant="acme")
    key = client.run_now("a")
    assert wait_for(lambda: client.history("a"), "the run")[0].key == key
    assert (client.tenant("acme").entries, client.stats().entries, client.running()) == (1, 1, [])
    assert sum(client.forecast(now, now + timedelta(days=2), 3600).counts) == 2


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_an_edit_begins_sqlalchemys_transaction_as_a_statement_would(site, driver):
    outside, engine = site.client(), engine_for(site, driver)
    with engine.connect() as connection:
        site.client(connection).add("@daily", JOB, id="committed")
        connection.commit()
        site.client(connection).add("@daily", JOB, id="never committed")
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        site.client(connection).add("@daily", JOB, id="at once")
    assert ids_in(outside) == ["at once", "committed"]


def test_a_thread_that_waits_for_a_lock_holds_up_no_other_threads_session(site):
    outside, sessions = (
        site.client(),
        orm.scoped_session(orm.sessionmaker(engine_for(site, "psycopg"))),
    )
    client = site.client(sessions)

    def add(schedule):
        client.add(schedule, JOB, id="shared")
        sessions.commit()

    client.add("@daily", JOB, id="shared")
    with ThreadPoolExecutor(1) as thread:
        second = thread.submit(add, "@hourly")
        wait_for(site.is_blocked, "the other thread to wait")
        add("@weekly")
    second.result()
    assert outside.entry("shared").schedule == "@hourly"


def test_what_has_no_postgresql_transaction_is_refused(site):
    with pytest.raises(StoreError, match="Engine has no transaction to join"):
        Client(engine_for(site, "psycopg"))
    with closing(sqlite3.connect(":memory:")) as raw, pytest.raises(StoreError, match="to sqlite"):
        Client(raw)
    engine = sqlalchemy.create_engine("sqlite://", poolclass=sqlalchemy.NullPool)
    with orm.Session(engine) as session, pytest.raises(StoreError, match="follows your commit"):
        Client(session).entries()
    with pytest.raises(StoreError, match=r"must be a URL .* not int"):
        Client(5)


DJANGO = """
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import wheelcron

driver, port, password, namespace = sys.argv[1:]
if driver == "psycopg2":  # Django takes psycopg 3 if it can
    sys.modules["psycopg"] = None
import django
from django.conf import settings

postgres = {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres", "USER": "app"}
postgres |= {"HOST": "127.0.0.1", "PORT": port, "PASSWORD": password, "CONN_MAX_AGE": None}
sqlite = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
settings.configure(DATABASES={"default": postgres, "other": postgres.copy(), "lite": sqlite})
django.setup()
from django.db import close_old_connections, connection, connections, transaction

assert connection.Database.__name__ == driver
if driver == "psycopg2":
    del sys.modules["psycopg"]
client = wheelcron.Client(connection, namespace=namespace)

def add(id, **more):
    client.add("@daily", "time:time", id=id, **more)

def refusal(call):
    try:
        call()
    except wheelcron.WheelcronError as error:
        return str(error)

def add_and_close(id):
    add(id)
    connection.close()

add("at once", tenant="acme")
with suppress(KeyError), transaction.atomic():
    add("undone")
    with ThreadPoolExecutor(1) as thread:
        thread.submit(add_and_close, "other thread").result()
    raise KeyError
with transaction.atomic():
    with suppress(KeyError), transaction.atomic():
        add("undone to a savepoint")
        raise KeyError
    assert "tenant" in refusal(lambda: add("at once", tenant="other"))
    add("committed")
with transaction.atomic():
    transaction.set_rollback(True)
    assert "can't execute queries" in refusal(lambda: add("in a broken transaction"))
with connections["other"].cursor() as cursor:
    pid = connection.connection.info.backend_pid
    cursor.execute("SELECT pg_terminate_backend(%s, 9000)", [pid])
assert refusal(lambda: add("on a dead connection"))
close_old_connections()
add("reconnected")
assert "on_commit" in refusal(lambda: wheelcron.Client(connections["lite"]))
"""


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_djangos_connection(site, driver):
    arguments = driver, str(site.server.port), PASSWORD, site.namespace
    subprocess.run([sys.executable, "-c", DJANGO, *arguments], check=True)
    assert ids_in(site.client()) == ["at once", "committed", "other thread", "reconnected"]
