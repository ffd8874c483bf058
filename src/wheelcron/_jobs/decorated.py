"""Functions that are added by their decorators, before their modules have a name for them."""

import sys
from collections.abc import Callable
from inspect import unwrap
from types import CodeType, FrameType
from typing import Any

from wheelcron._jobs.context import Running

# In a worker, what each decorator gave to `add` as its module was imported, by import path.
_given: dict[str, Callable[..., Any]] = {}


def is_being_decorated(module: str, name: str) -> bool:
    """Whether the module's top level is now applying the decorators of its only `def name`."""
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") == module:
            constants = frame.f_code.co_consts
            match [each for each in constants if type(each) is CodeType and each.co_name == name]:
                case [code]:
                    last = max(line or 0 for _, _, line in code.co_lines())
                    return bool(code.co_firstlineno <= frame.f_lineno <= last)
            return False
        frame = frame.f_back
    return False


def note_decorated(path: str, function: Callable[..., Any]) -> None:
    if Running.alone is not None:
        _given[path] = function


def as_added(path: str, found: Any) -> Any:
    """What a path names; unless its decorator returned something other than what it added."""
    given = _given.get(path)
    if given is None or unwrap(found, stop=lambda layer: layer is given) is given:
        return found
    return given
