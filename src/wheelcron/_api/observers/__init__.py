"""The caller's side of what workers send for logging, Sentry and OpenTelemetry.

## Logging

Whatever a job logs reaches the handlers of the process that holds the scheduler, so a file has one
writer. Each record has `entry_id`, `tenant` and `key`. `print` writes to the same standard output.
The scheduler's own logger is `wheelcron`.

loguru's sinks and structlog's configuration work too, with the same three fields. A filter or
formatter finds the job's `current()`, span and context variables, if each variable is a module's
global or a class's attribute.

In a record's message and `extra`, numbers, text, lists, tuples, dicts, dates, `Decimal` and `UUID`
keep their types. Any other value becomes its text, which is cut at 65,536 characters. If a handler
falls 32 MiB behind, records are dropped with a warning.

## Sentry

After `sentry_sdk.init`, with version 2 or 3 of the SDK, each failed attempt is one event. It has
the tags `entry_id`, `tenant`, `key`, `outcome`, `attempt` and `will_retry`, and passes your
`before_send` and `ignore_errors`.

An exception comes with its frames, variables and the job's breadcrumbs. A timeout is `RunTimedOut`
and a crash is `RunCrashed`, with the frames where the job was. A run that is cancelled, or raises
Retry and will be retried, makes no event.

Sentry's own tracing, metrics and attachments work in a job only if workers call `init` too: put the
call in Django's settings, or in a module that jobs import. If only workers call it, crashes and
check-ins are not reported, and events have only the first three tags.

## OpenTelemetry

After `trace.set_tracer_provider`, each run is the root span of a trace, named after its job. It has
the attributes `wheelcron.entry_id`, `wheelcron.tenant`, `wheelcron.key`, `wheelcron.scheduled_at`
and `wheelcron.attempt`. A run that fails has the status `ERROR`.

If your main script or a start-up hook sets the SDK's `TracerProvider`, spans reach its processors
as they end, and a run that crashes has one too. If the workers set a provider themselves, each
exports its own spans, and a crash loses what its batch held.

An instrumentation such as `RequestsInstrumentor().instrument()` patches only the process that calls
it. Call it in a module that jobs import, or in the `context=` function.
"""
