"""Logging as applications have it: context variables, dicts, loguru and structlog."""

import json

import pytest

LANES = ["async", "plain", "threaded"]
ASYNC = """
async def job_later():
    import asyncio
    await asyncio.sleep(0.01)
    job()
"""


def by_entry(records, message, field="message"):
    found = [each for each in records if each[field] == message]
    assert sorted(each["entry_id"] for each in found) == LANES
    return {each["entry_id"]: each for each in found}


def test_filters_and_formatters_see_what_they_would_in_the_job(application):
    jobs = """
import logging, uuid, wheelcron
from contextvars import ContextVar
from dataclasses import dataclass
request_id = ContextVar("request_id", default="none")

@dataclass(slots=True)
class Account:
    slug: str

class State:
    account = ContextVar("account")

def job():
    request_id.set(f"for {wheelcron.current().entry_id}")
    State.account.set(Account("acme"))
    logging.getLogger("shop").warning({"sent": 3, "to": ["ada"], "id": uuid.UUID(int=1)})
    try:
        {}["card"]
    except KeyError:
        logging.getLogger("shop").exception("failed for %s", "ada")
"""
    main = """
    import traceback, jobs
    from observed_runs import *

    class Structured(logging.Handler):
        def emit(self, record):
            kind, error, frames = record.exc_info or (None, None, None)
            show({
                "message": "dict" if type(record.msg) is dict else record.msg,
                "text": record.getMessage(),
                "entry_id": wheelcron.current().entry_id,
                "seen": record.seen,
                "error": [kind is KeyError, [one.line for one in traceback.extract_tb(frames)]],
            })

    def stamp(record):
        record.seen = [jobs.request_id.get(), jobs.State.account.get().slug]
        return True

    handler = Structured()
    handler.addFilter(stamp)
    logging.root.addHandler(handler)
    run_each(in_each_lane(jobs.job, jobs.job_later))
    """
    records = application(main, jobs=jobs + ASYNC)
    for id, record in by_entry(records, "dict").items():
        assert record["seen"] == [f"for {id}", "acme"]
        assert record["text"].startswith("{'sent': 3, 'to': ['ada'], 'id': UUID(")
    for record in by_entry(records, "failed for %s").values():
        assert (record["text"], record["error"]) == ("failed for ada", [True, ['{}["card"]']])


@pytest.mark.parametrize("place", ["main", "module"])
def test_a_loguru_file_gets_each_record_once(application, tmp_path, place):
    set_up = """
from loguru import logger
logger.remove(0)
logger.level("AUDIT", 33)
logger.disable("noisy")
logger.add("app.log", serialize=True, level="INFO")
"""
    jobs = """
from loguru import logger
import noisy
def job():
    logger.debug("unwanted"), noisy.chat()
    with logger.contextualize(order=7):
        logger.bind(to="ada").log("AUDIT", "sent {}", "{3}")
    try:
        1 / 0
    except ZeroDivisionError:
        logger.exception("failed")
"""
    main = """
    import set_up, jobs
    from observed_runs import *
    show([run.error for run in run_each(in_each_lane(jobs.job, jobs.job_later)).values()])
    """
    jobs += ASYNC + "import set_up" * (place == "module")
    noisy = "from loguru import logger\ndef chat(): logger.info('unwanted')"
    assert application(main, jobs=jobs, set_up=set_up, noisy=noisy) == [[None] * 3]
    lines = map(json.loads, (tmp_path / "app.log").read_text().splitlines())
    records = [line["record"] | line["record"]["extra"] | {"text": line["text"]} for line in lines]
    assert len(records) == 6
    for record in by_entry(records, "sent {3}").values():
        assert (record["order"], record["to"], record["tenant"]) == (7, "ada", "acme")
        assert (record["name"], record["function"], record["line"]) == ("jobs", "job", 7)
        assert record["level"]["name"] == "AUDIT"
    for record in by_entry(records, "failed").values():
        assert "1 / 0" in record["text"]
        assert record["exception"]["type"] == "ZeroDivisionError"


STRUCTLOG = {
    "file": """
structlog.configure(
    processors=[*shared, *rendering],
    wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
    logger_factory=structlog.WriteLoggerFactory(open("app.log", "w")),
)
""",
    "logging": """
structlog.configure(
    processors=[*shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
    logger_factory=structlog.stdlib.LoggerFactory(),
)
handler = logging.FileHandler("app.log")
handler.setFormatter(structlog.stdlib.ProcessorFormatter(
    processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *rendering],
    foreign_pre_chain=[*shared, structlog.stdlib.ExtraAdder()],
))
logging.basicConfig(level="INFO", handlers=[handler])
""",
}


@pytest.mark.parametrize("output", STRUCTLOG)
def test_structlog_as_the_main_script_configures_it(application, tmp_path, output):
    jobs = """
import logging, structlog, wheelcron
log = structlog.get_logger("shop")

def job():
    structlog.contextvars.bind_contextvars(lane=wheelcron.current().entry_id)
    log.debug("unwanted")
    log.info("sent", count=3)
    logging.getLogger("library").info("foreign")
    try:
        1 / 0
    except ZeroDivisionError:
        log.exception("failed")
"""
    main = f"""
import structlog, jobs
from observed_runs import *
shared = [structlog.contextvars.merge_contextvars, structlog.processors.add_log_level]
rendering = [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
{STRUCTLOG[output]}
run_each(in_each_lane(jobs.job, jobs.job_later))
"""
    assert application(main, jobs=jobs + ASYNC) == []
    records = [*map(json.loads, (tmp_path / "app.log").read_text().splitlines())]
    assert all(each["lane"] == each["entry_id"] and each["level"] != "debug" for each in records)
    assert [each["count"] for each in by_entry(records, "sent", "event").values()] == [3] * 3
    assert all("1 / 0" in one["exception"] for one in by_entry(records, "failed", "event").values())
    if output == "logging":
        by_entry(records, "foreign", "event")


def test_set_up_that_cannot_be_copied_is_warned_of_and_jobs_run(application):
    main = """
    import structlog
    from observed_runs import *
    lock = threading.Lock()
    structlog.configure(processors=[lambda _, __, event: lock and event])
    logging.getLogger("wheelcron").addFilter(lambda record: show(record.getMessage()))
    show(run_each({"job": ("os:getpid", {})})["job"].outcome)
    """
    warning, outcome = application(main)
    assert warning.startswith("the set-up of structlog cannot be copied to workers (TypeError")
    assert outcome == "ok"
