"""A scheduler whose clock moves only when a test moves it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import cache
from typing import Unpack

from wheelcron._api.backend import MemoryBackend
from wheelcron._api.endings import endings_among, look_in_memory
from wheelcron._api.handle import Handle, service_of
from wheelcron._api.job_handle import handle_beside
from wheelcron._api.scheduler import Scheduler
from wheelcron._api.service import Service
from wheelcron._api.views import run_from
from wheelcron._api.waiting import checked_wait, timed_out
from wheelcron._engine.engine import Engine
from wheelcron._engine.prediction.shapes import BOUNDLESS
from wheelcron._jobs.naming import JobPacker
from wheelcron._model import checks
from wheelcron._model.errors import OptionError, SchedulerError
from wheelcron._model.options import Duration
from wheelcron._model.records import Run
from wheelcron._model.rows import Plain
from wheelcron._model.settings import Settings, checked_settings
from wheelcron._model.times import LAST_MS, from_ms, now_ms
from wheelcron._runtime.supervisor.lanes import sizes_of
from wheelcron._schedule import unpack
from wheelcron.testing.references import References
from wheelcron.testing.runner import LocalRunner, tagging_logs
from wheelcron.testing.timeline import FakeTimeline
from wheelcron.testing.transport import LocalTransport


class FakeScheduler(Scheduler):
    """The real engine on a fake clock. Jobs run in this process, during `advance` and `wait`.

    It is a Scheduler, and takes the same settings. `now` is by default the present, to the second.
    It does not patch `datetime.now()`, so a job should read `current().scheduled_at`. The pytest
    fixture `fake_scheduler` gives one, and needs no import.

    It differs from a real scheduler in these ways:

    - Jobs are not copied, so mocks and closures work. Arguments still are. A job that is given by
      name is looked up at each run, so `mock.patch` applies.
    - Nothing is isolated. A job that hangs or exits takes the test with it, and no run is
      `crashed`. A job's exception becomes its run's `error`, but `pytest.fail` reaches the test.
    - `workers=None` means as many as are needed, and workers are never recycled.
    - Async jobs run one after another, and `asyncio.sleep` takes real time.
    - `store` and `redis` are never opened, but entries are checked as they would be with them. An
      entry that has ended is forgotten at once, and this replica wins every singleton.
    - Subscribers are called on the test's thread.
    - `current()` does not work on a thread that the job starts.
    """

    def __init__(self, now: datetime | None = None, **given: Unpack[Settings]) -> None:
        settings = checked_settings(given, cpus=1)
        context, stored = settings["context"], settings["store"] is not None
        if context is not None:
            JobPacker().find("context factory", context)
        engine = self._engine = Engine(unpack, settings["tenant_limit"])
        engine.default_timeout = settings["timeout"]
        engine.default_stop_grace = settings["stop_grace"]
        if settings["threads"] > 1:
            engine.use_threads()
        began = now_ms() // 1000 * 1000 if now is None else checks.instant("now", now)
        engine.set_time(_on_the_clock(began), 0)
        references = References(settings["wrappers"], settings["aliases"], stored)
        self._runner = LocalRunner(engine, references, context, cache(lambda: handle_beside(self)))
        is_bounded = given.get("workers") is not None
        boundless = {} if is_bounded else {"workers": BOUNDLESS, "max_workers": BOUNDLESS}
        sizes = sizes_of(settings) | boundless
        self._transport = transport = LocalTransport(engine, lambda: self._timeline, sizes)
        self._timeline: FakeTimeline = FakeTimeline(
            engine, settings, is_bounded, self._runner.perform, transport.publish
        )
        self._on_standby = self._playing = self._stopped = False
        self._stop_timeout: int | None = None
        backend = MemoryBackend(transport)
        # Scheduler's own set-up is for a supervisor process, which this never has.
        Handle.__init__(self, Service(settings, references, backend, lambda: engine.now, transport))

    @property
    def now(self) -> datetime:
        """The fake time, in UTC. A job sees it move on by what it has spent."""
        attempt = self._runner.attempt
        return from_ms(self._engine.now + (attempt.spent if attempt else 0))

    def advance(self, duration: Duration) -> list[Run]:
        """Lets time pass, and runs what comes due. Returns the runs ended since the last call.

        The last instant is included, so `advance(0)` runs what is due now. It starts the scheduler,
        unless that is on standby or has stopped.
        """
        length = checks.duration("duration", duration)
        end = _on_the_clock(self._engine.now + length)
        self._pass("advance", length)
        self._timeline.move(max(end - self._engine.now, 0))
        return self._transport.take_runs()

    def wait(self, key: str, timeout: Duration | None = 60) -> Run:
        """Lets time pass until an occurrence has ended, or by `timeout`. Returns its last run.

        The next `advance` returns the runs that have ended meanwhile.
        """
        keys, seconds = checked_wait(key, timeout)
        backend, watched = service_of(self).backend, [*map(tuple, keys)]
        look, end = look_in_memory(backend), min(self._engine.now + seconds * 1000, LAST_MS)

        def ending(added: list[Plain]) -> Plain | None:
            return next(iter(endings_among(backend, keys, look(added, [])).values()), None)

        try:
            row, pause = ending(watched), 0
            while not (row or self._engine.stopping):
                self._pass("wait", pause)
                row, pause = ending([]), self._timeline.until_next_event()
                if self._engine.now >= end or (pause > LAST_MS and seconds == math.inf):
                    break
                pause = max(min(pause, round(end) - self._engine.now), 0)
        finally:
            look([], watched)
        if row:
            return run_from(row)
        self._transport.refuse_if_stopped()
        raise timed_out(keys, seconds)

    def jump(self, duration: Duration) -> None:
        """Moves the clock as downtime would: nothing fires in the gap. It may step back."""
        seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
        back = isinstance(seconds, (int, float)) and seconds < 0
        length = checks.duration("duration", -seconds if back else seconds) * (-1 if back else 1)
        _on_the_clock(self._engine.now + length)
        with self._moving("jump"):
            self._timeline.move(length)
            self._engine.note_gap()

    def spend(self, duration: Duration) -> None:
        """Called by a job, makes its run take this much fake time. Otherwise a run takes none.

        The job's code runs to its end as the run starts, and the run then holds its worker for the
        time that it spent. At the timeout, this raises Interrupted, or CancelledError in an async
        job. What the job spends after that counts against its `stop_grace`.

        A later cancel or stop raises nothing, since the code has run. To test a job's clean-up,
        call `cancel(current().key)` from a mock that the job calls: its next `spend` then raises.
        """
        self._runner.spend(checks.duration("duration", duration))

    def start(self) -> None:
        """Builds the context, and ends a standby. Jobs run only in `advance`."""
        if self._engine.stopping:
            raise SchedulerError("the scheduler has stopped, and cannot start again")
        self._runner.boot()
        self._on_standby = False
        self._engine.start()

    def run(self) -> None:
        """The same as `start`: it does not block."""
        self.start()

    def standby(self) -> None:
        """Stops firing until the next `start`, even in `advance`."""
        self._transport.refuse_if_stopped()
        self._on_standby = True
        self._engine.standby()

    def stop(self, wait: bool = True, timeout: Duration | None = None) -> None:
        """Stops for good. The clock moves on until running jobs have ended, or by `timeout`."""
        self._stop_timeout = None if timeout is None else checks.duration("timeout", timeout)
        if not self._engine.stopping:
            self._transport.custom.catch_up()
        self._engine.stop()
        if not self._playing:
            self._finish_stopping()

    def _pass(self, call: str, length: int) -> None:
        with self._moving(call):
            if not self._on_standby and not self._engine.stopping:
                self.start()
            self._transport.custom.retry()
            self._timeline.advance(length)

    @contextmanager
    def _moving(self, call: str) -> Iterator[None]:
        if self._playing:
            raise SchedulerError(
                f"a job or a subscriber cannot call {call}(); a job takes time with spend()"
            )
        self._playing = True
        try:
            with tagging_logs():
                yield
        finally:
            self._playing = False
        if self._engine.stopping:
            self._finish_stopping()

    def _finish_stopping(self) -> None:
        if not self._stopped:
            self._stopped = True
            try:
                with self._moving("stop"):
                    self._timeline.wind_down(self._stop_timeout)
            finally:
                self._runner.close()


def _on_the_clock(moment: int) -> int:
    if not 0 <= moment <= LAST_MS:
        raise OptionError("the fake clock must stay within the years 1970 to 9999")
    return moment
