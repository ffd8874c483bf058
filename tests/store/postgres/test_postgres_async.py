"""An AsyncClient inside the transactions of async psycopg, asyncpg and SQLAlchemy."""

import asyncio
import random
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

import asyncpg
import psycopg
import pytest
import sqlalchemy
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

from wheelcron import AsyncClient, Client, ConflictError, NewEntry, StoreError

JOB = "time:time"


class Undo(Exception):
    pass


class App(NamedTuple):
    store: Any
    transaction: Any
    savepoint: Any
    sql: Any


@asynccontextmanager
async def on_psycopg(url):
    async with await psycopg.AsyncConnection.connect(url, row_factory=psycopg.rows.dict_row) as raw:
        yield App(raw, raw.transaction, raw.transaction, raw.execute)


@asynccontextmanager
async def on_asyncpg(url):
    async with asyncpg.create_pool(url, min_size=1) as pool, pool.acquire() as raw:
        yield App(raw, raw.transaction, raw.transaction, raw.execute)


@asynccontextmanager
async def on_sqlalchemy(driver, opener, url):
    url = url.replace("postgresql:", f"postgresql+{driver}:")
    async with opener(create_async_engine(url, poolclass=sqlalchemy.NullPool)) as store:
        yield App(
            store, store.begin, store.begin_nested, lambda sql: store.execute(sqlalchemy.text(sql))
        )


APPLICATIONS = {
    "psycopg": on_psycopg,
    "asyncpg": on_asyncpg,
    "session on psycopg": partial(on_sqlalchemy, "psycopg", AsyncSession),
    "session on asyncpg": partial(on_sqlalchemy, "asyncpg", AsyncSession),
    "connection on asyncpg": partial(on_sqlalchemy, "asyncpg", lambda engine: engine.connect()),
}


@pytest.fixture(params=APPLICATIONS)
def play(request, site):
    """Runs `main(app, client)`, and gives the ids that are committed after it."""

    async def session(main):
        async with APPLICATIONS[request.param](site.server.url) as app:
            await main(app, AsyncClient(app.store, namespace=site.namespace))

    def play(main):
        asyncio.run(session(main))
        return sorted(entry.id for entry in site.client().entries())

    return play


def daily(*ids):
    return [NewEntry("@daily", JOB, id=id) for id in ids]


async def until_blocked(site):
    while not await asyncio.to_thread(site.is_blocked):
        await asyncio.sleep(0.005)


def test_edits_commit_and_roll_back_with_the_application(site, play):
    async def main(app, client):
        with suppress(Undo):
            async with app.transaction():
                await client.add("@daily", JOB, id="undone with the tables")
                raise Undo
        outside = site.client()
        outside.add("@daily", JOB, id="theirs", tenant="other")
        async with app.transaction():
            with suppress(Undo):
                async with app.savepoint():
                    await client.add_many(daily("x", "y"))
                    raise Undo
            with pytest.raises(ConflictError):
                await client.add_many(daily("new", "theirs"))
            await asyncio.gather(
                client.add("@daily", JOB, id="é 100%", args=(b"\0",)),
                client.add_many(daily('"{a,b}\\', "NULL")),
            )
            inside = await client.entries()
            assert len(outside.entries()) == 1
        assert inside == outside.entries()

    assert play(main) == ['"{a,b}\\', "NULL", "theirs", "é 100%"]


def test_cancelling_an_edit_that_waits_for_a_lock_leaves_the_transaction_usable(site, play):
    site.client().add("@daily", JOB, id="busy")
    site.client(site.connect()).pause("busy")

    async def main(app, client):
        async with app.transaction():
            await client.add("@daily", JOB, id="first")
            stuck = asyncio.create_task(client.add_many(daily("a", "busy")))
            queued = asyncio.create_task(client.add("@daily", JOB, id="queued"))
            await until_blocked(site)
            queued.cancel()
            while not stuck.done():  # again and again, as anyio does
                stuck.cancel()
                await asyncio.sleep(0)
            assert stuck.cancelled()
            await app.sql("SET LOCAL lock_timeout = 20")
            with pytest.raises(StoreError, match="lock timeout"):
                await client.remove("busy")
            await client.add("@daily", JOB, id="last")

    assert play(main) == ["busy", "first", "last"]


def test_an_edit_that_is_cancelled_at_any_moment_is_whole_or_absent(site, play):
    site.client()
    turns = random.Random(1)

    async def main(app, client):
        async with app.transaction():
            await app.sql("SELECT 1")
            for number in range(25):
                edit = asyncio.create_task(client.add_many(daily(f"{number}a", f"{number}b")))
                await asyncio.sleep(turns.random() ** 2 / 50)
                edit.cancel()
                with suppress(asyncio.CancelledError):
                    await edit
                await app.sql("SELECT 1")
            await client.add_many(daily("last a", "last b"))

    ids = play(main)
    assert "last a" in ids
    assert sorted(ids) == sorted(id[:-1] + end for id in ids if id[-1] == "a" for end in "ab")


@pytest.mark.parametrize("opener", [on_psycopg, on_asyncpg])
def test_every_call_gives_what_a_client_with_a_url_gives(site, opener):
    site.scheduler()
    plain, now = site.client(), datetime.now(UTC)

    async def main():
        async with opener(site.server.url) as app:
            client = AsyncClient(app.store, namespace=site.namespace)
            async with app.transaction():
                await client.set_tenant("acme", max_entries=5, min_interval=60)
                await client.set_tenant_defaults(max_entries=9)
                await client.set_throttle("mail", limit=2)
                await client.add("@yearly", JOB, id="a", tenant="acme")
                await client.add("@every 100d", JOB, id="a", tenant="acme")
                await client.add_many(daily(*map(str, range(120))))
                await client.pause("a", reason="why")
                await client.resume(tenant="acme")
                await client.suspend("acme", "unpaid")
                await client.unsuspend("acme")
                assert await client.skip("5") == await client.unskip("5")
                await client.pause("6", until=now + timedelta(2))
                await client.set_calendar("shop", weekend=["SUN"])
                await client.update("8", calendar="shop")
                await client.set_calendar("shop", weekend=["MON"])
                await client.set_calendar("unused")
                await client.remove_calendar("unused")
                await client.remove("7")
                await client.backfill("a", now, now)
                await client.update("a", tz="Asia/Tokyo", retries=1)
                await client.add("@daily", JOB, id=1, if_exists="keep")
                key = await client.run_now("a")
            async with app.transaction():
                assert await client.wait(key) == plain.wait(key)
            async with app.transaction():
                assert not await client.cancel(key)
                assert await client.running() == []
                assert (await client.stats()).entries == 120
                assert [tenant.entries for tenant in await client.tenants()] == [1]
                for name, *args in [
                    ("entry", "a"),
                    ("count",),
                    ("calendars",),
                    ("history", "a"),
                    ("forecast", now + timedelta(1), now + timedelta(3), 3600),
                ]:
                    assert await getattr(client, name)(*args) == getattr(plain, name)(*args)
                assert await client.entries(limit=3) == plain.entries(limit=3)

    asyncio.run(main())


def test_transactions_that_wait_for_one_another_do_not_run_out_of_threads(site):
    site.client().add("@daily", JOB, id="shared")

    async def request(pool, number):
        async with pool.acquire() as raw, raw.transaction():
            client = AsyncClient(raw, namespace=site.namespace)
            await client.add("@daily", JOB, id="shared", args=(number,))
            await client.add("@daily", JOB, id=str(number))
        return client

    async def main():
        async with asyncpg.create_pool(site.server.url, min_size=0, max_size=14) as pool:
            late, *_ = await asyncio.gather(*(request(pool, number) for number in range(20)))
            with pytest.raises(StoreError, match="connection is closed"):
                await late.entries()
            with pytest.raises(StoreError, match="Pool has no transaction"):
                AsyncClient(pool)

    asyncio.run(main())
    assert len(site.client().entries()) == 21


def test_each_client_refuses_the_others_connections(site):
    connection = site.connect()
    for store in (connection, Client(connection)):
        with pytest.raises(StoreError, match="is not async"):
            AsyncClient(store)
    with pytest.raises(StoreError, match=r"give it to wheelcron\.AsyncClient"):
        Client(AsyncSession())
