"""Remembers jobs' specs, because packing one costs far more than the rest of an `add`."""

import logging
import sys
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, cast

from wheelcron._jobs.copying import load_copy
from wheelcron._jobs.naming import JobPacker, check_wrappers, names_in
from wheelcron._model.rows import JobSpec, Plain

_MOST = 4096
_UNCHANGING = (int, float, str, bytes, type(None))
_SENT_BY_NAME = (ModuleType, BuiltinFunctionType, logging.Logger)


class SpecCache:
    def __init__(
        self, packer: JobPacker, *, wrapped: bool = False, on_new: Callable[[], None] | None = None
    ) -> None:
        self._packer = packer
        self._wrapped = wrapped
        self._on_new = on_new
        self._known: dict[Any, Plain] = {}

    def spec_of(
        self, job: Any, wrappers: Any, takes_context: bool, memo: dict[Any, Any] | None, /
    ) -> Plain:
        if wrappers:
            check_wrappers(wrappers)
        try:
            key = (job, takes_context, *wrappers) if wrappers or takes_context else job
            spec = self._known.get(key)
        except TypeError:
            spec, _ = self._pack(job, wrappers, takes_context)
            return spec
        if spec:
            return spec
        # A callable object may equal another that differs, so the memo goes by identity.
        identity = (id(job), *map(id, wrappers))
        if memo and (spec := memo.get(identity)):
            return cast(Plain, spec)
        state = None if wrappers or takes_context else _state_of(job, 0)
        if state and (spec := self._known.get(state)):
            return spec
        spec, by_name = self._pack(job, wrappers, takes_context)
        if by_name or state:
            if len(self._known) >= _MOST:
                self._known.clear()
            self._known[key if by_name else state] = spec
        if memo is not None and len(memo) < 2 * _MOST:
            memo[identity] = spec
            memo[identity, None] = job, tuple(wrappers)  # held, so that no id is used again
        return spec

    def parts_of(self, spec: Plain, /) -> tuple[Any, tuple[Any, ...]]:
        job, wrappers, _takes_context = load_copy(JobSpec._make(spec).payload)
        return job, wrappers

    def _pack(self, job: Any, wrappers: Any, takes_context: bool) -> tuple[Plain, bool]:
        spec, by_name = self._packer.pack(job, wrappers, takes_context)
        if self._on_new:
            self._on_new()
        # What the scheduler's wrappers make of a job shows only once a worker has applied them.
        return tuple(spec._replace(is_async=False) if self._wrapped else spec), by_name


def _state_of(function: Any, depth: int) -> tuple[Any, ...] | None:
    """All that a copy of a function would hold; None if any of it could change unseen."""
    if type(function) is not FunctionType or depth > 3 or vars(function) or function.__kwdefaults__:
        return None
    try:
        values = [cell.cell_contents for cell in function.__closure__ or ()]
    except ValueError:
        return None
    values += function.__defaults__ or ()
    values += map(function.__globals__.get, names_in(function.__code__))
    path = getattr(sys.modules.get("pathlib"), "PurePath", ())  # it is slow to import
    state: list[Any] = [function.__code__, function.__module__, function.__qualname__]
    for value in values:
        if isinstance(value, (_UNCHANGING, _SENT_BY_NAME, path)):
            state += type(value), value
        elif inner := _state_of(value, depth + 1):
            state.append(inner)
        else:
            return None
    return tuple(state)
