"""Sends a worker's log records to the caller, tagged with the run that wrote them."""

import logging
import sys
from collections.abc import Callable
from typing import Any

from wheelcron._jobs.context import tags_of
from wheelcron._jobs.portable import portable
from wheelcron._runtime.worker.job_threads import shield
from wheelcron._runtime.worker.outlet import send_to_caller, surroundings

_LONGEST_TEMPLATED = 4096
# For other logging libraries. Each is told whether a job has just been imported.
attach_hooks: list[Callable[[bool], None]] = []
_set_here: set[str] = set()


def set_levels(levels: dict[str, int]) -> None:
    """Mirrors the caller's levels, so that a record that it would drop is never made."""
    for name in _set_here | levels.keys():
        logger, level = logging.getLogger(name), levels.get(name, logging.NOTSET)
        if logger.level != level:  # setting it writes to every logger, so unshares their memory
            logger.setLevel(level)
    _set_here.update(levels)


class Forwarder(logging.Handler):
    def attach(self, has_job: bool = False) -> None:
        """Call it again after the user's set-up code: `dictConfig` clears the root's handlers."""
        logging.root.addHandler(self)
        for hook in attach_hooks:
            hook(has_job)

    def handle(self, record: logging.LogRecord) -> bool:
        with shield:  # an interrupt must not leave the lock held
            return super().handle(record)

    def emit(self, record: logging.LogRecord) -> None:
        try:
            if record.exc_info and not record.exc_text:
                record.exc_text = logging.Formatter().formatException(record.exc_info)
            _, error, _ = record.exc_info or (None, None, None)
            around, handled = surroundings(record.levelno, error), self._other_handlers(record.name)
            fields = portable({**tags_of(around.run), **vars(record), **_message_of(record)})
            if not send_to_caller("logging", around, fields, handled) and logging.lastResort:
                logging.lastResort.handle(record)
        except Exception:
            self.handleError(record)

    def _other_handlers(self, name: str) -> list[tuple[str, str]]:
        """A module that sets up a handler as it is imported has done so in the caller too."""
        found = []
        logger: logging.Logger | None = logging.getLogger(name)
        while logger:
            found += [(logger.name, type(h).__name__) for h in logger.handlers if h is not self]
            logger = logger.parent
        return found


def _message_of(record: logging.LogRecord) -> dict[str, Any]:
    """`msg` and `args` as they are, if the caller would make the same of them; else the text."""
    if isinstance(record.msg, dict) and not record.args:
        # By this, structlog means the exception that is being handled as the record is formatted.
        current = {"exc_info": sys.exception()} if record.msg.get("exc_info") is True else {}
        return {"msg": {**record.msg, **current}}
    text = record.getMessage()
    if type(record.args) is tuple and len(text) < _LONGEST_TEMPLATED:
        parts = record.msg, *record.args
        if all(type(part) in (str, int, float) for part in parts):
            return {}
    return {"msg": text, "args": None}
