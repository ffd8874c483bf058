"""`once`: one job, now."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any

import typer

from wheelcron._api.handle import service_of
from wheelcron._api.scheduler import Scheduler
from wheelcron._cli.flags import with_flags
from wheelcron._cli.logs import LogFormat, LogLevel, log_successes, start_logging
from wheelcron._cli.parameters import Folder
from wheelcron._cli.serving import on_stop_signals, start, wait
from wheelcron._cli.sources import application, one_job
from wheelcron._model.errors import SchedulerError
from wheelcron._model.outcomes import Outcome
from wheelcron._model.records import Run
from wheelcron._model.settings import SETTINGS
from wheelcron._model.steering import ABANDONED_LINE

_NEVER = datetime(9000, 1, 1, tzinfo=UTC)
_SETTINGS = ("context", "timeout", "wrappers", "stop_grace")  # a job file may set some too
_STATUSES = {Outcome.OK: 0, Outcome.CRASHED: 3, Outcome.TIMEOUT: 124}
_ABANDONED_STATUS = 4  # so that whatever runs this command need not try again


@with_flags({name: SETTINGS[name] for name in _SETTINGS}, variables=True)
def once(
    id: Annotated[str, typer.Argument(help="The job's id, such as billing/invoices.")],
    folder: Folder = None,
    log_format: LogFormat = "text",
    log_level: LogLevel = "info",
    **settings: Any,
) -> None:
    """Run one job of a folder now.

    It makes one attempt in a worker process, with the job's timeout and wrappers. It ignores the
    schedule, `retries`, `singleton` and any store. If the job raises Retry, it waits and tries
    again.

    The status is 0 for ok, 1 for an error, 3 for a crash, 4 if the job raised Abandon and 124 for a
    timeout. After SIGINT it is 130, and after SIGTERM 143.
    """
    start_logging(log_format, log_level)
    job = one_job(folder, id)
    if project := application.get():
        wanted = (*_SETTINGS, "preload")
        settings = {
            name: each for name, each in project.settings().items() if name in wanted
        } | settings
    options = {name: job.options[name] for name in _SETTINGS if name in job.options}
    scheduler = Scheduler(1, **settings)
    service_of(scheduler).add_group([job._new_entry(_NEVER, **options)], "jobs")
    statuses: list[int] = []

    def end(status: int, timeout: float | None = None) -> None:
        statuses.append(status)
        scheduler.stop(wait=False, timeout=timeout)

    log_successes(scheduler, log_level)
    scheduler.subscribe(lambda run: None if run.will_retry else end(_status_of(run)))
    on_stop_signals(lambda number: end(128 + number, timeout=0))
    start(scheduler)
    with suppress(SchedulerError):  # it has stopped or died, which the wait finds out
        scheduler.run_now(job.id)
    wait(scheduler)
    raise typer.Exit(statuses[0] if statuses else 1)


def _status_of(run: Run) -> int:
    if run.error and run.error.endswith(ABANDONED_LINE):
        return _ABANDONED_STATUS
    return _STATUSES.get(run.outcome, 1)
