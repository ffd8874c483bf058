from array import array
from typing import Self, final

from wheelcron._engine.prediction.shapes import PoolShape, Replayed
from wheelcron._engine.prediction.workload import Workload

@final
class Replay:
    def __new__(
        cls, workload: Workload, pool: PoolShape, opens: int, closes: int, by_tenant: array[int]
    ) -> Self: ...
    def fill(self, budget: int) -> bool: ...
    def play(self, budget: int) -> bool: ...
    def result(self) -> Replayed: ...
