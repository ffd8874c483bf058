"""The supervisor's side of limits and rates that hold across replicas, for singletons."""

import logging
import math
import selectors
from collections.abc import Callable
from time import monotonic
from typing import Any

from wheelcron._engine.allotments.bulletin import Posting, new_number
from wheelcron._engine.allotments.leasing import Leasing
from wheelcron._engine.engine import Engine
from wheelcron._model.rows import Message, Plain
from wheelcron._redis.bulletin import RedisBulletin
from wheelcron._redis.courier import Courier
from wheelcron._redis.exchange import LEASE_MS

_RETRY_SECONDS = 0.25
_LEAVE_SECONDS = 2.0


class SingletonAllotments:
    """It connects for its first posting, so no limit means no connection."""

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
        self._engine, self._bulletin, self._emit = engine, bulletin, emit
        engine.gates.use_leases(True)
        self._leasing = Leasing(engine.gates, new_number(), sum(terms), self._send)
        self._courier = Courier(selector, describe)
        self._lapses_at = self._leave_by = self._retry_at = math.inf
        self._failing = False

    def poll(self, now: float) -> float:
        self._void_if_lapsed(now)
        if (answer := self._courier.receive()) is not None:
            self._hear(answer, now)
        if now >= self._retry_at:
            self._retry_at = math.inf
            self._courier.send(self._post)
        return min(self._leasing.poll(now, self._engine.firing), self._lapses_at, self._retry_at)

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
            self._failing, self._retry_at = True, now + _RETRY_SECONDS
            return
        self._failing = False
        self._leasing.hear(answer, now)
        # It stops well before the others count on that.
        self._lapses_at = self._leasing.heard_at + self._bulletin.lease / 2
        self._void_if_lapsed(now)

    def _void_if_lapsed(self, now: float) -> None:
        if now >= self._lapses_at:
            self._lapses_at = math.inf
            self._leasing.void()

    def _send(self, posting: Plain) -> None:
        self._post = lambda: tuple(self._bulletin.exchange(Posting._make(posting)))
        self._courier.send(self._post)
