"""A plain account of what an engine owes: every occurrence, until a record settles it."""

from dataclasses import dataclass, field
from datetime import timedelta
from itertools import count

from wheelcron._model.entry_filter import EntryFilter
from wheelcron._model.rows import NEVER
from wheelcron._model.times import from_ms
from wheelcron._schedule import pack

ANY_ENTRY = tuple(EntryFilter())
EPOCH = 1_800_000_000_000
_series = count()


@dataclass(frozen=True)
class Timing:
    """A schedule and its bounds, with no use of the engine's timetables."""

    kind: str
    value: object
    start: int | None
    end: int | None

    def packed(self):
        if self.kind == "cron":
            return pack(f"*/{self.value // 1000} * * * * *", "UTC", None)
        if self.kind == "interval":
            return pack(timedelta(milliseconds=self.value), "UTC", None)
        return pack([from_ms(instant) for instant in self.value], "UTC", None)

    def after(self, moment, anchor):
        if self.start is not None:
            moment = max(moment, self.start - 1)
        if self.kind == "instants":
            due = min((instant for instant in self.value if instant > moment), default=NEVER)
        else:
            origin = anchor if self.kind == "interval" else 0
            due = moment + self.value - (moment - origin) % self.value
        return self.bounded(due)

    def bounded(self, due):
        early = self.start is not None and due < self.start
        return NEVER if early or (self.end is not None and due > self.end) else due


@dataclass(eq=False)
class Debt:
    """One occurrence that has no final record yet."""

    at: int
    series: int
    nonce: int = 0


@dataclass
class ModelEntry:
    timing: Timing | None = None
    options: dict = field(default_factory=dict)
    tenant: bytes = b""
    args: bytes = b""
    is_async: bool = False
    anchor: int = 0
    next: int = NEVER
    prev: int | None = None
    paused: bool = False
    since: int = 0  # when its timing was last set
    resumes: int = 0  # the end of a timed pause
    skips: set = field(default_factory=set)
    removed: bool = True
    series: int = 0
    debts: list = field(default_factory=list)
    # Some of its unfinished runs date from a time when they could overlap.
    may_overlap: bool = False

    def retime(self, timing, now):
        self.timing, self.series = timing, next(_series)
        self.anchor = 0 if self.options.get("singleton") else now
        if timing.start is not None:
            self.anchor = timing.start
        self.arm(now)
        once = timing.kind == "instants" and len(timing.value) == 1
        if once and not self.paused and timing.value[0] != self.prev:
            self.next = timing.bounded(timing.value[0])
            self.pass_pause()

    def arm(self, now):
        after = now if self.prev is None else max(now, self.prev)
        self.next = NEVER if self.paused else self.timing.after(after, self.anchor)
        self.since = now
        self.pass_pause()

    def next_shown(self):
        time = self.next
        while time in self.skips:
            time = self.timing.after(time, self.anchor)
        return time

    def is_paused(self, now):
        return self.paused or max(now, self.since) < self.resumes

    def pass_pause(self):
        if max(self.next, self.since) < self.resumes:
            self.next = self.timing.after(self.resumes - 1, self.anchor)

    def pass_until(self, moment):
        while self.next <= moment:
            self.debts.append(Debt(self.next, self.series))
            self.prev, self.next = self.next, self.timing.after(self.next, self.anchor)
            self.pass_pause()

    def owe_between(self, after, until):
        series = next(_series)
        while (after := self.timing.after(after, self.anchor)) <= until:
            self.debts.append(Debt(after, series))

    def owes(self, at, nonce):
        return any((debt.at, debt.nonce) == (at, nonce) for debt in self.debts)

    def settle(self, at, nonce, how_many):
        """Strikes off `how_many` successive occurrences; each must be owed."""
        for place, first in enumerate(self.debts):
            if (first.at, first.nonce) == (at, nonce):
                found = [debt for debt in self.debts[place:] if debt.series == first.series]
                if len(found) >= how_many:
                    settled = set(found[:how_many])
                    self.debts = [debt for debt in self.debts if debt not in settled]
                    return
        raise AssertionError(f"{how_many} from {at - EPOCH} on were not owed, or not any more")
