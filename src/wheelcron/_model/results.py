"""What a job returned, as the text of its successful run's record."""

import json
import sys
from typing import Any

from wheelcron._model.quoting import shortened

LARGEST_RESULT = 16 * 1024  # bytes of JSON
NOT_KEPT = b"!"  # no JSON begins so; the cause follows
_DEEPEST = 100  # so that whoever reads it has the stack to
_TOO_LARGE = f"it takes more than {LARGEST_RESULT:,} bytes as JSON"
_SCALARS = (str, int, float, type(None))


def _as_json(value: Any) -> Any:
    """What stands in JSON for a value that it lacks. Its parts may need the same."""
    import dataclasses
    from datetime import date, time, timedelta
    from decimal import Decimal
    from enum import Enum
    from uuid import UUID

    if isinstance(value, Enum):
        return value.value
    if isinstance(value, (date, time)):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, (Decimal, UUID)):
        return str(value)
    if issubclass(type(value), getattr(sys.modules.get("pydantic.main"), "BaseModel", ())):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(type(value)):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise TypeError(f"a value of type {type(value).__name__} is not JSON")


_encode = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_as_json
).encode


def pack_result(value: object) -> bytes:
    """It never raises an Exception: the job has done its work, and must not fail for this."""
    try:
        _check_size(value)
        text = _encode(value).encode(errors="backslashreplace")
        if len(text) > LARGEST_RESULT:
            raise ValueError(_TOO_LARGE)
    except Exception as error:
        return NOT_KEPT + shortened(error).encode(errors="backslashreplace")
    return text


def unpack_result(text: str) -> tuple[Any, str | None]:
    """The value, and None; or None, and why there is no value."""
    if reason := why_not_kept(text.encode()):
        return None, reason
    try:
        return json.loads(text), None
    except (ValueError, RecursionError):
        return None, "its result is damaged"


def why_not_kept(text: bytes) -> str | None:
    if not text.startswith(NOT_KEPT):
        return None
    return f"its result was not kept: {text.removeprefix(NOT_KEPT).decode()}"


def _check_size(value: object) -> None:
    """Refuses a huge value at once. Encoding it might take the run past its timeout."""
    room, level = LARGEST_RESULT, [value]
    for _ in range(_DEEPEST):
        inner: list[object] = []
        for item in level:
            if isinstance(item, (str, list, tuple, dict)):
                if (room := room - len(item)) < 0:
                    raise ValueError(_TOO_LARGE)
                if not isinstance(item, str):
                    inner += item
                if isinstance(item, dict):
                    inner += item.values()
            elif not isinstance(item, _SCALARS):
                inner.append(_as_json(item))
        if not (level := inner):
            return
    raise ValueError(f"it is nested more than {_DEEPEST} deep, or contains itself")
