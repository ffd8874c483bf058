"""What `history()` asks of memory or of a store."""

from typing import NamedTuple

from wheelcron._model.outcomes import Outcome, mask_of
from wheelcron._model.rows import NEVER, NO_TIME, Plain

EVERY_OUTCOME = mask_of(Outcome)


class HistoryQuery(NamedTuple):
    """The newest `limit` records with since <= finished < until, in µs."""

    limit: int
    id: bytes | None = None
    tenant: bytes | None = None
    outcomes: int = EVERY_OUTCOME
    since: int = NO_TIME
    until: int = NEVER
    before: Plain | None = None  # where the last page ended: a StoredPlace, or (position,)


class StoredPlace(NamedTuple):
    """A store's records are in descending order of the first five fields."""

    finished: int
    at: int
    attempt: int
    id: str
    nonce: int
    passed: int  # how many records that are equal in those fields have been on earlier pages


def page_of_history(
    found: list[tuple[int, Plain]], query: Plain
) -> tuple[list[Plain], Plain | None]:
    """From the positions and RunRows that memory has found, which may be one over the limit."""
    page = found[: HistoryQuery._make(query).limit]
    rows = [row for _, row in page]
    if len(page) == len(found):
        return rows, None
    position, _ = page[-1]
    return rows, (position,)
