"""Finds a program that can be one of wheelcron's processes. `sys.executable` may not be Python."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from wheelcron._model.errors import SchedulerError

FROZEN_FLAG = "--wheelcron-process"
_BOOT = (
    "import sys; sys.path[:] = sys.argv[1:]; from wheelcron._runtime.processes import become; "
    "become({module!r}, {title!r}, {fds!r})"
)


class Frozen:
    has_hook = False  # set as a PyInstaller build starts


def command_for(module: str, title: str, fds: Sequence[int], path: list[str]) -> list[str]:
    if Frozen.has_hook:
        return [sys.executable, FROZEN_FLAG, module, title, ",".join(map(str, fds)), *path]
    flags = import_module("subprocess")._args_from_interpreter_flags()
    boot = _BOOT.format(module=module, title=title, fds=tuple(fds))
    return [_python(), *flags, "-P", "-c", boot, *path]


def _python() -> str:
    if getattr(sys, "frozen", False):
        raise SchedulerError(
            "this frozen application would be started again in place of wheelcron's supervisor. "
            "Build it with PyInstaller, in an environment where wheelcron is installed, so that "
            "PyInstaller finds wheelcron's hook"
        )
    # A program that embeds Python, as uWSGI does, gives it no command line.
    is_python = sys.orig_argv or "python" in os.path.basename(os.path.realpath(sys.executable))
    if sys.executable and is_python and not os.path.basename(sys.executable).startswith("uwsgi"):
        return sys.executable
    name = f"python{sys.version_info.major}.{sys.version_info.minor}"
    places = [os.path.join(sys.exec_prefix, "bin", name)]
    if sys.prefix != sys.base_prefix:  # a virtual environment has only one version
        places += [os.path.join(sys.prefix, "bin", "python"), f"{sys.base_exec_prefix}/bin/{name}"]
    for place in places:
        if os.access(place, os.X_OK):
            return place
    raise SchedulerError(
        f"wheelcron runs jobs in Python processes, but {sys.executable!r} is not Python, and there "
        f"is no {places[0]}. Set sys.executable to a {name}; in uWSGI, with py-sys-executable"
    )
