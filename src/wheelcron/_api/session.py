"""One scheduler's supervisor as the caller sees it, and the threads that take its messages."""

import atexit
import logging
import math
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any, NoReturn

from wheelcron._api.custom_schedules import CustomSchedules
from wheelcron._api.hosting import starts_elsewhere
from wheelcron._api.link import SupervisorLink
from wheelcron._api.mailbox import Mailbox
from wheelcron._api.observers.hub import Observers, observed_outcomes
from wheelcron._api.reporting import Reporter, logged_outcomes, logger_levels
from wheelcron._api.subscribers import Subscribers
from wheelcron._engine.history import PlacedChunk, search
from wheelcron._engine.ledger import select
from wheelcron._jobs.copying import load_copy
from wheelcron._model.errors import SchedulerError
from wheelcron._model.operations import REFUSED_AT_STOP
from wheelcron._model.rows import Message
from wheelcron._model.times import now_ms
from wheelcron._runtime.processes import SIGNAL_CHECK_SECONDS, import_path, working_directory
from wheelcron._runtime.worker.hooks import carried_from_caller

_log = logging.getLogger("wheelcron")
_PATIENCE_SECONDS = 5  # for jobs at the interpreter's exit, and for subscribers at a stop
# A wrapper such as `uv run` or `timeout` passes on a signal that the whole group has had already.
_ECHO_SECONDS = 0.5
_RECORD_BYTES = 1000  # roughly, of a log record
_KILL_SECONDS = 10  # past a stop's timeout, for a supervisor that does not answer


class SupervisorSession:
    """It is the Transport of a Scheduler. With `revives`, it replaces a dead supervisor."""

    def __init__(self, settings: dict[str, Any], *, revives: bool) -> None:
        self.subscribers = Subscribers(threaded=True, on_change=self._watch)
        self.custom = CustomSchedules(now_ms, lambda message: self._link.post(message), self.ask)
        self.stopping = False
        self.answer_job: Callable[..., None] = lambda *_: None  # see job_handle.py
        self._settings = settings
        self._revives = revives
        self._reporter = Reporter()
        self.observers = Observers()
        self._link = self._new_link()
        self._is_started = self._firing = False
        self._signalled_at: float | None = None
        self._revived_at = -1.0
        self._mailboxes: dict[str, Mailbox] = {}
        self._watching: Message = ()
        self._watch_lock = threading.RLock()
        self._patience = self._kill_at = math.inf
        self._ended_at = self._backlog_at_end = 0.0
        self._path: list[str] = []
        self._dropped = self._dropped_logged = 0
        self._last_stats: dict[str, Any] | None = None
        self._last_history: list[PlacedChunk] = []

    def tell(self, message: Message | list[bytes], size: int = 0, /) -> None:
        if self.stopping:
            self._refuse()
        self._link.tell(message, size)

    def ask(self, message: Message, /) -> Any:
        name, *arguments = message
        if self.stopping and name in REFUSED_AT_STOP:
            self._refuse()
        try:
            answer = self._link.call("ask", message)
        except SchedulerError:
            if self._last_stats is None or name not in ("stats", "history", "running"):
                raise
            if name == "running":
                return []
            if name == "history":
                return [item for part in search(self._last_history, *arguments) for item in part]
            answer = dict(self._last_stats)
        if name == "stats":
            answer["dropped"] += self._dropped + self.subscribers.dropped
        return answer

    def flush(self) -> None:
        """Waits, briefly, until the store has the runs that have ended here."""
        if self._link.launched and not self._link.closed:
            with suppress(SchedulerError):
                self._link.call("flush")

    def share_path(self) -> None:
        """Workers must find what this process can import."""
        if sys.path != self._path:
            self._path = sys.path[:]
            self._link.post(("path", import_path()))

    def start(self, meanwhile: Callable[[], None] = lambda: None) -> None:
        if self.stopping:
            raise SchedulerError("the scheduler has stopped, and cannot start again")
        if starts_elsewhere(self.start, self._link.leave_to, has_store=self._revives):
            return
        self._is_started = True
        self.share_path()
        self._watch()
        # A read may have launched the supervisor long before.
        carried = self._settings["worker"]["carried"] = carried_from_caller()
        self._link.post(("environment", working_directory(), dict(os.environ), carried))
        self._link.launch()
        meanwhile()
        if failure := self._link.call("start"):
            raise _boot_error(*failure)
        self._firing = True

    def standby(self) -> None:
        if self.stopping:
            self._refuse()
        self._firing = False
        self.ask(("standby",))

    def stop(self, timeout: float | None) -> None:
        """Begins the stop, or brings its timeout forward. It does not wait."""
        link, self.stopping = self._link, True
        if link.inherited:
            return
        if timeout is not None:
            self._patience = min(self._patience, max(timeout, 0.5))
            self._kill_at = min(self._kill_at, monotonic() + timeout + _KILL_SECONDS)
        self._watch()
        link.post(("stop", timeout))
        link.launch_for_stop()

    def catch_up_and_stop(self, timeout: float | None) -> None:
        """As `stop`, once the engine has the times that custom schedules have passed."""
        if self.custom.in_use and not self.stopping:
            with suppress(SchedulerError):  # a supervisor that has died must not fail the stop
                self.custom.catch_up()
        self.stop(timeout)

    def note_signal(self) -> None:
        """A signal is the cause of the coming stop, so the next that is no echo kills the jobs."""
        self._signalled_at = monotonic()

    def stop_for_signal(self, timeout: float | None = None) -> None:
        def stop_gently() -> None:
            self.catch_up_and_stop(timeout)
            self._link.post(("explain_wait",))

        if self._signalled_at is not None:
            if monotonic() - self._signalled_at > _ECHO_SECONDS:
                self.stop(0)
            return
        self.note_signal()
        if self.stopping:
            self.stop(0)
        elif self.custom.in_use:
            # A handler must not wait for an answer: it may have interrupted the launch.
            threading.Thread(target=stop_gently, name="wheelcron stop", daemon=True).start()
        else:
            stop_gently()

    def wait(self) -> None:
        """Waits for the supervisor's end, and then for callbacks to catch up."""
        if self._link.inherited:
            return
        while not (link := self._link).ended.wait(SIGNAL_CHECK_SECONDS):
            if monotonic() >= self._kill_at:
                link.kill()
        if link is not self._link:
            self.wait()
        for mailbox in [*self._mailboxes.values(), *self.subscribers.mailboxes]:
            # A second signal may shorten the patience meanwhile.
            while mailbox.busy and monotonic() < self._ended_at + self._patience_for_callbacks():
                time.sleep(0.002)  # gevent may have replaced it since the import

    def _patience_for_callbacks(self) -> float:
        """Enough for a quick one to hear of a million cancelled runs, but not for a stuck one."""
        return min(_PATIENCE_SECONDS + self._backlog_at_end / 2**20, self._patience)

    def raise_if_dead(self) -> None:
        if self._link.died:
            raise SchedulerError(self._link.closed)

    def _refuse(self) -> NoReturn:
        raise SchedulerError(self._link.closed or "the scheduler has stopped")

    def _new_link(self) -> SupervisorLink:
        return SupervisorLink(self._on_launch, self._hear, self._on_end)

    def _on_launch(self) -> dict[str, Any]:
        if not self._mailboxes:
            self._mailboxes = {
                "log": Mailbox("log", self._each_second),
                "schedules": Mailbox("schedules", self.custom.retry),
            }
            for mailbox in self._mailboxes.values():
                mailbox.start()
            self.subscribers.open()
            atexit.register(self._at_exit)
        argv = [*map(str, sys.argv)]
        worker = {
            "carried": {},
            **self._settings["worker"],
            "levels": logger_levels(),
            "argv": argv,
        }
        return {**self._settings, "worker": worker, "starting": self._is_started}

    def _hear(self, message: Message) -> None:
        log = self._mailboxes["log"]
        match message:
            case "records", chunk:
                self.subscribers.deliver(chunk)
                chunk, count = select(chunk, logged_outcomes() | observed_outcomes())
                if count and not log.put(partial(self._report, chunk), len(chunk)):
                    self._dropped += count
            case "refill", requests:
                self._mailboxes["schedules"].put(partial(self.custom.answer, requests), 0)
            case "call", *details:
                self._answer_aside(partial(self.answer_job, *details))
            case "grace", seconds:
                self._kill_at = max(self._kill_at, monotonic() + seconds + _KILL_SECONDS)
            case "stopped", stats, history:
                self._last_stats, self._last_history = stats, history
            case "log", receiver, payload:
                take = partial(self.observers.take, receiver, payload)
                self._dropped += not log.put(take, len(payload))
            case "note", level, text:
                self._dropped += not log.put(partial(_log.log, level, "%s", text), _RECORD_BYTES)

    def _report(self, chunk: bytes) -> None:
        with self.observers.without_sentry_events():
            self._reporter.report(chunk)
        self.observers.report(chunk)

    def _answer_aside(self, answer: Callable[[], None]) -> None:
        """On a thread of its own, since one job's call may be long, or its worker frozen."""
        try:
            threading.Thread(target=answer, name="wheelcron job's call", daemon=True).start()
        except RuntimeError:  # no thread can start once the interpreter is exiting
            self._mailboxes["schedules"].put(answer, 0)

    def _each_second(self) -> None:
        self._reporter.summarise()
        if fresh := (dropped := self._dropped + self.subscribers.dropped) - self._dropped_logged:
            self._dropped_logged = dropped
            _log.warning(
                "%s records were dropped, as a subscriber or log handler is too far behind",
                f"{fresh:,}",
            )
        self._watch()

    def _watch(self) -> None:
        """Tells the supervisor which records are wanted, so that the rest cost nothing."""
        if self._link.closed:
            return
        with self._watch_lock:
            outcomes = self.subscribers.outcomes | logged_outcomes() | observed_outcomes()
            watching = ("watch", outcomes, _log.isEnabledFor(logging.DEBUG), logger_levels())
            if watching != self._watching:
                self._watching = watching
                self._link.post(watching)

    def _on_end(self) -> None:
        if self._link.died:
            revives = self._revives and not self.stopping
            fate = "; another takes its place" if revives else ""
            self._hear(("note", logging.ERROR, f"{self._link.closed}{fate}"))
            if revives:
                self._revive()
                return
        self._ended_at = monotonic()
        self._backlog_at_end = sum(mailbox.backlog for mailbox in self.subscribers.mailboxes)
        atexit.unregister(self._at_exit)
        for mailbox in self._mailboxes.values():
            mailbox.close()
        self.subscribers.close()

    def _revive(self) -> None:
        link = self._new_link()
        self._link, self._watching, self._path = link, (), []
        self._watch()
        if self._firing:
            link.post(("start", -1))
        link.ended.wait(self._revived_at + 1 - monotonic())  # no faster than once a second
        self._revived_at = monotonic()
        if self.stopping:
            link.post(("stop", 0))
        link.launch()

    def _at_exit(self) -> None:
        try:
            self.catch_up_and_stop(_PATIENCE_SECONDS)
            self.wait()
        except KeyboardInterrupt:
            self.stop(0)


def _boot_error(text: str, copy: bytes | None) -> BaseException:
    try:
        error = load_copy(copy or b"")
    except Exception:
        error = None
    if not isinstance(error, Exception):
        return SchedulerError(f"a worker could not start: {text}")
    error.add_note(f"A worker could not start:\n{text}")
    return error
