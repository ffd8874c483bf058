"""Plays one stretch through an engine of its own, with workers that only let time pass.

The workers follow the rules of testing/timeline.py. Their clock is in µs, from `origin`.
"""

from array import array
from heapq import heappop, heappush

from libc.stdint cimport int64_t, uint32_t

cimport cython

from wheelcron._engine.engine cimport Engine
from wheelcron._engine.ledger cimport CANCELLED, OK, SKIPPED, Record, size_of
from wheelcron._engine.persistence.journal cimport shard_of_name
from wheelcron._engine.prediction.workload cimport Cohort, Member, Workload, cohort_at, member_at
from wheelcron._engine.slab cimport Buffer
from wheelcron._engine.table cimport *
from wheelcron._engine.wheel cimport Wheel
from wheelcron._schedule.timetable cimport Timetable

from wheelcron._engine.prediction.shapes import Delay, Replayed
from wheelcron._model.tenants import DEFAULTS

cdef enum:
    WORKER_LANES = 3
    MINUTE = 60_000  # ms
    REVIEW = 50_000  # µs between two looks at whether spares are called for
    TENANTS_NAMED = 10

cdef struct Flight:
    int64_t ends
    int64_t started
    uint32_t run
    int lane
    bint on_spare


cdef counters(Py_ssize_t count):
    return array("q", bytes(8 * count))


cdef void sift_down(Flight* heap, Py_ssize_t size, Py_ssize_t place) noexcept:
    cdef Flight moved = heap[place]
    cdef Py_ssize_t child
    while (child := 2 * place + 1) < size:
        child += child + 1 < size and heap[child + 1].ends < heap[child].ends
        if heap[child].ends >= moved.ends:
            break
        heap[place], place = heap[child], child
    heap[place] = moved


@cython.final
cdef class Replay:
    """Call `fill` and then `play`, each until it is done."""

    cdef Workload workload
    cdef Engine engine
    cdef int64_t opens, closes, origin, now
    cdef int64_t workers, most_for_a_lane, spares, patience
    cdef bint has_own_workers, spares_serve, is_closed
    cdef int64_t starved_since, review_at
    cdef int64_t rooms[WORKER_LANES]
    cdef int64_t busy[2][WORKER_LANES]  # runs on regular workers, and on spares
    cdef int last_lane
    cdef Buffer flights  # a heap
    cdef Py_ssize_t flight_count, filled
    cdef int64_t next_member
    cdef Buffer members  # by the engine's entry
    cdef bytearray planned  # by tenant: whether the engine has its plan
    cdef bytes shards
    cdef object by_tenant
    cdef int64_t[::1] tenant_lateness, tenant_skips, minute_lateness, minute_skips, minute_due
    cdef int64_t lateness, skipped
    cdef Member* latest

    def __cinit__(self, Workload workload not None, pool, int64_t opens, int64_t closes, by_tenant):
        """It raises each tenant's worst lateness in `by_tenant`, which replays may share."""
        self.workload, self.opens, self.closes, self.origin = workload, opens, closes, opens - 1
        self.workers, self.most_for_a_lane = pool.workers, pool.most_for_a_lane
        self.has_own_workers, self.shards = pool.has_own_workers, pool.shards
        self.spares, self.patience = pool.spares, pool.patience
        if workload.longest < self.patience:
            self.spares = 0
        self.spares_serve = self.spares and not self.patience
        self.rooms[<int>PLAIN_LANE] = 1
        self.rooms[<int>ASYNC_LANE], self.rooms[<int>THREAD_LANE] = pool.concurrency, pool.threads
        self.starved_since, self.next_member = NEVER, -1
        self.flights, self.members = Buffer(), Buffer()
        self.members.write(&self.latest, sizeof(Member*))  # entries count from 1
        tenants, minutes = workload.tenants.end + 1, (closes - opens) // MINUTE + 2
        self.planned = bytearray(tenants)
        self.tenant_lateness = self.by_tenant = by_tenant
        self.tenant_skips, self.minute_due = counters(tenants), counters(minutes)
        self.minute_lateness, self.minute_skips = counters(minutes), counters(minutes)
        engine = self.engine = Engine(workload.unpacked.__getitem__, pool.tenant_limit)
        if pool.threads > 1:
            engine.use_threads()
        engine.set_time(self.origin, 0)
        engine.start()
        if workload.profile is not None:
            self.engine.runs.places.install(workload.profile, True)
        if DEFAULTS in workload.plans:
            engine.tenants.set_defaults(workload.plans[DEFAULTS])
        for name, throttle in workload.throttles.items():
            engine.tenants.set_throttle(name, throttle)

    def fill(self, Py_ssize_t budget):
        """Adds entries that come due in the stretch. Returns whether more may be left."""
        cdef Cohort* cohort
        cdef Member* member
        cdef Timetable timetable
        for _ in range(budget):
            if self.next_member >= 0:
                member = member_at(self.workload, self.next_member)
                self.next_member = member.next
                self._add(member)
            elif self.filled == self.workload.cohort_count:
                return False
            else:
                cohort = cohort_at(self.workload, self.filled)
                self.filled += 1
                if cohort.first < self.closes:
                    timetable = <Timetable>self.workload.timetables[cohort.timetable]
                    # Its members may be due up to a second after it.
                    if timetable.next_ms(self.opens - 1000, cohort.anchor) < self.closes:
                        self.next_member = cohort.head
        return True

    def play(self, Py_ssize_t budget):
        """Takes so many steps from one event to the next. Returns whether more are left."""
        cdef Engine engine = self.engine
        cdef int64_t wake, following
        cdef bint goes_on = True
        while goes_on and budget > 0:
            if not self.is_closed and engine.timers.wheel.next_wake() >= self.closes:
                engine.timers.wheel, self.is_closed = Wheel(), True
            wake = min(engine.timers.next_wake(), engine.tenants.next_wake())
            following = NEVER if wake == NEVER else (wake - self.origin) * 1000
            if self.flight_count:
                following = min(following, (<Flight*>self.flights.data).ends)
                if self.spares and self.patience and self._waiting_lanes():
                    following = min(following, self.review_at)
            goes_on = following != NEVER and not (self.is_closed and not engine.table.runs.used)
            if goes_on:
                self.now = max(following, self.now)
                budget -= 1 + self._step(wake)
        self._count_skips(engine.ledger.flush())
        return goes_on

    def result(self):
        cdef Py_ssize_t index
        names = self.workload.tenants
        minutes = [
            Delay(self.minute_lateness[index], self.minute_skips[index], self.minute_due[index])
            for index in range(len(self.minute_due))
            if self.minute_lateness[index] or self.minute_skips[index]
        ]
        cdef list worst = []  # a heap
        cdef int64_t skips, late, least_skips = 0, least_late = 0
        for index in range(len(self.tenant_skips)):
            skips, late = self.tenant_skips[index], self.tenant_lateness[index]
            if skips > least_skips or skips == least_skips and late > least_late:
                heappush(worst, (skips, late, -index))
                if len(worst) > TENANTS_NAMED:
                    least_skips, least_late, _ = heappop(worst)
        tenants = {names.name(-rank): Delay(wait, count) for count, wait, rank in worst}
        tenant, throttle = b"", None
        if self.latest != NULL:
            tenant = names.name(self.latest.tenant)
            throttle = (<Policy>self.workload.policies[self.latest.policy]).throttle
        return Replayed(
            self.lateness, self.skipped, minutes, tenants, self.by_tenant, tenant, throttle
        )

    cdef int _add(self, Member* member) except -1:
        cdef Workload workload = self.workload
        cdef Engine engine = self.engine
        cdef Timetable timetable = <Timetable>workload.timetables[member.timetable]
        cdef Policy policy = <Policy>workload.policies[member.policy]
        cdef int64_t due = member.first
        if self.shards and not self.shards[shard_of_name(member.id, member.id_size)]:
            return 0
        if due < self.opens:
            due = timetable.next_ms(self.opens - 1, member.anchor)
        if due >= self.closes or due > policy.end:
            return 0
        tenant = workload.tenants.name(member.tenant)
        cdef uint32_t index = engine.edits.open(member.id[:member.id_size])
        if index < self.members.size // sizeof(Member*):
            return 0  # it was removed and added again while the entries were being gathered
        self.members.write(&member, sizeof(Member*))
        cdef Entry* entry = entry_at(engine.table, index)
        entry.timetable = engine.table.timetables.acquire(workload.keys[member.timetable])
        entry.anchor = member.anchor
        engine.edits.set_work(index, tenant, workload.jobs[member.job], policy.spec, b"")
        if workload.plans and not self.planned[member.tenant]:
            self.planned[member.tenant] = True
            if tenant and tenant in workload.plans:
                engine.tenants.set_plan(tenant, workload.plans[tenant])
        return engine.timers.arm(index, due)

    cdef Py_ssize_t _step(self, int64_t wake) except -1:
        """Runs end first, so one that just fits overlaps nothing. Returns how many it started."""
        cdef Engine engine = self.engine
        cdef Flight* heap = <Flight*>self.flights.data
        cdef Flight flight
        cdef Py_ssize_t started = 0
        if self.now // 1000 != engine.runs.steady:
            engine.set_time(self.origin + self.now // 1000, self.now // 1000)
        while self.flight_count and heap.ends <= self.now:
            flight = heap[0]
            self.flight_count -= 1
            heap[0] = heap[self.flight_count]
            sift_down(heap, self.flight_count, 0)
            self._land(&flight, OK)
        if wake <= engine.runs.now:
            engine.tenants.advance(NEVER)
            engine.timers.advance(NEVER)
        if engine.runs.recall:
            engine.runs.recall = False
            self._stop_replaced()
        while self._start_one(False):
            started += 1
        if self.spares and self.patience and self.now >= self.review_at:
            self._review_spares()
        while self.spares_serve and self._start_one(True):
            started += 1
        return started

    cdef int _waiting_lanes(self) noexcept:
        cdef int lane, count = 0
        for lane in range(<int>WORKER_LANES):
            count += self.engine.ready.available(lane) > 0
        return count

    cdef int64_t _held_by(self, bint on_spare, int lane) noexcept:
        return (self.busy[on_spare][lane] + self.rooms[lane] - 1) // self.rooms[lane]

    cdef bint _start_one(self, bint on_spare) except -1:
        """A worker serves one lane at a time. It drains for another, unless that gets its own."""
        cdef Engine engine = self.engine
        cdef int64_t held = 0
        cdef int lane, turn
        cdef uint32_t run
        for lane in range(<int>WORKER_LANES):
            held += self._held_by(on_spare, lane)
        cdef bint is_full = held >= (self.spares if on_spare else self.workers)
        for turn in range(1, WORKER_LANES + 1):
            lane = (self.last_lane + turn) % WORKER_LANES
            if not engine.ready.available(lane):
                continue
            if self.busy[on_spare][lane] % self.rooms[lane]:
                if is_full and not (on_spare or self.has_own_workers or self._waiting_lanes() == 1):
                    continue
            elif is_full or not on_spare and self._held_by(False, lane) >= self.most_for_a_lane:
                continue
            engine.ready.starved_only = on_spare
            run = engine.runs.take(lane)
            engine.ready.starved_only = False
            if run:
                self._launch(run, lane, on_spare)
                return True
        return False

    cdef int _launch(self, uint32_t index, int lane, bint on_spare) except -1:
        cdef Engine engine = self.engine
        cdef Run* run = run_at(engine.table, index)
        cdef Member* member = (<Member**>self.members.data)[run.entry]
        cdef int64_t due = run.at + engine.runs.places.delay_of(run)
        cdef int64_t late = self.now - (due - self.origin) * 1000
        cdef Py_ssize_t minute = run.at // MINUTE - self.opens // MINUTE, place = self.flight_count
        if late > self.minute_lateness[minute]:
            self.minute_lateness[minute], self.minute_due[minute] = late, run.at
        if late > self.lateness:
            self.lateness, self.latest = late, member
        self.tenant_lateness[member.tenant] = max(self.tenant_lateness[member.tenant], late)
        engine.ready.start(index, engine.runs.steady)
        self.last_lane = lane
        self.busy[on_spare][lane] += 1
        cdef Flight flight = Flight(self.now + member.duration, self.now, index, lane, on_spare)
        self.flights.size = place * sizeof(Flight)
        self.flights.write(&flight, sizeof(Flight))
        self.flight_count += 1
        cdef Flight* heap = <Flight*>self.flights.data
        while place and heap[(place - 1) // 2].ends > flight.ends:
            heap[place] = heap[(place - 1) // 2]
            place = (place - 1) // 2
        heap[place] = flight
        return 0

    cdef int _land(self, Flight* flight, int outcome) except -1:
        cdef int64_t origin = self.origin * 1000
        self.busy[flight.on_spare][flight.lane] -= 1
        return self.engine.finish(
            flight.run, outcome, origin + flight.started, origin + self.now, b""
        )

    cdef int _stop_replaced(self) except -1:
        cdef Flight* heap = <Flight*>self.flights.data
        cdef Py_ssize_t place, kept = 0
        for place in range(self.flight_count):
            if run_at(self.engine.table, heap[place].run).flags & ABORTED:
                self._land(&heap[place], CANCELLED)
            else:
                heap[kept] = heap[place]
                kept += 1
        self.flight_count = kept
        for place in range(kept // 2 - 1, -1, -1):
            sift_down(heap, kept, place)
        return 0

    cdef int _review_spares(self) except -1:
        """As in _runtime/supervisor/sizing.py: a tenant starves, and long runs hold the pool."""
        cdef Flight* heap = <Flight*>self.flights.data
        cdef Py_ssize_t place
        cdef double held = 0
        self.review_at = self.now + REVIEW
        if not self.engine.ready.starved(range(<int>WORKER_LANES), 1):
            self.starved_since, self.spares_serve = NEVER, False
            return 0
        self.starved_since = min(self.starved_since, self.now)
        if self.now - self.starved_since >= self.patience and not self.spares_serve:
            for place in range(self.flight_count):
                if not heap[place].on_spare and self.now - heap[place].started >= self.patience:
                    held += 1.0 / self.rooms[heap[place].lane]
            self.spares_serve = 2 * held >= min(self.workers, self.most_for_a_lane)
        return 0

    cdef int _count_skips(self, bytes chunk) except -1:
        cdef Py_ssize_t offset = 0, minute
        cdef const Record* record
        while offset < len(chunk) and self.skipped < self.engine.ledger.totals[<int>SKIPPED]:
            record = <const Record*>(<char*>chunk + offset)
            offset += size_of(record)
            if record.outcome == SKIPPED:
                tenant = (<char*>(record + 1) + record.id_size)[:record.tenant_size]
                minute = record.at // MINUTE - self.opens // MINUTE
                self.skipped += record.count
                self.tenant_skips[self.workload.tenants.find(tenant)] += record.count
                self.minute_skips[minute] += record.count
                self.minute_due[minute] = self.minute_due[minute] or record.at
        return 0
