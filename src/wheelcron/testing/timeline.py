"""The fake clock, and the pretended workers that hold runs until their fake time is spent."""

import heapq
import math
from collections.abc import Callable, Mapping
from itertools import count
from operator import attrgetter
from typing import Any, NamedTuple

from wheelcron._engine.claims import MUST_SKIP, ClaimQueue
from wheelcron._engine.engine import Engine
from wheelcron._engine.ledger import CANCELLED, SKIPPED
from wheelcron._engine.runs import ASYNC, PERMIT
from wheelcron._jobs.stopping import LEFT_BEHIND, OFFENDER, SHUTDOWN, stop_text
from wheelcron._model.rows import NEVER, JobSpec
from wheelcron._runtime.supervisor.lanes import has_own_workers, most_for_a_lane, rooms_of
from wheelcron._runtime.supervisor.sizing import Load, Sample, Sizing
from wheelcron.testing.runner import Attempt
from wheelcron.testing.worker_numbers import Seated, WorkerNumbers


class _Flight(NamedTuple):
    ends: int  # by the steady clock
    order: int
    run: int
    lane: int
    on_spare: bool
    started: int
    attempt: Attempt
    drains: bool = False  # its worker has been replaced, so it takes no room in the pool
    is_recorded: bool = False  # it has wedged its worker, and only holds its slots


class FakeTimeline:
    """A job is called at its run's start, and its outcome is held back until the run's end."""

    def __init__(
        self,
        engine: Engine,
        settings: Mapping[str, Any],
        is_bounded: bool,
        perform: Callable[[int], Attempt],
        publish: Callable[[], None],
    ) -> None:
        """Unless `is_bounded`, there are as many workers as are needed."""
        self._engine = engine
        self._claims = ClaimQueue(engine)
        self._workers: float = settings["workers"] if is_bounded else math.inf
        self._rooms = rooms_of(settings)
        self._grows = is_bounded and has_own_workers(settings)
        self._most_for_a_lane = most_for_a_lane(settings) if is_bounded else math.inf
        self._sizing = Sizing(engine, settings, self._rooms | {PERMIT: 1}, cores=1)
        self._perform = perform
        self._publish = publish
        self._steady = 0
        self._flights: list[_Flight] = []
        self._orders = count()
        self._busy = dict.fromkeys(self._rooms, 0)
        self._busy_on_spares = dict.fromkeys(self._rooms, 0)
        self._draining = 0
        self._samples: list[Sample] = []
        self._resize_at = NEVER
        self._last_lane = ASYNC
        self._numbers = WorkerNumbers(self._rooms)
        self._calling: list[Seated] = []  # the run whose job is being called

    @property
    def running(self) -> int:
        return sum(self._busy.values()) + sum(self._busy_on_spares.values()) + self._draining

    def in_progress(self) -> list[tuple[int, int, int]]:
        """The engine's run, its start in µs and its worker's number, for each."""
        flights = sorted((f for f in self._flights if not f.is_recorded), key=attrgetter("order"))
        runs = [*(Seated(f.order, f.lane, f.run, f.started) for f in flights), *self._calling]
        numbers = self._numbers.of(runs)
        return [(each.run, each.started * 1000, numbers[each.order]) for each in runs]

    def advance(self, duration: int) -> None:
        """It ends early if the scheduler is stopped meanwhile."""
        end = self._steady + duration
        self._play()
        while not self._engine.stopping:
            wait = self.until_next_event()
            if self._steady == end and wait > 0:
                break
            self.move(min(max(wait, 0), end - self._steady))
            self._play()

    def move(self, duration: int) -> None:
        self._steady += max(duration, 0)
        self._engine.set_time(self._engine.now + duration, self._steady)

    def wind_down(self, timeout: int | None) -> None:
        """Lets running jobs finish, for as long as `timeout` allows."""
        end = NEVER if timeout is None else self._steady + timeout
        self._play()
        while self._flights and self._steady < end:
            self.move(min(self._flights[0].ends, end) - self._steady)
            self._play()
        self._cancel(lambda run: stop_text(SHUTDOWN, "interrupted"), spare_stopped=False)
        self._engine.cancel_waiting()
        self._publish()

    def until_next_event(self) -> int:
        wake = self._engine.next_wake()
        wait = NEVER if wake is None else wake - self._engine.now
        wait = min(wait, self._resize_at - self._steady)
        return min(wait, self._flights[0].ends - self._steady) if self._flights else wait

    def _play(self) -> None:
        """Does all that is due now. Runs end first, so one that just fits overlaps nothing."""
        engine = self._engine
        while self._flights and self._flights[0].ends <= self._steady:
            self._land(heapq.heappop(self._flights))
        while True:
            engine.advance(NEVER)
            self._answer_claims()
            if engine.recall:
                engine.recall = False
                self._cancel(engine.abort_reason, spare_stopped=True)
                continue
            self._publish()
            if not (self._start_one() or engine.ready.available(PERMIT) or self._resize()):
                return

    def _answer_claims(self) -> None:
        """This is the only replica, so it gets each occurrence that overlaps none of its own."""
        engine = self._engine
        while self._claims.released or engine.ready.available(PERMIT):
            self._claims.released.clear()
            for run, _, _, rule, _ in self._claims.take(1):
                if rule == MUST_SKIP:
                    self._claims.refuse(run, SKIPPED, b"the last occurrence is still running")
                else:
                    self._claims.grant(run)

    def _start_one(self) -> bool:
        lane = self._open_lane()
        if on_spare := lane is None:
            lane = self._spare_lane()
        if lane is None:
            return False
        self._engine.ready.starved_only = on_spare
        run = self._engine.take(lane)
        self._engine.ready.starved_only = False
        if run:
            self._engine.ready.start(run, self._steady)
            self._last_lane = lane
            self._count(lane, on_spare, 1)
            order = next(self._orders)
            self._calling = [Seated(order, lane, run, self._engine.now)]
            attempt = self._perform(run)
            self._calling = []
            ends = self._steady + attempt.spent
            flight = _Flight(ends, order, run, lane, on_spare, self._engine.now, attempt)
            if attempt.spent:
                heapq.heappush(self._flights, flight)
                self._sample(run)
            else:
                self._land(flight)
            if attempt.interruption:
                raise attempt.interruption
        return True

    def _sample(self, run: int) -> None:
        """Time that a job spends on the fake clock counts as blocked, not as computing."""
        if self._sizing.elastic and self._workers < math.inf:
            *_, job, _ = self._engine.describe(run)
            self._samples.append(Sample(JobSpec._make(job).name, blocked=True))

    def _open_lane(self) -> int | None:
        """A worker serves one lane at a time. It drains for another, unless that gets its own."""
        waiting = [*filter(self._engine.ready.available, self._rooms)]
        with_room = [lane for lane in waiting if self._busy[lane] % self._rooms[lane]]
        if self._workers_for(self._busy) < self._workers + self._sizing.extras:
            lanes = [lane for lane in waiting if self._held_by(lane) < self._most_for_a_lane]
            return self._in_turn([*lanes, *with_room])
        return self._in_turn(with_room) if self._grows or len(waiting) == 1 else None

    def _spare_lane(self) -> int | None:
        """The lane in which a spare worker can serve a starved tenant now."""
        if not self._sizing.spares:
            return None
        starved = [lane for lane in self._rooms if self._engine.ready.starved([lane], 1)]
        with_room = [lane for lane in starved if self._busy_on_spares[lane] % self._rooms[lane]]
        is_full = self._workers_for(self._busy_on_spares) >= self._sizing.spares
        return self._in_turn(with_room if with_room or is_full else starved)

    def _in_turn(self, lanes: list[int]) -> int | None:
        return min(lanes, key=lambda lane: (lane <= self._last_lane, lane), default=None)

    def _lacking(self) -> int:
        """How many more workers the lanes need that others crowd out."""
        available = self._engine.ready.available
        return sum(
            min(math.ceil(available(lane) / room), max(int(self._workers) - self._held_by(lane), 0))
            for lane, room in self._rooms.items()
            if self._grows
        )

    def _resize(self) -> bool:
        """Says whether the pool grew. A new worker is ready at once."""
        if self._workers == math.inf:
            return False
        sizing, busy = self._sizing, self._workers_for(self._busy)
        extras, spares = sizing.extras, sizing.spares
        load = Load(
            busy=busy,
            idle=max(int(self._workers) + extras - busy, 0),
            busy_spares=self._workers_for(self._busy_on_spares),
            held_since=self._held_since(),
            samples=self._samples,
            lacking=self._lacking(),
        )
        self._samples = []
        self._resize_at = sizing.review(load, self._steady)
        return sizing.extras > extras or sizing.spares > spares

    def _held_since(self) -> int:
        """Since when, by the steady clock, half of the regular workers have had the same runs."""
        held = dict.fromkeys(self._rooms, 0)
        for flight in sorted(self._flights, key=attrgetter("order")):
            held[flight.lane] += not (flight.on_spare or flight.drains)
            if 2 * self._workers_for(held) >= self._workers + self._sizing.extras:
                return flight.ends - flight.attempt.spent
        return NEVER

    def _workers_for(self, runs: dict[int, int]) -> int:
        return sum(math.ceil(runs[lane] / room) for lane, room in self._rooms.items())

    def _held_by(self, lane: int) -> int:
        return math.ceil(self._busy[lane] / self._rooms[lane])

    def _count(self, lane: int, on_spare: bool, change: int) -> None:
        (self._busy_on_spares if on_spare else self._busy)[lane] += change
        if on_spare:
            self._sizing.note_busy_spares(self._workers_for(self._busy_on_spares), self._steady)

    def _land(self, flight: _Flight) -> None:
        attempt, started = flight.attempt, flight.started * 1000
        finished = started + attempt.spent * 1000
        if flight.drains:
            self._draining -= 1
        else:
            self._count(flight.lane, flight.on_spare, -1)
        if flight.is_recorded:
            self._engine.give_back(flight.run)
        elif attempt.overrun and self._rooms[flight.lane] > 1 and self._wedge(flight):
            attempt.note_stopped(LEFT_BEHIND)
            self._engine.record(flight.run, attempt.outcome, started, finished, attempt.text)
        else:
            self._engine.finish(flight.run, attempt.outcome, started, finished, attempt.text)

    def _wedge(self, wedged: _Flight) -> bool:
        """Replaces its worker. Says whether the run lingers, because others there go on."""
        self._engine.quarantine(wedged.run, *OFFENDER)
        alike = [
            flight
            for flight in self._flights
            if (flight.lane, flight.on_spare, flight.drains, flight.is_recorded)
            == (wedged.lane, wedged.on_spare, wedged.drains, False)
        ]
        # The runs that started nearest to it are taken to be those in its worker.
        alike.sort(key=lambda flight: abs(flight.order - wedged.order))
        beside = {flight.order: flight.ends for flight in alike[: self._rooms[wedged.lane] - 1]}
        if not beside:
            return False
        for place, flight in enumerate(self._flights):
            if flight.order in beside and not flight.drains:
                self._count(flight.lane, flight.on_spare, -1)
                self._draining += 1
                self._flights[place] = flight._replace(drains=True)
        gone = min(wedged.ends + wedged.attempt.overrun, max(beside.values()))
        heapq.heappush(self._flights, wedged._replace(ends=gone, drains=True, is_recorded=True))
        self._draining += 1
        return True

    def _cancel(self, reason_for: Callable[[int], bytes], spare_stopped: bool) -> None:
        """Ends at once the runs that have a reason. Their jobs have been called already."""
        flights, self._flights = sorted(self._flights), []
        for flight in flights:
            is_spared = spare_stopped and (flight.is_recorded or flight.attempt.cause)
            if (reason := reason_for(flight.run)) and not is_spared:
                flight.attempt.spent -= flight.ends - self._steady
                flight.attempt.outcome, flight.attempt.text = CANCELLED, reason
                flight.attempt.overrun = 0
                self._land(flight)
            else:
                self._flights.append(flight)
