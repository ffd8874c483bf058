"""From an argument's class to the name that a store keeps, and back.

Only a worker imports the module in a stored name, as it does the job's. Any other process looks
among the modules that it has loaded, and shows a StandIn for a class that is not there.
"""

import sys
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from typing import Any

from wheelcron._jobs.argument_classes import CLASS_KINDS, tag_of
from wheelcron._jobs.copying import is_importable
from wheelcron._jobs.naming import script_name
from wheelcron._model.errors import JobError
from wheelcron._model.quoting import quoted, shortened

# Of the standard library, a stored name may import only these: some others act when imported.
_STANDARD = frozenset(("calendar", "http", "re", "signal", "socket", "uuid"))


class StandIn:
    """A stored object whose class this process lacks. It is stored again as it was."""

    __slots__ = ("_stored",)

    def __init__(self, tag: str, name: str, *state: Any) -> None:
        if type(name) is not str or not state:
            raise ValueError(f"its {tag} is damaged")
        self._stored = (tag, name, *state)

    def __getattr__(self, field: str) -> Any:
        if not field.startswith("_"):
            _, _, fields, *_ = self._stored
            if type(fields) is dict and field in fields:
                return fields[field]
        raise AttributeError(f"this stand-in for a class that is not imported has no {field!r}")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StandIn) and self._stored == other._stored

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        tag, path, state, *_ = self._stored
        _, _, name = str(path).rpartition(":")
        if type(state) is dict:
            return f"{name}({', '.join(f'{field}={item!r}' for field, item in state.items())})"
        return f"{name}.{state}" if tag == "$enum" else f"{name}({state!r})"


def stored_form(value: object) -> tuple[Any, ...] | None:
    """The tag, the class's name, and then the state. None for a class of no kind that is held."""
    if isinstance(value, StandIn):
        return value._stored
    kind: type = type(value)
    if not (known := _tag_and_name(kind)):
        return None
    tag, name = known
    return tag, name, *CLASS_KINDS[tag].state_of(value)


def for_run(tag: str, name: str, *state: Any) -> Any:
    """The object, for a job. It raises JobError if the class has been renamed or changed."""
    try:
        module, _, _ = name.partition(":")
        if _loaded(module) is None and _may_import(module):
            import_module(module)
        return _rebuilt(tag, name, state)
    except Exception as error:
        raise JobError(
            f"an argument's class, {quoted(name)}, cannot be loaded: {shortened(error)}. "
            "Put it back as it was, or update the entry's arguments"
        ) from error


def for_reader(tag: str, name: str, *state: Any) -> Any:
    with suppress(Exception):
        return _rebuilt(tag, name, state)
    return StandIn(tag, name, *state)


def _rebuilt(tag: str, name: str, state: tuple[Any, ...]) -> Any:
    found = _class_at(name)
    if _tag_of(found) != tag:
        raise ValueError(f"it is not {CLASS_KINDS[tag].what} that a store can hold")
    return CLASS_KINDS[tag].rebuild(found, *state)


_tag_of = lru_cache(maxsize=1024)(tag_of)


@lru_cache(maxsize=1024)
def _tag_and_name(kind: Any) -> tuple[str, str] | None:
    if not (tag := tag_of(kind)):
        return None
    if tag == "$model":  # Box[int] has no name of its own, and its objects equal those of Box
        kind = kind.__pydantic_generic_metadata__["origin"] or kind
    home = kind.__module__
    module = home if is_importable(home) else home in sys.modules and script_name(home)
    with suppress(ValueError):
        if module and _may_import(module) and _class_at(f"{home}:{kind.__qualname__}") is kind:
            return tag, f"{module}:{kind.__qualname__}"
    raise ValueError(
        f"is of type {kind.__name__}, which a worker cannot import from the top level of a module"
    )


def _may_import(module: str) -> bool:
    """A package's `__main__` is a program."""
    package, *_ = parts = module.split(".")
    if package in sys.stdlib_module_names:
        return module in _STANDARD
    return "__main__" not in parts and all(parts)


def _loaded(module: str) -> object:
    if module not in sys.modules and module == script_name("__main__"):
        module = "__main__"
    return sys.modules.get(module)


def _class_at(name: str) -> type:
    """It reads namespaces, since `getattr` could set off a lazy import or a property."""
    module, _, path = name.partition(":")
    if (found := _loaded(module)) is None:
        raise ValueError(f"stored data may not import the module {quoted(module)}")
    for part in path.split("."):
        if not issubclass(type(found := vars(found).get(part)), type):
            raise ValueError(f"the module {quoted(module)} has no class {quoted(path)}")
    return found  # type: ignore[return-value]
