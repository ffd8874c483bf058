"""Kept results and `wait`, with real processes: in memory, and on each store."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import psycopg
import pytest
import result_jobs
from simulation import name
from support.waiting import wait_for

import wheelcron
from wheelcron._api.endings import endings_among, search_history
from wheelcron._api.handle import service_of
from wheelcron._model.keys import read_key
from wheelcron._store.caller.lookout import Lookout

KEPT = {"keep_result": True}


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def pair(request):
    """A started scheduler, and a handle that is another process's if it can be."""
    if request.param == "memory":
        with wheelcron.Scheduler(1) as scheduler:
            yield scheduler, scheduler
        return
    store = request.getfixturevalue(f"{request.param}_store")
    scheduler = store.scheduler()
    scheduler.start()
    yield scheduler, store.client()


def is_waiting():
    return [each.name for each in threading.enumerate()].count("wheelcron waits")


def test_a_run_now_button(pair, tmp_path, caplog):
    scheduler, handle = pair
    handle.add("@yearly", result_jobs.second_try, id="a", retries=1, backoff=0.05, **KEPT)
    run = handle.wait(key := handle.run_now("a"))
    assert (run.key, run.outcome, run.attempt, run.result) == (key, "ok", 2, 2)
    assert handle.entry("a").last_run == handle.wait(key, 0) == scheduler.wait(key, 0) == run

    handle.add("@yearly", result_jobs.unkept, id="b", retries=1, **KEPT)
    run = handle.wait(handle.run_now("b"))
    assert (run.outcome, run.attempt, run.result) == ("ok", 1, None)
    assert "set is not JSON" in run.reason
    wait_for(lambda: run.reason in caplog.text, "the warning")

    gate = tmp_path / "gate"
    handle.add("@yearly", result_jobs.after, args=[str(gate)], id="c", overlap="queue", **KEPT)
    *keys, last = [handle.run_now("c") for _ in range(21)]
    with pytest.raises(TimeoutError, match=r"did not end within 0\.05 s"):
        handle.wait(last, 0.05)
    with ThreadPoolExecutor(41) as threads:
        cancelled = threads.submit(handle.wait, last)
        waits = [threads.submit(handle.wait, key) for key in keys * 2]
        handle.cancel(last)
        assert cancelled.result().outcome == "cancelled"
        assert is_waiting() == 1
        gate.touch()
        assert [each.result().result for each in waits] == keys * 2
    wait_for(lambda: not is_waiting(), "the thread's end")


@pytest.mark.parametrize("threads", [1, 4])
def test_each_kind_of_job_keeps_its_own_result(threads):
    with wheelcron.Scheduler(1, threads=threads) as scheduler:
        jobs, keys = (result_jobs.echo, result_jobs.echo_later), {}
        for number in range(60):
            job, keeps = jobs[number // 30], number % 3 != 0
            id = scheduler.add("@yearly", job, args=[[number]], keep_result=keeps)
            keys[scheduler.run_now(id)] = [number] if keeps else None
        assert {key: scheduler.wait(key).result for key in keys} == keys


def test_a_result_outlives_a_worker_that_the_next_run_kills():
    scheduler = wheelcron.Scheduler(1)
    values = [*range(200), "die", *range(5)]
    ids = [scheduler.add("@yearly", result_jobs.echo_or_die, args=[v], **KEPT) for v in values]
    keys = [*map(scheduler.run_now, ids)]
    with scheduler:
        runs = [*map(scheduler.wait, keys)]
    assert [run.result if run.outcome == "ok" else "die" for run in runs] == values


def test_a_stop_ends_the_waits_of_memory():
    scheduler = wheelcron.Scheduler(1)
    scheduler.add("@yearly", result_jobs.echo, args=[1], id="a")
    waits = service_of(scheduler).waits
    parked, unknown = (
        waits.begin(scheduler.run_now("a"), 60),
        waits.begin("b@2030-01-01T00:00Z", 60),
    )
    scheduler.stop()
    assert parked.result(60).outcome == "cancelled"
    assert isinstance(unknown.exception(60), wheelcron.SchedulerError)
    assert scheduler.wait(parked.result().key) == parked.result()


def test_a_cancelled_wait_ends_its_thread_and_a_fork_has_its_own(sqlite_store):
    client = sqlite_store.client()
    client.add("@yearly", result_jobs.echo, args=[1], id="a")
    future = service_of(client).waits.begin(key := client.run_now("a"), None)
    if not (child := os.fork()):
        try:
            client.wait(key, 0)
        except TimeoutError as error:
            os._exit(int(error.__cause__ is not None))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert future.cancel()
    wait_for(lambda: not is_waiting(), "the thread's end")


def test_a_wait_sees_past_the_snapshot_of_the_applications_transaction(postgres_store):
    scheduler = postgres_store.scheduler()
    scheduler.add("@yearly", result_jobs.echo, args=[7], id="a", **KEPT)
    scheduler.start()
    with psycopg.connect(postgres_store.url) as connection:
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        client = wheelcron.Client(connection, namespace=postgres_store.namespace)
        assert client.entry("a").last_run is None
        assert client.wait(scheduler.run_now("a")).result == 7


def test_a_look_misses_no_record_that_was_folded_unread_and_searches_little(world):
    client, searched = world.client, []
    backend = service_of(client).store

    def search(key):
        searched.append(key)
        return search_history(backend, key, world.now)

    def ended():
        return [*endings_among(backend, keys, lookout.look([], []))]

    ids = [name("a"), name("b")]
    for id in ids:
        client.add("@yearly", "builtins:str", id=id)
    node = world.boot()
    keys = [key for id in ids for key in read_key(client.run_now(id))]
    lookout = Lookout(backend.connections, search)
    assert not lookout.look([*map(tuple, keys)], [])
    world.settle(finish=False)
    world.fold()
    assert (ended(), len(searched)) == ([], 2)  # both are running, so neither is searched again
    for flight in node.pool.flights[:]:
        node.pool.finish(flight)
        world.settle(finish=False)
        if flight.id == ids[0]:
            world.fold()
        assert [key.id.decode() for key in ended()] == [flight.id]
    assert len(searched) == 3


@pytest.mark.parametrize("age", [0, 86_400_000])
def test_a_wait_finds_an_old_run_and_one_in_a_missed_stretch(world, age):
    world.began = world.now = world.now - age - 600_000
    world.client.add("* * * * * *", "builtins:str", id=(id := name("a")), misfire="skip", grace=1)
    world.now += 300_000
    world.boot()
    world.advance(2000)
    for seconds, outcome in ((150, "missed"), (301, "ok")):
        due = datetime.fromtimestamp(world.began / 1000 + seconds, UTC)
        run = world.client.wait(f"{id}@{due.isoformat()}", 0)
        assert (run.scheduled_at, run.outcome, run.count) == (due, outcome, 1)
