"""OpenTelemetry's real SDK, with a batching exporter that prints."""

import pytest

LANES = ["async", "plain", "threaded"]
SET_UP = """
import json
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from observed_runs import show

class Printer(SpanExporter):
    def export(self, spans):
        for span in spans:
            show(json.loads(span.to_json()))

def set_up(**options):
    provider = TracerProvider(resource=Resource({"service.name": "shop"}), **options)
    provider.add_span_processor(BatchSpanProcessor(Printer(), schedule_delay_millis=600_000))
    trace.set_tracer_provider(provider)
"""
JOBS = """
import asyncio, logging, os, time, wheelcron
from opentelemetry import trace
tracer = trace.get_tracer("shop")

def query():
    with tracer.start_as_current_span("query", attributes={"for": wheelcron.current().entry_id}):
        logging.getLogger("shop").info("asking")

async def query_later():
    await asyncio.sleep(0.01)
    query()

def fails():
    query()
    raise ValueError("no such invoice")

def hangs():
    query()
    time.sleep(60)

def crashes():
    query()
    os._exit(3)
"""


def runs_and_children(spans):
    runs = [span for span in spans if not span["parent_id"]]
    by_id = {span["attributes"]["wheelcron.entry_id"]: span for span in runs}
    children = {span["attributes"]["for"]: span for span in spans if span["parent_id"]}
    assert len(by_id) + len(children) == len(spans), "no span is exported twice"
    for id, child in children.items():
        assert child["parent_id"] == by_id[id]["context"]["span_id"]
        assert child["context"]["trace_id"] == by_id[id]["context"]["trace_id"]
    return by_id, children


@pytest.mark.parametrize("place", ["main", "module", "context", "settings"])
def test_each_run_is_a_span_wherever_the_provider_is_set(application, place):
    main = """
    import jobs, tracing
    from observed_runs import *
    if sys.argv[1] == "main":
        tracing.set_up()
    if sys.argv[1] == "settings":
        set_up_django("import tracing; tracing.set_up()")
    warnings = logging.StreamHandler()
    warnings.addFilter(lambda record: record.levelname == "WARNING")
    logging.getLogger("wheelcron").addHandler(warnings)
    run_each(
        in_each_lane(jobs.query, jobs.query_later)
        | {"fails": (jobs.fails, {}), "hangs": (jobs.hangs, {"timeout": 0.5, "isolated": True})},
        context=tracing.set_up if sys.argv[1] == "context" else None,
    )
    """
    jobs = JOBS + "import tracing; tracing.set_up()" * (place == "module")
    runs, children = runs_and_children(application(main, place, jobs=jobs, tracing=SET_UP))
    assert runs.keys() == children.keys() == {*LANES, "fails", "hangs"}
    assert len({span["context"]["trace_id"] for span in runs.values()}) == len(runs)
    for id, span in runs.items():
        assert span["attributes"]["wheelcron.tenant"] == "acme"
        assert span["attributes"]["wheelcron.key"].startswith(f"{id}@")
        assert span["resource"]["attributes"]["service.name"] == "shop"
        assert span["status"]["status_code"] == ("UNSET" if id in LANES else "ERROR")
    assert runs["async"]["name"] == "jobs:query_later"
    (event,) = runs["fails"]["events"]
    assert event["attributes"]["exception.message"] == "no such invoice"


def test_a_run_that_crashes_or_cannot_load_has_a_span(application):
    main = """
    import jobs, tracing
    from observed_runs import *
    tracing.set_up()
    run_each({"crash": (jobs.crashes, {"isolated": True}), "broken": ("broken:job", {})})
    """
    broken = "import multiprocessing; job = multiprocessing.parent_process() and 1 / 0 or print"
    printed = application(main, jobs=JOBS, tracing=SET_UP, broken=broken)
    runs, children = runs_and_children(printed)
    assert children.keys() == {"crash"}
    assert runs["crash"]["attributes"]["error.type"] == "crashed"
    assert "ZeroDivisionError" in runs["broken"]["status"]["description"]


def test_the_applications_sampler_applies_and_logs_know_their_span(application):
    main = """
    import jobs, tracing
    from observed_runs import *
    from opentelemetry import trace
    from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

    class Correlating(logging.Handler):
        def emit(self, record):
            show([record.msg, trace.get_current_span().get_span_context().is_valid])

    tracing.set_up(sampler=ALWAYS_OFF)
    logging.getLogger("shop").addHandler(Correlating())
    logging.getLogger("shop").setLevel("INFO")
    run_each({"fails": (jobs.fails, {})})
    """
    assert application(main, jobs=JOBS, tracing=SET_UP) == [["asking", True]]


def test_libraries_that_are_not_set_up_cost_a_worker_nothing(application):
    main = """
    import opentelemetry.sdk.trace, sentry_sdk, structlog
    from observed_runs import *

    def job():
        libraries = {"opentelemetry", "sentry_sdk", "structlog", "loguru"} & sys.modules.keys()
        show([*libraries, sys._getframe(1).f_code.co_name])

    run_each({"job": (job, {})})
    """
    assert application(main) == [["run_plain"]]
