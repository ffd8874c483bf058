"""What Linux does in a way of its own."""

import fcntl
import math
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

_PR_SET_CHILD_SUBREAPER = 36
_PROC_PIDTASKINFO = 4


def open_shared_memory() -> int:
    """A descriptor of a nameless file, which goes when its last user does."""
    if sys.platform == "linux":
        return os.memfd_create("wheelcron")
    import tempfile

    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


@contextmanager
def socket_address() -> Iterator[str]:
    """For a Unix socket. On Linux it is no file, so a process that is killed leaves nothing."""
    if sys.platform == "linux":
        yield f"\0wheelcron-{os.urandom(16).hex()}"
    else:
        import tempfile

        with tempfile.TemporaryDirectory(prefix="wheelcron-") as folder:
            yield f"{folder}/call"


def resident_bytes() -> int:
    """This process's memory: now on Linux, and at its peak on macOS."""
    if sys.platform == "linux":
        with open("/proc/self/statm", "rb") as pages:
            return int(pages.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


@cache
def adopt_orphans() -> None:
    """On Linux, a descendant whose parent dies becomes this process's child, with its status."""
    if sys.platform == "linux":
        with suppress(ImportError, OSError, AttributeError):
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def kill_group_on_close(pipe: int) -> None:
    """Has this process's group killed once the pipe's other end closes. It takes no thread."""
    if sys.platform == "linux":
        fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
    else:
        signal.signal(signal.SIGIO, lambda *_: os.killpg(0, signal.SIGKILL))
    fcntl.fcntl(pipe, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
    with suppress(BlockingIOError):
        os.read(pipe, 1)  # it returns only if the pipe has closed already
        os.killpg(0, signal.SIGKILL)


def is_computing(pid: int) -> bool:
    """Whether a thread of that process is on a core, or waits for one, at this moment."""
    if sys.platform == "linux":
        with suppress(OSError):
            return any(_is_runnable(pid, thread) for thread in os.listdir(f"/proc/{pid}/task"))
        return False
    import ctypes
    import struct

    task_info = struct.Struct("88x i 4x")  # of proc_taskinfo, only pti_numrunning
    buffer = ctypes.create_string_buffer(task_info.size)
    ctypes.CDLL(None).proc_pidinfo(pid, _PROC_PIDTASKINFO, ctypes.c_uint64(0), buffer, len(buffer))
    (running,) = task_info.unpack(buffer)
    return bool(running)


def _is_runnable(pid: int, thread: str) -> bool:
    try:
        with open(f"/proc/{pid}/task/{thread}/stat", "rb", buffering=0) as file:
            _, _, after_name = file.read(128).rpartition(b") ")
    except OSError:  # the thread has ended
        return False
    return after_name.startswith(b"R")


def thread_ids() -> set[int]:
    """The native ids of this process's threads. Only Linux lists those that C code started."""
    if sys.platform == "linux":
        with suppress(OSError):
            return set(map(int, os.listdir("/proc/self/task")))
    import threading

    return {thread.native_id for thread in threading.enumerate() if thread.native_id}


def name_of_descriptor(fd: int) -> str:
    with suppress(OSError):
        return os.readlink(f"/proc/self/fd/{fd}")
    return f"descriptor {fd}"


def usable_cpus(root: str = "/") -> int:
    """How many CPUs this process may use, by its affinity and its container's quota."""
    if sys.platform != "linux":
        return os.cpu_count() or 1
    quota = min(map(_cpu_quota, _cpu_cgroups(root)), default=math.inf)
    return max(math.ceil(min(quota, len(os.sched_getaffinity(0)))), 1)


def _cpu_cgroups(root: str) -> Iterator[str]:
    """The folders of this process's cgroups and their ancestors, since each one's quota binds."""
    paths = {}
    for line in _text_of(f"{root}/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = path
    for line in _text_of(f"{root}/proc/self/mountinfo").splitlines():
        _, _, _, top, mount_point, *_, kind, _, _ = line.split(" ")
        if kind in paths:
            # A container often has only its own part of the tree mounted.
            names = os.path.relpath(paths[kind], top).split("/")
            for depth in range(1 if ".." in names else len(names) + 1):
                yield "/".join([root, mount_point, *names[:depth]])


def _cpu_quota(folder: str) -> float:
    names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")  # cgroup v2 has one, and v1 two
    match " ".join(_text_of(f"{folder}/{name}") for name in names).split():
        case [quota, period] if quota.isdigit():  # no limit is "max" or "-1"
            return int(quota) / int(period)
    return math.inf


def _text_of(path: str) -> str:
    try:
        with open(path, errors="surrogateescape") as file:
            return file.read()
    except OSError:
        return ""
