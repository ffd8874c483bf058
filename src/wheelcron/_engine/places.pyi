from typing import final

@final
class Places:
    wants_profile: bool
    def install(self, profile: bytes, lasting: bool = False) -> None: ...
