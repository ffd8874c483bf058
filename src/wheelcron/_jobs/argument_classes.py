"""The kinds of user's class whose objects a store holds, as a name and plain state.

Stored data must not run code. So a name must lead to a class of the stored kind, and its object is
made by setting its declared fields: no `__init__`, `__post_init__` or validator is called.
Each `state_of` raises ValueError for an object that would not come back as it is, and each
`rebuild` for state that no longer fits the class.
"""

import dataclasses
import sys
from collections.abc import Callable, Mapping
from enum import Enum, Flag
from functools import cached_property, partial, reduce
from operator import or_
from typing import Any, NamedTuple

import msgspec

from wheelcron._model.quoting import quoted

Default = Callable[[], Any] | None  # what gives a field's default, if it has one


class ClassKind(NamedTuple):
    what: str
    covers: Callable[[Any], bool]  # of a class
    state_of: Callable[[Any], list[Any]]
    rebuild: Callable[..., Any]  # from the class and the state's items


def _filled(stored: Mapping[str, Any], defaults: Mapping[str, Default]) -> dict[str, Any]:
    """A field that is new since the object was stored takes its default."""
    if gone := stored.keys() - defaults.keys():
        raise ValueError(f"it no longer has the field {quoted(min(gone))}")
    fields = {}
    for name, default in defaults.items():
        if name in stored:
            fields[name] = stored[name]
        elif default:
            fields[name] = default()
        else:
            raise ValueError(f"its field {name!r} is not stored, and has no default")
    return fields


def _default_of(field: Any, missing: object) -> Default:
    if field.default_factory is not missing:
        return field.default_factory  # type: ignore[no-any-return]
    return None if field.default is missing else lambda: field.default


def _declared_state(value: Any, names: list[str]) -> dict[str, Any]:
    for name in getattr(value, "__dict__", {}).keys() - {*names, "__orig_class__"}:
        if not isinstance(getattr(type(value), name, None), cached_property):
            raise ValueError(f"has the attribute {name!r}, which is not one of its fields")
    if unset := [name for name in names if not hasattr(value, name)]:
        raise ValueError(f"has no value in its field {unset[0]!r}")
    return {name: getattr(value, name) for name in names}


def _member_state(member: Any) -> list[Any]:
    """By name, since `auto()` gives a member another value when one is put before it."""
    name = "|".join(str(each.name) for each in member) if isinstance(member, Flag) else member.name
    if _member_of(type(member), name) != member:
        raise ValueError("has a bit with no name")
    return [name]


def _member_of(kind: Any, name: str) -> Any:
    try:
        if not issubclass(kind, Flag):
            return kind.__members__[name]
        return reduce(or_, (kind.__members__[each] for each in name.split("|") if each), kind(0))
    except KeyError as error:
        raise ValueError(f"it has no member {error}") from None


def _is_dataclass(kind: Any) -> bool:
    """One that is also a list, say, holds more than its fields."""
    builtin = {base for base in kind.__mro__ if base.__module__ == "builtins"}
    return dataclasses.is_dataclass(kind) and builtin == {object}


def _dataclass_state(value: Any) -> list[Any]:
    return [_declared_state(value, [field.name for field in dataclasses.fields(value)])]


def _dataclass_of(kind: Any, stored: dict[str, Any]) -> Any:
    defaults = {f.name: _default_of(f, dataclasses.MISSING) for f in dataclasses.fields(kind)}
    value = object.__new__(kind)
    for name, item in _filled(stored, defaults).items():
        object.__setattr__(value, name, item)
    return value


def _is_named_tuple(kind: Any) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_field_defaults")


def _named_tuple_of(kind: Any, stored: dict[str, Any]) -> Any:
    known = kind._field_defaults
    defaults = {name: partial(known.get, name) if name in known else None for name in kind._fields}
    return tuple.__new__(kind, _filled(stored, defaults).values())


def _is_struct(kind: Any) -> bool:
    """msgspec has no way to make one without its `__post_init__`."""
    return issubclass(kind, msgspec.Struct) and not hasattr(kind, "__post_init__")


def _struct_of(kind: Any, stored: dict[str, Any]) -> Any:
    if gone := stored.keys() - set(kind.__struct_fields__):
        raise ValueError(f"it no longer has the field {quoted(min(gone))}")
    return kind(**stored)


def _is_pydantic(base: str, kind: Any) -> bool:
    """`base` is "module:class". Nobody has a subclass of what has not been imported."""
    module, _, name = base.partition(":")
    return issubclass(kind, getattr(sys.modules.get(module), name, ()))


def _model_state(model: Any) -> list[Any]:
    """Its fields, and then what else pydantic's own copies keep, if there is any."""
    names = [*type(model).model_fields]
    more = {
        "unset": [name for name in names if name not in model.model_fields_set],
        "extra": model.model_extra,
        "private": model.__pydantic_private__,
    }
    more = {name: value for name, value in more.items() if value}
    return [_declared_state(model, names), *([more] if more else ())]


def _model_of(kind: Any, stored: dict[str, Any], more: dict[str, Any] | None = None) -> Any:
    from pydantic_core import PydanticUndefined

    more = more or {}
    defaults = {
        name: None if field.is_required() else partial(_model_default, field, stored)
        for name, field in kind.model_fields.items()
    }
    has_extra, private = kind.model_config.get("extra") == "allow", kind.__private_attributes__
    extra = dict(more.get("extra", ()))
    if extra and not has_extra:
        raise ValueError(f"it no longer allows the extra field {quoted(min(extra))}")
    kept = more.get("private", {})
    given = {name: kept[name] for name in private if name in kept}
    for name in private.keys() - kept.keys():
        if (default := _private_default(private[name])) is not PydanticUndefined:
            given[name] = default
    state = {
        "__dict__": _filled(stored, defaults),
        "__pydantic_fields_set__": {*stored, *extra}.difference(more.get("unset", ())),
        "__pydantic_extra__": extra if has_extra else None,
        "__pydantic_private__": given if private else None,
    }
    model = object.__new__(kind)
    for name, value in state.items():
        object.__setattr__(model, name, value)
    return model


def _model_default(field: Any, others: dict[str, Any]) -> Any:
    if getattr(field, "default_factory_takes_validated_data", False):
        return field.default_factory(others)
    return field.get_default(call_default_factory=True)


def _private_default(attribute: Any) -> Any:
    return attribute.default_factory() if attribute.default_factory else attribute.get_default()


def _is_url(kind: Any) -> bool:
    is_own = kind.__module__.partition(".")[0] in ("pydantic", "pydantic_core")
    return is_own and _is_pydantic("pydantic.networks:AnyUrl", kind)


# By the tag under which each is stored.
CLASS_KINDS = {
    "$enum": ClassKind("an enum", lambda kind: issubclass(kind, Enum), _member_state, _member_of),
    "$model": ClassKind(
        "a pydantic model",
        partial(_is_pydantic, "pydantic.main:BaseModel"),
        _model_state,
        _model_of,
    ),
    "$dataclass": ClassKind("a dataclass", _is_dataclass, _dataclass_state, _dataclass_of),
    "$namedtuple": ClassKind(
        "a named tuple",
        _is_named_tuple,
        lambda value: [_declared_state(value, [*value._fields])],
        _named_tuple_of,
    ),
    "$struct": ClassKind(
        "a msgspec Struct",
        _is_struct,
        lambda value: [_declared_state(value, [*value.__struct_fields__])],
        _struct_of,
    ),
    "$url": ClassKind("a URL of pydantic's", _is_url, lambda url: [str(url)], lambda c, t: c(t)),
}


def tag_of(kind: type) -> str | None:
    """None for a class that a store does not hold. A finalizer would run on stored data."""
    tags = (tag for tag, each in CLASS_KINDS.items() if each.covers(kind))
    return None if hasattr(kind, "__del__") else next(tags, None)
