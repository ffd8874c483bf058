"""Gives a Celery `@shared_task` the application's broker in a worker.

Such a task belongs to the app that its thread made last. With none, Celery makes one up, which
sends to a broker on this machine. `capture` and `set_up` are those of _runtime/worker/hooks.py.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from types import MethodType, ModuleType
from typing import Any

from wheelcron._jobs.copying import is_importable
from wheelcron._model.errors import JobError

_callers_modules: list[str] = []


def capture() -> list[str] | None:
    return [module for module in _apps().values() if is_importable(module)] or None


def set_up(modules: list[str]) -> None:
    """They are imported only for a job that needs them."""
    _callers_modules[:] = modules


def with_broker(job: Callable[..., Any]) -> Callable[..., Any]:
    """The job; or, if it would send a task through the made-up app, the real app's method."""
    if type(job) is not MethodType or job.__name__ not in ("delay", "apply_async"):
        return job
    task: Any = job.__self__
    if not issubclass(type(task), getattr(sys.modules.get("celery.app.task"), "Task", ())):
        return job
    if not _is_made_up(task.app):
        return job
    for module in _callers_modules:
        import_module(module)
    if len(apps := _apps()) != 1:
        raise JobError(
            f"the Celery task {task.name} is shared, and this process has {len(apps) or 'no'} "
            "Celery apps to send it with. Name the module that makes the app in preload=, or "
            "declare the task with @app.task"
        )
    [app] = apps
    method: Callable[..., Any] = getattr(app.tasks[task.name], job.__name__)
    return method


def _is_made_up(app: Any) -> bool:
    """The environment, or a `celeryconfig` module, may make that one fit for use."""
    is_fallback = app.main == "default" and not app.set_as_current
    return is_fallback and not (app.conf.broker_url or app.conf.task_always_eager)


def _apps() -> dict[Any, str]:
    """Each app with the module that made it, which is listed before those that import it."""
    kind = getattr(sys.modules.get("celery.app.base"), "Celery", ())
    found: dict[Any, str] = {}
    for name, module in sys.modules.copy().items():
        if issubclass(type(module), ModuleType):
            members = object.__getattribute__(module, "__dict__")  # spares a lazy module
            for value in [*members.values()]:
                if issubclass(type(value), kind) and value.set_as_current:
                    found.setdefault(value, name)
    return found
