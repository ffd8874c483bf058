"""What the program that hosts the application means for starting a scheduler in this process."""

import os
import queue
import sys
from collections.abc import Callable
from functools import partial
from traceback import walk_stack
from typing import TypeVar

from wheelcron._model.errors import SchedulerError
from wheelcron._model.uwsgi import after_uwsgi_forks, is_uwsgi_about_to_fork, uwsgi_lacks_threads

_Item = TypeVar("_Item")
_STARTED_IN = "_WHEELCRON_STARTED_IN"  # a variable with the process id, for a reloader's child


def starts_elsewhere(
    start: Callable[[], None], leave_to: Callable[[str], None], *, has_store: bool
) -> bool:
    """Whether a server's child, and not this process, is to fire. If so, that is arranged."""
    if _is_djangos_watcher() or _is_flasks_watcher():
        return True
    _refuse_repeated_script()
    if not has_store:
        _refuse_second_start_under_werkzeug()
    _refuse_host_without_threads()
    if is_uwsgi_about_to_fork():
        # A thread in uWSGI's master could hold the GIL at a fork, and so hang that worker.
        after_uwsgi_forks(lambda n: start() if n == 1 else leave_to("uWSGI's first worker"))
        return True
    if has_store and _is_green_arbiter():
        os.register_at_fork(after_in_child=partial(_start_in_green_worker, os.getpid(), start))
        return True
    return False


def _is_green_arbiter() -> bool:
    """gunicorn's master gives gevent's threads no turn, and its workers would inherit them."""
    calls = _gunicorns_calls() if has_green_threads() else None
    return bool(calls and "spawn_worker" not in calls)


def _gunicorns_calls() -> set[str]:
    frames = (frame for frame, _ in walk_stack(sys._getframe()))
    return {f.f_code.co_name for f in frames if f.f_globals.get("__name__") == "gunicorn.arbiter"}


def _start_in_green_worker(master: int, start: Callable[[], None]) -> None:
    """Each worker is then a replica."""
    if os.getppid() == master and "spawn_worker" in _gunicorns_calls():
        sys.modules["gevent"].spawn(start)


def _is_djangos_watcher() -> bool:
    """Django's `runserver` sets the project up twice: to watch its files, and to serve it."""
    return (
        sys.argv[1:2] == ["runserver"]
        and "--noreload" not in sys.argv
        and os.environ.get("RUN_MAIN") != "true"
        and "django.core.management" in sys.modules
    )


def _is_flasks_watcher() -> bool:
    """So does `flask run`, with its reloader on."""
    if "flask.cli" not in sys.modules or _is_werkzeugs_child():
        return False
    for frame, _ in walk_stack(sys._getframe()):
        if frame.f_code.co_name == "run_command" and frame.f_globals["__name__"] == "flask.cli":
            reload = frame.f_locals.get("reload")
            return bool(sys.modules["flask.helpers"].get_debug_flag() if reload is None else reload)
    return False


def _is_werkzeugs_child() -> bool:
    return os.environ.get("WERKZEUG_RUN_MAIN") == "true"


def _refuse_second_start_under_werkzeug() -> None:
    """A script shows that it reloads only when it calls `app.run`, and it has started by then."""
    if not _is_werkzeugs_child():
        if "werkzeug" in sys.modules:
            os.environ[_STARTED_IN] = str(os.getpid())
    elif os.environ.get(_STARTED_IN) == str(os.getppid()):
        raise SchedulerError(
            "Flask's reloader is running this script a second time, and the first has started a "
            "scheduler too, so each job would run twice. Use `flask run --debug`, or pass "
            "use_reloader=False to app.run"
        )


def _refuse_repeated_script() -> None:
    """A process that `multiprocessing` spawns runs its parent's script again, by this name."""
    for frame, _ in walk_stack(sys._getframe()):
        if frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") == "__mp_main__":
            raise SchedulerError(
                "start() is called as the main script is imported, and this child process is "
                "importing it again, as under uvicorn.run(reload=True), so each job would run "
                "twice. Move the call into the application's lifespan or start-up hook"
            )


def _refuse_host_without_threads() -> None:
    if uwsgi_lacks_threads():
        raise SchedulerError("a Scheduler needs threads: start uWSGI with --enable-threads")
    patcher = sys.modules.get("eventlet.patcher")
    if patcher and patcher.is_monkey_patched("thread"):
        raise SchedulerError(
            "a Scheduler cannot run on eventlet's threads. Use gevent; or run it in a process of "
            "its own with a store, and use wheelcron.Client here"
        )


def refuse_unfit_host() -> None:
    """Before the supervisor is launched, with the threads that talk to it."""
    _refuse_host_without_threads()
    if is_uwsgi_about_to_fork():
        raise SchedulerError(
            "this call needs the scheduler's supervisor, which cannot run until uWSGI has forked "
            "its workers. Make the call later, give the scheduler a store, or set lazy-apps"
        )
    if _is_green_arbiter():
        raise SchedulerError(
            "a scheduler cannot run in gunicorn's master once gevent has patched it. Give the "
            "scheduler a store, and it runs in the workers; or leave out --preload"
        )


def has_green_threads() -> bool:
    """gevent's threads take turns on one real thread, so none of them may block it."""
    monkey = sys.modules.get("gevent.monkey")
    return bool(monkey and monkey.is_module_patched("threading"))


def fit_for_threads(waiting: queue.SimpleQueue[_Item]) -> queue.SimpleQueue[_Item]:
    """The queue, or its replacement if gevent has patched the class since, as after --preload."""
    if not has_green_threads():
        return waiting
    green: queue.SimpleQueue[_Item] = queue.SimpleQueue()
    while not waiting.empty():
        green.put(waiting.get())
    return green
