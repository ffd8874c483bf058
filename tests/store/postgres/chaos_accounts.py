"""Compares what was due with what the jobs wrote in the ledger, and with what history says."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from chaos_records import starts_of

from wheelcron._model.outcomes import BY_CODE, Outcome

# No more than a second of a replica's finished runs can repeat. The ledger has only their starts,
# so a run has another second to end and to be reported to the supervisor.
WINDOW = 1.0 + 1.0
# An edit reaches the entry's owner this soon, or else that replica has lost its lease.
EDIT_LAG = 10.0


class Signature(NamedTuple):
    replica: int
    at: float
    version: int


class Fault(NamedTuple):
    replica: int | None  # None for all
    began: float
    ended: float
    lossy: bool = False  # the store lost what was committed in this time


@dataclass
class Account:
    """One entry. Its occurrences are whole seconds, and its spans are (from, until)."""

    outcomes: set[str]  # those that its occurrences may have
    at_most_once: bool = False
    due: list[tuple[float, float]] = field(default_factory=list)
    silent: list[tuple[float, float]] = field(default_factory=list)
    versions: list[float] = field(default_factory=list)  # when each had been committed
    period: int = 1

    def expected(self, horizon):
        for first, last in self.due:
            yield range(math.ceil(first), math.floor(min(last, horizon)) + 1, self.period)


class Audit:
    """It is shown the whole ledger through `note_starts`, and then checks each entry."""

    def __init__(self, faults, horizon):
        self.faults, self.horizon = faults, horizon
        self.problems = []
        self.totals = Counter()
        self._losses = [(f.began - WINDOW, f.ended) for f in faults if f.lossy]
        self._last_starts = {}  # by fault and replica

    def note_starts(self, signed):
        """A window counts back from the replica's last start before a fault, since a slow commit
        may have held up its workers well before that fault.
        """
        starts = starts_of(signed)
        for replica in np.unique(signed["replica"]).tolist():
            own = np.sort(starts[signed["replica"] == replica])
            for fault in self.faults:
                if before := own.searchsorted(fault.began, "right"):
                    known = self._last_starts.get((fault, replica), -math.inf)
                    self._last_starts[fault, replica] = max(known, own[before - 1])

    def check(self, id, account, ended, signed):
        """`ended` and `signed` are the entry's records: see chaos_records.py."""
        plain = self._plain_seconds(account, ended, signed)
        self.totals["ok"] += int(np.count_nonzero(plain <= self.horizon))
        outcomes, signatures = defaultdict(list), defaultdict(list)
        for _, second, code in ended[~_is_among(ended["second"], plain)].tolist():
            outcomes[second].append(str(BY_CODE[code]))
        for _, second, late, version, replica in signed[
            ~_is_among(signed["second"], plain)
        ].tolist():
            signatures[second].append(Signature(replica, second + late, version))
        seconds = {*outcomes, *signatures}
        for span in account.expected(self.horizon):
            due = np.arange(span.start, span.stop, span.step)
            seconds.update(due[~_is_among(due, plain)].tolist())
        self._check_each(id, account, sorted(seconds), outcomes, signatures)

    def _plain_seconds(self, account, ended, signed):
        """Those that ran once, on a recent version, and ended once as `ok`. Nearly all are such,
        and `_check_each` would pass them, only far more slowly.
        """
        seconds = signed["second"].astype(float)
        known = np.searchsorted(np.add(account.versions, EDIT_LAG), seconds)
        fine = (signed["version"] >= known) & ("ok" in account.outcomes)
        fine &= ~(_is_within(starts_of(signed), self._losses) | _is_within(seconds, account.silent))
        fine &= (_times_in(seconds, seconds) == 1) & (_times_in(seconds, ended["second"]) == 1)
        fine &= _is_among(seconds, ended["second"][ended["outcome"] == Outcome.OK.code])
        return seconds[fine]

    def _check_each(self, id, account, seconds, ended, signed):
        for second in seconds:
            outcomes, signatures = ended.get(second, []), signed.get(second, [])
            if any(map(self._was_forgotten, signatures)):
                # The store owes such an occurrence what it owes one that never ran.
                kept = [each for each in signatures if not self._was_forgotten(each)]
                if kept and outcomes == ["ok"] * len(signatures):
                    outcomes = ["ok"] * len(kept)  # its start was lost, but its result was stored
                signatures = kept or signatures[: outcomes == ["ok"]]
                if not (outcomes or signatures or account.due):
                    continue
            if second <= self.horizon:
                self.totals.update(outcomes)
                self.totals["repeated"] += len(signatures) > 1
                if problem := self._problem(account, second, outcomes, signatures):
                    self.problems.append(f"{problem}: {id} at {second}, {outcomes}, {signatures}")

    def _was_forgotten(self, signature):
        return any(first <= signature.at <= last for first, last in self._losses)

    def _is_in_a_window(self, signature):
        replica, at, _ = signature
        return any(
            self._last_starts.get((f, replica), f.began) - WINDOW <= at <= f.ended + WINDOW
            for f in self.faults
            if f.replica in (None, replica)
        )

    def _problem(self, account, second, outcomes, signatures):
        if any(first <= second <= last for first, last in account.silent):
            return "not due"
        if len(outcomes) != 1:
            return f"ended {len(outcomes)} times"
        if outcomes[0] not in account.outcomes:
            return "wrong outcome"
        if outcomes[0] == "ok" and not signatures:
            return "ok, but it never ran"
        if outcomes[0] in ("skipped", "missed") and signatures:
            return "it ran unrecorded"
        if len(signatures) > 1 and account.at_most_once:
            return "repeated, though at most once"
        if len(signatures) > 1 and sum(not self._is_in_a_window(s) for s in signatures) > 1:
            return "repeated outside the window"
        if outcomes[0] == "crashed" and not self.faults:
            return "crashed with no fault"
        known = sum(committed + EDIT_LAG < second for committed in account.versions)
        if any(signature.version < known for signature in signatures):
            return "an edit was lost"
        return None


def _times_in(values, others):
    others = np.sort(others)
    return others.searchsorted(values, "right") - others.searchsorted(values)


def _is_among(values, others):
    return _times_in(values, others) > 0


def _is_within(values, spans):
    found = np.zeros(len(values), bool)
    for first, last in spans:
        found |= (first <= values) & (values <= last)
    return found
