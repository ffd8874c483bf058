"""The log of `run` and `once`, on stderr: readable lines, or one JSON object on each line."""

import logging
import sys
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from wheelcron._api.scheduler import Scheduler
from wheelcron._cli.output import to_json
from wheelcron._cli.parameters import setting
from wheelcron._cli.sources import application
from wheelcron._model.outcomes import Outcome
from wheelcron._model.records import Run
from wheelcron._model.wording import safe, safe_lines

log = logging.getLogger("wheelcron")
_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}

LogFormat = Annotated[
    Literal["text", "json"], setting("log-format", "How to log.", case_sensitive=False)
]
LogLevel = Annotated[
    Literal["debug", "info", "warning", "error"],
    setting("log-level", "The least to log.", case_sensitive=False),
]


def start_logging(format: str, level: str) -> None:
    if application.get() and logging.root.handlers and (format, level) == ("text", "info"):
        return  # the project has set logging up, and no flag asks for another way
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonFormatter() if format == "json" else _TextFormatter())
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)


def log_successes(scheduler: Scheduler, level: str) -> None:
    """The library logs these only at the debug level."""
    if level == "info":
        scheduler.subscribe(_log_success, Outcome.OK)


def _log_success(run: Run) -> None:
    took = (run.finished_at - (run.started_at or run.finished_at)).total_seconds()
    tags = {"entry_id": run.entry_id, "tenant": run.tenant, "key": run.key, "outcome": "ok"}
    log.info("run %s: ok in %.3f s", safe(run.key), took, extra={**tags, "duration": took})


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = f"{datetime.fromtimestamp(record.created, UTC):%Y-%m-%dT%H:%M:%S}Z"
        source = safe(str(getattr(record, "entry_id", None) or record.name))
        prefix = "" if record.name == log.name else f"{source}: "
        text = safe_lines(super().format(record), indent="    ")
        return f"{time} {record.levelname:<7} {prefix}{text}"


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info or record.exc_text:
            fields["exception"] = record.exc_text or self.formatException(record.exc_info)  # type: ignore[arg-type]
        for name, value in vars(record).items():
            if name not in _STANDARD_FIELDS and value is not None:
                fields.setdefault(name, value)
        return to_json(fields)
