import math
import threading
from datetime import UTC, datetime, timedelta
from enum import Enum
from zoneinfo import ZoneInfo

import pytest
from fake_time import START, at, fake, nothing

from wheelcron import JobError, OptionError, ScheduleError

NAIVE = START.replace(tzinfo=None)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"overlap": "wait"}, "overlap must be one of 'skip', 'allow', 'queue', 'replace', not"),
        ({"overlap": ["skip"]}, "overlap must be one of"),
        ({"misfire": None}, "misfire must be one of 'once', 'all', 'skip', not None"),
        ({"delivery": "exactly_once"}, "delivery must be one of 'at_least_once', 'at_most_once'"),
        ({"timeout": 0}, "timeout must be more than 0 seconds"),
        ({"timeout": "30"}, "timeout must be a number of seconds or a timedelta, not '30'"),
        ({"timeout": True}, "timeout must be a number of seconds"),
        ({"grace": -1}, "grace must be from 0 seconds to 100 years"),
        ({"backoff": math.nan}, "backoff must be from 0 seconds"),
        ({"jitter": math.inf}, "jitter must be from 0 seconds"),
        ({"jitter": timedelta(seconds=-1)}, "jitter must be from 0 seconds"),
        ({"retries": -1}, "retries must be a whole number from 0 to 1,000"),
        ({"retries": 1001}, "retries must be a whole number"),
        ({"retries": 1.0}, "retries must be a whole number"),
        ({"retries": True}, "retries must be a whole number"),
        ({"start": NAIVE}, "start is naive"),
        ({"end": START.date()}, "end must be an aware datetime"),
        ({"start": at(2), "end": at(1)}, "end must not be earlier than start"),
        ({"singleton": "yes"}, "singleton must be True or False"),
        ({"singleton": True}, "id is required with singleton=True"),
        ({"singleton": True, "id": "a"}, "redis= or store="),
        ({"wrappers": nothing}, "wrappers must be a list"),
        ({"retry": 3}, "unknown option 'retry'; did you mean 'retries'"),
        ({"id": 1.5}, "id must be a str, an int or a UUID, not float"),
        ({"id": ""}, "id must be 1 to 512 bytes"),
        ({"id": "é" * 257}, "id must be 1 to 512 bytes long, not 514"),
        ({"tenant": "a\0"}, "tenant must not contain a NUL"),
        ({"tenant": "\ud800"}, "tenant is not valid Unicode"),
    ],
)
def test_a_bad_option_is_refused_by_name(given, message):
    scheduler = fake()
    with pytest.raises(OptionError, match=message):
        scheduler.add("@daily", nothing, **given)
    assert scheduler.entries() == []


def test_the_widest_bounds_can_be_read_back_from_any_zone():
    scheduler = fake()
    start = datetime.min.replace(tzinfo=ZoneInfo("Asia/Tokyo"))
    end = datetime.max.replace(tzinfo=ZoneInfo("America/Lima"))
    scheduler.add("@daily", nothing, start=start, end=end)
    (entry,) = scheduler.entries()
    assert (entry.start, entry.end.year) == (datetime.min.replace(tzinfo=UTC), 9999)


def test_a_manual_runs_key_is_right_for_an_id_that_prints_otherwise():
    ids = Enum("Ids", {"DIGEST": "digest"}, type=str)
    scheduler = fake()
    scheduler.add("@daily", nothing, id=ids.DIGEST)
    assert scheduler.run_now(ids.DIGEST) == scheduler.advance(0)[0].key


def test_a_subscriber_that_would_never_be_awaited_is_refused():
    class Listener:
        async def __call__(self, run):
            pass

    with pytest.raises(OptionError, match="must be a plain function"):
        fake().subscribe(Listener())


def generator():
    yield


@pytest.mark.parametrize(
    ("job", "given", "message"),
    [
        (None, {}, "must be a function or 'module:function'"),
        ("fake_time", {}, "must be written as 'module:function'"),
        ("fake_time:absent", {}, "cannot be imported"),
        (generator, {}, "has a yield"),
        (nothing, {"wrappers": [3]}, "the wrapper must be a function"),
        (nothing, {"args": "abc"}, r"write args=\(value,\)"),
        (nothing, {"kwargs": {1: 2}}, "keys are str"),
        (nothing, {"args": (1, threading.Lock())}, r"args\[1\] cannot be sent"),
        (nothing, {"args": ("x" * 2**20,)}, "the limit is 1 MiB"),
    ],
)
def test_a_bad_job_or_argument_is_refused(job, given, message):
    with pytest.raises(JobError, match=message):
        fake().add("@daily", job, **given)


@pytest.mark.parametrize("schedule", [NAIVE, [], 60, "0 0 30 2 *", timedelta(0), [at(-2), at(-1)]])
def test_a_bad_schedule_leaves_the_old_entry(schedule):
    scheduler = fake()
    scheduler.add("@daily", nothing, id="a")
    with pytest.raises(ScheduleError):
        scheduler.add(schedule, nothing, id="a")
    assert scheduler.entry("a").schedule == "@daily"


@pytest.mark.parametrize(
    "setting",
    [
        {"workers": 0},
        {"concurrency": 0},
        {"threads": 0},
        {"threads": 10_001},
        {"stop_grace": -1},
        {"preload": "myapp.jobs"},
        {"preload": ["myapp:jobs"]},
        {"tenant_limit": 0},
        {"timeout": -1},
        {"max_runs_per_worker": 0},
        {"max_worker_memory": 512},
        {"namespace": "a b"},
        {"parser": "cron"},
        {"wrappers": nothing},
    ],
    ids=lambda setting: str(setting).partition(" at 0x")[0],
)
def test_a_bad_setting_is_refused_by_name(setting):
    with pytest.raises(OptionError, match=next(iter(setting))):
        fake(**setting)


def test_bad_arguments_of_other_calls():
    scheduler = fake()
    scheduler.add("@daily", nothing, id="a")
    for call, message in [
        (scheduler.pause, "either an id or tenant="),
        (lambda: scheduler.remove("a", tenant="b"), "either an id or tenant="),
        (lambda: scheduler.backfill("a", at(1), at(0)), "end must not be earlier"),
        (lambda: scheduler.backfill("a", NAIVE, at(0)), "start is naive"),
        (lambda: scheduler.history(outcome="failed"), "outcome must be one of 'ok', 'error'"),
        (lambda: scheduler.entries(limit=-1), "limit must be a whole number"),
        (lambda: scheduler.subscribe(nothing, ["fine"]), "outcomes must be one of"),
    ]:
        with pytest.raises(OptionError, match=message):
            call()


def test_options_read_back_with_their_defaults():
    scheduler = fake(timeout=30, tz="Asia/Tokyo")
    entry = scheduler.entry(scheduler.add("@daily", nothing))
    assert (entry.timeout, entry.overlap, entry.misfire, entry.grace) == (30, "skip", "once", 60)
    assert (entry.retries, entry.backoff, entry.jitter, entry.wrappers) == (0, 1, 0, ())
    assert (entry.start, entry.end, entry.singleton) == (None, None, False)
    assert (entry.job, entry.tz) == ("fake_time:nothing", "Asia/Tokyo")


def test_choices_ignore_case_and_durations_may_be_timedeltas():
    scheduler = fake()
    given = {"overlap": " Queue ", "misfire": "ALL", "grace": timedelta(minutes=2), "jitter": 0.1}
    entry = scheduler.entry(scheduler.add("@daily", nothing, id="é" * 256, **given))
    assert (entry.overlap, entry.misfire, entry.grace, entry.jitter) == ("queue", "all", 120, 0.1)
