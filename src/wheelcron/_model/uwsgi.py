"""uWSGI forks its workers in C, so the hooks of `os.register_at_fork` are not called."""

import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any


def is_uwsgi_about_to_fork() -> bool:
    """Whether this is the process that loads the application once, for all of uWSGI's workers."""
    uwsgi = _module()
    return bool(uwsgi and not uwsgi.worker_id() and uwsgi.masterpid() in (0, os.getpid()))


def uwsgi_lacks_threads() -> bool:
    return not getattr(_module(), "has_threads", True)


def after_uwsgi_forks(call: Callable[[int], None]) -> None:
    """Calls it in each new process, with the number of the worker, or 0 in a mule or spooler."""
    uwsgi, called_in = _module(), set()

    def before(theirs: Callable[[], object] | None) -> Callable[[], None]:
        def hook() -> None:
            try:
                if os.getpid() not in called_in:  # their hook may call the one that it replaced
                    called_in.add(os.getpid())
                    call(uwsgi.worker_id())
            finally:
                if theirs:
                    theirs()

        return hook

    # uWSGI has room for one hook, and `uwsgidecorators` and others overwrite it.
    class KeepsHook(type(uwsgi)):  # type: ignore[misc]
        def __setattr__(self, name: str, value: Any) -> None:
            super().__setattr__(name, before(value) if name == "post_fork_hook" else value)

    uwsgi.__class__ = KeepsHook
    uwsgi.post_fork_hook = getattr(uwsgi, "post_fork_hook", None)


def _module() -> Any:
    """uWSGI has made it before it loads any application."""
    module: ModuleType | None = sys.modules.get("uwsgi")
    return module if hasattr(module, "masterpid") else None
