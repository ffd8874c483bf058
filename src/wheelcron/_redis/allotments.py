"""The supervisor's side of limits and rates that hold across replicas, for singletons."""

import logging
import math
import os
import selectors
import threading
from collections.abc import Callable
from queue import SimpleQueue
from time import monotonic, sleep
from typing import Any

from wheelcron._engine.allotments.bulletin import Posting, new_number
from wheelcron._engine.allotments.leasing import Leasing
from wheelcron._engine.engine import Engine
from wheelcron._model.rows import Message, Plain
from wheelcron._redis.bulletin import RedisBulletin
from wheelcron._redis.exchange import LEASE_MS

_RETRY_SECONDS = 0.25
_LEAVE_SECONDS = 2.0


class SingletonAllotments:
    """A thread carries the postings. It starts with the first, so no limit means no connection."""

    def __init__(
        self,
        engine: Engine,
        settings: dict[str, Any],
        selector: selectors.BaseSelector,
        describe: Callable[[Exception], str],
        emit: Callable[[Message], None],
    ) -> None:
        terms = LEASE_MS / 1000, settings["outage"] / 1000
        bulletin = RedisBulletin(settings["redis"], settings["namespace"], *terms)
        self._engine, self._bulletin, self._selector = engine, bulletin, selector
        self._describe, self._emit = describe, emit
        engine.gates.use_leases(True)
        self._leasing = Leasing(engine.gates, new_number(), sum(terms), self._send)
        self._postings: SimpleQueue[Plain] = SimpleQueue()
        self._answers: SimpleQueue[Plain | str] = SimpleQueue()
        self._rope: int | None = None
        self._lapses_at = self._leave_by = math.inf
        self._failing = False

    def poll(self, now: float) -> float:
        if now >= self._lapses_at:
            self._lapses_at = math.inf
            self._leasing.void()
        while self._rope is not None and not self._answers.empty():
            self._hear(self._answers.get(), now)
        return min(self._leasing.poll(now, self._engine.firing), self._lapses_at)

    def leave(self) -> bool:
        self._leave_by = min(self._leave_by, monotonic() + _LEAVE_SECONDS)
        return self._leasing.leave() or self._failing or monotonic() >= self._leave_by

    def _hear(self, answer: Plain | str, now: float) -> None:
        if isinstance(answer, str):
            if not self._failing:
                text = (
                    f"limits and rates cannot be shared through Redis, so runs may wait: {answer}"
                )
                self._emit(("note", logging.WARNING, text))
            self._failing = True
            return
        self._failing = False
        self._leasing.hear(answer, now)
        # It stops well before the others count on that.
        self._lapses_at = self._leasing.heard_at + self._bulletin.lease / 2
        if now >= self._lapses_at:
            self._lapses_at = math.inf
            self._leasing.void()

    def _send(self, posting: Plain) -> None:
        if self._rope is None:
            bell, self._rope = os.pipe()
            self._selector.register(bell, selectors.EVENT_READ, lambda _: os.read(bell, 4096))
            threading.Thread(target=self._carry, args=(self._rope,), daemon=True).start()
        self._postings.put(posting)

    def _carry(self, rope: int) -> None:
        posting = None
        while True:
            posting = posting or Posting._make(self._postings.get())
            try:
                self._answers.put(tuple(self._bulletin.exchange(posting)))
                posting = None
            except Exception as error:
                self._answers.put(self._describe(error))
            os.write(rope, b"\0")
            if posting:
                sleep(_RETRY_SECONDS)
