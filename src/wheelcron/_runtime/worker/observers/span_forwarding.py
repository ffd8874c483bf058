"""A provider for workers that have none, whose spans go to the caller's processors as they end."""

import pickle
from typing import Any, NamedTuple

from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider

from wheelcron._jobs.copying import copy_of
from wheelcron._runtime.worker.observers.watching import best_effort
from wheelcron._runtime.worker.outlet import Outlet, label_of_run, send_to_caller

_settings: dict[str, Any] = {}


class SpanIds(NamedTuple):
    trace_id: int
    span_id: int
    is_remote: bool
    flags: int
    state: list[tuple[str, str]]


class SpanRow(NamedTuple):
    name: str
    ids: SpanIds
    parent: SpanIds | None
    kind: trace.SpanKind
    attributes: dict[str, Any]
    events: list[tuple[str, dict[str, Any], int]]
    links: list[tuple[SpanIds, dict[str, Any]]]
    status: tuple[trace.StatusCode, str | None]
    started: int | None  # ns
    ended: int | None
    scope: tuple[str, str | None, str | None]  # its name, version and schema


@best_effort("OpenTelemetry")
def capture() -> bytes | None:
    provider = trace.get_tracer_provider()
    if not isinstance(provider, TracerProvider):
        return None
    return copy_of({"sampler": provider.sampler, "id_generator": provider.id_generator})


@best_effort("OpenTelemetry")
def set_up(copy: bytes) -> None:
    _settings.update(pickle.loads(copy))
    Outlet.annotators["span"] = lambda *_: _ids_of(trace.get_current_span().get_span_context())


def install() -> None:
    """Only once a job has been imported: its module may set a provider, which is allowed once."""
    if not _settings:  # they could not be copied
        return
    provider = _StandInProvider(shutdown_on_exit=False, **_settings)
    TracerProvider.add_span_processor(provider, _SpanForwarder())
    trace.set_tracer_provider(provider)


def note_open(span: trace.Span) -> None:
    """If the worker dies, the caller ends the span."""
    is_recorded = isinstance(span, ReadableSpan)
    send_to_caller("run span", label_of_run(), _row_of(span) if is_recorded else None)


def note_closed() -> None:
    send_to_caller("run span", label_of_run(), None)


class _StandInProvider(TracerProvider):
    def add_span_processor(self, span_processor: SpanProcessor) -> None:
        """A later job's module is doing what it did in the caller, which has each span already."""


class _SpanForwarder(SpanProcessor):
    def on_end(self, span: ReadableSpan) -> None:
        send_to_caller("span", _row_of(span))

    def force_flush(self, timeout_millis: int = 0) -> bool:
        return True


def _row_of(span: Any) -> SpanRow:
    scope = span.instrumentation_scope
    return SpanRow(
        span.name,
        _ids_of(span.context),
        span.parent and _ids_of(span.parent),
        span.kind,
        dict(span.attributes or {}),
        [(event.name, dict(event.attributes or {}), event.timestamp) for event in span.events],
        [(_ids_of(link.context), dict(link.attributes or {})) for link in span.links],
        (span.status.status_code, span.status.description),
        span.start_time,
        span.end_time,
        (scope.name, scope.version, scope.schema_url),
    )


def _ids_of(context: trace.SpanContext) -> SpanIds:
    flags, state = int(context.trace_flags), [*context.trace_state.items()]
    return SpanIds(context.trace_id, context.span_id, context.is_remote, flags, state)
