from collections.abc import Container

from wheelcron._model.rows import Plain

NO_RUN: bytes

def read_news(
    progress: bytes, records: bytes, news: dict[bytes, Plain], only: Container[bytes] | None = None
) -> None: ...
def pack_run(row: Plain) -> bytes: ...
