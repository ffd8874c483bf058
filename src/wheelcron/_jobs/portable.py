"""Copies of what a job logs, which the caller can unpickle without importing the job's code."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta, timezone
from enum import Enum
from functools import partial
from types import SimpleNamespace
from typing import Any

from wheelcron._jobs.exceptions import pack_error, rebuild_error, text_of

_LONGEST_TEXT = 64 * 1024
_DEEPEST = 8
_SHALLOW = _DEEPEST - 3  # the depth at which an object's attributes start
_SCALARS = frozenset({type(None), bool, int, float, date, timedelta})
_LOGGERS = (logging.Logger, logging.RootLogger)  # they are pickled by name
# By name, so that no worker imports them for this.
_VALUE_CLASSES = {("uuid", "UUID"), ("decimal", "Decimal")}


class Sketch(SimpleNamespace):
    """Stands for an object: it has that one's text, and its public attributes."""

    def __str__(self) -> str:
        return str(self._text)


class _Rebuilt:
    """It is unpickled as the result of a call."""

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self._call = function, args

    def __reduce__(self) -> Any:
        return self._call


def portable(value: Any, depth: int = 0) -> Any:
    """Plain data and exceptions keep their types. Any other object becomes its text."""
    kind = type(value)
    if kind is str and len(value) <= _LONGEST_TEXT:
        return value
    if kind in _SCALARS or kind in _LOGGERS:
        return value
    if depth < _DEEPEST:
        deeper = partial(portable, depth=depth + 1)
        if issubclass(kind, dict):
            return {
                key if type(key) is str else text_of(key): (
                    item if type(item) in _SCALARS else portable(item, depth + 1)
                )
                for key, item in [*value.items()]
            }
        if kind is list:
            return [*map(deeper, value)]
        if kind is tuple:
            match value:
                case (type(), BaseException() as error, _) if depth + 1 < _SHALLOW:
                    return _Rebuilt(exc_info_of, deeper(error))
            return tuple(map(deeper, value))
        # Its attributes may lead back to it, so an exception among them becomes text.
        if issubclass(kind, BaseException) and depth < _SHALLOW:
            return _Rebuilt(rebuild_error, pack_error(value, partial(portable, depth=_SHALLOW)))
    if (kind.__module__, kind.__name__) in _VALUE_CLASSES:
        return value
    if kind is datetime:
        offset = value.utcoffset()
        return value if offset is None else value.replace(tzinfo=timezone(offset))
    text = text_of(value)
    return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + " [cut]"


def sketched(value: Any) -> Any:
    """As `portable`, but an object keeps the attributes that a filter might read."""
    copy = portable(value)
    if type(copy) is not str or issubclass(type(value), str):
        return copy
    attributes = _attributes_of(value).items()
    public = {name: each for name, each in attributes if not name.startswith("_")}
    return Sketch(_text=copy, **portable(public, _SHALLOW))


def exc_info_of(error: BaseException) -> tuple[Any, ...]:
    return type(error), error, error.__traceback__


def _attributes_of(value: Any) -> Mapping[str, Any]:
    kind = type(value)
    if issubclass(kind, Enum):
        return {"name": value.name, "value": value.value}
    if names := getattr(kind, "__dataclass_fields__", None) or getattr(kind, "_fields", None):
        with suppress(TypeError):
            return {name: getattr(value, name, None) for name in names}
    return dict(getattr(value, "__dict__", {}))
