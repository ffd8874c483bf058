"""Input past a limit is refused in little memory, with a short message."""

import itertools
import tracemalloc
from contextlib import contextmanager
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial, reduce
from unittest.mock import Mock, patch
from uuid import UUID

import pytest

from wheelcron import Client, JobError, NewEntry, OptionError, Scheduler, WheelcronError
from wheelcron._model.quoting import quoted
from wheelcron.testing import FakeScheduler

MIB = 2**20
STORE = "sqlite:///never-opened.db"


@contextmanager
def within(most):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < most
    finally:
        tracemalloc.stop()


def doubled(levels):
    return reduce(lambda inner, _: [inner, inner], range(levels), [])


def nested(levels):
    return reduce(lambda inner, _: [inner], range(levels), [])


def passing(job):
    return job


TOO_LARGE = {
    "many args": lambda: [0] * (5 * MIB),
    "a long list": lambda: ([0] * (5 * MIB),),
    "a long str": lambda: ("x" * (30 * MIB),),
    "a long str inside": lambda: ({"text": ["é" * (30 * MIB)]},),
    "long bytes": lambda: (b"x" * (30 * MIB),),
    "a long int": lambda: (1 << (240 * MIB),),
    "deep nesting": lambda: (nested(100_000),),
}
TOO_LARGE_WRITTEN_OUT = {
    "a self-sharing list": lambda: (doubled(60),),
    "one str many times": lambda: ("x" * 500_000,) * 150,
    "one Decimal many times": lambda: ([Decimal("1" * 100_000)] * 1000,),
    "one UUID many times": lambda: ([UUID(int=1)] * 100_000,),
}


@pytest.mark.parametrize("store", [None, STORE])
@pytest.mark.parametrize("case", TOO_LARGE)
def test_large_arguments_are_refused_before_they_are_encoded(store, case):
    scheduler, args = FakeScheduler(store=store), TOO_LARGE[case]()
    with within(8 * MIB), pytest.raises(JobError) as caught:
        scheduler.add("@daily", print, args=args, id="a")
    assert len(str(caught.value)) < 600


@pytest.mark.parametrize("case", TOO_LARGE_WRITTEN_OUT)
def test_what_is_held_many_times_counts_each_time_only_in_a_store(case):
    args = TOO_LARGE_WRITTEN_OUT[case]()
    with within(8 * MIB):
        FakeScheduler().add("@daily", print, args=args, id="a")
        with pytest.raises(JobError, match="the limit is 1 MiB"):
            FakeScheduler(store=STORE).add("@daily", print, args=args, id="a")


@pytest.mark.parametrize("store", [None, STORE])
def test_arguments_just_within_the_limit_are_kept(store):
    scheduler = FakeScheduler(store=store)
    for args in (("x" * (MIB - 100),), ([7] * 500_000,), ({"k" * 500_000: [0] * 200_000},)):
        scheduler.add("@daily", print, args=args, id="a")
        assert scheduler.entry("a").args == args


def test_a_large_copy_of_a_job_is_refused():
    table = b"x" * (30 * MIB)
    with within(8 * MIB):
        with pytest.raises(JobError, match="limit of 1 MiB"):
            Scheduler().add("@daily", partial(print, table))
        with pytest.raises(JobError, match=r"uses `table`.*limit of 1 MiB"):
            Scheduler().add("@daily", print, wrappers=[lambda job: table and job])
        with pytest.raises(JobError, match="limit of 1 MiB"):
            Scheduler(context=partial(bytes, table))


@pytest.mark.parametrize("kind", [Scheduler, FakeScheduler])
def test_wrappers_are_limited(kind):
    kind().add("@daily", print, wrappers=[passing] * 100)
    for wrappers in ([passing] * 101, itertools.repeat(passing)):
        with pytest.raises(OptionError, match="wrappers m"):
            kind().add("@daily", print, wrappers=wrappers)
        with pytest.raises(OptionError, match="wrappers m"):
            kind(wrappers=wrappers)


HUGE = {
    "str": lambda: "x" * MIB,
    "path": lambda: "x" * MIB + ":f",
    "bytes": lambda: b"x" * MIB,
    "int": lambda: 1 << MIB,
    "self-sharing": lambda: doubled(18),
}
OPTIONS = ["id", "tenant", "tz", "timeout", "overlap", "misfire", "grace", "retries", "backoff"]
OPTIONS += ["jitter", "start", "end", "wrappers", "singleton", "delivery"]
SETTINGS = ["workers", "max_workers", "tz", "timeout", "concurrency", "tenant_limit", "wrappers"]
SETTINGS += ["context", "parser", "max_worker_memory", "retention", "success_retention", "outage"]
SETTINGS += ["aliases", "redis", "store", "namespace", "threads", "stop_grace"]


@pytest.mark.parametrize("case", HUGE)
def test_no_error_repeats_a_huge_value(case):
    value, scheduler, now = HUGE[case](), FakeScheduler(), datetime.now(UTC)
    add = partial(scheduler.add, "@daily", print)
    calls = [
        *(partial(add, **{name: value}) for name in OPTIONS),
        *(partial(Scheduler, **{name: value}) for name in SETTINGS),
        partial(add, **{"x" * MIB: 1}),
        partial(scheduler.add, value, print),
        partial(scheduler.add, "@daily", value),
        partial(scheduler.add_many, [value]),
        partial(scheduler.subscribe, value),
        partial(scheduler.add_many, [NewEntry("@daily", print, id=value)]),
        partial(scheduler.history, outcome=[value]),
        partial(scheduler.entries, limit=value),
        partial(scheduler.backfill, "a", value, now),
        partial(scheduler.forecast, now, now, value),
        partial(scheduler.pause, value),
        partial(scheduler.advance, value),
    ]
    faults = []
    for number, call in enumerate(calls):
        try:
            call()
        except Exception as error:
            if not isinstance(error, WheelcronError) or len(str(error)) > 1000:
                faults.append(f"{number}: {error!r:.80}")
        else:
            faults.append(f"{number}: it was accepted")
    assert not faults, "\n".join(faults)


def test_a_small_value_is_quoted_whole():
    for value in ("it's", b"x", 1.5, None, [1, "a"], (1,), {"a": 1}, datetime.now(UTC)):
        assert quoted(value) == repr(value)


@pytest.mark.parametrize(
    "change",
    [
        {"job": lambda: None},
        {"job": partial(print, 1)},
        {"job": Mock()},
        {"wrappers": [lambda job: job]},
        {"id": None},
        {"args": ((1, 2j),)},
        {"args": (range(2),)},
        {"args": (float("nan"),)},
        {"kwargs": {"a": {object: 2}}},
        {"schedule": Mock(spec=["next"])},
    ],
)
def test_a_fake_with_a_store_refuses_what_the_store_does(tmp_path, change):
    call = {"schedule": "@daily", "job": print, "id": "a"} | change
    with Client(f"sqlite:///{tmp_path}/s.db") as client, pytest.raises(WheelcronError) as real:
        client.add(**call)
    with pytest.raises(type(real.value)) as faked:
        FakeScheduler(store=STORE).add(**call)
    assert str(faked.value) == str(real.value)


def test_a_fake_with_a_store_passes_arguments_as_the_store_would():
    scheduler, shared = FakeScheduler(store=STORE, wrappers=[lambda job: job]), [UUID(int=1)]
    scheduler.add("@every 1m", "shutil:rmtree", args=(shared, shared), id="a")
    with patch("shutil.rmtree") as job:
        scheduler.advance(60)
    first, second = job.call_args.args
    assert first == second == shared
    assert first is not second


def test_a_fake_follows_aliases_and_the_default_timeout():
    scheduler = FakeScheduler(
        aliases={"builtins:print": "shutil:rmtree", "gone:job": "shutil:rmtree"}
    )
    scheduler.add(scheduler.now, print)
    scheduler.add(scheduler.now, "gone:job")
    with patch("shutil.rmtree", lambda: scheduler.spend(3601)):
        assert [run.outcome for run in scheduler.advance(4000)] == ["timeout"] * 2


def test_entries_needs_little_more_memory_than_its_result():
    scheduler = FakeScheduler()
    scheduler.add_many(NewEntry("@daily", print, args=(f"{n:100000}",)) for n in range(400))
    with within(55_000_000):
        assert sum(len(entry.args[0]) for entry in scheduler.entries()) == 40_000_000
