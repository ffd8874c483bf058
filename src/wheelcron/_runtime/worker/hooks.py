"""How a library that the application uses, such as Django, reaches into workers.

Its set-up is carried from the caller to the template, and its hook goes round each run. Nothing is
imported for a library that the application has not imported.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeAlias

# (a job inside its wrappers, whether it is async) -> what to call instead. A plain job may still
# return an awaitable.
RunHook: TypeAlias = Callable[[Callable[..., Any], bool], Callable[..., Any]]
# What each library's `capture` gave, by the library's name. The supervisor holds it, so it is
# plain data.
Carried: TypeAlias = dict[str, Any]

# For each library, our module that has `capture()`, which the caller runs and which may give
# None, and `set_up(captured)`, which the template runs before `preload=`, in this order.
_CARRIERS: dict[str, str] = {
    "gevent.monkey": "wheelcron._runtime.worker.gevent_setup",
    "wheelcron.django": "wheelcron.django._stores",
    "django.conf": "wheelcron._runtime.worker.django_setup",
    "celery.app.base": "wheelcron._jobs.celery_app",
    "sentry_sdk": "wheelcron._runtime.worker.observers.sentry_events",
    "opentelemetry.sdk.trace": "wheelcron._runtime.worker.observers.span_forwarding",
    "loguru": "wheelcron._runtime.worker.observers.loguru_sink",
    "structlog": "wheelcron._runtime.worker.observers.structlog_setup",
}

run_hooks: list[RunHook] = []  # the last goes outermost


def carried_from_caller() -> Carried:
    used = {name: module for name, module in _CARRIERS.items() if name in sys.modules}
    captured = {name: import_module(module).capture() for name, module in used.items()}
    return {name: state for name, state in captured.items() if state is not None}


def set_up_library(name: str, captured: object) -> None:
    import_module(_CARRIERS[name]).set_up(captured)


def with_hooks(call: Callable[..., Any], is_async: bool) -> Callable[..., Any]:
    """A worker calls it once for each job, after the job's module has been imported."""
    if "django.db" in sys.modules:  # whether the caller set it up, or the job's own module
        from wheelcron._runtime.worker.django_runs import as_request

        call = as_request(call)
    for hook in run_hooks:
        call = hook(call, is_async)
    return call
