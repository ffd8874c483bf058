"""Gives the records that jobs log to this process's handlers and sinks."""

import logging
import sys
from collections.abc import Iterator
from contextvars import Context, ContextVar, copy_context
from types import ModuleType
from typing import TYPE_CHECKING, Any

from wheelcron._jobs.context import JobContext, Running

if TYPE_CHECKING:
    from wheelcron._runtime.worker.outlet import Surroundings

_STRUCTLOG = "structlog_"  # begins the name of the variable that it makes for each bound key


class Variables:
    """Finds this process's context variables by their names, in modules and their classes."""

    def __init__(self) -> None:
        self._by_name: dict[str, set[ContextVar[Any]]] = {}
        self._searched: set[str] = set()
        self._module_count = 0

    def context_for(self, around: "Surroundings") -> Context:
        """A context in which they have the values that they had in the job."""
        context = copy_context()
        context.run(self._set, around)
        return context

    def _set(self, around: "Surroundings") -> None:
        if run := around.run:
            Running.task.set(lambda: JobContext(**run._asdict(), app=None))
        if around.variables and self._module_count != len(sys.modules):
            self._search()
        for name, value in around.variables.items():
            if name.startswith(_STRUCTLOG) and (bound := sys.modules.get("structlog.contextvars")):
                bound.bind_contextvars(**{name.removeprefix(_STRUCTLOG): value})
            for variable in self._by_name.get(name, ()):
                variable.set(value)

    def _search(self) -> None:
        modules = sys.modules.copy()
        self._module_count = len(modules)
        for name, module in modules.items():
            if name not in self._searched and issubclass(type(module), ModuleType):
                members = object.__getattribute__(module, "__dict__")  # spares a lazy module
                for variable in _variables_in(members, name):
                    self._by_name.setdefault(variable.name, set()).add(variable)
                if not getattr(members.get("__spec__"), "_initializing", False):
                    self._searched.add(name)


def _variables_in(members: dict[str, Any], module: str) -> Iterator[ContextVar[Any]]:
    for value in [*members.values()]:
        if type(value) is ContextVar:
            yield value
        elif issubclass(type(value), type) and vars(value).get("__module__") == module:
            yield from (each for each in [*vars(value).values()] if type(each) is ContextVar)


def relay(fields: dict[str, Any], handled: list[tuple[str, str]], sentry_has_it: bool) -> None:
    """Gives a worker's record to this process's handlers, but for those it met in the worker."""
    record = logging.makeLogRecord(fields)
    first = logging.getLogger(record.name)
    if not first.isEnabledFor(record.levelno):
        return
    if not (handled or sentry_has_it):
        first.handle(record)
        return
    if not first.filter(record):
        return
    handlers = [*_handlers_but(first, handled)]
    if not (handlers or handled) and logging.lastResort:
        handlers = [logging.lastResort]
    for handler in handlers:
        if record.levelno >= handler.level:
            handler.handle(record)
    if not sentry_has_it:  # it sees records by patching this method
        witness = logging.Logger(record.name)
        witness.handlers = [logging.NullHandler()]
        witness.callHandlers(record)


def _handlers_but(first: logging.Logger, met: list[tuple[str, str]]) -> Iterator[logging.Handler]:
    logger: logging.Logger | None = first
    while logger:
        yield from (one for one in logger.handlers if (logger.name, type(one).__name__) not in met)
        logger = logger.parent if logger.propagate else None


def relay_to_loguru(
    level: tuple[str, int],
    text: str,
    fields: dict[str, Any],
    extra: dict[str, Any],
    error: BaseException | None,
) -> None:
    from loguru import logger

    name, number = level
    try:
        known: str | int = logger.level(name).name
    except ValueError:  # only the worker has declared it
        known = number
    as_in_job = logger.patch(lambda record: record.update(fields))  # type: ignore[typeddict-item]
    as_in_job.bind(**extra).opt(exception=error).log(known, text)


def relay_to_structlog(
    factory_args: tuple[Any, ...], method: str, args: list[Any], kwargs: dict[str, Any]
) -> None:
    import structlog

    logger = structlog.get_config()["logger_factory"](*factory_args)
    getattr(logger, method)(*args, **kwargs)
