"""This replica's allotments, and the sheets on which it posts them."""

import math
from collections.abc import Sequence
from itertools import islice

from wheelcron._engine.allotments.bulletin import HEADER, GateKey, sheet_text
from wheelcron._engine.allotments.shares import Rival, allotment_size, is_any_short
from wheelcron._model.rows import Plain

SHEET_SIZE = 64
_SHEETS_AT_ONCE = 32
_SPARE_SECONDS = 0.25


class Portion:
    """An allotment's slots, or its starts. No more is allowed than the bulletin shows."""

    __slots__ = ("allowed", "confirmed", "posted", "spare_since", "staked", "wanted")

    def __init__(self) -> None:
        self.wanted = self.staked = 0  # as the next posting will say
        self.posted = 0  # as the last one said
        self.confirmed = 0  # the bulletin shows at least this, and all before it has been read
        self.allowed = 0  # to the engine
        self.spare_since = math.inf  # while runs wait, though it has room for them

    def demand(self, used: int, waiting: int, now: float) -> int:
        """How many of the waiting runs count. Few do, if workers or another gate hold them up."""
        if not waiting or used >= self.allowed:
            self.spare_since = math.inf
        elif now >= self.spare_since + _SPARE_SECONDS:
            return min(waiting, used // 4 + 1)
        else:
            self.spare_since = min(self.spare_since, now)
        return waiting

    def stake_first(self, total: int, used: int, waiting: int, reserve: int) -> None:
        """As `resize`, of a new portion with no rival."""
        if total:
            self.wanted = min(used + waiting, total)
            self.staked = max(min(self.wanted + reserve, total), used)

    def resize(
        self, total: int, used: int, waiting: int, reserve: int, rivals: Sequence[Rival], grow: bool
    ) -> bool:
        """With `grow`, the engine may be allowed more. Returns whether there is news to post."""
        wanted = min(used + waiting, total)
        if wanted <= self.staked:  # it keeps a reserve, but posts nothing to top one up
            reserve = min(reserve, self.staked - wanted)
        if rivals:
            size = allotment_size(total, wanted, min(reserve, max(wanted, self.staked)), rivals)
        else:
            size = min(wanted + reserve, total)
        self.allowed = min(size, self.confirmed, size if grow else self.allowed)
        staked = max(size, used) if total else 0
        is_news = staked != self.staked
        if rivals and wanted != self.wanted:  # that matters only while somebody has too little
            is_news |= max(wanted, self.wanted) > staked or is_any_short(rivals)
        if is_news:
            self.staked, self.wanted = staked, wanted
        return is_news


class Allotment:
    """What this replica has of one gate. Times are steady seconds, but `until` is as in Stake."""

    __slots__ = (
        *("busy_at", "draining", "review_at", "sheet", "slots", "starts"),
        *("ticket", "turn_ends", "until", "used_turn", "window"),
    )

    def __init__(self, sheet: int, now: float) -> None:
        self.sheet = sheet
        self.slots, self.starts = Portion(), Portion()
        self.window = self.ticket = self.until = 0
        self.busy_at = now  # when it last had a run
        self.turn_ends = math.inf  # finite while another replica waits for its turn
        self.used_turn = False
        self.review_at = math.inf
        self.draining = False  # it uses more slots than it is allowed

    def post(self) -> Plain:
        """Its Stake. From now on the bulletin may show either that or the last one."""
        slots, starts = self.slots, self.starts
        slots.posted, starts.posted = slots.staked, 0 if self.until else starts.staked
        slots.confirmed = min(slots.confirmed, slots.posted)
        starts.confirmed = min(starts.confirmed, starts.posted)
        return (
            *(slots.staked, slots.wanted, starts.staked, starts.wanted),
            *(self.window, self.ticket, self.until),
        )


class Sheets:
    """Gates that get work together share a sheet, so that a burst rewrites few."""

    def __init__(self) -> None:
        self.allotments: dict[GateKey, Allotment] = {}
        self.changed: dict[int, None] = {}  # numbers, oldest first
        self._sheets: dict[int, dict[GateKey, Allotment]] = {}
        self._with_room: list[int] = []
        self._posted: list[tuple[GateKey, Allotment]] = []

    @property
    def is_backlogged(self) -> bool:
        return len(self.changed) > _SHEETS_AT_ONCE

    def add(self, key: GateKey, now: float) -> Allotment:
        if not self._with_room:
            self._with_room.append(HEADER + 1 + len(self._sheets))
        number = self._with_room[-1]
        sheet = self._sheets.setdefault(number, {})
        held = self.allotments[key] = sheet[key] = Allotment(number, now)
        if len(sheet) == SHEET_SIZE:
            self._with_room.pop()
        return held

    def remove(self, key: GateKey) -> None:
        number = self.allotments.pop(key).sheet
        if len(self._sheets[number]) == SHEET_SIZE:
            self._with_room.append(number)
        del self._sheets[number][key]
        self.changed[number] = None

    def change_all(self) -> None:
        self.changed = dict.fromkeys(self._sheets)

    def post(self) -> list[tuple[int, str]]:
        """The next of the sheets that have changed."""
        texts, self._posted = [], []
        for number in list(islice(self.changed, _SHEETS_AT_ONCE)):
            del self.changed[number]
            allotments = self._sheets[number].items()
            self._posted += allotments
            texts.append((number, sheet_text([(key, held.post()) for key, held in allotments])))
        return texts

    def confirm(self) -> list[tuple[GateKey, Allotment]]:
        """The last posting is in the bulletin. Returns the allotments that it made larger."""
        raised = []
        for key, held in self._posted:
            slots, starts = held.slots, held.starts
            is_larger = slots.posted > slots.confirmed or starts.posted > starts.confirmed
            if is_larger and self.allotments.get(key) is held:
                slots.confirmed, starts.confirmed = slots.posted, starts.posted
                raised.append((key, held))
        self._posted = []
        return raised
