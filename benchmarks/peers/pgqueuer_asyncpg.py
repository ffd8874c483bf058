"""pgqueuer, by its guide to tuning: asyncpg, uvloop, large batches and its autovacuum settings."""

import time
from contextlib import asynccontextmanager

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, Queries, QueueManager

from peers.queues import with_version

NAME = with_version("pgqueuer")
WORKERS, BATCH_SIZE = 2, 2000
UNFINISHED = "SELECT count(*) FROM pgqueuer"
SUCCEEDED = "SELECT count(*) FROM pgqueuer_log WHERE status = 'successful'"


@asynccontextmanager
async def _queries(url):
    connection = await asyncpg.connect(url)
    try:
        yield Queries(AsyncpgDriver(connection))
    finally:
        await connection.close()


def install(url):
    async def create():
        async with _queries(url) as queries:
            await queries.install()
            await queries.optimize_autovacuum()

    uvloop.run(create())


def work(url, ready, starts):
    async def nothing(job):
        if job.payload.startswith(b"-"):
            starts.send(time.time())

    async def serve():
        async with _queries(url) as queries:
            manager = QueueManager(queries)
            manager.entrypoint("nothing")(nothing)
            ready.release()
            await manager.run(batch_size=BATCH_SIZE)

    uvloop.run(serve())


@asynccontextmanager
async def producer(url):
    async def add(numbers):
        size, payloads = len(numbers), [b"%d" % number for number in numbers]
        await queries.enqueue(["nothing"] * size, payloads, [0] * size)

    async with _queries(url) as queries:
        yield add
