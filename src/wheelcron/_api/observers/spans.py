"""Gives workers' spans to this process's processors, and ends those of runs that were killed."""

from contextlib import AbstractContextManager
from typing import Any, Literal

from opentelemetry import context, trace
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from wheelcron._api.observers.recent import RecentRuns
from wheelcron._model.records import Run
from wheelcron._model.times import to_us
from wheelcron._runtime.worker.observers.run_spans import attributes_of
from wheelcron._runtime.worker.observers.span_forwarding import SpanIds, SpanRow
from wheelcron._runtime.worker.outlet import RunLabel

_MOST_OPEN = 100_000
_MOST_CLOSED = 10_000


class Spans:
    def __init__(self) -> None:
        self._open: RecentRuns[SpanRow] = RecentRuns(_MOST_OPEN)
        self._closed: RecentRuns[Literal[True]] = RecentRuns(_MOST_CLOSED)

    def note_run(self, run: RunLabel, row: SpanRow | None) -> None:
        """With no `row`, the run's span has ended or is not recorded."""
        if row:
            self._open.put(run, row)
        else:
            self._open.pop(run)
            self._closed.put(run, True)

    def end(self, run: Run) -> None:
        """Of a run that did not succeed."""
        row, was_closed = self._open.pop(run), self._closed.pop(run)
        ended = to_us(run.finished_at) * 1000
        status = trace.StatusCode.ERROR, run.error or run.reason
        kind = {"error.type": run.outcome.value}
        if row:
            self.export(row._replace(attributes=row.attributes | kind, status=status, ended=ended))
        elif run.outcome.is_failure and not was_closed:  # its job was never called
            span = trace.get_tracer("wheelcron").start_span(
                "wheelcron run",
                context.Context(),
                trace.SpanKind.CONSUMER,
                attributes_of(run) | kind,
                start_time=to_us(run.started_at or run.finished_at) * 1000,
            )
            span.set_status(*status)
            span.end(ended)

    def export(self, row: SpanRow) -> None:
        provider: Any = trace.get_tracer_provider()
        span = ReadableSpan(
            row.name,
            _context_of(row.ids),
            _context_of(row.parent) if row.parent else None,
            provider.resource,
            row.attributes,
            [Event(*event) for event in row.events],
            [trace.Link(_context_of(ids), attributes) for ids, attributes in row.links],
            row.kind,
            status=trace.Status(*row.status),
            start_time=row.started,
            end_time=row.ended,
            instrumentation_scope=InstrumentationScope(*row.scope),
        )
        # The SDK has no public way to hand in a span that was made elsewhere.
        provider._active_span_processor.on_end(span)

    def as_current(self, ids: SpanIds) -> AbstractContextManager[object]:
        """So that a log record gets the ids of the span in which it was written."""
        return trace.use_span(trace.NonRecordingSpan(_context_of(ids)))


def _context_of(ids: SpanIds) -> trace.SpanContext:
    flags, state = trace.TraceFlags(ids.flags), trace.TraceState(ids.state)
    return trace.SpanContext(ids.trace_id, ids.span_id, ids.is_remote, flags, state)
