"""The other parties, as this replica has read them in the bulletin."""

from collections import deque
from dataclasses import dataclass, field

from wheelcron._engine.allotments.bulletin import (
    HEADER,
    GateKey,
    Header,
    Member,
    Stake,
    header_text,
    read_header,
    read_sheet,
)
from wheelcron._engine.allotments.shares import Rival

_FRESH_MS = 60_000  # a party that has left the roster was not heard from after so recent a look


@dataclass(slots=True, eq=False)
class _Party:
    id: int
    header: Header = field(default_factory=Header)
    sheets: dict[int, dict[GateKey, Stake]] = field(default_factory=dict)
    longest_window: int = 0
    starts_until: int = 0
    listed_at: int = 0  # when the roster last had it
    lapsed: bool = False


class Parties:
    def __init__(self, patience_ms: int) -> None:
        """One that a new era does not list is awaited for `patience_ms`: it may have been lost."""
        self.unread: deque[tuple[int, int, bytes]] = deque()
        self.by_gate: dict[GateKey, dict[_Party, int]] = {}  # with the sheet that has the stake
        self.ended: list[tuple[int, str]] = []  # these two are for the next posting
        self.forgotten: list[int] = []
        self._parties: dict[int, _Party] = {}
        self._patience_ms = patience_ms
        self._awaited_until = 0

    def headers(self) -> list[Header]:
        """Of those that may have runs in progress."""
        return [party.header for party in self._parties.values() if not party.header.ended_at]

    def begin_era(self, now: int) -> None:
        if self._parties:
            self._awaited_until = now + self._patience_ms

    def read_next(self) -> list[GateKey]:
        """Takes in one sheet. Returns the gates in which a stake has changed."""
        id, number, text = self.unread.popleft()
        party = self._party(id)
        if number == HEADER:
            party.header = read_header(text)
            return []
        return self._replace_sheet(party, number, read_sheet(text))

    def read_roster(self, members: list[Member], now: int) -> None:
        """Only a header that was read back ends a party, since it may have come back meanwhile."""
        listed = {member.party: member for member in members}
        for member in members:
            if member.living:
                self._party(member.party)
        self.ended, self.forgotten = [], []
        for party in list(self._parties.values()):
            if own := listed.get(party.id):
                party.starts_until, party.listed_at = own.starts_until, now
            party.lapsed = party.starts_until < now
            if ended_at := party.header.ended_at:
                if now >= ended_at + party.longest_window:
                    self._forget(party)
            elif not (own.living if own else now < self._awaited_until):
                is_fresh = now - party.listed_at < _FRESH_MS
                ended_at = min(party.starts_until, now) if is_fresh else now
                self.ended.append((party.id, header_text(Header(ended_at=ended_at))))

    def rivals(
        self, key: GateKey, place: tuple[int, int], now: int
    ) -> tuple[list[Rival], list[Rival]]:
        """For slots, and for starts. `place` is this replica's ticket and party."""
        for_slots, for_starts = [], []
        for party, number in self.by_gate.get(key, {}).items():
            stake = party.sheets[number][key]
            slots, slots_wanted, starts, starts_wanted, window, ticket, until = stake
            if ended_at := party.header.ended_at:
                slots, until = 0, until or ended_at + window
            if until and now >= until:
                continue
            responds, is_ahead = not (until or party.lapsed), (ticket, party.id) < place
            for_slots.append(Rival(slots, slots_wanted if responds else None, is_ahead))
            for_starts.append(Rival(starts, starts_wanted if responds else None, is_ahead))
        return for_slots, for_starts

    def last_ticket(self, key: GateKey) -> int:
        parties = self.by_gate.get(key, {}).items()
        return max((party.sheets[number][key].ticket for party, number in parties), default=0)

    def _party(self, id: int) -> _Party:
        return self._parties.get(id) or self._parties.setdefault(id, _Party(id))

    def _replace_sheet(
        self, party: _Party, number: int, stakes: dict[GateKey, Stake]
    ) -> list[GateKey]:
        old = party.sheets.pop(number, {})
        changed = [key for key, stake in stakes.items() if old.get(key) != stake]
        for key in old.keys() - stakes.keys():
            if self.by_gate.get(key, {}).get(party) == number:  # else it has moved on
                changed.append(key)
                del self.by_gate[key][party]
                if not self.by_gate[key]:
                    del self.by_gate[key]
        for key, stake in stakes.items():
            self.by_gate.setdefault(key, {})[party] = number
            party.longest_window = max(party.longest_window, stake.window)
        if stakes:
            party.sheets[number] = stakes
        return changed

    def _forget(self, party: _Party) -> None:
        """Its sheets are emptied first, a few on each turn."""
        if party.sheets:
            self.unread += [(party.id, number, b"[]") for number in party.sheets]
        else:
            del self._parties[party.id]
            self.forgotten.append(party.id)
