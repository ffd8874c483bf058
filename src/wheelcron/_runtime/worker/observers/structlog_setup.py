"""Gives workers the caller's structlog configuration. The caller's logger writes each line."""

import pickle
import sys
from functools import partial
from typing import Any

import structlog

from wheelcron._jobs.context import find_context, tags_of
from wheelcron._jobs.copying import copy_of
from wheelcron._jobs.portable import portable
from wheelcron._runtime.worker.observers.watching import best_effort
from wheelcron._runtime.worker.outlet import send_to_caller


@best_effort("structlog")
def capture() -> bytes | None:
    if not structlog.is_configured():
        return None
    settings = structlog.get_config()
    # Records of `logging` reach the caller anyway. Any other factory may hold an open file.
    if not isinstance(settings["logger_factory"], structlog.stdlib.LoggerFactory):
        settings["logger_factory"] = _CallersLogger
    return copy_of(settings)


@best_effort("structlog")
def set_up(copy: bytes) -> None:
    settings = pickle.loads(copy)
    structlog.configure(**settings | {"processors": [_add_tags, *settings["processors"]]})


def _add_tags(_logger: object, _method: str, event: dict[str, Any]) -> dict[str, Any]:
    return {**tags_of(run), **event} if (run := find_context()) else event


class _CallersLogger:
    def __init__(self, *factory_args: Any) -> None:
        self._factory_args = factory_args

    def __getattr__(self, method: str) -> Any:
        if method.startswith("_") or method == "name":
            raise AttributeError(method)
        return partial(self._send, method)

    def _send(self, method: str, /, *args: Any, **kwargs: Any) -> None:
        # A rendered line is sent whole, since JSON that is cut could not be read.
        lines = [each if type(each) in (str, bytes) else portable(each) for each in args]
        if not send_to_caller(
            "structlog", portable(self._factory_args), method, lines, portable(kwargs)
        ):
            print(*args, file=sys.stderr)
