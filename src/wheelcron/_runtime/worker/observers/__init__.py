"""The workers' side of Sentry, OpenTelemetry, loguru and structlog."""
