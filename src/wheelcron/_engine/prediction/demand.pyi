from typing import Self, final

from wheelcron._engine.prediction.shapes import PoolShape, Stretch
from wheelcron._engine.prediction.workload import Workload

@final
class Demand:
    occurrences: int
    step: int
    def __new__(cls, workload: Workload, pool: PoolShape) -> Self: ...
    def count(self, budget: int) -> bool: ...
    def stretches(self, workers: int) -> list[Stretch]: ...
