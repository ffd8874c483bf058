"""How a gate's slots, or its starts, are divided. Replicas that have read the same agree."""

from collections.abc import Sequence
from typing import NamedTuple


class Rival(NamedTuple):
    """Another party's part in one of the two."""

    held: int
    wanted: int | None  # None if it will give nothing back on request, and asks for no more
    is_ahead: bool  # its ticket comes before this replica's


def fair_share(total: int, wanted: int, rivals: Sequence[Rival]) -> int:
    """Equal shares, but nobody gets more than it wants. What is left over goes by ticket."""
    left = max(total - sum(rival.held for rival in rivals if rival.wanted is None), 0)
    wants = sorted([wanted, *(rival.wanted for rival in rivals if rival.wanted)])
    for place, want in enumerate(wants):
        level, extra = divmod(left, len(wants) - place)
        if want > level:
            ahead = sum(rival.is_ahead and (rival.wanted or 0) > level for rival in rivals)
            return min(wanted, level + (ahead < extra))
        left -= want
    return wanted


def allotment_size(total: int, wanted: int, reserve: int, rivals: Sequence[Rival]) -> int:
    """As much of its share as is free, and up to `reserve` more that nobody wants."""
    share = fair_share(total, wanted, rivals)
    free = total - sum(rival.held for rival in rivals)
    spare = total - share - sum(max(rival.held, rival.wanted or 0) for rival in rivals)
    own_spare = -(-max(spare, 0) // (len(rivals) + 1))  # the rest is for the others' reserves
    return max(min(share + min(own_spare, reserve), free), 0)


def is_any_short(rivals: Sequence[Rival]) -> bool:
    return any(rival.held < (rival.wanted or 0) for rival in rivals)


def is_owed_a_turn(held: int, rivals: Sequence[Rival]) -> bool:
    """Whether a rival has less than this replica, and less than it wants, for its ticket alone."""
    return any(not r.is_ahead and r.held < min(r.wanted or 0, held) for r in rivals)
