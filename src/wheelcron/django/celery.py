"""The job of the entries that `manage.py wheelcron import-beat` makes. Stores hold its name."""

import threading
import uuid
from functools import cache
from typing import Any

from wheelcron._jobs.context import current
from wheelcron._model.errors import JobError

_loading = threading.Lock()


def send(
    task: str, args: list[Any], kwargs: dict[str, Any], app: str | None = None, **options: Any
) -> str:
    """Sends a task to Celery's workers, as beat does. `options` are those of `apply_async`.

    `app` is as for `celery --app`; by default it is the one that the project imports. It returns
    the task's id, which is the same for each attempt at one occurrence.
    """
    options["task_id"] = str(uuid.uuid5(uuid.NAMESPACE_URL, f"wheelcron:{current().key}"))
    with _loading:
        celery = _with_tasks(app)
    if registered := celery.tasks.get(task):  # its decorator may name a queue
        return str(registered.apply_async(args, kwargs, **options).id)
    return str(celery.send_task(task, args, kwargs, **options).id)


@cache
def _with_tasks(app: str | None) -> Any:
    celery = _find_app(app)
    celery.loader.import_default_modules()
    return celery


def _find_app(name: str | None) -> Any:
    from celery import current_app
    from celery.app.utils import find_app

    if name:
        try:
            return find_app(name)
        except (ImportError, AttributeError) as error:
            raise JobError(f"the Celery app {name!r} cannot be found: {error}") from error
    # Celery makes this one up if there is none, with a broker on this machine.
    if current_app.main == "default" and not current_app.set_as_current:
        raise JobError(
            "the project does not import its Celery app as Django starts; name it with --app"
        )
    return current_app._get_current_object()
