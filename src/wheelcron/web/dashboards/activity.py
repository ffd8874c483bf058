"""What the replicas' statuses add up to: totals and charts of the recent past."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from wheelcron._api.views import stats_from
from wheelcron._engine.measures import summed
from wheelcron._model.outcomes import FAILURES, Outcome
from wheelcron._model.records import Stats
from wheelcron._model.wording import length_of
from wheelcron._runtime.supervisor.monitor import SLOTS
from wheelcron.web.dashboards.charts import Chart, bars, short_count
from wheelcron.web.dashboards.source import ReplicaView


@dataclass(slots=True)
class Slot:
    """What some replicas did in one stretch of time. Lateness is in seconds."""

    outcomes: Counter[Outcome] = field(default_factory=Counter)
    asked_skips: int = 0
    started: int = 0
    lateness: float = 0
    worst: float = 0
    most_ready: int = 0

    def add(self, row: list[int]) -> None:
        """Takes a slot of a status, less its start: see _runtime/supervisor/monitor.py."""
        *counts, asked_skips, started, lateness, worst, most_ready = row
        # During a deploy, replicas may differ in the outcomes that they know.
        self.outcomes += Counter(dict(zip(Outcome, counts, strict=False)))
        self.asked_skips += asked_skips
        self.started += started
        self.lateness += lateness / 1e6
        self.worst = max(self.worst, worst / 1e6)
        self.most_ready = max(self.most_ready, most_ready)

    @property
    def mean(self) -> float:
        return self.lateness / (self.started or 1)


class Activity:
    """The last slots of every replica, those that have gone included."""

    def __init__(self, replicas: list[ReplicaView], now: datetime, seconds: int) -> None:
        first = (int(now.timestamp()) // seconds - SLOTS + 1) * seconds
        self._start, self._step = datetime.fromtimestamp(first, UTC), timedelta(seconds=seconds)
        self._slots, self.whole = [Slot() for _ in range(SLOTS)], Slot()
        for replica in replicas:
            for start, *row in replica.status["timelines"][str(seconds)]:
                if 0 <= (place := (start - first) // seconds) < SLOTS:
                    self._slots[place].add(row)
                    self.whole.add(row)
        self.totals = {outcome: self.whole.outcomes[outcome] for outcome in Outcome}
        self.failed = sum(self.totals[outcome] for outcome in FAILURES)

    def outcomes(self) -> Chart:
        layers = {name.value: [slot.outcomes[name] for slot in self._slots] for name in Outcome}
        layers["ok"] = layers.pop("ok")  # on top, so that the rest share a baseline
        tips = [", ".join(f"{n:,} {name}" for name, n in s.outcomes.items()) for s in self._slots]
        return bars(self._start, self._step, layers, tips)

    def lateness(self) -> Chart:
        layers = {
            "mean": [slot.mean for slot in self._slots],
            "worst": [max(slot.worst - slot.mean, 0) for slot in self._slots],
        }
        tips = [
            f"mean {length_of(slot.mean)}, worst {length_of(slot.worst)}" if slot.worst else ""
            for slot in self._slots
        ]
        return bars(self._start, self._step, layers, tips, _axis_seconds, 0.01)

    def queue(self) -> Chart:
        most = [slot.most_ready for slot in self._slots]
        tips = [f"up to {count:,} waiting" if count else "" for count in most]
        return bars(self._start, self._step, {"queue": most}, tips)


def _axis_seconds(seconds: float) -> str:
    return length_of(seconds) if seconds < 1 else f"{short_count(seconds)} s"


def combined(alive: list[ReplicaView]) -> Stats:
    return stats_from(summed([replica.status["stats"] for replica in alive]))


def recent(replicas: list[ReplicaView], now: datetime, seconds: int) -> Slot:
    """What they have done in about so many seconds, up to ten minutes."""
    whole = Slot()
    for replica in replicas:
        for start, *row in replica.status["timelines"]["10"]:
            if start > now.timestamp() - seconds - 10:
                whole.add(row)
    return whole
