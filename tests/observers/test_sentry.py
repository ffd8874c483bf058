"""Sentry's real SDK, with a transport that prints what it would send."""

import os

import pytest

from wheelcron.sentry import check_in
from wheelcron.testing import FakeScheduler

LANES = ["async", "plain", "threaded"]
SET_UP = """
import logging, threading, sentry_sdk
from sentry_sdk.integrations.logging import LoggingIntegration
from observed_runs import show

check_ins = threading.Semaphore(0)

class Printer(sentry_sdk.Transport):
    def capture_envelope(self, envelope):
        for item in envelope.items:
            if item.type in ("event", "check_in"):
                show(item.payload.json)
            if item.type == "check_in":
                check_ins.release()

def before_send(event, hint):
    if "exc_info" in hint:
        event["tags"]["status"] = getattr(hint["exc_info"][1], "status", None)
    return event

def set_up(**options):
    logging.getLogger("shop").addHandler(logging.NullHandler())
    sentry_sdk.init(
        "http://key@127.0.0.1:9/1", transport=Printer, before_send=before_send, release="7",
        auto_enabling_integrations=False, integrations=[LoggingIntegration(event_level=40)],
        ignore_errors=[FileExistsError], **options,
    )
"""
JOBS = """
import asyncio, ctypes, logging, time
import sentry_sdk, wheelcron

class Declined(Exception):
    def __init__(self, *, status):
        super().__init__(f"card declined with {status}")
        self.status = status

def charge():
    invoice = 17
    sentry_sdk.set_tag("lane", wheelcron.current().entry_id)
    sentry_sdk.add_breadcrumb(message="charging")
    logging.getLogger("shop").warning("card is old")
    try:
        {}["card"]
    except KeyError as error:
        raise Declined(status=402) from error

async def charge_later():
    await asyncio.sleep(0.01)
    charge()

def logs_and_raises():
    try:
        charge()
    except Declined:
        logging.getLogger("shop").exception("could not charge")
        raise

def captures_and_raises():
    try:
        charge()
    except Declined:
        sentry_sdk.capture_exception()
        raise

def remarks():
    sentry_sdk.capture_message("low on stock")

def is_ignored():
    raise FileExistsError

def snoozes(again=[]):
    if not again:
        again.append(True)
        raise wheelcron.Retry(after=0.01)

def hangs():
    time.sleep(60)

async def hangs_later():
    await asyncio.sleep(60)

def crashes():
    ctypes.string_at(0)
"""
FAILING = """
import jobs, monitoring
from observed_runs import *
if sys.argv[1] == "main":
    monitoring.set_up()
if sys.argv[1] == "settings":
    set_up_django("import monitoring; monitoring.set_up()")
others = "logs_and_raises captures_and_raises remarks is_ignored snoozes".split()
runs = run_each(
    in_each_lane(jobs.charge, jobs.charge_later) | {id: (f"jobs:{id}", {}) for id in others},
    more_runs=1,
    context=monitoring.set_up if sys.argv[1] == "context" else None,
    max_workers=1,
)
show({id: run.key for id, run in runs.items()})
"""


def by_entry(events):
    found = {event["tags"]["entry_id"]: event for event in events}
    assert len(found) == len(events), "one event for each run"
    return found


def exception_of(event):
    """Its type, its text and its frames' functions."""
    *_, last = event["exception"]["values"]
    frames = last.get("stacktrace", {}).get("frames", [])
    return last["type"], last["value"], [frame["function"] for frame in frames]


@pytest.mark.parametrize("place", ["main", "module", "context", "settings"])
def test_a_failure_is_one_event_wherever_the_sdk_is_set_up(application, place):
    jobs = JOBS + "import monitoring; monitoring.set_up()" * (place == "module")
    printed = application(FAILING, place, jobs=jobs, monitoring=SET_UP)
    (keys,) = [each for each in printed if "event_id" not in each]
    events = by_entry([each for each in printed if each is not keys])
    assert events.keys() == {*LANES, "logs_and_raises", "captures_and_raises", "remarks"}
    assert events.pop("remarks")["message"] == "low on stock"
    for id, event in events.items():
        tags = {"tenant": "acme", "key": keys[id], "lane": id, "status": 402}
        assert event["tags"].items() >= tags.items()
        assert event["release"] == "7"
        cause, error = event["exception"]["values"]
        assert (cause["type"], error["type"]) == ("KeyError", "Declined")
        first, *_ = frames = error["stacktrace"]["frames"]
        assert first["module"] == "jobs"
        assert frames[-1]["vars"]["invoice"] == "17"
        assert "raise Declined" in frames[-1]["context_line"]
        crumbs = [crumb["message"] for crumb in event["breadcrumbs"]["values"]]
        assert crumbs[:2] == ["charging", "card is old"]
        assert crumbs.count("card is old") == 1


def test_timeouts_crashes_and_jobs_that_cannot_load_are_events_with_frames(application):
    main = """
    import logging, jobs, monitoring
    from observed_runs import *
    monitoring.set_up()
    logging.getLogger("wheelcron").setLevel("CRITICAL")
    hanging = in_each_lane(jobs.hangs, jobs.hangs_later)
    run_each(
        {id: (job, options | {"timeout": 0.5}) for id, (job, options) in hanging.items()}
        | {"crash": (jobs.crashes, {"isolated": True}), "broken": ("broken:job", {})}
    )
    """
    broken = """
    import multiprocessing
    def connect():
        raise OSError("no route")
    job = multiprocessing.parent_process() and connect() or print
    """
    events = by_entry(application(main, jobs=JOBS, monitoring=SET_UP, broken=broken))
    assert events.keys() == {*LANES, "crash", "broken"}
    for lane in LANES:
        kind, text, (function, *_) = exception_of(events[lane])
        assert (kind, events[lane]["tags"]["outcome"]) == ("RunTimedOut", "timeout")
        assert "timeout of 0.5 s" in text
        assert function.startswith("hangs")
    kind, text, functions = exception_of(events["crash"])
    assert (kind, functions) == ("RunCrashed", ["crashes", "string_at"])
    assert "SIGSEGV" in text
    kind, text, functions = exception_of(events["broken"])
    assert (kind, text, functions[-1]) == ("OSError", "no route", "connect")


def test_variables_stay_out_of_events_if_the_application_says_so(application):
    main = """
    import jobs, monitoring, sentry_sdk
    from observed_runs import *
    if sentry_sdk.VERSION.startswith("2."):
        monitoring.set_up(include_local_variables=False)
    else:
        monitoring.set_up(data_collection={"stack_frame_variables": False})
    run_each({"charge": (jobs.charge, {})})
    """
    (event,) = application(main, jobs=JOBS, monitoring=SET_UP)
    (frame,) = event["exception"]["values"][-1]["stacktrace"]["frames"]
    assert frame["function"] == "charge"
    assert "vars" not in frame


def test_check_ins(application):
    main = """
    import logging, jobs, monitoring, sentry_sdk, wheelcron
    from wheelcron.sentry import check_in
    monitoring.set_up()
    logging.getLogger("wheelcron").setLevel("CRITICAL")
    with wheelcron.Scheduler(1, wrappers=[check_in], tz="Europe/Berlin", timeout=90) as scheduler:
        scheduler.add("0 9 29 2 *", jobs.remarks, id="digest")
        scheduler.add("@every 90m", jobs.charge_later, id="retried", retries=1, backoff=0.01)
        scheduler.add("0 9 L 2 *", jobs.crashes, id="Acme: books")
        scheduler.add("0 9 29 2 *", sentry_sdk.monitor("own")(lambda: None), id="decorated")
        for entry in scheduler.entries():
            scheduler.run_now(entry.id)
        for _ in range(11):
            assert monitoring.check_ins.acquire(timeout=60)
    """
    monitors = {}
    for each in application(main, jobs=JOBS, monitoring=SET_UP):
        if each.get("type") == "check_in":
            monitors.setdefault(each["monitor_slug"], []).append(each)
    (books,) = monitors.keys() - {"digest", "retried", "decorated", "own"}
    assert books.startswith("acme-books-")
    assert {slug: [each["status"] for each in sent] for slug, sent in monitors.items()} == {
        "digest": ["in_progress", "ok"],
        "retried": ["in_progress", "in_progress", "error"],
        books: ["in_progress", "error"],
        "decorated": ["in_progress", "ok"],
        "own": ["in_progress", "ok"],
    }
    assert all(len({each["check_in_id"] for each in sent}) == 1 for sent in monitors.values())
    assert monitors["digest"][0]["monitor_config"] == {
        "schedule": {"type": "crontab", "value": "0 9 29 2 *"},
        "timezone": "Europe/Berlin",
        "checkin_margin": 1,
        "max_runtime": 3,
    }
    interval = {"type": "interval", "value": 90, "unit": "minute"}
    assert monitors["retried"][0]["monitor_config"]["schedule"] == interval
    assert "monitor_config" not in monitors[books][0]


def test_a_job_with_check_ins_runs_on_the_fake():
    with FakeScheduler() as scheduler:
        scheduler.add("@hourly", os.getpid, wrappers=[check_in])
        scheduler.advance(3600)
        assert [run.outcome for run in scheduler.history()] == ["ok"]
