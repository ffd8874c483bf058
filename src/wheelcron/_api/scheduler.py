"""The handle on a supervisor process and its workers."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import tzinfo
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn, Self

from wheelcron._api.backend import MemoryBackend
from wheelcron._api.handle import Handle
from wheelcron._api.in_worker import (
    InWorkerBackend,
    in_worker,
    is_importing_in_worker,
    is_repeating_start_up,
    refuse_in_worker,
)
from wheelcron._api.jobs import SpecCache
from wheelcron._api.service import Service
from wheelcron._api.session import SupervisorSession
from wheelcron._jobs.naming import JobPacker, payload_of
from wheelcron._model.checks import duration
from wheelcron._model.errors import SchedulerError
from wheelcron._model.names import encoded_name
from wheelcron._model.options import Duration, JobRef
from wheelcron._model.records import CustomSchedule, Run
from wheelcron._model.settings import DEFAULT_TIMEOUT, RETENTIONS, SETTINGS, checked_settings
from wheelcron._model.times import now_ms
from wheelcron._redis.address import checked_url
from wheelcron._runtime.host import usable_cpus
from wheelcron._schedule.packing import load_parser

if TYPE_CHECKING:
    from wheelcron._folder import JobGroup

_log = logging.getLogger("wheelcron")
# Objects of the caller's, and URLs, which may hold a password.
_NOT_FOR_WORKERS = ("tz", "wrappers", "context", "parser", "store", "redis")


class Scheduler(Handle):
    """Runs jobs on their schedules, in worker processes.

    It has all of the [calls that edit and read]. Any thread may call it, before or after `start`,
    and a read sees every earlier call. `with scheduler:` starts it and stops it.

    The constructor starts no process. `start`, any read or some 30,000 edits start the supervisor,
    and from then on a forked child of your process cannot use the scheduler.

    When the interpreter exits, it calls `stop(timeout=5)`. If your process is killed, so are the
    supervisor, the workers and what their jobs started. If the supervisor is killed and there is no
    store, `run` and every later call raise SchedulerError.
    """

    def __init__(
        self,
        workers: int | None = None,
        *,
        max_workers: int | None = None,
        tz: str | tzinfo = "UTC",
        timeout: Duration | None = DEFAULT_TIMEOUT,
        concurrency: int = 1,
        threads: int = 1,
        stop_grace: Duration = 1,
        preload: Sequence[str] = (),
        tenant_limit: int | None = None,
        wrappers: Sequence[JobRef] = (),
        context: JobRef | None = None,
        parser: Callable[[str], CustomSchedule] | None = None,
        max_runs_per_worker: int | None = None,
        max_worker_memory: int | None = None,
        store: str | None = None,
        redis: str | None = None,
        namespace: str = "wheelcron",
        retention: Duration | None = None,
        success_retention: Duration | None = None,
        outage: Duration = 60,
        aliases: Mapping[str, str] | None = None,
    ) -> None:
        given = {name: value for name, value in locals().items() if name in SETTINGS}
        settings = checked_settings(given, usable_cpus())
        sent, stored = _for_processes(settings), store is not None
        self._session = session = SupervisorSession(sent, revives=stored)
        packer = JobPacker(stored=stored, aliases=settings["aliases"])
        specs = SpecCache(packer, wrapped=bool(wrappers), on_new=session.share_path)
        self._store = None
        if store is not None:
            from wheelcron._store.caller.backend import StoreBackend
            from wheelcron._store.caller.connections import ConnectionPool
            from wheelcron._store.drivers.address import address_of

            address = address_of(store, settings["namespace"])
            sent["store"] = address.url
            self._store = StoreBackend(ConnectionPool(address), None if in_worker() else session)
        backend = InWorkerBackend(self._store) if in_worker() else self._store
        super().__init__(
            Service(settings, specs, backend or MemoryBackend(session), now_ms, session)
        )
        self._service.store, self._service.session = self._store, session
        session.answer_job = partial(_answer_job, self._service)
        session.observers.find_entry = self.entry
        if redis is not None and not (stored or in_worker()):
            self._service.calendars.share(sent["redis"], settings["namespace"], session)
        if self._store and not in_worker():
            self._store.prepare(**{name: settings[name] for name in RETENTIONS})

    def start(self) -> None:
        """Begins to fire, and returns once the workers are ready. A second call does nothing."""
        if is_repeating_start_up():
            return
        refuse_in_worker("start()")
        self._decorated.copy_again()
        if self._store:
            self._session.start()
        else:  # its entries can only come from this process
            self._session.start(meanwhile=load_parser)
        _log.debug("start")

    def run(self) -> None:
        """Starts, and blocks until SIGINT, SIGTERM or `stop`.

        The first signal lets running jobs finish, a second interrupts them, and a third kills them.
        Signals within half a second count as one, because a wrapper such as `uv run` repeats them.
        The supervisor and the workers ignore both signals.
        """
        refuse_in_worker("run()")
        with self._stopping_on_signals() as received:
            try:
                with self:
                    self._session.wait()
            except SchedulerError:
                if not received:  # else the signal overtook the start
                    raise
        self._session.raise_if_dead()

    def standby(self) -> None:
        """Stops firing until the next `start`.

        Running jobs finish, and waiting runs stay. What comes due meanwhile follows [`misfire`].
        """
        refuse_in_worker("standby()")
        self._session.standby()
        _log.debug("standby")

    def stop(self, wait: bool = True, timeout: Duration | None = None) -> None:
        """Stops for good. `stats`, `history` and `running` still answer afterwards.

        Running jobs finish. Past `timeout` they are interrupted and `cancelled`, which may take
        `stop_grace` longer. Another `stop(timeout=0)`, half a second or more into that grace, kills
        them. Without a store, waiting runs are `cancelled`.

        It then waits for subscribers: 5 seconds, plus 1 for each MiB of records that they have
        left, and no longer than `timeout`.
        """
        seconds = None if timeout is None else duration("timeout", timeout) / 1000
        refuse_in_worker("stop()")
        self._service.calendars.close()
        if not self._session.stopping:
            _log.debug("stop")
        if wait and isinstance(sys.exception(), KeyboardInterrupt):
            # That Ctrl-C may be delivered again, which must not pass for a second one.
            self._session.note_signal()
            with self._stopping_on_signals():
                self._stop_and_wait(seconds)
        elif wait:
            self._stop_and_wait(seconds)
        else:
            self._session.catch_up_and_stop(seconds)

    def subscribe(
        self, callback: Callable[[Run], object], outcomes: str | Iterable[str] | None = None
    ) -> Callable[[], None]:
        """Calls back with each Run, on a thread of its own. Returns a function that unsubscribes.

        `outcomes` keeps only one outcome, or several. With a store, a subscriber hears only of this
        replica's runs. If it falls 32 MiB behind, further records are dropped with a warning, and
        counted in `Stats.dropped`.
        """
        assert self._service.transport
        return self._service.transport.subscribers.add(callback, outcomes)

    def load(
        self, folder: str | os.PathLike[str], *, group: str = "jobs", prune: bool = False
    ) -> "JobGroup":
        """Registers the jobs of [a jobs folder]: all of them, or none.

        Call it in a start-up hook or under `if __name__ == "__main__":`. Loading again picks up new
        files and changed settings, but workers keep the code that they have imported.

        A stored entry whose file is gone stays, with a warning, because the folder may be that of
        an old replica in a deploy. `prune=True` removes such entries, of this `group` only. Give
        each folder that shares a store its own group. All groups share one set of ids.
        """
        from pathlib import Path

        from wheelcron._folder import JobGroup

        group = encoded_name("group", group).decode()
        shown = None if is_importing_in_worker() else Path(folder)
        return JobGroup(self, self._service, group, shown, prune)

    def __enter__(self) -> Self:
        refuse_in_worker("`with scheduler`")
        try:
            self.start()
        except BaseException:
            self.stop(timeout=0)
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Scheduler works only in the process that made it")

    def _stop_and_wait(self, timeout: float | None) -> None:
        self._session.catch_up_and_stop(timeout)
        try:
            self._session.wait()
        except KeyboardInterrupt:
            self._session.stop(0)
            self._session.wait()
            raise
        if self._store:
            self._store.connections.close()

    @contextmanager
    def _stopping_on_signals(self) -> Iterator[list[int]]:
        received: list[int] = []

        def on_signal(number: int, _frame: object) -> None:
            received.append(number)
            self._session.stop_for_signal()

        is_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
        before = {number: signal.signal(number, on_signal) for number in numbers}
        try:
            yield received
        finally:
            for number, handler in before.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)


def _answer_job(service: Service, *details: Any) -> None:
    from wheelcron._api.job_handle import answer_job  # most jobs never call

    answer_job(service, *details)


def _for_processes(settings: dict[str, Any]) -> dict[str, Any]:
    """The supervisor's settings, as plain data. Under "worker" are those of its workers."""
    packer = JobPacker(aliases=settings["aliases"])
    wrappers, context = packer.refer_to_wrappers(settings["wrappers"]), settings["context"]
    factory = None if context is None else packer.refer("context factory", context)
    shared = {name: value for name, value in settings.items() if name not in _NOT_FOR_WORKERS}
    if settings["store"] is not None:  # or else each worker's first run would import it
        shared["preload"] += ("wheelcron._jobs.json_ids",)
    shared["handle"] = "wheelcron._api.job_handle:handle_in_worker"
    uses_redis = settings["redis"] is not None and settings["store"] is None
    return shared | {
        "store": None,  # its URL is filled in once it has been checked
        "redis": checked_url(settings["redis"]) if uses_redis else None,
        "worker": shared | {"payload": payload_of((factory, wrappers), [factory, *wrappers])},
    }
