"""What `entries` asks of memory or a store."""

from typing import NamedTuple


class EntryFilter(NamedTuple):
    """Which entries to list. None matches any."""

    tenant: bytes | None = None
    prefix: bytes = b""  # of the id
    paused: bool | None = None
    failing: bool | None = None
    at: int = 0  # now, if `paused` is given: a pause may end by itself
