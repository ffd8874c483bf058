"""Sends what jobs log with loguru to the caller's sinks, so that each file has one writer."""

import sys
from typing import Any, NamedTuple

from loguru import logger

from wheelcron._jobs.context import find_context, tags_of
from wheelcron._jobs.portable import portable
from wheelcron._model.rows import Plain
from wheelcron._runtime.worker.logs import attach_hooks
from wheelcron._runtime.worker.observers.watching import best_effort
from wheelcron._runtime.worker.outlet import send_to_caller, surroundings

_DEFAULT_SINK = 0  # its id
_FIELDS = ("elapsed", "file", "function", "line", "module", "name", "process", "thread", "time")
# Loguru has no public way to list sinks, or to silence one and leave it to be removed by its id.
_core: Any = getattr(logger, "_core", None)


class LoguruState(NamedTuple):
    sinks: list[str]  # their names
    least: int  # the lowest level that one takes
    levels: list[tuple[str, int]]
    activation: list[tuple[str, bool]]  # from `enable` and `disable`, the most general first


@best_effort("loguru")
def capture() -> Plain:
    """With a loguru that keeps these otherwise, it fails, and workers keep their own sinks."""
    sinks = [*_core.handlers.values()]
    if not all(hasattr(sink, "_filter") for sink in sinks):
        raise AttributeError("this version's sinks cannot be silenced")
    return tuple(
        LoguruState(
            [sink._name for sink in sinks],
            min((sink.levelno for sink in sinks), default=0),
            [(level.name, level.no) for level in _core.levels.values()],
            [(name.removesuffix("."), is_on) for name, is_on in _core.activation_list[::-1]],
        )
    )


@best_effort("loguru")
def set_up(captured: Plain) -> None:
    attach_hooks.append(_Sink(LoguruState._make(captured)).attach)


class _Sink:
    def __init__(self, callers: LoguruState) -> None:
        self._callers = callers
        self._id: int | None = None

    def attach(self, has_job: bool) -> None:
        """The user's set-up code may have removed every sink, or added the caller's again."""
        if self._id not in _core.handlers:
            self._id = logger.add(self._send, level=self._callers.least, format=lambda _: "")
        self._silence_copies()
        logger.configure(activation=[*self._callers.activation])
        if has_job:  # no sooner, since its module may declare a level, which is allowed once
            for name, number in self._callers.levels:
                if name not in _core.levels:
                    logger.level(name, number)

    def _silence_copies(self) -> None:
        for id, sink in _core.handlers.items():
            if id == _DEFAULT_SINK or sink._name in self._callers.sinks:
                sink._filter = lambda _: False

    def _send(self, message: Any) -> None:
        self._silence_copies()  # a job may import a module that adds one
        record, level = message.record, message.record["level"]
        _, error, _ = record["exception"] or (None, None, None)
        run = find_context()
        fields = {name: record[name] for name in _FIELDS}
        extra = portable({**(tags_of(run) if run else {}), **record["extra"]})
        text, around = portable(record["message"]), surroundings(level.no, error)
        levels = level.name, level.no
        if not send_to_caller("loguru", around, levels, text, fields, extra, portable(error)):
            print(text, file=sys.stderr)
