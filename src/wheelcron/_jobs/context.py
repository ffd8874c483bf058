"""What a running job can learn about its run."""

import logging
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any

from wheelcron._model.errors import SchedulerError
from wheelcron._model.times import from_ms, from_us, key_of

if TYPE_CHECKING:
    from wheelcron._api.handle import Handle


@dataclass(frozen=True, slots=True)
class JobContext:
    """What a job can learn about its run. `key` and the fields that it shares are as in its Run."""

    entry_id: str
    tenant: str | None
    key: str
    scheduled_at: datetime
    attempt: int
    deadline: datetime | None
    """When its timeout ends it."""
    app: Any = field(repr=False)
    """What the scheduler's `context=` function built in this worker."""
    # Only a test's context has one of its own.
    _scheduler: "Callable[[], Handle] | None" = field(
        default=None, repr=False, compare=False, kw_only=True
    )

    @property
    def scheduler(self) -> "Handle":
        """The editing and reading calls of the scheduler that runs this job, such as `update`.

        An edit takes effect at once, and stands even if the run then fails. The calls block, so an
        async job that makes many should use `asyncio.to_thread`. A job that no scheduler runs, as
        behind `web.triggers`, gets SchedulerError.

        A job cannot use a schedule object or `parser=`, or change the zone or options of an entry
        that has one. Without a store, edits raise SchedulerError once `stop` has begun.
        """
        if not (reach := self._scheduler or Running.scheduler):
            raise SchedulerError(
                "no scheduler is running this job, so it has none to call; use wheelcron.Client "
                "with a store, or in a test give make_context a scheduler="
            )
        return reach()

    @property
    def log(self) -> "logging.LoggerAdapter[logging.Logger]":
        """The logger `wheelcron.job`, with `entry_id`, `tenant` and `key` on each record."""
        return _TaggingAdapter(logging.getLogger("wheelcron.job"), tags_of(self))


class _TaggingAdapter(logging.LoggerAdapter):  # type: ignore[type-arg]
    def process(self, msg: Any, kwargs: Any) -> tuple[Any, Any]:
        # The base class would drop the caller's own `extra`.
        return msg, {**kwargs, "extra": {**(kwargs.get("extra") or {}), **(self.extra or {})}}


class Running:
    """Where this process finds the current run. A context is only built if a job asks for it."""

    task: ContextVar[Callable[[], JobContext] | None] = ContextVar("wheelcron", default=None)
    # Threads that a job starts have no context variables. Only a worker process sets this.
    alone: Callable[[], JobContext | None] | None = None
    scheduler: "Callable[[], Handle] | None" = None  # likewise
    # The library that the workers' template is setting up, by code that the caller has run too.
    setting_up: str | None = None


def current() -> JobContext:
    """The context of the run that this code is part of. Outside a job it raises SchedulerError.

    It works in the tasks that a job starts, and in its threads if the run has the worker to itself.
    """
    context = find_context()
    if context is None:
        raise SchedulerError("wheelcron.current() works only inside a running job")
    return context


def find_context() -> JobContext | None:
    source = Running.task.get() or Running.alone
    return source() if source else None


def build_context(
    identity: tuple[str, str, int, int, int], started_us: int, timeout_ms: int, app: object
) -> JobContext:
    entry_id, tenant, at, nonce, attempt = identity
    deadline = from_us(started_us + timeout_ms * 1000) if timeout_ms else None
    key = key_of(entry_id, at, nonce)
    return JobContext(entry_id, tenant or None, key, from_ms(at), attempt, deadline, app)


def tags_of(context: object) -> dict[str, str | None]:
    return {name: getattr(context, name, None) for name in ("entry_id", "tenant", "key")}
