"""Sends one event for each failed run, and those that jobs make, through this process's client."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sentry_sdk
from sentry_sdk.scope import use_isolation_scope

from wheelcron._api.observers.recent import RecentRuns
from wheelcron._jobs.context import tags_of
from wheelcron._jobs.exceptions import error_from_traceback, places_in, traceback_of
from wheelcron._jobs.portable import exc_info_of
from wheelcron._model.outcomes import Outcome
from wheelcron._model.records import Run
from wheelcron._model.rows import STACK_HEADING
from wheelcron._runtime.worker.observers.sentry_events import MECHANISM, event_of
from wheelcron._runtime.worker.outlet import RunLabel

_MOST_RUNS = 2000
_FROM_SCOPES = ("contexts", "extra", "fingerprint", "tags", "transaction", "user")


class RunTimedOut(Exception):
    __module__ = "wheelcron"


class RunCrashed(Exception):
    __module__ = "wheelcron"


@dataclass(slots=True)
class _RunNotes:
    scope: sentry_sdk.Scope  # it gathers the run's log records as breadcrumbs
    event: str | None = None  # for its failure, as the worker saw that
    error: BaseException | None = None
    is_snooze: bool = False
    is_reported: bool = False  # the job has made an event of its error itself
    last_logged_was_sent: bool = False


class SentryReports:
    def __init__(self) -> None:
        self._runs: RecentRuns[_RunNotes] = RecentRuns(_MOST_RUNS)

    def send_event(self, run: RunLabel | None, text: str, error: BaseException | None) -> None:
        """One that the job captured."""
        hint = {} if error is None else {"exc_info": exc_info_of(error)}
        with use_isolation_scope(self._notes_of(run).scope), sentry_sdk.new_scope() as scope:
            sentry_sdk.capture_event(_read_event(text, scope), hint)

    def note_failure(
        self,
        run: RunLabel,
        event: str | None,
        error: BaseException,
        is_snooze: bool,
        was_logged: bool,
    ) -> None:
        notes = self._notes_of(run)
        notes.event, notes.error, notes.is_snooze = event, error, is_snooze
        notes.is_reported = event is None or (was_logged and notes.last_logged_was_sent)

    def end(self, run: Run) -> None:
        notes = self._runs.pop(run) or _new_notes(run)
        is_error = run.outcome is Outcome.ERROR
        if not run.outcome.is_failure:
            return
        if is_error and (notes.is_reported or (notes.is_snooze and run.will_retry)):
            return
        with use_isolation_scope(notes.scope):
            seen: Any = _read_event(notes.event, notes.scope) if notes.event else {}
            if is_error and seen and notes.error is not None:
                event, hint = seen, {"exc_info": exc_info_of(notes.error)}
            else:
                event, hint = event_of(exc_info_of(_error_of(run)), MECHANISM)
                _merge(event, seen)
            will_retry = str(run.will_retry).lower()
            notes.scope.set_tags(
                {"outcome": run.outcome.value, "attempt": run.attempt, "will_retry": will_retry}
            )
            sentry_sdk.capture_event(event, hint)

    @contextmanager
    def handling_record(self, run: RunLabel | None, text: str | None) -> Iterator[None]:
        """If the record becomes an event, that gets the job's scopes and its frames' variables."""
        notes = self._notes_of(run)

        def complete(event: Any, _hint: object) -> Any:
            _merge(event, seen)
            event.pop("threads", None)  # this thread's stack says nothing of the job
            if "exception" in seen and "exception" in event:
                event["exception"], notes.last_logged_was_sent = seen["exception"], True
            return event

        with use_isolation_scope(notes.scope), sentry_sdk.new_scope() as scope:
            seen = _read_event(text, scope) if text else {}
            if "exception" in seen:
                notes.last_logged_was_sent = False
            scope.add_event_processor(complete)
            yield

    @contextmanager
    def muted(self) -> Iterator[None]:
        with sentry_sdk.isolation_scope() as scope:
            scope.add_event_processor(lambda *_: None)
            yield

    def _notes_of(self, run: RunLabel | None) -> _RunNotes:
        return self._runs.put(run, self._runs.pop(run) or _new_notes(run)) if run else _new_notes()


def _new_notes(run: Run | RunLabel | None = None) -> _RunNotes:
    scope = sentry_sdk.get_isolation_scope().fork()
    scope.clear_breadcrumbs()
    scope.set_tags({name: value for name, value in tags_of(run).items() if value})
    return _RunNotes(scope)


def _read_event(text: str, scope: sentry_sdk.Scope) -> Any:
    """From a worker. Its breadcrumbs move to the scope, so that `before_breadcrumb` sees them."""
    event = json.loads(text)
    for name in ("_meta", "sdk"):
        event.pop(name, None)
    for crumb in (event.pop("breadcrumbs", None) or {}).get("values", ()):
        with suppress(Exception):  # the callback may want a hint that only the worker had
            scope.add_breadcrumb(crumb | {"timestamp": datetime.fromisoformat(crumb["timestamp"])})
    return event


def _merge(event: Any, seen: dict[str, Any]) -> None:
    for name in _FROM_SCOPES:
        if name in seen:
            ours, theirs = event.get(name), seen[name]
            event[name] = ours | theirs if isinstance(ours, dict) else theirs


def _error_of(run: Run) -> BaseException:
    """For a failure of which there is only the record."""
    if run.outcome is Outcome.ERROR:
        return error_from_traceback(run.error or "")
    cause, _, stack = (run.error or "").partition(STACK_HEADING)
    kind = RunTimedOut if run.outcome is Outcome.TIMEOUT else RunCrashed
    return kind(cause).with_traceback(traceback_of(places_in(stack)))
