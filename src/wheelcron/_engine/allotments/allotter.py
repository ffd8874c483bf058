"""How much of each gate this replica stakes, and how much of that the engine may use.

The engine is allowed no more than the bulletin has confirmed, and no more than the setting less
what the others had posted by then. Whoever raises a stake last has therefore read every other, so
the sum stays within the setting even when two stake at once.
"""

import math
import random
from heapq import heappop, heappush
from itertools import islice
from typing import Protocol

from wheelcron._engine.allotments.bulletin import GateKey
from wheelcron._engine.allotments.parties import Parties
from wheelcron._engine.allotments.shares import Rival, is_owed_a_turn
from wheelcron._engine.allotments.sheets import Allotment, Sheets

LINGER_SECONDS = 2.0  # an idle allotment is kept, so that steady work needs no round trip
TURN_SECONDS = 0.25  # what cannot be divided is held for about this long while others wait
# A run may need a tenant's allotment and a throttle's. The tenant's waits for the other to come.
_UNUSED_TENANT_SECONDS, _UNUSED_THROTTLE_SECONDS = 2.0, 0.05
_RESERVE_MS = 5000  # of a rate, staked ahead; a death wastes it for a window
_REVIEW_SECONDS = 0.05  # of a gate that others have a stake in
_QUICKEST_REVIEW_SECONDS, _SLOWEST_REVIEW_SECONDS = 0.01, 5.0
_REVIEWS_A_SECOND = 5000
_DEFAULTS: GateKey = (False, b"")


class Gatekeeper(Protocol):
    """The engine's gates."""

    @property
    def has_wanting(self) -> bool: ...
    def take_wanting(self, most: int, /) -> list[GateKey]: ...
    def take_idle(self, most: int, /) -> list[GateKey]: ...
    def state(self, key: GateKey, /) -> tuple[int, int, int, int, int, int]: ...
    def allow(self, key: GateKey, slots: int, starts: int, /) -> None: ...


class Allotter:
    def __init__(self, gates: Gatekeeper, party: int, others: Parties, sheets: Sheets) -> None:
        self.due: dict[GateKey, None] = {}  # to be reviewed, oldest first
        self.changed_at: dict[GateKey, int] = {}  # revisions that a replica may not have heard of
        self.leaving = False
        self._firing = True
        self.awaits_slots = False  # a review has found that another replica has slots it needs
        self._agreed = -1
        self._held_back: dict[GateKey, None] = {}  # until more is agreed
        self._gates, self._party, self._others, self._sheets = gates, party, others, sheets
        self._timers: list[tuple[float, GateKey]] = []
        self._chance = random.Random(party)

    @property
    def review_at(self) -> float:
        if self.due or self._gates.has_wanting:
            return 0
        at, _ = (
            self._timers[0] if self._timers and not self._sheets.is_backlogged else (math.inf, None)
        )
        return at

    def agree(self, revision: int) -> None:
        """All parties' sheets are whole up to this revision of the settings; -1 if one is not."""
        if revision > self._agreed:
            self.due |= self._held_back
            self._held_back = {}
            self.changed_at = {key: at for key, at in self.changed_at.items() if at > revision}
        self._agreed = revision

    def set_firing(self, firing: bool) -> None:
        """Runs that wait out a standby ask for nothing."""
        if firing != self._firing:
            self._firing = firing
            self.due |= dict.fromkeys(self._sheets.allotments)

    def use(self, confirmed: list[tuple[GateKey, Allotment]]) -> None:
        """The bulletin shows more of these. Call it once all that was read has been agreed on."""
        is_plain = self._agreed >= 0 and not (self.changed_at or self.leaving)
        for key, held in confirmed:
            if is_plain and key not in self._others.by_gate and not held.until:
                slots, starts = held.slots, held.starts
                slots.allowed = min(slots.confirmed, slots.staked)
                starts.allowed = min(starts.confirmed, starts.staked)
                self._gates.allow(key, slots.allowed, starts.allowed)
            else:
                self.due[key] = None

    def void(self) -> None:
        """Others may have taken its allotments, so each must be staked anew."""
        for key, held in self._sheets.allotments.items():
            for portion in (held.slots, held.starts):
                portion.allowed = portion.confirmed = portion.posted = 0
            self._gates.allow(key, 0, 0)
            self.due[key] = None

    def work(self, most: int, now: float, earliest: int, latest: int) -> bool:
        """Reviews some gates. The bulletin's time is between `earliest` and `latest`.

        Returns whether the engine may start more.
        """
        allotments, timers = self._sheets.allotments, self._timers
        idle = self._gates.take_idle(4 * most)
        for key in idle:
            if held := allotments.get(key):
                held.busy_at = now
                if held.draining or key in self._others.by_gate:
                    self.due[key] = None
        keys = list(islice(self.due, most))
        for key in keys:
            del self.due[key]
        if keys and not self.due:
            self.due = {}  # each later walk would pass the old one's empty places
        keys += self._gates.take_wanting(most - len(keys))
        # Giving idle allotments back can wait while a burst's stakes are still to be posted.
        is_behind = self._sheets.is_backlogged
        while timers and len(keys) < most and timers[0] < (now,) and not is_behind:
            at, key = heappop(timers)
            if (held := allotments.get(key)) and held.review_at == at:
                held.review_at = math.inf
                keys.append(key)
        return any([self._review(key, now, earliest, latest) for key in keys])  # noqa: C419

    def _review(self, key: GateKey, now: float, earliest: int, latest: int) -> bool:
        limit, count, window, waiting, slots_used, starts_used = self._gates.state(key)
        held = self._sheets.allotments.get(key)
        is_busy = bool((waiting or slots_used) and (limit or count)) and not self.leaving
        if held is None:
            if not is_busy:
                return False
            held = self._sheets.add(key, now)
            if key not in self._others.by_gate:  # the common case in a burst, made brief
                held.slots.stake_first(limit, slots_used, waiting, limit)
                held.starts.stake_first(count, starts_used, waiting, _reserve(count, window))
                held.window, self._sheets.changed[held.sheet] = window, None
                self._review_by(key, held, now + LINGER_SECONDS)
                return False
        if is_busy:
            held.busy_at = now
        elif held.until or now >= held.busy_at + LINGER_SECONDS or self.leaving:
            self._retire(key, held, starts_used if count else 0, window, now, latest)
            return False
        slots, starts = held.slots, held.starts
        had_slots, had_starts = slots.allowed, starts.allowed
        waiting = slot_demand = start_demand = waiting * self._firing
        is_news = bool(held.until) or held.window != window
        held.until, held.window = 0, window
        slot_rivals: list[Rival] = []
        start_rivals: list[Rival] = []
        if key in self._others.by_gate:
            if now >= held.turn_ends or (waiting and not (slots.wanted or starts.wanted)):
                held.ticket, held.turn_ends = self._others.last_ticket(key) + 1, math.inf
                is_news = True
            slot_rivals, start_rivals = self._others.rivals(
                key, (held.ticket, self._party), earliest
            )
            slot_demand = slots.demand(slots_used, waiting, now)
            start_demand = starts.demand(starts_used, waiting, now)
        if limit or slots.staked:
            is_throttle, _ = key
            defaults = 0 if is_throttle else self.changed_at.get(_DEFAULTS, 0)
            grow = self._agreed >= max(self.changed_at.get(key, 0), defaults)
            is_news |= slots.resize(limit, slots_used, slot_demand, limit, slot_rivals, grow)
        else:
            grow = self._agreed >= 0
        if count or starts.staked:
            reserve = _reserve(count, window)
            is_news |= starts.resize(count, starts_used, start_demand, reserve, start_rivals, grow)
        if is_news:
            self._sheets.changed[held.sheet] = None
        if not grow:
            self._held_back[key] = None
        if (slots.allowed, starts.allowed) != (had_slots, had_starts):
            self._gates.allow(key, slots.allowed, starts.allowed)
        held.draining = bool(limit) and slots_used > slots.allowed
        if slot_rivals:
            self.awaits_slots |= slots.allowed < slots.wanted
            is_whole = (slots.allowed or not limit) and (starts.allowed or not count)
            if is_whole and (
                is_owed_a_turn(slots.allowed, slot_rivals)
                or is_owed_a_turn(starts.allowed, start_rivals)
            ):
                self._time_turn(key, held, slots_used > 0 or 0 < starts.allowed <= starts_used, now)
            else:
                held.turn_ends = math.inf
            # Starts leave the window unannounced, and another replica may be waiting for them.
            pause = window / 100_000 if starts_used > starts.allowed else _REVIEW_SECONDS
            self._review_by(key, held, now + self._spaced(min(pause, _REVIEW_SECONDS)))
        else:
            held.turn_ends = math.inf
            self._review_by(key, held, held.busy_at + LINGER_SECONDS)
        return slots.allowed > had_slots or starts.allowed > had_starts

    def _time_turn(self, key: GateKey, held: Allotment, is_used: bool, now: float) -> None:
        """It has what another replica waits for. Its turn counts from when a run first uses it."""
        is_throttle, _ = key
        if held.turn_ends == math.inf or (is_used and not held.used_turn):
            unused = _UNUSED_THROTTLE_SECONDS if is_throttle else _UNUSED_TENANT_SECONDS
            # Turns of one length could keep a run's two gates on different replicas for ever.
            length = (TURN_SECONDS if is_used else unused) * self._chance.uniform(0.75, 1.25)
            held.turn_ends, held.used_turn = now + length, is_used

    def _retire(
        self, key: GateKey, held: Allotment, starts_used: int, window: int, now: float, latest: int
    ) -> None:
        """All that stays of an idle allotment is the starts that are still in the window."""
        slots, starts = held.slots, held.starts
        if slots.allowed or starts.allowed:
            self._gates.allow(key, 0, 0)
        if not starts_used:
            self._sheets.remove(key)
            return
        if not held.until or (starts.staked, held.window) != (starts_used, window):
            if not held.until or held.window != window:
                held.until, held.window = latest + window, window
            slots.allowed = slots.staked = slots.wanted = starts.allowed = starts.wanted = 0
            starts.staked, held.turn_ends = starts_used, math.inf
            self._sheets.changed[held.sheet] = None
        pause = max((held.until - latest) / 1000, _REVIEW_SECONDS)
        if key in self._others.by_gate:  # they may be waiting for each start that leaves the window
            pause = self._spaced(window / 100_000)
        self._review_by(key, held, now + pause)

    def _spaced(self, pause: float) -> float:
        """The more allotments there are, the less often each is reviewed unasked."""
        least = max(len(self._sheets.allotments) / _REVIEWS_A_SECOND, _QUICKEST_REVIEW_SECONDS)
        return min(max(pause, least), _SLOWEST_REVIEW_SECONDS)

    def _review_by(self, key: GateKey, held: Allotment, at: float) -> None:
        if at < held.review_at:
            held.review_at = at
            heappush(self._timers, (at, key))


def _reserve(count: int, window: int) -> int:
    return count * _RESERVE_MS // window if count else 0
