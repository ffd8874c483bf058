from typing import final

@final
class Timings:
    def rows(self) -> list[tuple[str, bool, list[int]]]: ...
