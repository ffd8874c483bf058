"""Sentry in a worker.

If only the caller has set it up, workers get a stand-in client, whose events pass through the
caller's. A failure's event always goes that way, since only the caller learns each outcome.
"""

import json
import logging
import pickle
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

import sentry_sdk
from sentry_sdk.integrations.threading import ThreadingIntegration
from sentry_sdk.utils import event_from_exception

from wheelcron._engine.ledger import ERROR, SNOOZED
from wheelcron._jobs.context import Running, current, tags_of
from wheelcron._jobs.copying import copy_of
from wheelcron._jobs.exceptions import jobs_frames
from wheelcron._jobs.portable import portable
from wheelcron._jobs.stopping import TIMED_OUT
from wheelcron._model.errors import Interrupted
from wheelcron._runtime.worker.endings import ending_of
from wheelcron._runtime.worker.observers.watching import Watcher, best_effort, has_sentry
from wheelcron._runtime.worker.outlet import Outlet, label_of_run, send_to_caller

MECHANISM = {"type": "wheelcron", "handled": False}
# Those that decide what is read from frames. The SDK's versions have different ones.
_OPTIONS = """
    attach_stacktrace custom_repr data_collection environment in_app_exclude in_app_include
    include_local_variables include_source_context max_breadcrumbs max_stack_frames
    max_value_length project_root release send_default_pii server_name
"""
_FLUSH_SECONDS = 0.5
_stand_in: Any = None  # None unless the caller has a client
_report: ContextVar["_RunReport | None"] = ContextVar("wheelcron sentry", default=None)


@best_effort("Sentry")
def capture() -> dict[str, bytes] | None:
    if not has_sentry():
        return None
    options, copies = sentry_sdk.get_client().options, {}
    for name in _OPTIONS.split():
        with suppress(Exception):  # this version lacks it, or it cannot be copied
            copies[name] = copy_of(options[name])
    return copies


@best_effort("Sentry")
def set_up(options: dict[str, bytes]) -> None:
    global _stand_in
    _stand_in = sentry_sdk.Client(
        dsn="",
        transport=_CheckInForwarder(),
        before_send=_forward,
        default_integrations=False,
        integrations=[ThreadingIntegration()],
        auto_session_tracking=False,
        enable_backpressure_handling=False,
        spotlight=False,
        **{name: pickle.loads(copy) for name, copy in options.items()},
    )
    if not has_sentry():  # Django's settings may have done it here too
        sentry_sdk.get_global_scope().set_client(_stand_in)
    Outlet.annotators["sentry"] = _note_for_record


def watcher_for(job: str) -> Watcher | None:
    return (lambda: _RunReport(job).end) if has_sentry() else None


class _RunReport:
    """Gives a run a scope of its own, and reports its failure."""

    def __init__(self, job: str) -> None:
        # Each is the last of its kind, so that raising it afterwards makes no second event.
        self.captured: BaseException | None = None
        self.logged: BaseException | None = None
        self._scopes = ExitStack()
        scope = self._scopes.enter_context(sentry_sdk.isolation_scope())
        scope.clear_breadcrumbs()
        scope.set_new_propagation_context()
        scope.set_tags({name: each for name, each in tags_of(current()).items() if each})
        scope.add_event_processor(partial(self._note_event, job))
        _report.set(self)

    def end(self, error: BaseException | None) -> None:
        with self._scopes:
            if error is not None:
                self._report_failure(error)
            if isinstance(error, Interrupted):  # this process may be killed next
                sentry_sdk.flush(_FLUSH_SECONDS)
        self.captured = self.logged = None  # their frames refer to this

    def _report_failure(self, error: BaseException) -> None:
        outcome, _ = ending_of(ERROR, error)
        is_snooze = outcome >= SNOOZED
        if _stand_in:
            event = None if error is self.captured else _snapshot(error, MECHANISM)
            was_logged = error is self.logged
            send_to_caller(
                "sentry failure", label_of_run(), event, portable(error), is_snooze, was_logged
            )
        elif not (is_snooze or error is self.captured or _is_deliberate_stop(error)):
            sentry_sdk.capture_event(*_event_of(error, MECHANISM))

    def _note_event(self, job: str, event: Any, hint: dict[str, Any]) -> Any:
        event.setdefault("transaction", job)
        if "snapshots" not in hint and (error := _error_in(hint)) is not None:
            self.captured = error
        return event


class _CheckInForwarder(sentry_sdk.Transport):
    """For the SDK's own `monitor`, whose check-ins do not pass `before_send` in every version."""

    def capture_envelope(self, envelope: Any) -> None:
        for item in envelope.items:
            if item.type == "check_in":
                send_to_caller("sentry event", None, json.dumps(item.payload.json), None)


def _forward(event: Any, hint: dict[str, Any]) -> Any:
    if event.get("type"):  # it is neither an error nor a message
        return event
    text = json.dumps(event, default=str)
    if "snapshots" in hint:
        hint["snapshots"].append(text)
        return None
    send_to_caller("sentry event", label_of_run(), text, portable(_error_in(hint)))
    return event


def _note_for_record(level: int, error: BaseException | None) -> tuple[bool, str | None]:
    """Whether this worker has a client of its own; and the event that the record may become."""
    if error is not None and (report := _report.get()):
        report.logged = error
    is_grave = error is not None or level >= logging.ERROR
    event = _snapshot(error, {"type": "logging", "handled": True}) if is_grave else None
    return sentry_sdk.get_client() is not _stand_in, event


def _snapshot(error: BaseException | None, mechanism: dict[str, Any]) -> str | None:
    """An event as JSON, with all that the job has put in its scopes. It is not sent."""
    snapshots: list[str] = []
    with sentry_sdk.new_scope() as scope:
        scope.set_client(_stand_in)
        event: Any
        event, hint = ({"threads": {}}, {}) if error is None else _event_of(error, mechanism)
        sentry_sdk.capture_event(event, {**hint, "snapshots": snapshots})
    return next(iter(snapshots), None)


def _event_of(error: BaseException, mechanism: dict[str, Any]) -> tuple[Any, Any]:
    return event_of((type(error), error, jobs_frames(error)), mechanism)


def event_of(exc_info: Any, mechanism: dict[str, Any]) -> tuple[Any, Any]:
    """An event and its hint, from the SDK's version 2 or 3."""
    make: Any = event_from_exception
    options = [sentry_sdk.get_client().options] if sentry_sdk.VERSION.startswith("2.") else []
    event, hint = make(exc_info, *options, mechanism=mechanism)
    return event, hint


def _error_in(hint: dict[str, Any]) -> BaseException | None:
    _, error, _ = hint.get("exc_info") or (None, None, None)
    return error


def _is_deliberate_stop(error: BaseException) -> bool:
    """A timeout is a failure, and a cancel or a shutdown is not."""
    if isinstance(error, Interrupted):
        return error.reason != TIMED_OUT
    return getattr(Running.task.get(), "stop_reason", None) not in (None, TIMED_OUT)
