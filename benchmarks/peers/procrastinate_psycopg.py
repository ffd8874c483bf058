"""procrastinate, with async tasks, concurrent workers, batches of deferred jobs, and uvloop."""

import time
from contextlib import asynccontextmanager

import uvloop
from procrastinate import App, PsycopgConnector

from peers.queues import with_version

NAME = with_version("procrastinate")
WORKERS, CONCURRENCY = 2, 30
UNFINISHED = "SELECT count(*) FROM procrastinate_jobs WHERE status IN ('todo', 'doing')"
SUCCEEDED = "SELECT count(*) FROM procrastinate_jobs WHERE status = 'succeeded'"


def _app(url, starts=None):
    app = App(connector=PsycopgConnector(conninfo=url, min_size=2, max_size=10))

    @app.task(name="nothing")
    async def nothing(number):
        if number < 0:
            starts.send(time.time())

    return app


def install(url):
    async def create():
        async with _app(url).open_async() as app:
            await app.schema_manager.apply_schema_async()

    uvloop.run(create())


def work(url, ready, starts):
    async def serve():
        async with _app(url, starts).open_async() as app:
            ready.release()
            await app.run_worker_async(concurrency=CONCURRENCY)

    uvloop.run(serve())


@asynccontextmanager
async def producer(url):
    async def add(numbers):
        await task.batch_defer_async(*({"number": n} for n in numbers))

    async with _app(url).open_async() as app:
        task = app.configure_task("nothing")
        yield add
