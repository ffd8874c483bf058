"""An entry's arguments as bytes. The first byte tells the three encodings apart."""

import marshal
import pickle
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from types import ModuleType
from typing import Any

from wheelcron._jobs.copying import LimitedFile, TooLargeError, copy_of, load_copy
from wheelcron._jobs.quick_arguments import (
    LARGEST,
    has_oversized,
    marshal_of,
    scalars_of,
    weight_of,
)
from wheelcron._model.errors import JobError
from wheelcron._model.quoting import quoted, shortened

_PICKLE, _JSON = 0x80, ord("{")
# Values that any process can unpickle. They go by name, since importing them all is slow.
_STANDARD = frozenset(
    [("builtins", name) for name in ("int", "float", "bool", "str", "bytes", "NoneType")]
    + [("uuid", "UUID"), ("decimal", "Decimal"), ("datetime", "date"), ("datetime", "timedelta")]
)


def pack_arguments(args: Sequence[Any], kwargs: Mapping[str, Any] | None) -> bytes:
    if packed := marshal_of(args, kwargs):
        return packed
    args, kwargs = _checked(args, kwargs)
    if packed := marshal_of(args, kwargs or None):
        return packed
    if has_oversized([args, kwargs]):  # pickle would encode a huge str or int whole
        raise _too_large()
    try:
        return _pickled(args, kwargs)
    except TooLargeError:
        raise _too_large() from None


def store_arguments(args: Sequence[Any], kwargs: Mapping[str, Any] | None) -> bytes:
    """As JSON, which is all that a store holds."""
    args, kwargs = _checked(args, kwargs)
    if weight_of([args, kwargs], _json().least_size) > LARGEST:
        raise _too_large()
    try:
        text: bytes = _json().dump_arguments(args, kwargs)
    except TooLargeError:
        raise _too_large() from None
    if len(text) > LARGEST:
        raise _too_large()
    return text


def unpack_arguments(
    packed: bytes, unpickle: Callable[[bytes], Any] = pickle.loads
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """For a run. It imports the classes that stored arguments name, or raises JobError."""
    if (scalars := scalars_of(packed)) is not None:
        return scalars, {}
    if packed[0] == _JSON:
        args, kwargs = _json().load_for_run(packed)
    else:
        args, kwargs = unpickle(packed) if packed[0] == _PICKLE else marshal.loads(packed)
    return args, kwargs


def shown_arguments(packed: bytes) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """For a reader. Stored arguments import nothing, and may hold stand-ins for their objects."""
    if (scalars := scalars_of(packed)) is not None:
        return scalars, {}
    if packed[0] != _JSON:
        return unpack_arguments(packed, load_copy)
    args, kwargs = _json().load_for_reader(packed)
    return args, kwargs


@cache
def _json() -> ModuleType:
    """It is slow to import, and only stored arguments need it."""
    from wheelcron._jobs import json_arguments

    return json_arguments


def _checked(args: object, kwargs: object) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if not isinstance(args, (tuple, list)):
        raise JobError(
            f"args must be a tuple or a list, not {type(args).__name__}; "
            "for one argument, write args=(value,)"
        )
    if len(args) > LARGEST or (isinstance(kwargs, Mapping) and len(kwargs) > LARGEST):
        raise _too_large()
    if kwargs is None:
        return tuple(args), {}
    if not isinstance(kwargs, Mapping) or not all(isinstance(name, str) for name in kwargs):
        raise JobError("kwargs must be a dict whose keys are str")
    return tuple(args), dict(kwargs)


def _pickled(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bytes:
    for kind in {*map(type, (*args, *kwargs, *kwargs.values()))}:
        if (kind.__module__, kind.__name__) not in _STANDARD:
            return _copy(args, kwargs)
    file = LimitedFile()
    pickle.dump([args, kwargs], file)
    return file.getvalue()


def _copy(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bytes:
    try:
        return copy_of([args, kwargs])
    except TooLargeError:
        raise
    except Exception as error:
        culprit = "the arguments"
        for name, value in [*enumerate(args), *kwargs.items()]:
            try:
                copy_of(value)
            except Exception:
                culprit = f"{'args' if isinstance(name, int) else 'kwargs'}[{quoted(name)}]"
                break
        raise JobError(
            f"{culprit} cannot be sent to a worker: {shortened(error)}. Pass plain data, such as "
            "an id, and open connections in the job or in the scheduler's context= factory"
        ) from error


def _too_large() -> JobError:
    return JobError(
        "the arguments take too many bytes: the limit is 1 MiB; "
        "keep the data elsewhere and pass its id"
    )
