"""A scheduler's settings. Checks, flags, the fake and what its processes get derive from here."""

from collections.abc import Callable, Mapping, Sequence
from datetime import tzinfo
from typing import Annotated, Any, TypedDict

from wheelcron._model import checks
from wheelcron._model.errors import OptionError
from wheelcron._model.options import DURATION, TIME_LIMIT, Duration, JobRef, Kind, Option, between
from wheelcron._model.quoting import quoted
from wheelcron._model.records import CustomSchedule

DEFAULT_TIMEOUT = 3600
_MOST_WORKERS = 1024
_GROWTH = 4  # by default, spares may bring the pool to so many times `workers`


def checked_namespace(namespace: object) -> str:
    """It becomes part of Redis keys and of the names of tables."""
    word = namespace.strip().lower() if isinstance(namespace, str) else ""
    if not (0 < len(word) <= 40 and word.isascii() and word.replace("-", "_").isidentifier()):
        raise OptionError(
            "namespace must be 1 to 40 letters, digits, '-' and '_', and start with a letter, "
            f"not {quoted(namespace)}"
        )
    return word


def _memory_size(name: str, value: object) -> int:
    if (size := checks.whole_number(name, value, 1, 2**62)) < 2**20:
        raise OptionError(
            f"{name} is in bytes, so {size} is too little; for megabytes write {size} * 2**20"
        )
    return size


def _modules(name: str, value: object) -> tuple[str, ...]:
    if not isinstance(value, (list, tuple)):
        raise OptionError(f'{name} must be a list such as ["myapp.jobs"], not {quoted(value)}')
    for module in value:
        parts = module.split(".") if isinstance(module, str) and len(module) <= 512 else [""]
        if not all(part.isidentifier() for part in parts):
            raise OptionError(f"each item of {name} must be a module's name, not {quoted(module)}")
    return tuple(map(str, value))


def _renamings(name: str, aliases: object) -> dict[str, str]:
    """Each old name of a job or wrapper, with the name that it has after every renaming."""
    if not isinstance(aliases, Mapping):
        raise OptionError(
            f'{name} must be a dict such as {{"old.module:function": "new.module:function"}}'
        )
    renamed = {_alias(old): _alias(new) for old, new in aliases.items()}
    for old, new in renamed.items():
        for _ in renamed:
            new = renamed.get(new, new)
        if new in renamed:
            raise OptionError(f"{name} go round in a circle, from {quoted(old)}")
        renamed[old] = new
    return renamed


def _alias(name: object) -> str:
    parts = [part.strip() for part in name.split(":")] if isinstance(name, str) else []
    if len(parts) != 2 or not all(parts):
        raise OptionError(f'each name in aliases must be "module:function", not {quoted(name)}')
    return ":".join(parts)


def _checked_by_its_user(unit: str) -> Kind:
    """For a value that only a higher layer understands."""
    return Kind(lambda _, value: value, unit=unit)


_WORKERS, _MAX_WORKERS = between(1, _MOST_WORKERS), between(1, _GROWTH * _MOST_WORKERS)
_COUNT = between(1, 2**31 - 1)
_BYTES = Kind(_memory_size, unit="bytes")
_NAMESPACE = Kind(lambda _, value: checked_namespace(value))
_MODULES = Kind(_modules, unit="modules")
_RENAMINGS = Kind(_renamings, unit="renamings")
_ZONE, _URL, _PATH, _PATHS, _FUNCTION = map(
    _checked_by_its_user, ("zone", "url", "path", "paths", "function")
)


class Settings(TypedDict, total=False):
    """Each has its type, then its default as a user would give it, its kind and its help."""

    workers: Annotated[int | None, None, _WORKERS, "Worker processes. By default, one per CPU."]
    """A container's CPU quota counts. The most is 1,024."""
    max_workers: Annotated[
        int | None, None, _MAX_WORKERS, "The most workers. By default, 4 times as many."
    ]
    """If you give it, you get [an elastic pool]. Otherwise only [spare workers] are added. The
    most is 4,096.
    """
    tz: Annotated[str | tzinfo, "UTC", _ZONE, "The time zone of entries that name none."]
    """See [Time zones]."""
    timeout: Annotated[Duration | None, DEFAULT_TIMEOUT, TIME_LIMIT, "How long a run may take."]
    """It is for entries that set none. None or `math.inf` is no limit."""
    concurrency: Annotated[int, 1, between(1, 100_000), "Async runs at once in each worker."]
    """The most is 100,000. See [Shared workers]."""
    threads: Annotated[int, 1, between(1, 10_000), "Plain runs at once in each worker."]
    """The most is 10,000. See [Shared workers]."""
    stop_grace: Annotated[Duration, 1, DURATION, "How long an interrupted run has to clean up."]
    preload: Annotated[Sequence[str], (), _MODULES, "Modules imported once, for all workers."]
    """See [Preloading]."""
    tenant_limit: Annotated[int | None, None, _COUNT, "The most runs of one tenant at once."]
    """It holds on each replica apart, and not for entries with no tenant. A tenant's own `limit`
    holds across replicas.
    """
    wrappers: Annotated[Sequence[JobRef], (), _PATHS, "Decorators that go round every job."]
    context: Annotated[JobRef | None, None, _PATH, "Builds what a worker's jobs share."]
    """Each worker calls this function once as it starts, and jobs find the result in
    `current().app`. It may be async. If it is a generator, what follows `yield` runs when the
    worker ends in good order, and has 5 seconds. If it fails, `start` raises its error.
    """
    parser: Annotated[
        Callable[[str], CustomSchedule] | None, None, _FUNCTION, "Reads a schedule's text."
    ]
    """All text goes through this function, which returns a schedule of any kind, text included. A
    store refuses it.
    """
    max_runs_per_worker: Annotated[int | None, None, _COUNT, "Replace a worker after so many runs."]
    max_worker_memory: Annotated[int | None, None, _BYTES, "Replace a worker that grows past this."]
    """It is bytes of resident memory, checked as a run ends. So it does not stop a run that is
    growing.
    """
    store: Annotated[str | None, None, _URL, "The SQLite or PostgreSQL store of the entries."]
    """It is a URL: see [Stores]."""
    redis: Annotated[str | None, None, _URL, "The Redis server that singleton jobs agree through."]
    """It is a URL: see [Singletons]. With a store it is ignored."""
    namespace: Annotated[str, "wheelcron", _NAMESPACE, "Keeps applications on one server apart."]
    retention: Annotated[Duration | None, None, DURATION, "How long the store keeps history."]
    """It is kept in the store and starts at 7 days. The last value given holds for every replica.
    History goes in parts, so a run may stay a quarter longer. See [What a store keeps].
    """
    success_retention: Annotated[
        Duration | None, None, DURATION, "How long it keeps runs that succeeded, if that is less."
    ]
    """It is kept in the store too, and starts as `retention`. A run's result goes with it, but an
    entry's `last_run` and a tenant's usage stay.
    """
    outage: Annotated[Duration, 60, DURATION, "How long runs go on while the store is away."]
    """See [Outages]."""
    aliases: Annotated[
        Mapping[str, str] | None, None, _RENAMINGS, "Runs a stored job under its new name."
    ]
    """It maps old names of jobs and wrappers to new ones, as in
    `{"old.module:f": "new.module:f"}`.
    """


SETTINGS = {name: Option(*hint.__metadata__) for name, hint in Settings.__annotations__.items()}
RETENTIONS = ("retention", "success_retention")  # the store keeps these, for all its replicas


def checked_settings(given: Mapping[str, Any], cpus: int) -> dict[str, Any]:
    """The inner value of every setting, by its name. Lengths of time are milliseconds."""
    if unknown := given.keys() - SETTINGS.keys():
        raise TypeError(f"unexpected keyword argument {quoted(min(unknown))}")
    inner: dict[str, Any] = {}
    for name, (default, kind, _) in SETTINGS.items():
        value = given.get(name, default)
        inner[name] = None if value is None and default is None else kind.check(name, value)
    for name in RETENTIONS:
        if inner[name] is not None and (inner["store"] is None or inner[name] < 1000):
            raise OptionError(f"{name} needs store=, and must be 1 second or more")
    if inner["retention"] and (inner["success_retention"] or 0) > inner["retention"]:
        raise OptionError("success_retention must be no longer than retention")
    most = inner["max_workers"]
    workers = inner["workers"] or min(cpus, most or _MOST_WORKERS, _MOST_WORKERS)
    if most and most < workers:
        raise OptionError(f"max_workers must be at least workers, which is {workers}, not {most}")
    return inner | {
        "workers": workers,
        "max_workers": most or _GROWTH * workers,
        "elastic": most is not None,
        "tenant_limit": inner["tenant_limit"] or 0,
        "aliases": inner["aliases"] or {},
    }
