"""A Scheduler that is made inside a worker, because a job's module makes one as it is imported."""

import sys
from collections.abc import Iterable
from types import FrameType
from typing import Any, cast

from wheelcron._api.backend import Backend
from wheelcron._jobs.context import Running
from wheelcron._model import operations
from wheelcron._model.errors import SchedulerError
from wheelcron._model.operations import Arguments, Operation, Result
from wheelcron._model.rows import NewRow, Plain


def in_worker() -> bool:
    return Running.alone is not None


def is_importing_in_worker() -> bool:
    return in_worker() and _importing() is not None


def is_repeating_start_up() -> bool:
    """Whether this is a worker's own pass through the application's start-up hooks."""
    return Running.setting_up is not None


def refuse_in_worker(call: str) -> None:
    if not in_worker():
        return
    if module := _importing():
        raise SchedulerError(
            f"the module {module!r} calls {call} as it is imported, and a worker imports it to "
            "find a job. Move the call under `if __name__ == '__main__':`, into the "
            "application's start-up hook, or to a module that holds no job"
        )
    raise SchedulerError(f"a job cannot call {call}: it runs in a worker process")


class InWorkerBackend:
    """Edits made on import have been made by the caller already, so they are passed over."""

    def __init__(self, store: Backend | None) -> None:
        self._store = store

    def put(self, row: Plain, /) -> None:
        self.put_lots([[row]])

    def put_lots(self, lots: Iterable[list[Plain]], if_exists: str = "replace") -> None:
        lots = [*lots]  # drawing them checks the entries, and gives their ids
        if not _importing():
            self._reachable_store().put_lots(lots, if_exists)

    def execute(self, operation: Operation[*Arguments, Result], *arguments: *Arguments) -> Result:
        if operation.writes and _importing():
            if operation.name == "replace":  # which answers with the entry
                old, *_ = cast(Any, arguments)
                return cast(Result, self.execute(operations.entry, NewRow._make(old).id))
            return cast(Result, True)
        return self._reachable_store().execute(operation, *arguments)

    def _reachable_store(self) -> Backend:
        if self._store is None:
            raise SchedulerError(
                "this Scheduler was made in a worker process, and cannot reach the scheduler's "
                "entries; a job edits and reads them through wheelcron.current().scheduler"
            )
        return self._store


def _importing() -> str | None:
    frame: FrameType | None = sys._getframe()
    while frame:
        # The worker's own boot code is __main__.
        if frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") != "__main__":
            return str(frame.f_globals.get("__name__"))
        frame = frame.f_back
    return Running.setting_up
