"""Arguments as JSON. This is part of the store's format.

The text is {"args": [...], "kwargs": {...}}, where empty kwargs are left out. A value that JSON
lacks is an object with one key that starts with "$", such as {"$uuid": "..."}, {"$tuple": [...]} or
{"$dataclass": ["module:Class", {...}]}. A dict that would look like one of those, or has a key that
is not a str, is written as {"$dict": [[key, value]]}. Equal arguments give the same text in every
process, so that an `add` at each boot changes nothing.
"""

import json
import math
import re
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from functools import cache, partial
from typing import Any, TypeAlias
from uuid import UUID

from wheelcron._jobs.argument_classes import CLASS_KINDS
from wheelcron._jobs.argument_names import StandIn, for_reader, for_run, stored_form
from wheelcron._jobs.argument_values import VALUE_FORMS
from wheelcron._jobs.copying import TooLargeError
from wheelcron._jobs.quick_arguments import LARGEST, weight_of
from wheelcron._model.errors import JobError
from wheelcron._model.quoting import quoted, shortened

_UNCHANGED = frozenset({str, int, bool, type(None)})
_COLLECTIONS: dict[type, str] = {tuple: "$tuple", set: "$set", frozenset: "$frozenset"}
_DEEPEST = 100
_SURROGATE_PAIR = re.compile(r"[\ud800-\udbff][\udc00-\udfff]")
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode

# Where a value is: "args" or "kwargs", or its container's place and its index or key.
_Place: TypeAlias = "str | tuple[_Place, object]"
# Makes an object of a user's class from its tag, its class's name and its state.
Maker: TypeAlias = Callable[..., Any]


def least_size(value: object) -> int:
    """Of a value that JSON lacks, once it is written."""
    if type(value) is bytearray:
        return len(value)
    return 10 + len(str(value)) if type(value) in (UUID, Decimal, date, datetime) else 1


def dump_arguments(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bytes:
    """It may raise TooLargeError. The caller has weighed all that is not in a set or an object."""
    room = [LARGEST]
    try:
        whole = {"args": _plain(list(args), "args", 0, room)}
        if kwargs:
            whole["kwargs"] = _plain(kwargs, "kwargs", 0, room)
        text = _encode(whole)
        if "\\ud" in text and _SURROGATE_PAIR.search(json.dumps(whole, ensure_ascii=False)):
            raise ValueError("a str has two surrogates, which would come back as one character")
        return text.encode()
    except JobError:
        raise
    except ValueError as error:
        raise JobError(f"the arguments cannot be stored: {error}") from None


def _load(make: Maker, packed: bytes) -> tuple[tuple[Any, ...], dict[str, Any]]:
    text = packed.decode()
    whole = (_tagged(make) if "$" in text else _untagged).raw_decode(text)[0]
    return tuple(whole["args"]), whole.get("kwargs", {})


load_arguments = partial(_load, StandIn)  # it touches no class of the user's
load_for_run = partial(_load, for_run)
load_for_reader = partial(_load, for_reader)


def _plain(value: Any, place: _Place, depth: int, room: list[int]) -> Any:
    kind = type(value)
    if kind in _UNCHANGED or (kind is float and math.isfinite(value)):
        return value
    if depth > _DEEPEST:
        raise _refusal(place, f"is nested more than {_DEEPEST} deep, or contains itself")
    depth += 1
    if kind is list:
        return _plain_items(value, place, depth, room)
    if kind is dict:
        for key in value:
            if type(key) is not str or (len(value) == 1 and key.startswith("$")):
                return {"$dict": _plain_pairs(value, place, depth, room)}
        return _plain_fields(value, place, depth, room)
    if kind in _COLLECTIONS:
        members = [*value] if kind is tuple else _weighed([*value], room)
        written = _plain_items(members, place, depth, room)
        return {_COLLECTIONS[kind]: written if kind is tuple else sorted(written, key=_encode)}
    try:
        if form := VALUE_FORMS.get(kind):
            return {form.tag: form.write(value)}
        stored = stored_form(value)
    except ValueError as error:
        raise _refusal(place, str(error)) from None
    if not stored:
        raise _refusal(place, f"is {value}" if kind is float else f"is of type {kind.__name__}")
    tag, name, *state = _weighed(stored, room)
    return {tag: [name, *_plain_state(state, place, depth, room)]}


def _plain_items(items: list[Any], place: _Place, depth: int, room: list[int]) -> list[Any]:
    return [
        item if type(item) in _UNCHANGED else _plain(item, (place, at), depth, room)
        for at, item in enumerate(items)
    ]


def _plain_fields(items: dict[str, Any], place: _Place, depth: int, room: list[int]) -> Any:
    return {
        key: item if type(item) in _UNCHANGED else _plain(item, (place, key), depth, room)
        for key, item in items.items()
    }


def _plain_state(parts: list[Any], place: _Place, depth: int, room: list[int]) -> list[Any]:
    return [_plain(part, place, depth, room) for part in parts]


def _plain_pairs(items: dict[Any, Any], place: _Place, depth: int, room: list[int]) -> list[Any]:
    return [
        [_plain(key, (place, key), depth, room), _plain(item, (place, key), depth, room)]
        for key, item in items.items()
    ]


def _weighed(contents: Any, room: list[int]) -> Any:
    """Objects that share their parts could else take hours to write out."""
    room[0] -= weight_of(contents, least_size)
    if room[0] < 0:
        raise TooLargeError
    return contents


def _named(place: _Place) -> str:
    if isinstance(place, str):
        return place
    container, key = place
    return f"{_named(container)}[{quoted(key)}]"


def _refusal(place: _Place, fault: str) -> JobError:
    return JobError(
        f"{shortened(_named(place), 100)} {fault}, so a store could not give it back as it is. "
        "Use plain values and collections, dates and times, UUID, Decimal, Path, enums, "
        "dataclasses or pydantic models; for any other object, pass its id"
    )


@cache
def _tagged(make: Maker) -> json.JSONDecoder:
    readers: dict[str, Callable[[Any], Any]] = {
        "$dict": dict,
        **{tag: kind for kind, tag in _COLLECTIONS.items()},
        **{form.tag: form.read for form in VALUE_FORMS.values()},
    }

    def revive(items: dict[str, Any]) -> Any:
        if len(items) == 1:
            for tag in items:
                if tag in readers:
                    return readers[tag](items[tag])
                if tag in CLASS_KINDS:
                    return make(tag, *items[tag])
        return items

    return json.JSONDecoder(object_hook=revive)


_untagged = json.JSONDecoder()
