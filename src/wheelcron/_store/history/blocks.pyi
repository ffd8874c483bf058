def check_records(chunk: bytes) -> None: ...
def cut(chunks: list[bytes], successes: bool) -> tuple[list[bytes], int]: ...
def pack(chunk: bytes) -> tuple[int, int, int, int, bytes]: ...
def unpack(block: bytes) -> bytes: ...
def record_of(
    finished: int,
    id: bytes,
    tenant: bytes,
    at: int,
    nonce: int,
    started: int,
    attempt: int,
    outcome: int,
    text: bytes,
    count: int,
    will_retry: int,
) -> bytes: ...
