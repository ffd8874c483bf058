"""From a job as a user gives it to a JobSpec: by name where a worker can import it, else a copy.

A payload is the pickle of (job, wrappers, whether the job takes its context). It is never stored.
"""

import os
import pickle
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial, reduce
from inspect import isasyncgenfunction, isgeneratorfunction
from types import CodeType, FunctionType
from typing import Any

from wheelcron._jobs.copying import copy_of, is_importable
from wheelcron._jobs.decorated import is_being_decorated, note_decorated
from wheelcron._jobs.loading import is_async, resolve
from wheelcron._jobs.task_queues import place_of_task, warn_of_bare_task
from wheelcron._model.errors import JobError, OptionError
from wheelcron._model.quoting import quoted, shortened
from wheelcron._model.rows import JobSpec

_LONGEST_PATH = 512
_MOST_WRAPPERS = 100
_IMPORT_PATH = re.compile(r"[^\s:.][^\s:]*:\w+(\.\w+)*")


class JobPacker:
    def __init__(
        self,
        *,
        stored: bool = False,
        imports: bool = True,
        aliases: Mapping[str, str] | None = None,
    ) -> None:
        self._stored = stored
        self._imports = imports
        self._aliases = aliases or {}

    def pack(self, job: Any, wrappers: Any, takes_context: bool) -> tuple[JobSpec, bool]:
        """The spec, and whether it will be the same next time; a copy's globals may change."""
        refs = [self.refer("job", job), *self.refer_to_wrappers(wrappers)]
        function = self.find("job", job)
        refuse_generator(job, function)
        name, *wrapper_names = map(name_of, refs)
        # What a wrapper makes of a job shows only once a worker has applied it.
        awaits = is_async(function) and len(refs) == 1
        payload = payload_of((refs[0], tuple(refs[1:]), takes_context), refs)
        by_name = all(isinstance(ref, str) for ref in refs)
        return JobSpec(name, tuple(wrapper_names), payload, awaits), by_name

    def refer_to_wrappers(self, wrappers: Any) -> list[Any]:
        check_wrappers(wrappers)
        return [self.refer("wrapper", wrapper) for wrapper in wrappers]

    def refer(self, what: str, given: Any) -> Any:
        """Its import path if it has one, and otherwise the callable itself."""
        function = self.find(what, given)
        warn_of_bare_task(function)
        if isinstance(given, str):
            path = _tidied(given)
            module = self._aliases.get(path, path).partition(":")[0]
            if function is None or is_importable(module):
                return path
        task = place_of_task(function)  # a copy of one would lack its broker
        module, name = task or (_home_of(function), getattr(function, "__qualname__", ""))
        is_bound = module in sys.modules and _lookup(sys.modules[module], name) == function
        if is_bound or (module in sys.modules and is_being_decorated(module, name)):
            if not is_bound:
                note_decorated(f"{module}:{name}", function)
            if is_importable(module):
                return f"{module}:{name}"
            if (self._stored or task) and (script := script_name(module)):
                return f"{script}:{name}"
        if self._stored:
            raise JobError(
                f"the {what} {name_of(function)} has no import path, and a store keeps only that. "
                "Use a function defined at the top level of a module, and pass its data as args"
            )
        return function

    def find(self, what: str, given: Any) -> Any:
        """The callable, or None for an import path that this process need not import."""
        if not isinstance(given, str):
            if not callable(given):
                raise JobError(
                    f"the {what} must be a function or 'module:function', not {quoted(given)}; "
                    "pass the function itself, without calling it"
                )
            return given
        if len(given) > _LONGEST_PATH:
            raise JobError(f"the {what} {quoted(given)} is over {_LONGEST_PATH} characters long")
        path = _tidied(given)
        if not _IMPORT_PATH.fullmatch(path):
            raise JobError(
                f"the {what} {quoted(given)} must be written as 'module:function' or "
                "'module.function'"
            )
        try:
            return resolve(path, self._aliases) if self._imports else None
        except Exception as error:
            raise JobError(f"the {what} {path!r} cannot be imported: {shortened(error)}") from error


def check_wrappers(wrappers: object) -> None:
    if not isinstance(wrappers, (list, tuple)):
        raise OptionError(f"wrappers must be a list of decorators, not {quoted(wrappers)}")
    if len(wrappers) > _MOST_WRAPPERS:
        raise OptionError(f"wrappers may hold {_MOST_WRAPPERS} decorators, not {len(wrappers):,}")


def refuse_generator(job: Any, function: Any) -> None:
    if isgeneratorfunction(function) or isasyncgenfunction(function):
        raise JobError(f"the job {name_of(job)} has a yield, so calling it would run nothing")


def payload_of(value: object, refs: Sequence[Any]) -> bytes:
    """Pickles a value that holds these results of `refer`."""
    copies = [ref for ref in refs if ref is not None and not isinstance(ref, str)]
    if not copies:
        return pickle.dumps(value)
    strays = (home for home in map(_home_of, copies) if not is_importable(home))
    home = next(strays, None)
    try:
        return copy_of(value, home)
    except Exception as error:
        name = next(_obstacles(copies, home, set()), None)
        cause = f"it uses `{name}` ({shortened(error)})" if name else shortened(error)
        names = shortened(" or ".join(map(name_of, copies)))
        raise JobError(
            f"{names} cannot be sent to a worker: {cause}. It is "
            "copied with the globals and variables that it uses. Move it to the top level of a "
            "module of its own, or build such objects in the job or in the context= factory"
        ) from error


def _obstacles(functions: Iterable[Any], home: str | None, seen: set[Any]) -> Iterator[str]:
    """The globals and variables that keep these functions from being copied."""
    for function in map(_inside, functions):
        if type(function) is not FunctionType or function in seen:
            continue
        seen.add(function)
        used = {name: function.__globals__.get(name) for name in names_in(function.__code__)}
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with suppress(ValueError):
                used[name] = cell.cell_contents
        for name, value in sorted(used.items()):
            try:
                copy_of(value, home)
            except Exception:
                yield from (
                    _obstacles([value], home, seen) if type(value) is FunctionType else [name]
                )


@lru_cache(maxsize=1024)
def names_in(code: CodeType) -> tuple[str, ...]:
    """Every name that this code may look up among its globals."""
    inner = (names_in(item) for item in code.co_consts if isinstance(item, CodeType))
    return tuple({*code.co_names}.union(*inner))


def name_of(ref: Any) -> str:
    if isinstance(ref, str):
        return _tidied(ref)
    ref = _inside(ref)
    if task := place_of_task(ref):
        return ":".join(task)
    return f"{_home_of(ref)}:{getattr(ref, '__qualname__', type(ref).__qualname__)}"


def _tidied(path: str) -> str:
    if ":" not in path:  # what comes before the last dot may prove to be a class or a task
        path = ":".join(path.rsplit(".", 1))
    return ":".join(part.strip() for part in path.split(":"))


def _inside(function: Any) -> Any:
    while isinstance(function, partial):
        function = function.func
    return function


def _home_of(function: Any) -> str:
    return getattr(_inside(function), "__module__", None) or "builtins"


def _lookup(module: object, name: str) -> object:
    return reduce(lambda owner, part: getattr(owner, part, None), name.split("."), module)


def script_name(module: str) -> str | None:
    """The name under which a worker can import the running script."""
    script = sys.modules[module]
    if module not in ("__main__", "__mp_main__") or not getattr(script, "__file__", None):
        return None
    stem, _ = os.path.splitext(os.path.basename(str(script.__file__)))
    name = script.__spec__.name if script.__spec__ else stem
    return name if "." not in stem and is_importable(name) else None
