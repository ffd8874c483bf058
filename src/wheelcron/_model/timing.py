"""What lets a copy of an entry describe and predict itself."""

from datetime import datetime
from typing import Any, Protocol


class EntryTiming(Protocol):
    def describe(self, entry: Any) -> str: ...
    def upcoming(self, entry: Any, count: int) -> list[datetime]: ...


class Timed:
    """Its timing is no field of the dataclass, so `asdict` and `==` see only public values."""

    __slots__ = ("_timing",)
    _timing: EntryTiming

    def describe(self) -> str:
        """When the entry runs, in English.

        That is its schedule, with its calendar, start, end, remaining runs, skips and pause.
        """
        return self._own_timing().describe(self)

    def upcoming(self, count: int) -> list[datetime]:
        """Its next `count` runs from when this copy was read, in its zone; fewer if it ends.

        They follow its calendar, start, end, remaining runs, skips and pause. The list is empty
        while it is paused with no end, or its tenant is suspended. No delay is added.
        """
        return self._own_timing().upcoming(self, count)

    def _own_timing(self) -> EntryTiming:
        if not hasattr(self, "_timing"):
            raise TypeError("only an Entry that was read from a scheduler knows its times")
        return self._timing

    def __reduce__(self) -> tuple[Any, ...]:
        values = tuple(getattr(self, name) for name in type(self).__slots__)
        return _copied, (type(self), values, getattr(self, "_timing", None))


def _copied(kind: type, values: tuple[Any, ...], timing: EntryTiming | None) -> object:
    entry = kind(*values)
    if timing:
        object.__setattr__(entry, "_timing", timing)
    return entry
