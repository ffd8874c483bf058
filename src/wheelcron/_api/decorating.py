"""What `@scheduler.job` remembers of the functions that it has added."""

from collections.abc import Callable
from inspect import unwrap
from typing import Any

from wheelcron._api.service import Service
from wheelcron._api.updating import update
from wheelcron._jobs.copying import is_importable
from wheelcron._jobs.naming import name_of
from wheelcron._model import operations
from wheelcron._model.errors import OptionError
from wheelcron._model.rows import EntryRow, JobSpec


class DecoratedJobs:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._code_by_id: dict[str, object] = {}
        self._copied: dict[str, Callable[..., Any]] = {}

    def id_for(self, function: Callable[..., Any]) -> str:
        """Its import path, so that each boot names the same entry."""
        spec = self._service.rows.packer.spec_of(function, (), False, None)
        id = JobSpec._make(spec).name
        # A module that is reloaded has new code, and may replace its entries.
        if self._code_by_id.get(id) is _code_of(function):
            raise OptionError(
                f"the entry {id!r} was made from this function already, and would be replaced; "
                "give each an id=, or give one decorator a list of schedules"
            )
        return id

    def note(self, id: str, function: Callable[..., Any]) -> None:
        self._code_by_id[id] = _code_of(function)
        module = getattr(function, "__module__", None)
        if module and not self._service.stored and not is_importable(module):
            self._copied[id] = function

    def copy_again(self) -> None:
        """A script's function was copied at its `def`, without the names that are defined below."""
        for id, function in [*self._copied.items()]:
            if plain := self._service.execute(operations.entry, id.encode()):
                job, _ = EntryRow._make(plain).names
                if job == name_of(function):
                    update(self._service, id.encode(), {"job": function}, 0)
            del self._copied[id]


def _code_of(function: Callable[..., Any]) -> object:
    return getattr(unwrap(function), "__code__", function)
