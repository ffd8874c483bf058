"""`run`: the scheduler as a service."""

import signal
from contextlib import nullcontext
from typing import Annotated, Any

from wheelcron._api.scheduler import Scheduler
from wheelcron._cli import reloading
from wheelcron._cli.dashboard import HTTP, ShowArguments, Token, serving_dashboard
from wheelcron._cli.flags import with_flags
from wheelcron._cli.logs import LogFormat, LogLevel, log, log_successes, start_logging
from wheelcron._cli.parameters import Folder, seconds, setting
from wheelcron._cli.serving import on_stop_signals, session_of, start, wait
from wheelcron._cli.sources import application, inventory, required_folder, usual_folder
from wheelcron._model.checks import duration
from wheelcron._model.errors import OptionError
from wheelcron._model.quoting import quoted
from wheelcron._model.settings import RETENTIONS, SETTINGS
from wheelcron._model.wording import counted

# Text cannot stand for a function.
_FLAGS = {name: each for name, each in SETTINGS.items() if each.kind.unit != "function"}
_STOP_TIMEOUT = setting(
    "stop-timeout", "How long a stop waits for running jobs.", parser=seconds, metavar="DURATION"
)


@with_flags(_FLAGS, variables=True)
def run(
    folder: Folder = None,
    stop_timeout: Annotated[float | None, _STOP_TIMEOUT] = None,
    group: Annotated[str, setting("group", "The name of this folder in the store.")] = "jobs",
    prune: Annotated[bool, setting("prune", "Remove stored entries whose file is gone.")] = False,
    reload: Annotated[bool, setting("reload", "Restart when code changes.")] = False,
    http: Annotated[str | None, HTTP] = None,
    token: Token = None,
    show_arguments: ShowArguments = False,
    log_format: LogFormat = "text",
    log_level: LogLevel = "info",
    **settings: Any,
) -> None:
    """Run a jobs folder, a store's entries or both. SIGINT or SIGTERM stops it.

    With a store there need not be a folder, but the default one is loaded if it exists. On the
    first signal, running jobs finish and the status is 0. A second interrupts them, and a third
    kills them.

    Each run gets a log line, as does whatever jobs log. `--log-level warning` leaves out the runs
    that succeed. `--log-format json` writes one object a line, with `time`, `level`, `logger` and
    `message`. Where they apply it adds `entry_id`, `tenant`, `key`, `outcome`, `duration`,
    `exception` and the record's `extra`.

    `--reload` is for development, and needs the extra `reload`. When a .py file changes, running
    jobs get 5 seconds to finish, and the scheduler starts again.
    """
    aliases = dict(map(_renaming, settings.pop("aliases", ())))
    if project := application.get():
        settings = project.settings() | settings
    settings["aliases"] = {**(settings.get("aliases") or {}), **aliases}
    store = settings.get("store")
    of_store = ["prune"] if prune else [name for name in RETENTIONS if name in settings]
    if of_store and not store:
        raise OptionError(f"--{of_store[0].replace('_', '-')} needs --store")
    if not project:
        folder = folder or (usual_folder() if store and not prune else required_folder())
    start_logging(log_format, log_level)
    if reload and not reloading.is_child():
        reloading.run_reloading(folder)
        return
    # Imports can be slow, and a container's first process ignores a signal that it does not handle.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if stop_timeout is not None:
        duration("--stop-timeout", stop_timeout)
    if folder and not store:
        singletons = [job.id for job in inventory(folder) if job._effective.singleton]
        if singletons and not settings.get("redis"):
            raise OptionError(f"singleton jobs need --redis or --store: {', '.join(singletons)}")
    scheduler = Scheduler(**settings)
    with serving_dashboard(scheduler, http, token, show_arguments) if http else nullcontext():
        if folder:
            loaded = scheduler.load(folder, group=group, prune=prune).list()
            log.info("loaded %s from %s", counted(len(loaded), "job"), folder)
        elif project:
            log.info("loaded %s from the apps", counted(project.load(scheduler, prune), "job"))
        log_successes(scheduler, log_level)
        on_stop_signals(lambda _: session_of(scheduler).stop_for_signal(stop_timeout))
        start(scheduler)
        log.info("started")
        wait(scheduler)
        log.info("stopped")


def _renaming(text: str) -> tuple[str, str]:
    old, equals, new = text.partition("=")
    if not equals:
        raise OptionError(f"--alias takes old.module:f=new.module:f, not {quoted(text)}")
    return old, new
