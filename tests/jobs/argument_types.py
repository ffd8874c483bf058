"""Classes of the kinds that a store holds."""

import dataclasses
import enum
from datetime import timedelta
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
import pydantic

T = TypeVar("T")
calls = []  # of code that stored data must not run


class Plan(enum.StrEnum):
    FREE = enum.auto()
    PRO = enum.auto()


class Days(enum.IntFlag):
    MON = 1
    TUE = 2


@dataclasses.dataclass(frozen=True, slots=True)
class Point:
    x: Any
    y: Any = 0


@dataclasses.dataclass
class Order:
    class State(enum.Enum):
        OPEN = (1, 2)

    cents: int
    lines: list = dataclasses.field(default_factory=list)

    def __post_init__(self):
        calls.append("post_init")
        self.cents *= 100

    @cached_property
    def label(self):
        return f"{self.cents} cents"


class Span(NamedTuple):
    start: Any
    length: Any = timedelta(0)


class Event(msgspec.Struct):
    what: Any


class Hook(pydantic.BaseModel, extra="allow"):
    url: pydantic.HttpUrl = pydantic.Field(alias="URL")
    plan: Plan = Plan.FREE
    anything: Any = None
    _tries: int = 3

    @pydantic.field_validator("plan")
    @classmethod
    def note(cls, plan):
        calls.append("validator")
        return plan


class Box(pydantic.BaseModel, Generic[T]):
    item: T


class Tags(pydantic.RootModel[set[str]]):
    pass


@dataclasses.dataclass
class Temporary:
    path: str

    def __del__(self):
        calls.append("del")


def samples():
    hook = Hook(URL="https://example.com/a", anything=(Point(1), b"\0"), more={Plan.PRO: 1})
    hook._tries = 5
    order = Order(2, [Span(Plan.PRO, timedelta(days=-1, microseconds=1)), Order.State.OPEN])
    return Plan.PRO, Days.MON | Days.TUE, Days(0), {Point(2), Point((1,))}, order, hook, Event({1})


def check(*args, **kwargs):
    assert (args, kwargs) == (samples(), {"tags": Tags({"a", "b"})})
    assert [*map(type, args)] == [*map(type, samples())]
