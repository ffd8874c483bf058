"""The supervisor's side of singletons: it has the engine's runs claimed, and passes on verdicts."""

import logging
import math
import selectors
from collections.abc import Callable, Sequence
from functools import partial
from time import monotonic
from typing import Any

from wheelcron._engine.claims import IGNORE_OTHERS, ClaimQueue
from wheelcron._engine.coordinator import Coordinator
from wheelcron._engine.engine import Engine
from wheelcron._engine.ledger import MISSED, SKIPPED
from wheelcron._engine.pace import LARGEST_BATCH, Pace
from wheelcron._engine.runs import PERMIT
from wheelcron._model.rows import Message
from wheelcron._redis.address import TIMEOUT_SECONDS
from wheelcron._redis.allotments import SingletonAllotments
from wheelcron._redis.courier import Courier
from wheelcron._redis.exchange import Claim
from wheelcron._redis.leases import Leases
from wheelcron._redis.registry import BUSY, LEFT, SKIP, TAKEN, WON, Answer, Registry, Request

_HEARTBEAT_SECONDS = 1.0
_RECONNECT_SECONDS = 0.25
_BUSY_WAIT_MS = 250
_OVERLAPS = b"the last occurrence had not ended, on this replica or another"
_TOO_OLD = b"it is older than the claims that Redis keeps, so another replica may have run it"
_LOST = "the replica {} had claimed it, and died or lost Redis before it gave an outcome"


class Claims(Coordinator):
    def __init__(
        self,
        engine: Engine,
        registry: Registry,
        allotments: SingletonAllotments,
        selector: selectors.BaseSelector,
        vacancies: Callable[[], int],
        emit: Callable[[Message], None],
    ) -> None:
        self._engine = engine
        self._queue = ClaimQueue(engine)
        self._allotments = allotments
        self._emit = emit
        self._exchange, self._courier = registry.exchange, Courier(selector, registry.describe)
        self._pace = Pace(engine.ready, vacancies)
        self._leases = Leases(self._queue.is_stalled)
        self._sent: Request | None = None  # what the courier is carrying
        self._awaited: Sequence[Claim] = ()  # its claims, until they are given up
        self._ended: list[tuple[bytes, int]] = []  # claimed runs that Redis thinks unfinished
        self._unconfirmed = False  # Redis has yet to hear that a dead replica's runs are recorded
        self._undo = False  # claims were given up, and Redis may have granted them
        self._give_up_at = self._call_at = math.inf
        self._up = False
        self._outage: tuple[bytes, int] | None = None  # its cause, and when it began

    def start(self) -> None:
        self._call_at = 0

    def poll(self, now: float) -> float:
        return min(self._allotments.poll(now), self._poll_claims(now))

    def _poll_claims(self, now: float) -> float:
        if self._sent and (answer := self._courier.receive()) is not None:
            self._hear(self._sent, answer, now)
            return now  # so that the workers get what was won before more is claimed
        if now >= self._give_up_at:  # looking up a host's name has no timeout of its own
            self._fail(f"no answer within {TIMEOUT_SECONDS} s")
            return now
        self._note_endings(now)
        permitted = self._engine.ready.permitted_size
        wake = self._give_up_at if self._sent else self._ask(now)
        if self._outage and self._engine.ready.available(PERMIT):
            for run, *_ in self._queue.take(LARGEST_BATCH):
                self._queue.defer(run, *self._outage)
            return now
        return now if self._engine.ready.permitted_size > permitted else wake  # a retry may start

    def settled(self) -> bool:
        return not self._awaited

    def abandon(self) -> None:
        self._undo |= bool(self._awaited)
        self._awaited = ()

    def leave(self) -> bool:
        """Frees the leases and claimed runs. If Redis does not answer, they are as if it died."""
        self._note_endings(monotonic())
        sent = self._sent
        unsent = self._ended or self._leases.ended or self._undo or self._unconfirmed
        unsent = unsent or bool(sent and (sent.ended or sent.releases))
        return self._allotments.leave() and (not unsent or self._outage is not None)

    def health(self) -> dict[str, Any]:
        return {"redis": {"up": self._up}}

    def _note_endings(self, now: float) -> None:
        released = self._queue.released
        self._pace.note_ended(len(released), now)
        self._leases.end(released)
        self._ended += released
        released.clear()

    def _ask(self, now: float) -> float:
        """Sends a request, if there is cause. Returns when to look again."""
        engine, leases = self._engine, self._leases
        if self._outage and now < self._call_at:
            return self._call_at
        releases = leases.take_releases(2 * LARGEST_BATCH)
        ended = self._ended[: 2 * LARGEST_BATCH]
        del self._ended[: len(ended)]
        claims: list[Claim] = []
        room = 0
        # A lease that has ended but is not yet released would make its own entry look busy.
        if not (self._outage or self._undo or leases.ended):
            most, room = self._pace.plan(now)
            claims = self._queue.take(most, leases)
        renewals = leases.take_renewals(LARGEST_BATCH, now)
        if not (claims or releases or renewals or ended or self._undo or now >= self._call_at):
            return min(self._call_at, leases.renew_at, self._pace.plan_at)
        self._sent = Request(
            engine.now, claims, room, releases, renewals, ended, inheriting=not engine.stopping
        )
        self._awaited, self._give_up_at = claims, now + TIMEOUT_SECONDS
        self._courier.send(partial(self._exchange, self._sent, undo=self._undo))
        return self._give_up_at

    def _hear(self, request: Request, answer: Answer | str, now: float) -> None:
        self._sent, self._give_up_at = None, math.inf
        if isinstance(answer, str):
            self._leases.ended.update(request.releases)
            self._ended += request.ended
            self._call_at = now + _RECONNECT_SECONDS
            self._fail(answer)
            return
        if self._outage:
            self._note(logging.INFO, "Redis can be used again, and singletons go on")
        if answer.forgot:
            self._note(
                logging.WARNING,
                "Redis has lost claims, by a restart, failover, eviction or flush: "
                "this replica has put back its own latest ones",
            )
        if answer.given_up:
            self._note(
                logging.WARNING,
                "this replica was out of touch with Redis for so long that another took it for "
                "dead, and recorded the runs that it had claimed as crashed",
            )
        for id, at, tenant in answer.lost:
            self._queue.report_lost(id, tenant, at, _LOST.format(answer.dead).encode())
        self._up, self._outage, self._unconfirmed = True, None, bool(answer.lost)
        pause = _RECONNECT_SECONDS if answer.waiting else _HEARTBEAT_SECONDS
        self._call_at = now if answer.dead else now + pause
        self._note_renewals(request.renewals, answer.renewed)
        self._undo = bool(request.claims) and not self._awaited
        if self._awaited:
            self._settle(answer.verdicts, now)

    def _note_renewals(self, ids: Sequence[bytes], verdicts: str) -> None:
        for id, verdict in zip(ids, verdicts, strict=True):
            if verdict == TAKEN and self._leases.lose(id):
                self._note(
                    logging.WARNING,
                    f"the lease of {id.decode()!r} lapsed while it ran here, "
                    "and another replica is running it too",
                )

    def _settle(self, verdicts: str, now: float) -> None:
        claims, self._awaited = self._awaited, ()
        left = []
        for (run, id, at, rule, _), verdict in zip(claims, verdicts, strict=True):
            if verdict == WON:
                if rule != IGNORE_OTHERS:
                    self._leases.hold(run, id, at, now)
                self._queue.grant(run)
            elif verdict == TAKEN:
                self._queue.concede(run)
            elif verdict == LEFT:
                left.append(run)
            elif verdict == BUSY:
                self._queue.postpone(run, _BUSY_WAIT_MS)
            elif verdict == SKIP:
                self._queue.refuse(run, SKIPPED, _OVERLAPS)
            else:
                self._queue.refuse(run, MISSED, _TOO_OLD)
        for run in reversed(left):
            self._queue.postpone(run, 0)
        self._pace.note_passed_over(len(verdicts) - verdicts.count(WON) - len(left))

    def _fail(self, cause: str) -> None:
        if not self._outage:
            self._note(
                logging.ERROR, f"Redis cannot be used, and no singleton runs until it can: {cause}"
            )
        _, since = self._outage or (b"", self._engine.now)
        self._outage = f"it could not be claimed in Redis: {cause}".encode(errors="replace"), since
        self._up, self._give_up_at = False, math.inf
        for run, *_ in self._awaited:
            self._queue.defer(run, *self._outage)
        self.abandon()

    def _note(self, level: int, text: str) -> None:
        self._emit(("note", level, text))
