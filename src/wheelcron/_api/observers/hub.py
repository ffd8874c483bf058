"""Hands what workers send, and runs that did not succeed, to the libraries that are set up here."""

import logging
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from itertools import chain
from typing import TYPE_CHECKING

from wheelcron._api.observers.records import Variables, relay, relay_to_loguru, relay_to_structlog
from wheelcron._api.views import run_from
from wheelcron._engine.ledger import pieces, rows, select
from wheelcron._model.outcomes import FAILURES, Outcome, mask_of
from wheelcron._model.records import Entry
from wheelcron._runtime.worker.observers.watching import has_sentry

if TYPE_CHECKING:
    from wheelcron._api.observers.check_ins import CheckIns
    from wheelcron._api.observers.sentry_reports import SentryReports
    from wheelcron._api.observers.spans import Spans
    from wheelcron._runtime.worker.outlet import RunLabel, Surroundings

_UNSUCCESSFUL = mask_of([*FAILURES, Outcome.CANCELLED])


def has_tracing() -> bool:
    kind = getattr(sys.modules.get("opentelemetry.sdk.trace"), "TracerProvider", None)
    return bool(kind and isinstance(sys.modules["opentelemetry.trace"].get_tracer_provider(), kind))


def observed_outcomes() -> int:
    return _UNSUCCESSFUL if has_sentry() or has_tracing() else 0


class Observers:
    """Only the log's thread uses it. Nothing is imported for a library that is not set up."""

    def __init__(self) -> None:
        self.find_entry: Callable[[str], Entry | None] = lambda _: None
        self._variables = Variables()
        self._has_warned = False

    def take(self, receiver: str, payload: bytes) -> None:
        """A call of `send_to_caller` in a worker."""
        arguments = pickle.loads(payload)
        match receiver:
            case "logging":
                around, fields, handled = arguments
                has_own_client, _ = around.notes.get("sentry", (False, None))
                self._within(around, partial(relay, fields, handled, has_own_client))
            case "loguru":
                around, *rest = arguments
                self._within(around, partial(relay_to_loguru, *rest))
            case "structlog":
                relay_to_structlog(*arguments)
            case "sentry event":
                self._sentry.send_event(*arguments)
            case "sentry failure":
                self._sentry.note_failure(*arguments)
            case "check-in":
                self._check_in(*arguments)
            case "span":
                self._spans.export(*arguments)
            case "run span":
                self._spans.note_run(*arguments)

    def report(self, chunk: bytes) -> None:
        wanted, _ = select(chunk, observed_outcomes())
        for run in map(run_from, chain.from_iterable(map(rows, pieces(wanted)))):
            if has_tracing():
                self._spans.end(run)
            if has_sentry():
                self._sentry.end(run)
                self._check_ins.end(run)

    @contextmanager
    def without_sentry_events(self) -> Iterator[None]:
        """For an outcome's line in the log, which would be a second event for one failure."""
        with ExitStack() as stack:
            if has_sentry():
                stack.enter_context(self._sentry.muted())
            yield

    def _within(self, around: "Surroundings", handle: Callable[[], None]) -> None:
        self._variables.context_for(around).run(self._handle, around, handle)

    def _handle(self, around: "Surroundings", handle: Callable[[], None]) -> None:
        if not around.notes:
            handle()
            return
        with ExitStack() as stack:
            if ids := around.notes.get("span"):
                stack.enter_context(self._spans.as_current(ids))
            if note := around.notes.get("sentry"):
                _, event = note
                stack.enter_context(self._sentry.handling_record(around.run, event))
            handle()

    def _check_in(self, run: "RunLabel", status: str) -> None:
        if has_sentry():
            self._check_ins.send(run, status)
        elif not self._has_warned:
            self._has_warned = True
            logging.getLogger("wheelcron").warning(
                "check-ins are not sent, as the scheduler's process has not called sentry_sdk.init"
            )

    @cached_property
    def _sentry(self) -> "SentryReports":
        from wheelcron._api.observers.sentry_reports import SentryReports

        return SentryReports()

    @cached_property
    def _check_ins(self) -> "CheckIns":
        from wheelcron._api.observers.check_ins import CheckIns

        return CheckIns(self.find_entry)

    @cached_property
    def _spans(self) -> "Spans":
        from wheelcron._api.observers.spans import Spans

        return Spans()
