"""A JobContext with no scheduler behind it."""

from contextvars import Token
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self

from wheelcron._api.handle import Handle
from wheelcron._jobs.context import JobContext, Running
from wheelcron._model.changes import Id
from wheelcron._model.checks import instant, whole_number
from wheelcron._model.names import encoded_name
from wheelcron._model.times import from_ms, key_of, now_ms


@dataclass(frozen=True, slots=True)
class FakeContext(JobContext):
    """Inside `with`, it is what `wheelcron.current()` returns."""

    _tokens: list[Token[Any]] = field(default_factory=list, repr=False, compare=False)

    def __enter__(self) -> Self:
        self._tokens.append(Running.task.set(lambda: self))
        return self

    def __exit__(self, *_: object) -> None:
        Running.task.reset(self._tokens.pop())


def make_context(
    entry_id: Id = "test",
    *,
    tenant: Id | None = None,
    key: str | None = None,
    scheduled_at: datetime | None = None,
    attempt: int = 1,
    deadline: datetime | None = None,
    app: Any = None,
    scheduler: Handle | None = None,
) -> FakeContext:
    """A context to pass to a job; or to enter, for a job that calls `wheelcron.current()`."""
    entry_id = encoded_name("entry_id", entry_id).decode()
    tenant = None if tenant is None else encoded_name("tenant", tenant).decode()
    at = now_ms() // 1000 * 1000 if scheduled_at is None else instant("scheduled_at", scheduled_at)
    return FakeContext(
        entry_id,
        tenant,
        key or key_of(entry_id, at),
        from_ms(at),
        whole_number("attempt", attempt, 1),
        None if deadline is None else from_ms(instant("deadline", deadline)),
        app,
        _scheduler=None if scheduler is None else lambda: scheduler,
    )
