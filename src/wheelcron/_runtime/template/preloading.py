"""Imports the modules of `preload=`, and finds what they set up that cannot survive a fork."""

import fcntl
import os
import re
import socket
import stat
import sys
import threading
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from itertools import filterfalse
from typing import Any, NamedTuple

from wheelcron._runtime.host import name_of_descriptor, thread_ids
from wheelcron._runtime.worker.hooks import Carried, set_up_library

_ADVICE = "Do that in the context= factory or on first use, or leave the module out of preload="
_RESTARTS_ITSELF = re.compile(r"'(Otel|sentry[.-])")  # after a fork; by a thread's quoted name


class Descriptor(NamedTuple):
    fd: int
    inode: int
    mode: int


class Origins:
    """Which module was being imported when each thread or descriptor appeared."""

    def __init__(self, find: Callable[[], set[Any]]) -> None:
        self._find = find
        self._modules: dict[Hashable, str] = dict.fromkeys(find(), "")

    def note(self, module: str) -> None:
        self._modules = {one: self._modules.get(one, module) for one in self._find()}

    def by_module(self) -> dict[str, list[Any]]:
        found, present = defaultdict(list), self._find()
        for one, module in self._modules.items():
            if module and one in present:
                found[module].append(one)
        return found


def preload(modules: Sequence[str], carried: Carried) -> list[str]:
    """Returns a warning for each module that left a thread, or a descriptor unsafe to share."""
    if not (modules or carried):
        return []
    # It holds a lock across a fork, and hooks run in the order of their imports. So a library that
    # came first, and uses a thread pool after a fork as OpenTelemetry does, would wait for ever.
    import_module("concurrent.futures.thread")
    threads, descriptors = Origins(thread_ids), Origins(_open_descriptors)
    for library, captured in carried.items():
        with _tracing_imports(library, threads, descriptors):
            try:
                set_up_library(library, captured)
            except BaseException as error:
                error.add_note(f"It was raised by setting {library} up for the workers.")
                raise
    with _tracing_imports("", threads, descriptors):
        for module in modules:
            try:
                import_module(module)
            except BaseException as error:
                error.add_note(f"It was raised by importing {module!r}, which preload= names.")
                raise
    if "django.db" in sys.modules:
        from wheelcron._runtime.worker.django_runs import release_connections

        release_connections()  # each worker then opens its own
    # Threads are reported by module below, which says more than Python's own warning.
    warnings.filterwarnings("ignore", "This process.*multi-threaded", module=r"wheelcron\.")
    return [*_describe_threads(threads), *_disarm_descriptors(descriptors)]


@contextmanager
def _tracing_imports(outermost: str, *origins: Origins) -> Iterator[None]:
    """Python has no hook for an import's end, so this wraps the step that all go through."""
    machinery: Any = import_module("importlib._bootstrap")
    find_and_load: Callable[..., Any] = machinery._find_and_load
    importing = [outermost]  # it answers for what appears between imports
    thread = threading.get_ident()

    def load(name: str, *rest: Any) -> Any:
        if name in sys.modules or threading.get_ident() != thread:
            return find_and_load(name, *rest)
        for one in origins:
            one.note(importing[-1])
        importing.append(name)
        try:
            return find_and_load(name, *rest)
        finally:
            importing.pop()
            for one in origins:
                one.note(name)

    # Tracebacks and warnings pass over the frames that have this file's name.
    load.__code__ = load.__code__.replace(co_filename=find_and_load.__code__.co_filename)
    machinery._find_and_load = load
    try:
        yield
    finally:
        machinery._find_and_load = find_and_load
        for one in origins:
            one.note(outermost)


def _describe_threads(threads: Origins) -> Iterator[str]:
    if threads.by_module():
        # Libraries that are made for forking, such as OpenBLAS, stop their threads at a fork.
        if not (pid := os.fork()):
            os._exit(0)
        with suppress(ChildProcessError):
            os.waitpid(pid, 0)
    names = {thread.native_id: repr(thread.name) for thread in threading.enumerate()}
    for module, ids in threads.by_module().items():
        found = {names.get(id, "a native thread") for id in ids}
        if not (started := ", ".join(sorted(filterfalse(_RESTARTS_ITSELF.match, found)))):
            continue
        yield (
            f"preload: importing {module!r} started a thread ({started}). Workers are forked "
            f"without it, and a lock that it holds at that moment stays locked. {_ADVICE}"
        )


def _disarm_descriptors(descriptors: Origins) -> Iterator[str]:
    for module, opened in descriptors.by_module().items():
        cut = [one.fd for one in opened if _is_connection(one)]
        for fd in cut:
            _disconnect(fd)
        if cut:
            yield (
                f"preload: importing {module!r} opened a connection. Workers that shared it would "
                f"read each other's replies, so they find it closed. {_ADVICE}"
            )
        if shared := sorted({name_of_descriptor(one.fd) for one in opened if _has_state(one)}):
            yield (
                f"preload: importing {module!r} left {', '.join(shared)} open. All workers share "
                f"its position and contents, and none holds its locks. {_ADVICE}"
            )


def _open_descriptors() -> set[Descriptor]:
    found = set()
    with suppress(FileNotFoundError):
        for fd in map(int, os.listdir("/dev/fd")):
            with suppress(OSError):  # the listing's own is closed by now
                status = os.fstat(fd)
                if fd > 2:
                    found.add(Descriptor(fd, status.st_ino, stat.S_IFMT(status.st_mode)))
    return found


def _is_connection(descriptor: Descriptor) -> bool:
    """A connected stream. Datagrams, as of statsd or syslog, arrive whole from any sender."""
    if not stat.S_ISSOCK(descriptor.mode):
        return False
    was_blocking = os.get_blocking(descriptor.fd)
    with suppress(OSError), socket.socket(fileno=os.dup(descriptor.fd)) as copy:
        os.set_blocking(descriptor.fd, was_blocking)  # a default timeout changes it
        copy.getpeername()
        return copy.type == socket.SOCK_STREAM
    return False


def _has_state(descriptor: Descriptor) -> bool:
    """Whether one worker's use of it disturbs another's. Logs and devices are safe to share."""
    if stat.S_ISSOCK(descriptor.mode) or stat.S_ISCHR(descriptor.mode):
        return False
    return fcntl.fcntl(descriptor.fd, fcntl.F_GETFL) & os.O_ACCMODE != os.O_WRONLY


def _disconnect(fd: int) -> None:
    """Its library sees what it would if the server had hung up, and the number stays taken."""
    dead, peer = socket.socketpair()
    with dead, peer:
        dead.setblocking(os.get_blocking(fd))
        os.dup2(dead.fileno(), fd, inheritable=False)
