"""Tells a library when each run begins and how it ends, be the job plain or async."""

import logging
import sys
from collections.abc import Awaitable, Callable
from importlib import import_module
from inspect import isawaitable
from types import CoroutineType
from typing import Any, TypeAlias

from wheelcron._runtime.worker.job_threads import shield

# It is called as a run begins. What it returns is called at the end, with the job's exception.
Watcher: TypeAlias = Callable[[], Callable[[BaseException | None], None]]

# For each library, our module whose `watcher_for(job's name)` gives a Watcher, or None if the
# library is not set up. The last goes outermost, so Sentry's events are made inside the span.
_MODULES = {"sentry_sdk": "sentry_events", "opentelemetry.trace": "run_spans"}


def has_sentry() -> bool:
    """Whether this process has a client, of version 2.12 or later. An older one gets the log."""
    sdk: Any = sys.modules.get("sentry_sdk")  # another thread may be in the middle of its import
    return hasattr(sdk, "get_global_scope") and bool(sdk.get_client().is_active())


def best_effort(library: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """For `capture` and `set_up`. Jobs must run even if their monitoring cannot be carried."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        def attempt(*args: Any) -> Any:
            try:
                return function(*args)
            except Exception as error:
                logging.getLogger("wheelcron").warning(
                    "the set-up of %s cannot be copied to workers (%s: %s). "
                    "Do it in a module that jobs import, or in the context= factory",
                    library,
                    type(error).__name__,
                    error,
                )
                return None

        return attempt

    return decorate


def observed(call: Callable[..., Any], job: str) -> Callable[..., Any]:
    """A worker calls it once for each job, after the job's module has been imported."""
    for library, module in _MODULES.items():
        if library in sys.modules and (
            watcher := _guarded(_watcher_from, f"{__package__}.{module}", job)
        ):
            call = watched(call, watcher)
    return call


def watched(call: Callable[..., Any], watcher: Watcher) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        end = None
        try:
            with shield:
                end = _guarded(watcher)
            result = call(*args, **kwargs)
        except BaseException as error:
            _finish(end, error)
            raise
        if result is not None and isawaitable(result):
            return _awaited(result, end)
        _finish(end, None)
        return result

    return run


async def _awaited(awaitable: Awaitable[Any], end: Callable[..., None] | None) -> Any:
    try:
        result = await awaitable
        while type(result) is CoroutineType:
            result = await result
    except BaseException as error:
        _finish(end, error)
        raise
    _finish(end, None)
    return result


def _watcher_from(module: str, job: str) -> Any:
    return import_module(module).watcher_for(job)


def _finish(end: Callable[..., None] | None, error: BaseException | None) -> None:
    if end:
        with shield:
            _guarded(end, error)


def _guarded(function: Callable[..., Any], *args: Any) -> Any:
    """A fault in watching must not change a run's outcome."""
    try:
        return function(*args)
    except Exception:
        logging.getLogger("wheelcron").exception("a run could not be reported to its monitoring")
        return None
