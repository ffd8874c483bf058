"""Makes each run an OpenTelemetry span. It needs only the API, so any provider will do."""

import sys
import threading
from datetime import datetime
from functools import partial
from typing import Any, Protocol

from opentelemetry import context, trace

from wheelcron._jobs.context import current
from wheelcron._jobs.exceptions import text_of
from wheelcron._model.errors import Interrupted
from wheelcron._runtime.worker.observers.watching import Watcher

_FLUSH_MS = 500
_installing = threading.Lock()


class NamedRun(Protocol):
    @property
    def entry_id(self) -> str: ...
    @property
    def tenant(self) -> str | None: ...
    @property
    def key(self) -> str: ...
    @property
    def scheduled_at(self) -> datetime: ...
    @property
    def attempt(self) -> int: ...


def attributes_of(run: NamedRun) -> dict[str, Any]:
    tenant = {"wheelcron.tenant": run.tenant} if run.tenant else {}
    return tenant | {
        "wheelcron.entry_id": run.entry_id,
        "wheelcron.key": run.key,
        "wheelcron.scheduled_at": run.scheduled_at.isoformat(),
        "wheelcron.attempt": run.attempt,
    }


def has_provider() -> bool:
    unset = (trace.ProxyTracerProvider, trace.NoOpTracerProvider)
    return not isinstance(trace.get_tracer_provider(), unset)


def watcher_for(job: str) -> Watcher | None:
    # The template has imported it if the caller has a provider.
    forwarding: Any = sys.modules.get(f"{__package__}.span_forwarding")
    with _installing:
        if forwarding and not has_provider():
            forwarding.install()
    if not has_provider():
        return None
    tracer = trace.get_tracer("wheelcron")

    def begin() -> Any:
        attributes = attributes_of(current())
        span = tracer.start_span(job, context.Context(), trace.SpanKind.CONSUMER, attributes)
        token = context.attach(trace.set_span_in_context(span))
        if forwarding:
            forwarding.note_open(span)
        return partial(_end, span, token, forwarding)

    return begin


def _end(span: trace.Span, token: Any, forwarding: Any, error: BaseException | None) -> None:
    if error is not None:
        span.record_exception(error)
        span.set_attribute("error.type", type(error).__qualname__)
        span.set_status(trace.StatusCode.ERROR, f"{type(error).__name__}: {text_of(error)}")
    span.end()
    context.detach(token)
    flush = getattr(trace.get_tracer_provider(), "force_flush", None)
    if flush and isinstance(error, Interrupted):  # this process may be killed next
        flush(_FLUSH_MS)
    if forwarding:
        forwarding.note_closed()
