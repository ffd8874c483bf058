"""AsyncClient on a store's URL and on the schedulers of this process."""

import asyncio
import inspect
import sqlite3
import sys
import threading
from contextlib import closing
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path

import pytest

from wheelcron import (
    AsyncClient,
    Client,
    NewEntry,
    OptionError,
    ScheduleError,
    Scheduler,
    StoreError,
)
from wheelcron._api import async_client
from wheelcron.testing import FakeScheduler

JOB = "time:time"
CHAINED = """
import wheelcron

async def first():
    async with wheelcron.AsyncClient(wheelcron.current().scheduler) as client:
        await client.add("@yearly", "time:time", id="second")
        try:
            await client.wait("second@2099-01-01T00:00:00Z", 0.01)
        except TimeoutError:
            return (await client.wait(await client.run_now("second"))).outcome.value
"""


def calls_of(kind):
    return {name: getattr(kind, name) for name in dir(kind) if not name.startswith("_")}


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/store.db"


def test_it_has_each_of_clients_calls():
    """A new call takes one line in _api/async_client.py."""
    theirs, ours = calls_of(Client), calls_of(AsyncClient)
    assert ours.keys() == theirs.keys() - {"job"}  # a decorator cannot be awaited
    for name, call in ours.items():
        assert inspect.iscoroutinefunction(call)
        assert inspect.signature(call) == inspect.signature(theirs[name])
        assert call.__doc__


def test_many_tasks_share_a_few_threads(url):
    async def main():
        async with AsyncClient(url, tz="Asia/Tokyo") as client:
            ids = await asyncio.gather(*(client.add("@daily", JOB, id=str(n)) for n in range(100)))
            entries = await asyncio.gather(*map(client.entry, ids))
            assert [(entry.id, entry.tz) for entry in entries] == [(id, "Asia/Tokyo") for id in ids]
            assert 0 < len(call_threads()) <= 36
            with pytest.raises(ScheduleError):
                await client.add("never", JOB, id="bad")

    def call_threads():
        return [each for each in {*threading.enumerate()} - before if "calls" in each.name]

    before = {*threading.enumerate()}
    asyncio.run(main())
    assert call_threads() == []


def test_opening_and_reading_a_batch_happen_off_the_loop_in_the_tasks_context(url, monkeypatch):
    request, seen = ContextVar("request"), []

    def note():
        seen.append((threading.current_thread() is threading.main_thread(), request.get()))

    def entries():
        note()
        yield NewEntry("@daily", JOB, id="a")

    class Noted(Client):
        def __init__(self, *args, **kwargs):
            note()
            super().__init__(*args, **kwargs)

    async def main():
        request.set(7)
        assert await client.add_many(entries()) == ["a"]

    monkeypatch.setattr(async_client, "Client", Noted)
    client = AsyncClient(url)
    asyncio.run(main())
    asyncio.run(client.close())  # it belongs to no one loop
    assert seen == [(False, 7), (False, 7)]


def test_edits_that_wait_for_a_lock_hold_up_no_read_and_can_be_cancelled(url, tmp_path):
    ids = [f"{number:02}" for number in range(40)]  # more than there are threads

    async def main():
        async with AsyncClient(url) as client:
            with closing(sqlite3.connect(tmp_path / "store.db")) as rival:
                rival.execute("BEGIN IMMEDIATE")
                adds = [asyncio.create_task(client.add("@daily", JOB, id=id)) for id in ids]
                assert await client.entries() == []
                adds.pop().cancel()
                assert await client.entries() == []
            await asyncio.gather(*adds)
            return sorted(entry.id for entry in await client.entries())

    assert asyncio.run(main()) == ids[:-1]


def test_a_store_that_could_not_be_opened_is_tried_again(tmp_path):
    async def main():
        client = AsyncClient(f"sqlite:///{tmp_path}/later/store.db")
        with pytest.raises(StoreError, match="folder must exist"):
            await client.entries()
        (tmp_path / "later").mkdir()
        async with client:
            return await client.entries()

    assert asyncio.run(main()) == []


def test_a_scheduler_of_this_process_and_waits_that_hold_no_thread():
    async def main(client):
        later = await client.add("@yearly", "builtins:int")
        key = f"{later}@2099-01-01T00:00:00Z"
        waits = [asyncio.create_task(client.wait(key, None)) for _ in range(50)]
        run = await client.wait(await client.run_now(later))
        with pytest.raises(TimeoutError):
            await client.wait(key, 0.01)
        for wait in waits:
            assert wait.cancel()
        await client.close()
        return run

    with Scheduler(1) as scheduler:
        assert asyncio.run(main(AsyncClient(scheduler))).outcome == "ok"
        assert len(scheduler.entries()) == 1


def test_an_async_job_awaits_its_scheduler(url, project):
    project.write({"chained.py": CHAINED})
    sys.path.insert(0, str(Path.cwd()))
    with Scheduler(2, store=url) as scheduler:
        scheduler.add("@yearly", "chained:first", id="first", keep_result=True)
        run = scheduler.wait(scheduler.run_now("first"))
    assert (run.error, run.result) == (None, "ok")


def test_a_fake_scheduler():
    fake, ran = FakeScheduler(datetime(2030, 1, 1, tzinfo=UTC)), []

    async def job():
        ran.append((await client.entry("a")).id)

    async def main():
        await client.add("@hourly", job, id="a")
        fake.advance(3600)
        return await client.wait(await client.run_now("a"))

    client = AsyncClient(fake)
    assert (asyncio.run(main()).outcome, ran) == ("ok", ["a", "a"])
    with pytest.raises(OptionError, match="to the FakeScheduler itself"):
        AsyncClient(fake, tz="Asia/Tokyo")
