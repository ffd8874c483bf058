"""Starting wheelcron's processes as fresh interpreters, so that no script is ever run again."""

import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from fcntl import F_DUPFD_CLOEXEC, fcntl
from importlib import import_module
from typing import TYPE_CHECKING, Any

from wheelcron._runtime.interpreter import command_for

if TYPE_CHECKING:
    from subprocess import Popen

# The kernel may give a signal to any thread, as it does after a suspension, but its handler runs
# only once the main thread wakes. So no wait of that thread may be longer than this.
SIGNAL_CHECK_SECONDS = 0.25
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def launch(
    module: str, title: str, more_fds: Sequence[int] = (), **how: Any
) -> tuple["Popen[bytes]", int]:
    """Calls `module.main(channel's fd, *more_fds)` in a new process. Returns our end's fd."""
    import socket
    import subprocess

    ours, lowest = socket.socketpair()
    # In a daemon that has closed its standard streams, the pair gets their numbers.
    with ours, lowest, socket.socket(fileno=fcntl(lowest, F_DUPFD_CLOEXEC, 3)) as theirs:
        ours.setblocking(True)
        theirs.setblocking(True)
        fds = (theirs.fileno(), *more_fds)
        command = command_for(module, title, fds, import_path())
        # The child inherits the mask, so a signal to every process cannot kill it while it boots.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                pass_fds=fds,
                env=os.environ,  # as `start` sends it, without what C code has set
                **how,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return process, ours.detach()


def become(module: str, title: str, fds: Sequence[int]) -> None:
    """What a launched process does."""
    settle_in(title, fds)
    import_module(module).main(*fds)


def settle_in(title: str, fds: Sequence[int]) -> None:
    from setproctitle import setproctitle

    setproctitle(f"wheelcron: {title}")
    # What a job prints must never reach a descriptor of ours that took a closed stream's number.
    while (fd := os.open(os.devnull, os.O_RDWR)) < 3:
        os.set_inheritable(fd, True)
    os.close(fd)
    for fd in fds:
        os.set_inheritable(fd, False)
    # Only the caller acts on these. Unlike SIG_IGN, a handler is not passed on to programs.
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def restore_signals() -> None:
    """For a process that a job forks, which must be able to be terminated."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)


def make_room_for_descriptors(count: int) -> int:
    """Raises this process's limit toward that many, as far as it may. Returns the limit."""
    import resource

    limit, ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limit == resource.RLIM_INFINITY:
        return count
    wanted = count if ceiling == resource.RLIM_INFINITY else min(count, ceiling)
    if wanted > limit:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, ceiling))
            return wanted
    return limit


def copy_of(error: BaseException) -> bytes | None:
    """An error at boot, pickled so that `start` can raise it in the caller."""
    import cloudpickle

    try:
        copy: bytes = cloudpickle.dumps(error)
    except Exception:
        return None
    return copy


def working_directory() -> str:
    """Empty if it has been deleted, as a deploy does to an old release."""
    try:
        return os.getcwd()
    except FileNotFoundError:
        return ""


def import_path() -> list[str]:
    """With its folders made absolute. Any other text may be an import hook's, and is kept."""
    here = working_directory()
    return [
        os.path.abspath(entry) if here and os.path.exists(entry or here) else entry
        for entry in sys.path
        if isinstance(entry, str)
    ]


def reap_children() -> dict[int, int]:
    """The exit code of each child that has ended, by its process id. It never waits."""
    codes = {}
    with suppress(ChildProcessError):
        pid, status = os.waitpid(-1, os.WNOHANG)
        while pid:
            codes[pid] = os.waitstatus_to_exitcode(status)
            pid, status = os.waitpid(-1, os.WNOHANG)
    return codes


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with status {code}"
    names = {number.value: number.name for number in signal.Signals}
    return f"was killed by {names.get(-code, f'signal {-code}')}"
