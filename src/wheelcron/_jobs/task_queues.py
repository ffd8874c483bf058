"""The tasks of Celery, Dramatiq and huey as jobs.

Their decorators put an object in a function's place, so `task.delay` bears the library's name and
not the user's. A library that has not been imported has made no task, so none is imported here.
"""

import logging
import sys
from collections.abc import Callable
from types import MethodType
from typing import Any, NamedTuple


class _Queue(NamedTuple):
    what: str
    module: str
    task_class: str
    function_of: Callable[[Any], Any]  # something with the `__module__` where a task was defined
    # The attributes that send a task and that run it; None if calling the task sends it.
    choices: tuple[str, str] | None


_QUEUES = (
    _Queue("a Celery task", "celery.app.task", "Task", type, ("delay", "run")),
    _Queue("a Dramatiq actor", "dramatiq.actor", "Actor", lambda actor: actor.fn, ("send", "fn")),
    _Queue("a huey task", "huey.api", "TaskWrapper", lambda task: task.func, None),
)


def place_of_task(job: Any) -> tuple[str, str] | None:
    """The module and name of a task at a module's top level, or of one of its methods."""
    task, method = (job.__self__, f".{job.__name__}") if type(job) is MethodType else (job, "")
    if not (queue := _queue_of(task)):
        return None
    task = _behind_proxy(task)
    home = queue.function_of(task).__module__
    for name, value in [*getattr(sys.modules.get(home), "__dict__", {}).items()]:
        if value is task or (_is_proxy(value) and _is_proxy_of(value, task)):
            return home, name + method
    return None


def warn_of_bare_task(job: Any) -> None:
    """Calling it runs the task in our worker, where most who pass one mean to queue it."""
    if (queue := _queue_of(job)) and queue.choices:
        _, name = place_of_task(job) or ("", "task")
        send, run = queue.choices
        logging.getLogger("wheelcron").warning(
            "the job %s is %s, and will run in wheelcron's workers. Pass %s.%s to send it to its "
            "queue; or, to run it here with no warning, the import path that ends in %s.%s",
            name, queue.what, name, send, name, run,
        )  # fmt: skip


def _queue_of(task: object) -> _Queue | None:
    for queue in _QUEUES:
        if isinstance(task, getattr(sys.modules.get(queue.module), queue.task_class, ())):
            return queue
    return None


def _is_proxy(value: object) -> bool:
    """Celery makes a task only once it is used."""
    return issubclass(type(value), getattr(sys.modules.get("celery.local"), "Proxy", ()))


def _behind_proxy(value: Any) -> Any:
    return value._get_current_object() if _is_proxy(value) else value


def _is_proxy_of(proxy: object, task: object) -> bool:
    try:
        return _behind_proxy(proxy) is task
    except Exception:  # another task, which cannot be made yet
        return False
