from typing import final

from wheelcron._engine.places import Places
from wheelcron._engine.timings import Timings

PLAIN: int
ASYNC: int
THREADED: int
PERMIT: int
REPLACED: bytes

@final
class Runs:
    @property
    def places(self) -> Places: ...
    @property
    def timings(self) -> Timings: ...
