from array import array
from typing import Self, final

PROFILED_MS: int

@final
class LoadProfile:
    def __new__(cls, start: int) -> Self: ...
    def fold(self, counts: array[int], budget: int) -> bytes | None: ...
