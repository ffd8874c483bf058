"""When this replica posts and reads the bulletin. It does no I/O and reads no clock."""

import math
from collections.abc import Callable

from wheelcron._engine.allotments.allotter import Allotter, Gatekeeper
from wheelcron._engine.allotments.bulletin import (
    HEADER,
    GateKey,
    Header,
    Member,
    Posting,
    Reading,
    header_text,
)
from wheelcron._engine.allotments.parties import Parties
from wheelcron._engine.allotments.sheets import Sheets
from wheelcron._model.rows import Plain

_REVIEWS_AT_ONCE, _SHEETS_AT_ONCE = 400, 8  # on one turn of the supervisor
# Between readings: while it awaits another's slots, while it shares a gate with others, and else.
_QUICK_SECONDS, _BRISK_SECONDS, _SLOW_SECONDS = 0.01, 0.025, 0.2
_QUICK_FOR_SECONDS = 0.25
_ROSTER_SECONDS = 0.5


class Leasing:
    """One posting is under way at a time. Whoever carries it repeats it until it has a Reading.

    It sends nothing until a gate has work, or it hears of a limit.
    """

    def __init__(
        self, gates: Gatekeeper, party: int, patience: float, send: Callable[[Plain], None]
    ) -> None:
        self.party = party
        self.heard_at = -math.inf  # when the last posting that was answered had been sent
        self._gates, self._send = gates, send
        self._others = Parties(round(patience * 1000))
        self._sheets = Sheets()
        self._allotter = Allotter(gates, party, self._others, self._sheets)
        self._in_use = False
        self._era = self._cursor = 0
        self._revision = 0  # of the settings that the engine has
        self._surveyed = 0  # the same, when the engine last had no gate to report
        self._roster_revision = -1  # the same, before the last roster was read
        self._posted = self._confirmed = Header()
        self._sent: tuple[float, int] | None = None  # when, and at which revision
        self._reading: Reading | None = None  # while its sheets are taken in
        self._offsets = 0.0, 0.0  # the bulletin's clock less the steady one: at least, and at most
        self._read_at = self._roster_at = self._quick_until = 0.0

    def note_changes(self, revisions: list[tuple[GateKey, int]]) -> None:
        """Call it before the engine gets these settings.

        Until a replica has heard of a limit, its sheets lack its runs, so nobody may start more.
        """
        self._in_use = True
        self._allotter.changed_at.update(revisions)

    def note_revision(self, revision: int) -> None:
        """The engine has every setting up to this one."""
        self._revision = revision

    def void(self) -> None:
        """Others may have ended this party. What is allowed is taken back, and staked anew."""
        self._allotter.void()
        self._post_all_again()

    def leave(self) -> bool:
        """No run is left. Returns whether the bulletin has heard that."""
        if not self._allotter.leaving:
            self._allotter.leaving = True
            self._allotter.due |= dict.fromkeys(self._sheets.allotments)
        return not self._in_use or bool(self._confirmed.ended_at)

    def hear(self, plain: Plain, now: float) -> None:
        assert self._sent
        self._reading = reading = Reading._make(plain)
        self.heard_at, _ = self._sent
        self._offsets = reading.now / 1000 - now, reading.now / 1000 - self.heard_at
        self._others.unread += reading.sheets
        self._cursor = reading.cursor
        if reading.era != self._era:
            self._era = reading.era
            self._others.begin_era(reading.now)
            self._post_all_again()

    def poll(self, now: float, firing: bool, sweeping: bool = False) -> float:
        """Returns when it must be called again, unless a Reading comes or a run ends first.

        While the engine is `sweeping`, new defaults have yet to reach some tenants' gates.
        """
        if not (self._in_use or self._gates.has_wanting):
            return math.inf
        self._in_use, allotter = True, self._allotter
        allowed_more = self._take_in(now)
        least, most = self._offsets
        earliest, latest = math.floor((now + least) * 1000), math.ceil((now + most) * 1000) + 1
        allotter.set_firing(firing)
        allowed_more |= allotter.work(_REVIEWS_AT_ONCE, now, earliest, latest)
        if allotter.awaits_slots:
            allotter.awaits_slots, self._quick_until = False, now + _QUICK_FOR_SECONDS
            self._read_at = min(self._read_at, self.heard_at + _QUICK_SECONDS)
        if not (sweeping or self._gates.has_wanting):
            self._surveyed = self._revision
        if not (self._sent or self._posted.ended_at):
            self._post(now, latest)
        if allowed_more or self._others.unread:
            return now
        is_waiting = self._sent or self._posted.ended_at
        return max(min(allotter.review_at, math.inf if is_waiting else self._read_at), now)

    def _post_all_again(self) -> None:
        self._sheets.change_all()
        self._posted = self._confirmed = Header()
        self._roster_revision, self._roster_at, self._read_at = -1, 0, 0
        self._allotter.agree(-1)

    def _take_in(self, now: float) -> bool:
        """Returns whether the engine may start more."""
        others, allotter, allotments = self._others, self._allotter, self._sheets.allotments
        for _ in range(min(len(others.unread), _SHEETS_AT_ONCE)):
            allotter.due |= {key: None for key in others.read_next() if key in allotments}
        if others.unread or not (self._reading and self._sent):
            return False
        reading, (_, revision) = self._reading, self._sent
        self._reading = self._sent = None
        self._confirmed = self._posted
        if reading.roster is not None:
            members = [Member._make(member) for member in reading.roster]
            others.read_roster([each for each in members if each.party != self.party], reading.now)
            self._roster_revision = revision
        headers = others.headers()
        if all(header.era == self._era for header in (self._confirmed, *headers)):
            allotter.agree(min([self._roster_revision, *(header.revision for header in headers)]))
        else:
            allotter.agree(-1)
        allotter.use(raised := self._sheets.confirm())
        pause = _BRISK_SECONDS if headers and allotments else _SLOW_SECONDS
        self._read_at = now + (_QUICK_SECONDS if now < self._quick_until else pause)
        return bool(raised)

    def _post(self, now: float, latest: int) -> None:
        others, allotter = self._others, self._allotter
        sheets = self._sheets.post() if self._era else []
        header = self._posted
        if self._era and not self._sheets.changed:
            has_left = allotter.leaving and not allotter.due
            header = Header(self._era, self._surveyed, latest if has_left else 0)
        if sheets or header != self._posted:
            sheets.append((HEADER, header_text(header)))
        if not (sheets or others.ended or others.forgotten or now >= self._read_at):
            return
        wants_roster = now >= self._roster_at or self._roster_revision < self._revision
        if wants_roster:
            self._roster_at = now + _ROSTER_SECONDS
        self._posted, self._sent = header, (now, self._revision)
        ended, forgotten, others.ended, others.forgotten = others.ended, others.forgotten, [], []
        posting = Posting(
            self.party, self._era, self._cursor, sheets, ended, forgotten, wants_roster
        )
        self._send(tuple(posting))
