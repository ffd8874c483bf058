"""From a job's payload to something to call, and from its failure to text."""

import os
import sys
import traceback
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from importlib import import_module
from inspect import iscoroutinefunction
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from wheelcron._jobs.celery_app import with_broker
from wheelcron._jobs.context import current
from wheelcron._jobs.decorated import as_added
from wheelcron._jobs.exceptions import jobs_frames
from wheelcron._model.errors import JobError
from wheelcron._model.quoting import quoted

_LONGEST_FAILURE = 16 * 1024


def resolve(
    ref: Callable[..., Any] | str, aliases: Mapping[str, str] | None = None
) -> Callable[..., Any]:
    """A callable itself, or the one that "module:function", or its alias, names."""
    found: Any = ref
    if isinstance(ref, str):
        ref = aliases.get(ref, ref) if aliases else ref
        module, _, name = ref.partition(":")
        found = as_added(ref, reduce(getattr, name.split("."), _owner_at(module)))
    if not callable(found):
        raise JobError(f"{quoted(ref)} is of type {type(found).__name__}, which cannot be called")
    return found  # type: ignore[no-any-return]


def _owner_at(path: str) -> Any:
    """A module; or what one holds, since "shop.tasks.bill.delay" does not say where it ends."""
    try:
        return import_module(path)
    except ModuleNotFoundError as error:
        if not f"{path}.".startswith(f"{error.name}."):  # the module itself imports what is missing
            raise
        home, _, _ = str(error.name).rpartition(".")
        names = path.removeprefix(f"{home}.").split(".")
        if home not in sys.modules or not hasattr(sys.modules[home], names[0]):
            raise
    return reduce(getattr, names, sys.modules[home])


def is_async(function: Any) -> bool:
    return iscoroutinefunction(function) or iscoroutinefunction(type(function).__call__)


def assemble(
    job: Callable[..., Any] | str,
    wrappers: Sequence[Callable[..., Any] | str],
    takes_context: bool,
    aliases: Mapping[str, str] | None = None,
) -> tuple[Callable[..., Any], bool]:
    """The job inside its wrappers, the first outermost; and whether any layer is async."""
    call = with_broker(resolve(job, aliases))
    awaits = is_async(call)
    for ref in reversed(wrappers):
        call = resolve(ref, aliases)(call)
        if not callable(call):
            raise JobError(
                f"the wrapper {quoted(ref)} returned {quoted(call)}; it must return a function"
            )
        awaits |= is_async(call)
    return (lambda: call(current())) if takes_context else call, awaits


def code_changed_since(moment: float) -> bool:
    """Whether the file of any module that is imported has been written or replaced since then."""
    for module in [*sys.modules.values()]:
        # `getattr` would set off a lazy module's import.
        with suppress(AttributeError, OSError, TypeError):
            if os.stat(object.__getattribute__(module, "__file__")).st_ctime > moment:
                return True
    return False


def refuse_unrun(result: object) -> None:
    """Checks what a job returned, since a decorator hides a yield from `add`."""
    if type(result).__module__ == "contextlib":
        result = getattr(result, "gen", None)
    if type(result) is GeneratorType:
        frame = None if result.gi_suspended else result.gi_frame
    elif type(result) is AsyncGeneratorType:
        frame = result.ag_frame
    else:
        return
    if not frame or result.__name__ == "<genexpr>":
        return
    # The standard library's are results, not jobs: Executor.map gives one for work that is done.
    if str(frame.f_globals.get("__name__")).partition(".")[0] not in sys.stdlib_module_names:
        raise JobError(f"{result.__qualname__} has a yield, so calling it ran none of its code")


async def see_through(awaitable: Awaitable[object]) -> object:
    """Awaits a job's result, and any coroutine that a wrapper returned instead of awaiting."""
    result = await awaitable
    while type(result) is CoroutineType:
        result = await result
    if result is not None:
        refuse_unrun(result)
    return result


def describe_failure(error: BaseException) -> bytes:
    """The traceback from the job's own first frame on, cut in the middle if it is very long."""
    text = "".join(traceback.format_exception(type(error), error, jobs_frames(error))).rstrip()
    if type(error) is NameError and _was_raised_in_copy(error):
        text += "\nThis function was copied at `add`, with the globals that were defined by then."
    if len(text) > _LONGEST_FAILURE:
        half = _LONGEST_FAILURE // 2
        text = f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"
    return text.replace("\0", "\\x00").encode(errors="backslashreplace")


def _was_raised_in_copy(error: BaseException) -> bool:
    *_, (frame, _line) = traceback.walk_tb(error.__traceback__)
    return "__name__" in frame.f_globals and "__spec__" not in frame.f_globals
