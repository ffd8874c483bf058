"""What the peers on PostgreSQL share: worker processes, and the measures of a queue of jobs.

A queue's module has `install(url)`, `work(url, ready, starts)`, `producer(url)`, which gives
`add(numbers)`, and the queries UNFINISHED and SUCCEEDED. A job whose number is
negative sends the time of its start through `starts`.
"""

import asyncio
import multiprocessing
import random
import time
from contextlib import ExitStack, contextmanager
from importlib.metadata import version

import psycopg

_PATIENCE = 120
_SPAWN = multiprocessing.get_context("spawn")


def with_version(name):
    return f"{name} {version(name)}"


@contextmanager
def own_database(server, peer=None):
    """Gives the URL of a new database, with the peer's tables in it."""
    server.sql("CREATE DATABASE peer")
    try:
        url = f"{server.url.rpartition('/')[0]}/peer"
        if peer:
            peer.install(url)
        yield url
    finally:
        server.sql("DROP DATABASE peer WITH (FORCE)")


@contextmanager
def workers(work, url, count):
    """Yields once all are ready. Gives a function that waits for a job to tell of its start."""
    ready, (reader, starts) = _SPAWN.Semaphore(0), _SPAWN.Pipe(duplex=False)

    def next_start():
        assert reader.poll(_PATIENCE), "no job started"
        return reader.recv()

    with reader, starts, ExitStack() as running:
        for _ in range(count):
            worker = _SPAWN.Process(target=work, args=(url, ready, starts))
            worker.start()
            running.callback(worker.join)
            running.callback(worker.kill)
        assert all(ready.acquire(timeout=_PATIENCE) for _ in range(count)), "a worker is not ready"
        yield next_start


def sustained_rate(queue, url, seconds, lot):
    """Jobs are added, `lot` at a time, only as fast as they end, and the workers never run dry."""

    async def feed(connection):
        added, samples, began = 0, [], time.monotonic()
        async with queue.producer(url) as add:
            while len(samples) < 2 or time.monotonic() < began + seconds * 1.2:
                [unfinished] = connection.execute(queue.UNFINISHED).fetchone()
                if added > unfinished and time.monotonic() > began + seconds * 0.2:
                    samples.append((time.monotonic(), added - unfinished))
                for _ in range(4 - unfinished // lot):
                    await add(range(added, added := added + lot))
                await asyncio.sleep(0.1)
        return samples

    with (
        workers(queue.work, url, queue.WORKERS),
        psycopg.connect(url, autocommit=True) as connection,
    ):
        (began, first), *_, (ended, last) = asyncio.run(feed(connection))
        assert connection.execute(queue.SUCCEEDED).fetchone() >= (last,)
    return (last - first) / (ended - began)


def commit_to_start(queue, url, count):
    """The seconds from each add's return to its job's first line, on one idle worker."""

    async def measure(next_start):
        waits, chance = [], random.Random(0)
        async with queue.producer(url) as add:
            for _ in range(count + 1):
                await asyncio.sleep(chance.uniform(0.01, 0.04))
                await add([-1])
                committed = time.time()
                waits.append(next_start() - committed)
        return waits[1:]  # the first waits for the worker to listen

    with workers(queue.work, url, 1) as next_start:
        return asyncio.run(measure(next_start))
