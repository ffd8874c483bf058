"""How logs, events and spans leave a worker. _api/observers/ takes them in the caller."""

import pickle
from collections.abc import Callable
from contextvars import copy_context
from datetime import datetime
from operator import attrgetter
from typing import Any, NamedTuple

from wheelcron._jobs.context import find_context
from wheelcron._jobs.portable import sketched
from wheelcron._model.rows import Message
from wheelcron._runtime.worker.job_threads import shield

# Their context variables hold their own machinery, which would be of no use in another process.
_LIBRARIES = ("wheelcron", "asgiref", "sentry_sdk", "opentelemetry", "decimal", "numpy")


class Outlet:
    send: Callable[[Message], bool] | None = None  # only a worker has one
    # By library: given a record's level and exception, it says what the caller's side should know.
    annotators: dict[str, Callable[[int, BaseException | None], Any]] = {}  # noqa: RUF012


class RunLabel(NamedTuple):
    """A JobContext without its `app`."""

    entry_id: str
    tenant: str | None
    key: str
    scheduled_at: datetime
    attempt: int
    deadline: datetime | None


_labelled = attrgetter(*RunLabel._fields)


class Surroundings(NamedTuple):
    """What filters, formatters and handlers would have found, had they run in the job."""

    run: RunLabel | None
    variables: dict[str, Any]  # context variables, by name
    notes: dict[str, Any]  # from the annotators


def send_to_caller(receiver: str, *arguments: Any) -> bool:
    """False where there is no caller to send to: in the template, or in a job's own fork."""
    if Outlet.send is None:
        return False
    with shield:  # an interrupt must not leave half a message
        return Outlet.send(("log", receiver, pickle.dumps(arguments)))


def label_of_run() -> RunLabel | None:
    if not (context := find_context()):
        return None
    return RunLabel._make(_labelled(context))


def surroundings(level: int, error: BaseException | None) -> Surroundings:
    variables = {
        variable.name: sketched(value)
        for variable, value in copy_context().items()
        if not (variable.name.startswith(_LIBRARIES) or _is_machinery(value) or value is ...)
    }
    notes = {name: annotate(level, error) for name, annotate in Outlet.annotators.items()}
    return Surroundings(label_of_run(), variables, notes)


def _is_machinery(value: object) -> bool:
    return str(type(value).__module__).partition(".")[0] in _LIBRARIES
