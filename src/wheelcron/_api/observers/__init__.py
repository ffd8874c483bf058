"""The caller's side of what workers send for logging, Sentry and OpenTelemetry."""
