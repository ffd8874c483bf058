"""`current().scheduler`: the job checks its own calls, and the scheduler's process does them.

So a worker holds no connection and no lock, and an edit is made whole or not at all.
"""

import logging
import pickle
from collections.abc import Callable, Iterable
from contextlib import suppress
from time import monotonic
from typing import Any, NoReturn, cast

from wheelcron._api.custom_schedules import CustomSchedules
from wheelcron._api.handle import Handle, service_of
from wheelcron._api.jobs import SpecCache
from wheelcron._api.rows import Packer
from wheelcron._api.service import Service
from wheelcron._api.waiting import Waits, checked_wait, timed_out
from wheelcron._jobs.copying import copy_of
from wheelcron._jobs.naming import JobPacker
from wheelcron._model.errors import ScheduleError, SchedulerError, WheelcronError
from wheelcron._model.operations import OPERATIONS, Arguments, Operation, Result
from wheelcron._model.records import Run
from wheelcron._model.rows import Message, Plain
from wheelcron._model.times import now_ms
from wheelcron._runtime import job_calls

_log = logging.getLogger("wheelcron")
_WAIT_SECONDS = 5


class JobRequests:
    """The scheduler's side. A request is the name of a method here, and its arguments."""

    def __init__(self, service: Service, wait: Callable[[Any, float], Run]) -> None:
        self._service, self._wait = service, wait
        custom = service.custom
        self.between, self.all_between = custom.between, custom.all_between

    def take(self, name: str, *arguments: Any) -> Any:
        return getattr(self, name)(*arguments)

    def take_pickled(self, request: bytes) -> bytes:
        """Gives the pickle of (the result, None), or of (None, the error)."""
        try:
            return pickle.dumps((self.take(*pickle.loads(request)), None))
        except WheelcronError as error:
            return pickle.dumps((None, error))
        except Exception as error:
            _log.exception("a job's call to the scheduler failed")
            return pickle.dumps((None, SchedulerError(f"the call failed: {error!r}")))

    def settings(self) -> dict[str, Any]:
        """Those that checks depend on. A URL may hold a password, so it is only said to be set."""
        given = self._service.settings
        used = {name: True if given[name] else None for name in ("store", "redis", "parser")}
        return {
            **used,
            "tz": self._service.rows.tz,
            "timeout": given["timeout"],
            "aliases": given["aliases"],
            "wrapped": bool(given["wrappers"]),
        }

    def put_lots(self, lots: list[list[Plain]], if_exists: str) -> None:
        self._service.custom.catch_up()
        self._service.backend.put_lots(lots, if_exists)

    def execute(self, name: str, *arguments: Any) -> Any:
        service, operation = self._service, OPERATIONS[name]
        if operation.writes:
            service.custom.catch_up()
        if name == "set_plan":
            return service.set_plan(*arguments)
        return service.execute(operation, *arguments)

    def wait(self, key: str, seconds: float) -> Run | None:
        with suppress(TimeoutError):
            return self._wait(key, seconds)
        return None

    def copy_of_source(self, token: int) -> bytes:
        try:
            return copy_of(self._service.custom.source_of(token))
        except Exception:  # the rest of the entry is still worth reading
            return pickle.dumps(None)


class _RelayedBackend:
    def __init__(self, request: Callable[..., Any]) -> None:
        self._request = request

    def put(self, row: Plain, /) -> None:
        self.put_lots([[row]])

    def put_lots(self, lots: Iterable[list[Plain]], if_exists: str = "replace") -> None:
        self._request("put_lots", [*lots], if_exists)

    def execute(self, operation: Operation[*Arguments, Result], *arguments: *Arguments) -> Result:
        return cast(Result, self._request("execute", operation.name, *arguments))


class _RelayedSchedules(CustomSchedules):
    """Custom schedules live in the scheduler's process. A job can read them, and add none."""

    def __init__(self, clock: Callable[[], int], request: Callable[..., Any]) -> None:
        super().__init__(clock)
        self._request = request

    def open(self, *_: Any, **__: Any) -> NoReturn:
        raise ScheduleError(
            "a job cannot give an entry a custom schedule object, or change the zone or options "
            "of an entry that has one: those objects live in the scheduler's own process"
        )

    def source_of(self, token: int) -> Any:
        return pickle.loads(self._request("copy_of_source", token))

    def between(self, id: bytes, after: int, until: int) -> bytes | None:
        return cast(bytes | None, self._request("between", id, after, until))

    def all_between(self, after: int, until: int) -> dict[int, bytes]:
        return cast(dict[int, bytes], self._request("all_between", after, until))


class _RelayedWaits(Waits):
    def __init__(self, service: Service, request: Callable[..., Any]) -> None:
        super().__init__(service)
        self._request = request

    def wait(self, key: object, timeout: object) -> Run:
        """It asks for a while at a time, so that no wait goes on for long without its worker."""
        keys, seconds = checked_wait(key, timeout)
        left, deadline = seconds, monotonic() + seconds
        while not (run := self._request("wait", key, min(left, _WAIT_SECONDS))):
            if (left := deadline - monotonic()) <= 0:
                raise timed_out(keys, seconds)
        return cast(Run, run)


def handle_in_worker(send: Callable[[Message], bool]) -> Handle:
    def request(*message: Any) -> Any:
        result, error = pickle.loads(job_calls.call(send, pickle.dumps(message)))
        if error:
            raise error
        return result

    settings = request("settings")
    packer = JobPacker(stored=bool(settings["store"]), aliases=settings["aliases"])
    return _handle(request, settings, SpecCache(packer, wrapped=settings["wrapped"]), now_ms)


def handle_beside(scheduler: Handle) -> Handle:
    """For jobs that run in the scheduler's own process. It refuses what a worker's would."""
    service = service_of(scheduler)
    requests = JobRequests(service, scheduler.wait)
    return _handle(requests.take, requests.settings(), service.rows.packer, service.now)


def answer_job(service: Service, address: str, greeting: bytes, password: bytes) -> None:
    job_calls.answer(
        address, greeting, password, JobRequests(service, service.waits.wait).take_pickled
    )


def _handle(
    request: Callable[..., Any], settings: dict[str, Any], packer: Packer, now: Callable[[], int]
) -> Handle:
    settings = settings | {"parser": settings["parser"] and _refuse_text}
    custom = _RelayedSchedules(now, request)
    service = Service(settings, packer, _RelayedBackend(request), now, custom=custom)
    service.waits = _RelayedWaits(service, request)
    return Handle(service)


def _refuse_text(_text: str) -> NoReturn:
    raise ScheduleError(
        "this scheduler reads text with its own parser=, which a job cannot reach; "
        "give a timedelta or a datetime"
    )
