"""What a prediction needs of an engine that has no store, as a long read."""

from collections.abc import Iterator
from typing import Any

from wheelcron._engine.accounts import Accounts
from wheelcron._engine.engine import Engine
from wheelcron._engine.prediction.gathering import Gatherer

_SLICE = 2000


def workload(
    engine: Engine, accounts: Accounts, floor: int, end: int, custom: dict[int, bytes]
) -> Iterator[list[Any]]:
    """The items are those of the operation `workload`."""
    gatherer, place = Gatherer(floor, end), 1
    while place:
        place = gatherer.scan(engine.table, place, _SLICE, custom)
        yield [("entries", gatherer.flush())]
    for plans in accounts.plans():
        yield [("plans", plans)]
