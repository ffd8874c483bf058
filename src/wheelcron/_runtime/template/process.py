"""The template's life: preload, freeze, and then fork workers and report how each one ends.

It is a fork server of our own. The standard library's runs the main script again in each child,
hides a preload's failure, makes its caller wait for each fork, and needs a resource tracker.

It starts no thread, since a fork copies only one. After freezing it writes to little memory,
since a page that it changes is no longer shared with the workers.
"""

import logging
import os
import resource
import select
import signal
import socket
import sys
from contextlib import suppress
from importlib import import_module, invalidate_caches
from typing import Any

from wheelcron._jobs.loading import describe_failure
from wheelcron._runtime.channel import Channel
from wheelcron._runtime.host import kill_group_on_close
from wheelcron._runtime.processes import STOP_SIGNALS, copy_of, reap_children
from wheelcron._runtime.template.forked import Inheritance
from wheelcron._runtime.template.freezing import freeze
from wheelcron._runtime.template.preloading import preload
from wheelcron._runtime.worker.process import prepare

_signal = import_module("_signal")  # `signal` converts to enums, which costs a worker 40 pages


def main(fd: int, hatch_fd: int, own_lifeline: int, workers_lifeline: int) -> None:
    kill_group_on_close(own_lifeline)
    channel = Channel(fd)
    ours = [fd, hatch_fd, own_lifeline]
    with suppress(EOFError):
        if _boot(channel, channel.receive_first()):
            inheritance = Inheritance(workers_lifeline)
            hatch = socket.socket(fileno=hatch_fd)
            try:
                ForkServer(channel, hatch, ours, inheritance).serve()
            finally:
                inheritance.release()
    os._exit(0)


def _boot(channel: Channel, settings: dict[str, Any]) -> bool:
    sys.argv[:] = settings["argv"]
    resource.setrlimit(resource.RLIMIT_NOFILE, settings["descriptor_limits"])
    prepare(settings["threads"])
    try:
        hazards = preload(settings["preload"], settings["carried"])
    except BaseException as error:
        channel.send(("failed", describe_failure(error).decode(), copy_of(error)))
        return False
    invalidate_caches()  # a folder that is missing now may be there for a later worker
    for hazard in hazards:
        channel.send(("note", logging.WARNING, hazard))
    return True


class ForkServer:
    """`hatch` carries the descriptors of each worker that `channel` asks for."""

    def __init__(
        self, channel: Channel, hatch: socket.socket, fds: list[int], inheritance: Inheritance
    ) -> None:
        self._channel = channel
        self._hatch = hatch
        self._inheritance = inheritance
        hatch.setblocking(True)  # a preload may have set a default timeout
        self._alarm, ringer = os.pipe()
        os.set_blocking(ringer, False)
        self._private_fds = [*fds, self._alarm, ringer]
        self._wakeup_fd = signal.set_wakeup_fd(ringer, warn_on_full_buffer=False)
        self._on_child = _signal.signal(signal.SIGCHLD, lambda *_: None)
        # A preload's handlers for these are meant for the workers.
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)

    def serve(self) -> None:
        """Raises EOFError when the supervisor has no more use for it."""
        poll = select.poll()
        poll.register(self._channel.fd, select.POLLIN)
        poll.register(self._alarm, select.POLLIN)
        freeze()
        self._channel.send(("ready",))
        while True:
            for fd, _ in poll.poll():
                if fd == self._alarm:
                    os.read(fd, 4096)
                    self._reap()
                else:
                    for message in self._channel.receive():
                        self._take(message)

    def _take(self, message: object) -> None:
        match message:
            case ("fork", int(number)):
                self._fork(number)
            case ("path", list(path)):
                sys.path[:] = [*path, *(place for place in sys.path if place not in path)]
                invalidate_caches()
            case ("ping",):
                self._channel.send(("pong",))

    def _fork(self, number: int) -> None:
        _, fds, _, _ = socket.recv_fds(self._hatch, 1, 2)
        try:
            pid = os.fork()
        except OSError as error:
            self._channel.send(("refused", str(error)))
        else:
            if not pid:
                self._become_worker(number, fds)
            # Both sides set the group, so that it exists by the time that either relies on it.
            with suppress(OSError):
                os.setpgid(pid, pid)
            self._channel.send(("forked", pid))
        for fd in fds:
            os.close(fd)

    def _become_worker(self, number: int, fds: list[int]) -> None:
        status = 1
        try:
            os.setpgid(0, 0)
            signal.set_wakeup_fd(self._wakeup_fd)
            _signal.signal(signal.SIGCHLD, self._on_child or _signal.SIG_DFL)
            _signal.signal(signal.SIGIO, _signal.SIG_DFL)
            _signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)
            for fd in self._private_fds:
                os.close(fd)
            status = self._inheritance.live(number, *fds)
        finally:
            os._exit(status)

    def _reap(self) -> None:
        for pid, code in reap_children().items():
            self._channel.hold(("exited", pid, code))
        self._channel.flush()
