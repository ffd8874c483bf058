"""`current().scheduler`, in real workers and on the fake."""

from datetime import timedelta

import editing_jobs as jobs
import pytest
from rigs import NEVER, now
from support.waiting import wait_for

import wheelcron
from wheelcron.testing import FakeScheduler, make_context

LANES = [(jobs.count_down, {"isolated": True}), (jobs.count_down, {}), (jobs.count_down_async, {})]


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def store(request, tmp_path):
    if request.param == "postgres":
        return {"store": request.getfixturevalue("postgres").url, "namespace": "jobs_that_edit"}
    return {"store": f"sqlite:///{tmp_path}/s.db"} if request.param == "sqlite" else {}


def count_down_in_each_lane(scheduler):
    for id, (job, options) in enumerate(LANES):
        scheduler.add(NEVER, job, args=[3], id=id, overlap="queue", **options)
        scheduler.run_now(id)


def check_counted_down(scheduler):
    for id in range(len(LANES)):
        entry, added = scheduler.entry(id), scheduler.entry(f"{id} next")
        assert (entry.args, entry.pause_reason, entry.version) == ((0,), "done", 5)
        assert (added.job, added.tz) == ("editing_jobs:count_down", "Asia/Tokyo")
    assert scheduler.entry("once").next > now() + timedelta(hours=23)
    assert scheduler.entry("extra") is None


def test_plain_threaded_and_async_jobs_edit_their_own_entries(rig, store):
    scheduler = rig(threads=2, concurrency=2, tz="Asia/Tokyo", **store)
    count_down_in_each_lane(scheduler)
    scheduler.soon(jobs.again_later, id="once")
    assert [run.error for run in scheduler.ended(10)] == [None] * 10
    assert "UnknownEntryError: 'free'" in scheduler.once(jobs.meet_refusals, id="refused").error
    scheduler.add(NEVER, "builtins:int", args=["42"], id="answer", keep_result=True)
    assert "did not end within 0.05 s" in scheduler.once(jobs.run_and_wait, "answer", id="w").error
    check_counted_down(scheduler)


def test_on_the_fake():
    with FakeScheduler(tz="Asia/Tokyo") as scheduler:
        count_down_in_each_lane(scheduler)
        scheduler.add(scheduler.now, jobs.again_later, id="once")
        assert [run.error for run in scheduler.advance(1)] == [None] * 10
        scheduler.add(scheduler.now, jobs.meet_refusals)
        assert "UnknownEntryError: 'free'" in scheduler.advance(1)[0].error
        check_counted_down(scheduler)


def test_a_worker_that_dies_in_a_call_leaves_the_edit_whole_or_not_made(rig):
    scheduler = rig()
    for when in ("before", "halfway", "after"):
        assert scheduler.once(jobs.die_in_a_call, when).outcome == "crashed"
    wait_for(scheduler.count)
    assert {entry.id for entry in scheduler.entries()} == {f"after{n}" for n in range(50)}
    assert scheduler.once(jobs.again_later).outcome == "ok"


@pytest.mark.parametrize("threads", [1, 2])
def test_a_call_can_be_interrupted_and_the_next_still_works(rig, threads):
    scheduler = rig(threads=threads, stop_grace=30)
    assert scheduler.once(jobs.again_later).outcome == "ok"
    run = scheduler.once(jobs.call_for_ever, timeout=0.2)
    assert (run.outcome, "interrupted" in run.error) == ("timeout", True)
    assert scheduler.once(jobs.again_later).outcome == "ok"


class Hourly:
    def next(self, after):
        return after + timedelta(hours=1)


@pytest.mark.parametrize(
    ("settings", "call", "words"),
    [
        ({}, lambda it: it.add(Hourly(), print), "a job cannot give an entry a custom schedule"),
        ({}, lambda it: it.update("custom", retries=1), "or change the zone or options"),
        ({"parser": lambda _: Hourly()}, lambda it: it.add("often", print), "its own parser="),
        ({}, lambda it: it.stop(), "no attribute 'stop'"),
    ],
)
def test_what_a_job_cannot_do(settings, call, words):
    def job():
        scheduler = wheelcron.current().scheduler
        assert type(scheduler.update("custom", args=[1]).schedule) is Hourly
        call(scheduler)

    scheduler = FakeScheduler(**settings)
    scheduler.add(Hourly(), print, id="custom")
    scheduler.add(scheduler.now, job)
    assert words in scheduler.advance(1)[0].error


def test_a_made_context_has_the_scheduler_that_it_is_given():
    scheduler = FakeScheduler()
    scheduler.add("@daily", print, id="test")
    with make_context(scheduler=scheduler) as context:
        jobs.again_later()
    assert scheduler.entry("test").schedule == context.scheduled_at + timedelta(days=1)
    with pytest.raises(wheelcron.SchedulerError, match="no scheduler is running this job"):
        _ = make_context().scheduler
