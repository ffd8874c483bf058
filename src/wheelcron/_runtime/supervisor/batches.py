"""What a replica has yet to send to its store, and what the store has yet to confirm."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from wheelcron._engine.persistence.part import Persistence
from wheelcron._model.rows import Message, Plain
from wheelcron._store.replica.messages import JournalBatch

# Workers start nothing once a batch has waited this long, which bounds what a crash can repeat.
_PATIENCE_SECONDS = 1.0
# Nothing fires while more than this is on its way, so that no commit lasts as long as a lease.
_MOST_UNCONFIRMED_BYTES = 16_000_000


class _Sent(NamedTuple):
    number: int
    at: float
    permits: int
    size: int


class Batches:
    def __init__(self, persistence: Persistence, emit: Callable[[Message], None]) -> None:
        self._saving, self._pacing = persistence.saving, persistence.pacing
        self._emit = emit
        self._unconfirmed: deque[_Sent] = deque()
        self._unconfirmed_bytes = 0
        self._flushes: deque[tuple[int, int, float]] = deque()  # batch, request, when to give up
        # These go in the next batch, with the engine's progress and returned runs.
        self.records: list[bytes] = []
        self.applied: list[tuple[int, Any]] = []
        self.received: list[int] = []
        self.permits = 0
        # Lists of the pauses that `pause_after` asks for, which go apart from the journal.
        self.pauses_sent = 0
        self.pauses_due_by = 0.0  # until when a stop waits for them; 0 once they are stored

    @property
    def has_unsent(self) -> bool:
        parts = self._saving.returned or self.records or self.applied or self.received
        return self._saving.has_changes or bool(parts)

    @property
    def has_permits(self) -> bool:
        return bool(self.permits) or any(sent.permits for sent in self._unconfirmed)

    @property
    def overdue_at(self) -> float:
        """When the oldest batch that is not confirmed will have waited too long."""
        return self._unconfirmed[0].at + _PATIENCE_SECONDS if self._unconfirmed else math.inf

    def seal(self, progress: bytes, number: int, released: dict[int, int], now: float) -> Plain:
        """The next JournalBatch. From now on, it waits to be confirmed."""
        records, returned = b"".join(self.records), self._saving.returned[:]
        batch = JournalBatch(
            number, progress, records, self.applied, returned, self.received, released
        )
        size = len(progress) + len(records)
        self._unconfirmed.append(_Sent(number, now, self.permits, size))
        self._count(size)
        self._begin()
        return tuple(batch)

    def confirm(self, number: int) -> None:
        while self._unconfirmed and self._unconfirmed[0].number <= number:
            self._count(-self._unconfirmed.popleft().size)
        self._saving.confirm(number)

    def void(self) -> None:
        """The lease is lost, so none of it will be stored."""
        self._unconfirmed.clear()
        self._count(-self._unconfirmed_bytes)
        self._begin()

    def flush(self, request: int, now: float) -> None:
        self._flushes.append((-1, request, now + _PATIENCE_SECONDS))

    def answer_flushes(self, now: float) -> float:
        """Call it when nothing is unsent. Returns when it must be called again."""
        for _ in range(len(self._flushes)):
            batch, request, limit = self._flushes.popleft()
            if self._unconfirmed and batch < 0:
                batch = self._unconfirmed[-1].number
            unstored = bool(self._unconfirmed) and self._unconfirmed[0].number <= batch
            if (unstored or now < self.pauses_due_by) and now < limit:
                self._flushes.append((batch, request, limit))
            else:
                self._emit(("reply", request, None))
        return min((limit for _, _, limit in self._flushes), default=math.inf)

    def _count(self, size: int) -> None:
        self._unconfirmed_bytes += size
        self._pacing.congested = self._unconfirmed_bytes > _MOST_UNCONFIRMED_BYTES

    def _begin(self) -> None:
        self.records, self.applied, self.received, self.permits = [], [], [], 0
        self._saving.returned.clear()
