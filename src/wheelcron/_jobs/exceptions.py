"""An exception as plain data, and the exception that another process makes from that.

Pickle would lose the frames, refuse many classes and import their modules.
"""

import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, reduce
from types import FunctionType, TracebackType
from typing import Any, NamedTuple

from wheelcron._model.rows import Plain

_MOST_LINKED = 30  # causes, contexts and members of groups
_MOST_FRAMES = 200
_FRAME = re.compile(r'^  File "(.*)", line (\d+), in (.*)$', re.MULTILINE)
_LAST_LINE = re.compile(r"^([A-Za-z_][\w.]*)(?:: (.*)|$)", re.MULTILINE | re.DOTALL)


class Place(NamedTuple):
    """Where one frame was."""

    file: str
    line: int
    function: str
    module: str | None = None


class ErrorRow(NamedTuple):
    classes: list[tuple[str, str]]  # the module and name of its class, and then of each base
    text: str
    args: Plain
    attributes: dict[str, Any]
    places: list[Place]
    cause: "ErrorRow | None"
    context: "ErrorRow | None"
    members: list["ErrorRow"]


def pack_error(error: BaseException, convert: Callable[[Any], Any]) -> ErrorRow:
    """`convert` makes its arguments and attributes fit to be sent."""
    seen: set[int] = set()

    def linked(other: BaseException | None) -> ErrorRow | None:
        is_new = id(other) not in seen and len(seen) < _MOST_LINKED
        return pack(other) if other is not None and is_new else None

    def pack(one: BaseException) -> ErrorRow:
        seen.add(id(one))
        places = [
            Place(frame.f_code.co_filename, line or 0, frame.f_code.co_name, _module_of(frame))
            for frame, line in traceback.walk_tb(jobs_frames(one))
        ]
        members = one.exceptions if isinstance(one, BaseExceptionGroup) else ()
        # Sentry marks the exceptions that it has seen, and the other process has seen none.
        attributes = {name: each for name, each in vars(one).items() if "sentry" not in name}
        return ErrorRow(
            [(str(kind.__module__), kind.__qualname__) for kind in type(one).__mro__],
            convert(text_of(one)),
            convert((one.message,) if isinstance(one, BaseExceptionGroup) else one.args),
            convert(attributes),
            places[-_MOST_FRAMES:],
            linked(one.__cause__),
            None if one.__suppress_context__ else linked(one.__context__),
            [*filter(None, map(linked, members))],
        )

    return pack(error)


def jobs_frames(error: BaseException) -> TracebackType | None:
    """The traceback from the job's own first frame on."""
    frames = error.__traceback__
    while frames and _module_of(frames.tb_frame).startswith("wheelcron."):
        frames = frames.tb_next
    return frames


def text_of(value: object) -> str:
    try:
        return "".join(str(value))  # a subclass of str becomes a plain one
    except Exception:
        return f"<unprintable {type(value).__name__}>"


def rebuild_error(row: ErrorRow) -> BaseException:
    """Of the same class if this process has imported that, and else of a like-named subclass."""
    args = (*row.args, [*map(rebuild_error, row.members)]) if row.members else row.args
    error = next(_candidates(row, args))
    if row.context:
        error.__context__ = rebuild_error(row.context)
    if row.cause:
        error.__cause__ = rebuild_error(row.cause)
    return error.with_traceback(traceback_of(row.places))


def error_from_traceback(text: str) -> BaseException:
    """The last exception of a printed traceback, as well as the text tells."""
    _, _, last = text.rpartition("Traceback (most recent call last):\n")
    path, message = found.groups("") if (found := _LAST_LINE.search(last)) else ("Exception", last)
    module, _, name = path.rpartition(".")
    classes = [(module or "builtins", name), ("builtins", "Exception")]
    return rebuild_error(
        ErrorRow(classes, message, (message,), {}, places_in(last), None, None, [])
    )


def places_in(stack: str) -> list[Place]:
    return [Place(file, int(line), function) for file, line, function in _FRAME.findall(stack)]


def traceback_of(places: list[Place]) -> TracebackType | None:
    """Real frames, with no variables: each is that of a generator which never starts."""
    frames = None
    for file, line, function, module in reversed(places):
        code = _unstarted.__code__.replace(
            co_filename=file, co_firstlineno=line, co_name=function, co_qualname=function
        )
        frame = FunctionType(code, {"__name__": module, "__file__": file})().gi_frame
        frames = TracebackType(frames, frame, -1, line)
    return frames


def _unstarted() -> Iterator[None]:
    yield


def _module_of(frame: Any) -> str:
    return str(frame.f_globals.get("__name__", ""))


def _candidates(row: ErrorRow, args: Plain) -> Iterator[BaseException]:
    """The best first. No `__init__` is called, since its parameters need not be the `args`."""
    own, *_ = row.classes
    for names in [*row.classes, ("builtins", "Exception")]:
        if not (base := _imported_class(*names)):
            continue
        for is_exact in (True, False) if names == own else (False,):
            error = None
            with suppress(Exception):
                kind: Any = base if is_exact else _look_alike(base, *own)
                made = kind.__new__(kind, *args)
                made.args = args
                vars(made).update(row.attributes, **{} if is_exact else {"_text": row.text})
                error = made if str(made) == row.text else None
            if error is not None:
                yield error


def _imported_class(module: str, name: str) -> Any:
    with suppress(KeyError, AttributeError):
        found: Any = reduce(getattr, name.split("."), sys.modules[module])
        if isinstance(found, type) and issubclass(found, BaseException):
            return found
    return None


@lru_cache(maxsize=256)
def _look_alike(base: type[BaseException], module: str, name: str) -> type[BaseException]:
    members = {"__module__": module, "__qualname__": name, "__str__": lambda self: self._text}
    return type(name.rpartition(".")[2], (base,), members)
