"""The supervisor's side of the template: asking for forks, and learning how they end."""

import logging
import math
import os
import selectors
import signal
import socket
import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import monotonic, time
from typing import Any, NamedTuple

from wheelcron._model.rows import Message
from wheelcron._runtime.channel import PolledChannel
from wheelcron._runtime.host import adopt_orphans
from wheelcron._runtime.processes import describe_exit, reap_children
from wheelcron._runtime.template.launching import Launched, launch_template

_SETTINGS = ("argv", "carried", "preload", "threads", "descriptor_limits")
_MOST_UNANSWERED = 8  # forks; Linux may queue as few as 10 datagrams
_ANSWER_SECONDS = 5
_EXIT_SECONDS = 1
_ORPHAN_SECONDS = 0.1  # between looks at workers whose template has died


class BootFailure(NamedTuple):
    text: str
    error: bytes | None = None  # a pickled exception


class Fork:
    """One process that a template was asked for."""

    def __init__(self, template: "Template", on_end: Callable[[], None]) -> None:
        self.template = template
        self.pid = 0  # until the template has answered
        self.ending: str | None = None  # such as "exited with status 1"
        self._on_end = on_end
        self._killed = False

    def send_signal(self, number: int) -> None:
        if self.pid and not self.ending:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(self.pid, number)

    def kill_group(self) -> None:
        self._killed = True
        if self.pid:
            _kill_group(self.pid)
        if self.pid and not self.ending:
            self.template.ask(("ping",))  # a frozen template would never report the end

    def begin(self, pid: int) -> None:
        self.pid = pid
        if self._killed:
            self.kill_group()

    def end(self, ending: str) -> None:
        self.ending = ending
        self._on_end()


class Template:
    """One template process. Nothing here waits for it."""

    def __init__(
        self,
        launched: Launched,
        settings: dict[str, Any],
        selector: selectors.BaseSelector,
        emit: Callable[[Message], None],
    ) -> None:
        self.born = time()
        self.ready = False
        self.failure: BootFailure | None = None
        self.forks: dict[int, Fork] = {}
        self.unanswered: deque[Fork] = deque()
        self.kill_at = math.inf
        self._path = sys.path[:]
        self._emit = emit
        self.pid = launched.pid
        self._lifeline = launched.lifeline
        self._hatch = socket.socket(fileno=launched.hatch)
        self._hatch.setblocking(False)
        self.channel = PolledChannel(launched.channel, selector, self._hear)
        self.channel.send(settings)

    def fork(self, number: int, fds: Sequence[int], on_end: Callable[[], None]) -> Fork:
        socket.send_fds(self._hatch, [b"."], fds)
        self.unanswered.append(fork := Fork(self, on_end))
        self.ask(("fork", number))
        return fork

    def ask(self, message: Message) -> None:
        self.kill_at = min(self.kill_at, monotonic() + _ANSWER_SECONDS)
        self.channel.send(message)

    def share_path(self) -> None:
        if self.ready and self._path != sys.path:
            self._path = sys.path[:]
            self.channel.send(("path", self._path))

    def dismiss(self, now: float) -> None:
        if self.channel.fd >= 0:
            self.channel.close()
            self.kill_at = now + _EXIT_SECONDS * self.ready

    def kill(self) -> None:
        self.kill_at = math.inf
        _kill_group(self.pid)

    def bury(self, code: int) -> None:
        self.kill()
        self.channel.drain()
        self.channel.close()
        self._hatch.close()
        os.close(self._lifeline)
        while self.unanswered:
            self.unanswered.popleft().end(f"was not forked, as the template {describe_exit(code)}")

    def _hear(self, message: Message) -> None:
        match message:
            case ("forked", pid):
                self.forks[pid] = fork = self.unanswered.popleft()
                fork.begin(pid)
                adopt_orphans()
            case ("refused", reason):
                self.unanswered.popleft().end(f"could not be forked: {reason}")
            case ("exited", pid, code) if pid in self.forks:
                self.forks.pop(pid).end(describe_exit(code))
            case ("ready",):
                self.ready = True
                self.share_path()
            case ("failed", text, error):
                self.failure = BootFailure(text, error)
            case ("note", *_):
                self._emit(message)
        self.kill_at = monotonic() + _ANSWER_SECONDS if self.unanswered else math.inf


class Templates:
    """Keeps one template to fork from. An earlier one stays for as long as it has workers."""

    def __init__(
        self,
        settings: dict[str, Any],
        selector: selectors.BaseSelector,
        emit: Callable[[Message], None],
        on_failure: Callable[[BootFailure], None],
    ) -> None:
        self.alive: list[Template] = []
        self._current: Template | None = None
        self._fallback: Template | None = None  # serves again if its successor cannot boot
        self._orphans: dict[int, Fork] = {}
        self._settings = settings
        self._selector = selector
        self._emit = emit
        self._on_failure = on_failure

    def adopt(self, launched: Launched) -> None:
        settings = {name: self._settings[name] for name in _SETTINGS}
        self._current = Template(launched, settings, self._selector, self._emit)
        self.alive.append(self._current)

    def available(self) -> Template | None:
        """The template, if it can take a request now. If there is none, it starts one."""
        if self._current is None:
            self._launch()
        template = self._current
        if template and template.ready and not template.channel.ended:
            return template if len(template.unanswered) < _MOST_UNANSWERED else None
        return None

    def renew(self, stale: Template | None = None) -> None:
        """Later workers come from a new template. With `stale`, only if that one still serves."""
        if self._current and stale in (None, self._current):
            if self._current.ready:
                self._fallback = self._current
            self._current = None

    def close(self) -> None:
        self._current = self._fallback = None

    def share_path(self) -> None:
        for template in self.alive:
            template.share_path()

    def poll(self, now: float) -> float:
        """Returns when it must be called again."""
        if self._current and self._current.ready:
            self._fallback = None
        wake = math.inf
        for template in self.alive:
            is_wanted = template is self._current or template is self._fallback
            if not (is_wanted or template.forks or template.unanswered):
                template.dismiss(now)
            if now >= template.kill_at:
                template.kill()
            wake = min(wake, template.kill_at)
        return min(wake, self._look_at_orphans(now)) if self._orphans else wake

    def reap(self) -> None:
        """Call it at SIGCHLD. It reaps every child, since what jobs abandon is adopted too."""
        codes = reap_children()
        for template in [one for one in self.alive if one.pid in codes]:
            self._bury(template, codes[template.pid])
        for forks in (self._orphans, *(template.forks for template in self.alive)):
            for pid in codes.keys() & forks.keys():
                forks.pop(pid).end(describe_exit(codes[pid]))

    def _launch(self) -> None:
        try:
            self.adopt(launch_template())
        except OSError as error:
            self._fail(BootFailure(str(error)))

    def _bury(self, template: Template, code: int) -> None:
        template.bury(code)
        self.alive.remove(template)
        self._orphans |= template.forks
        if template is self._fallback:
            self._fallback = None
        if template is not self._current:
            return
        self._current, ending = None, f"the workers' template {describe_exit(code)}"
        if template.ready:
            self._emit(("note", logging.WARNING, f"{ending}; its workers go on"))
        elif modules := self._settings["preload"]:
            self._fail(template.failure or BootFailure(f"{ending}, importing {', '.join(modules)}"))
        else:
            self._fail(BootFailure(ending))

    def _fail(self, failure: BootFailure) -> None:
        if self._fallback:
            self._current, self._fallback = self._fallback, None
            text = f"new workers keep the code that was preloaded before: {failure.text}"
            self._emit(("note", logging.ERROR, text))
        else:
            self._on_failure(failure)

    def _look_at_orphans(self, now: float) -> float:
        """On Linux `reap` learns how they end. Elsewhere it can only be seen that they have."""
        for pid in [*self._orphans]:
            try:
                os.kill(pid, 0)
            except (ProcessLookupError, PermissionError):
                self._orphans.pop(pid).end("ended, after its template had died")
        return now + _ORPHAN_SECONDS


def _kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
