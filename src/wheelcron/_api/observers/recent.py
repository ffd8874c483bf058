"""What is remembered about runs between the messages that concern them."""

from collections import OrderedDict
from typing import Generic, TypeVar

from wheelcron._model.records import Run
from wheelcron._runtime.worker.outlet import RunLabel

_Value = TypeVar("_Value")


class RecentRuns(Generic[_Value]):
    """It forgets the run that was used longest ago, since the end of most is never heard of."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._values: OrderedDict[tuple[str, int], _Value] = OrderedDict()

    def put(self, run: Run | RunLabel, value: _Value) -> _Value:
        self._values[run.key, run.attempt] = value
        self._values.move_to_end((run.key, run.attempt))
        if len(self._values) > self._most:
            self._values.popitem(last=False)
        return value

    def pop(self, run: Run | RunLabel) -> _Value | None:
        return self._values.pop((run.key, run.attempt), None)
