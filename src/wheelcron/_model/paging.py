"""A page of a long list, and the cursor that says where the next one begins."""

import binascii
import json
from collections.abc import Iterable
from typing import Any, TypeVar

from wheelcron._model.errors import OptionError
from wheelcron._model.quoting import quoted

Item = TypeVar("Item")

_LONGEST_CURSOR = 8192  # an id of 512 control characters takes half of that
_TO_URL = bytes.maketrans(b"+/", b"-_")
_FROM_URL = bytes.maketrans(b"-_", b"+/")


class Page(list[Item]):
    """A list of entries or runs, with a `cursor` that asks for those that follow.

    `cursor` is None on the last page. Otherwise it is text that needs no escaping in a URL. It
    never expires, and any process may use it. It marks a place and grants nothing, so give the
    same filters with it each time.
    """

    __slots__ = ("cursor",)

    def __init__(self, items: Iterable[Item] = (), cursor: str | None = None) -> None:
        super().__init__(items)
        self.cursor = cursor


def cursor_at(listing: str, *place: int | str) -> str:
    """`listing` names the call whose cursor it is, and `place` holds the last row's sort key."""
    text = json.dumps([listing, *place], ensure_ascii=False, separators=(",", ":"))
    encoded = binascii.b2a_base64(text.encode(), newline=False)
    return encoded.translate(_TO_URL).rstrip(b"=").decode()


def place_of(name: str, cursor: object, listing: str, *types: type[int | str]) -> list[Any]:
    """What `cursor_at` was given. Each value fits a database's column, since users can forge it."""
    match _decoded(cursor):
        case [found, *place] if found == listing and [*map(type, place)] == [*types]:
            if all(map(_is_storable, place)):
                return place
    raise OptionError(
        f"{name} must be the .cursor of an earlier page of {listing}, not {quoted(cursor)}"
    )


def _decoded(cursor: object) -> object:
    if not isinstance(cursor, str) or len(cursor) > _LONGEST_CURSOR:
        return None
    try:
        padded = cursor.encode().translate(_FROM_URL) + b"=" * (-len(cursor) % 4)
        return json.loads(binascii.a2b_base64(padded, strict_mode=True).decode())
    except (ValueError, RecursionError):
        return None


def _is_storable(value: Any) -> bool:
    if isinstance(value, int):
        return -(2**63) <= value < 2**63
    return "\0" not in value and bool(value.encode(errors="replace").decode() == value)
