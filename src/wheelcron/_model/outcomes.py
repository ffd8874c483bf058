"""How a run can end."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Self


class Outcome(StrEnum):
    """How a run ended. Each member is a `str`, so `run.outcome == "ok"` works.

    The scheduler logs failures at `ERROR`, `skipped` and `missed` at `WARNING`, `cancelled` at
    `INFO` and `ok` at `DEBUG`. Of runs that never started, it lists ten a second and counts the
    rest.
    """

    # A code is stored, so it never changes. Cython has the same ones, in _engine/ledger.pxd.
    OK = "ok", 0, False
    """The job returned."""
    ERROR = "error", 1, True
    """It raised, called `sys.exit`, or could not be loaded."""
    TIMEOUT = "timeout", 2, True
    """It was stopped at its timeout."""
    CRASHED = "crashed", 3, True
    """Its worker died, as by a segfault or the out-of-memory killer."""
    SKIPPED = "skipped", 4, False
    """The last occurrence had not ended, the backlog was full, or `skip` dropped it."""
    MISSED = "missed", 5, False
    """It passed while nothing was firing."""
    CANCELLED = "cancelled", 6, False
    """It was ended by `cancel`, a pause, a removal, a suspension, a newer occurrence or a stop."""

    code: int
    is_failure: bool  # it is retried, and has an error rather than a reason

    def __new__(cls, word: str, code: int = 0, is_failure: bool = False) -> Self:
        member = str.__new__(cls, word)
        member._value_, member.code, member.is_failure = word, code, is_failure
        return member


def mask_of(outcomes: Iterable[Outcome]) -> int:
    """A set of outcomes as the engine and the stores take it: a bit for each code."""
    return sum({1 << outcome.code for outcome in outcomes})


BY_CODE = {outcome.code: outcome for outcome in Outcome}
FAILURES = tuple(outcome for outcome in Outcome if outcome.is_failure)
