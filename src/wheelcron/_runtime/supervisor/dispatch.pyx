"""The supervisor's side of a worker's board: offering runs, and learning what became of them."""

from collections import namedtuple

from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

cimport cython

from wheelcron._runtime.board cimport *
from wheelcron._engine.engine cimport Engine
from wheelcron._engine.last_runs cimport brief_at
from wheelcron._engine.ledger cimport OK
from wheelcron._engine.slab cimport Buffer
from wheelcron._engine.table cimport (
    ABORTED, ASYNC_LANE, NEVER, THREAD_LANE, STARTED, Entry, Job, Policy, Run, Tenant, args_of,
    entry_at, fetch_entry, fetch_line, fetch_names, fetch_run, is_isolated, job_of, policy_of,
    prefetch, run_at, tail_of, tenant_at,
)
from wheelcron._model.rows cimport JOB_NAME, JOB_PAYLOAD

cdef enum:
    BATCH_BYTES = 128 * 1024
    LOAD_POLL = 5000  # µs
    KNOWN_JOBS = 2048
    KNOWN_JOB_BYTES = 64 * 1024 * 1024

cdef int64_t QUIET = 2000  # µs; under a backlog, threads are polled this often, and do not ring
cdef int64_t LONGEST_LOAD = 60_000_000  # importing a job does not count against a shorter timeout

cdef struct Flight:
    uint64_t ticket
    int64_t timeout  # µs
    uint32_t run
    uint32_t slot
    bint is_async
    bint default_timeout
    bint is_recorded  # it would not end, so it has its outcome already, and only holds its slots

# `run_index` is the engine's. `started` is in µs of the wall clock; `timeout` and `grace` in ms.
StartedRun = namedtuple(
    "StartedRun",
    "ticket slot run_index entry_id job started timeout default_timeout grace"
    " is_async has_failed is_recorded",
)


@cython.final
cdef class Dispatcher(Board):
    """`flights[:busy]` are the runs that the worker has, in order; the rest hold the free slots."""

    cdef Engine engine
    cdef Flight* flights
    cdef readonly uint32_t busy
    cdef uint64_t tickets
    cdef uint64_t batches_sent
    cdef Buffer batch
    cdef dict known
    cdef Py_ssize_t known_bytes
    cdef readonly dict failures, results  # by ticket
    cdef readonly int64_t finished
    cdef readonly double pace  # seconds per run, lately
    cdef readonly double ended_at  # when, by time.monotonic, a harvest last found a run ended
    cdef readonly uint32_t running
    cdef readonly uint32_t unstarted
    cdef readonly uint32_t lingering  # how many of the running ones are recorded
    cdef public bint shares  # its runs are of a lane that has several at once in a worker
    cdef public double review_at  # when, by time.monotonic, its stopping runs need a look
    cdef int64_t _deadline, _quiet_until
    cdef bint _has_threads

    def __init__(self, int fd, uint32_t capacity, Engine engine):
        cdef uint32_t slot
        Board.__init__(self, fd, capacity)
        self.flights = <Flight*>PyMem_RawCalloc(capacity, sizeof(Flight))
        if self.flights == NULL:
            raise MemoryError
        for slot in range(capacity):
            self.flights[slot].slot = slot
        self.engine = engine
        self.batch = Buffer()
        self.known = {}
        self.failures, self.results = {}, {}
        self._deadline, self.review_at = NEVER, INFINITY

    def __dealloc__(self):
        PyMem_RawFree(self.flights)

    @property
    def caught_up(self):
        """Whether the worker has been through every batch that it was sent."""
        return read_shared(&self.header.batches_seen) == self.batches_sent

    @property
    def retiring(self):
        return read_shared(&self.header.retiring) != 0

    @property
    def deadline(self):
        """When, by time.monotonic, the board needs a look, such as for a run's timeout."""
        return min(self.review_at, INFINITY if self._deadline == NEVER else self._deadline / 1e6)

    @property
    def expired(self):
        """Whether the worker killed itself, because the replica's lease ran out."""
        return read_shared(&self.header.expired) != 0

    @property
    def culprit(self):
        """The ticket of the run that ended the process, or 0."""
        return read_shared(&self.header.culprit)

    @property
    def blocker(self):
        """The ticket of the run that has the event loop, or had the GIL at the last probe, or 0."""
        return read_shared(&self.header.gil_holder) or read_shared(&self.header.stepping)

    @property
    def stops_seen(self):
        return read_shared(&self.header.stops_seen)

    @property
    def held_since(self):
        """When, by time.monotonic, the oldest of its runs started."""
        cdef int64_t oldest = NEVER
        cdef uint32_t place
        for place in range(self.busy):
            if LOADING <= self._phase(&self.flights[place]) <= STOPPING:
                oldest = min(oldest, self.slots[self.flights[place].slot].started)
        return float("inf") if oldest == NEVER else oldest / 1e6

    def set_lease(self, double ends, double runs_end):
        write_shared(&self.header.lease_ends, <uint64_t>(ends * 1e6))
        write_shared(&self.header.runs_end, <uint64_t>(runs_end * 1e6))

    def learn_async(self, uint64_t ticket, int64_t serial):
        """A run that was sent as plain is awaited; with a serial, so will its job's others be."""
        cdef uint32_t place
        for place in range(self.busy):
            if self.flights[place].ticket == ticket:
                self.flights[place].is_async = True
        if serial in self.known:
            (<Job>self.known[serial]).is_async = True

    def offer(self, int lane, uint32_t most):
        """Takes runs from the engine. Returns (batch, new jobs, whether to forget the old ones)."""
        cdef dict definitions = {}
        cdef bint forget = len(self.known) > KNOWN_JOBS or self.known_bytes > KNOWN_JOB_BYTES
        cdef uint32_t index, limit = min(self.busy + most, self.capacity)
        cdef Flight* flight
        cdef Slot* slot
        cdef Run* run
        cdef Entry* entry
        cdef Tenant* tenant
        cdef Job job, last = None
        cdef Offer offer
        while self.busy < limit and self.batch.size < BATCH_BYTES:
            index = self.engine.take(lane)
            if not index:
                break
            run = run_at(self.engine.table, index)
            entry = entry_at(self.engine.table, run.entry)
            tenant = tenant_at(self.engine.table, entry.tenant)
            job = job_of(self.engine.table, entry)
            if job is not last:
                if forget and last is None:
                    self.known.clear()
                    self.known_bytes = 0
                last = job
                if job.serial not in self.known:
                    self.known[job.serial] = job
                    self.known_bytes += len(job.spec[JOB_PAYLOAD])
                    definitions[job.serial] = job.spec
            self.tickets += PHASES
            flight = &self.flights[self.busy]
            offer = Offer(
                self.tickets, job.serial, run.at, run.nonce,
                policy_of(self.engine.table, entry).timeout,
                flight.slot, tail_of(entry).args_size, entry.id.size, tenant.name.size,
                run.attempt, False, is_isolated(self.engine.table, entry),
                policy_of(self.engine.table, entry).keep_result,
            )
            if offer.timeout < 0:
                offer.timeout, offer.default_timeout = self.engine.default_timeout, True
            flight[0] = Flight(
                self.tickets, offer.timeout * 1000, index, flight.slot, lane == ASYNC_LANE,
                offer.default_timeout, False,
            )
            slot = &self.slots[flight.slot]
            slot.insists = slot.noticed = slot.dumped = slot.has_result = False
            write_shared(&slot.state, self.tickets + OFFERED)
            self.busy += 1
            self.unstarted += 1
            self.batch.write(&offer, sizeof(offer))
            self.batch.write(entry.id.text, entry.id.size)
            self.batch.write(tenant.name.text, tenant.name.size)
            self.batch.write(args_of(entry), tail_of(entry).args_size)
        if last is None:
            return None
        self.batches_sent += 1
        self._has_threads = lane == THREAD_LANE
        return self.batch.flush(), definitions, forget

    def harvest(self):
        """Reports finished runs to the engine, and counts the rest."""
        cdef uint32_t place, kept = 0, done = 0
        cdef int64_t spent = 0
        cdef Flight* flight
        cdef Slot* slot
        cdef int phase
        cdef int64_t now = steady_us()
        if now >= self._quiet_until:
            swap_if(&self.header.rung, 1, 0)  # first, so the worker rings for what this misses
        self.running = self.unstarted = 0
        self._deadline = NEVER
        for place in range(self.busy):
            flight = &self.flights[place]
            slot = &self.slots[flight.slot]
            phase = self._phase(flight)
            if phase == SUCCEEDED and (not slot.has_result or flight.ticket in self.results):
                self._fetch_ahead(place)
                self._finish(flight, OK, slot.finished, b"")
            elif phase == FAILED and flight.ticket in self.failures:
                outcome, text = self.failures.pop(flight.ticket)
                self._finish(flight, outcome, slot.finished, text)
            else:
                if phase == OFFERED:
                    self.unstarted += 1
                else:
                    self.running += 1
                    self._deadline = min(self._deadline, self._deadline_of(flight, phase))
                    if not run_at(self.engine.table, flight.run).flags & STARTED:
                        self._note_start(flight, phase)
                self._keep(place, kept)
                kept += 1
                continue
            spent += slot.finished - slot.started
            done += 1
        self.busy = kept
        if not kept:
            self.review_at = INFINITY
        if done:
            self.pace = (spent + done) / 1e6 / done
            self.ended_at = now / 1e6
            if self._has_threads and self.engine.ready.available(THREAD_LANE):
                self._quiet_until = now + QUIET
                write_shared(&self.header.rung, 1)
        if kept and now < self._quiet_until:
            self._deadline = min(self._deadline, self._quiet_until)

    def take_back(self, uint32_t spared=0):
        """Returns the runs that have not started to the engine, but for the first `spared`."""
        cdef uint32_t place, kept = 0
        cdef Flight* flight
        for place in reversed(range(spared, self.busy)):
            flight = &self.flights[place]
            if swap_if(&self.slots[flight.slot].state, flight.ticket + OFFERED, EMPTY):
                self.engine.give_back(flight.run)
                flight.run = 0
        for place in range(self.busy):
            if self.flights[place].run:
                self._keep(place, kept)
                kept += 1
        self.busy = kept
        self.harvest()

    def retire(self):
        """Has the worker start nothing more."""
        write_shared(&self.header.retiring, 1)
        self.take_back()

    def started(self, int last_phase=PHASES):
        cdef uint32_t place
        return [
            self._describe(&self.flights[place])
            for place in range(self.busy)
            if OFFERED < self._phase(&self.flights[place]) <= last_phase
        ]

    def current(self):
        """The runs that have started and not ended."""
        return self.started(STOPPING)

    def aborted(self):
        """The runs that the engine wants stopped, and that are not stopping yet."""
        cdef uint32_t place
        return [
            self._describe(&self.flights[place])
            for place in range(self.busy)
            if run_at(self.engine.table, self.flights[place].run).flags & ABORTED
            and self._phase(&self.flights[place]) in (LOADING, RUNNING)
        ]

    def overdue(self):
        """The runs that are past their timeouts, and are not stopping yet."""
        cdef int64_t now = steady_us()
        cdef uint32_t place
        return [
            self._describe(&self.flights[place])
            for place in range(self.busy)
            if self._deadline_of(&self.flights[place], self._phase(&self.flights[place])) <= now
        ]

    def stop(self, uint64_t ticket, uint32_t place, uint8_t reason):
        """Marks the run in a slot as stopping. False if it has ended, or is stopping already."""
        cdef Slot* slot = &self.slots[place]
        cdef int phase
        for phase in (LOADING, RUNNING):
            if read_shared(&slot.state) == ticket + phase:
                slot.reason = reason
                if swap_if(&slot.state, ticket + phase, ticket + STOPPING):
                    return True
        return False

    def has_noticed(self, uint32_t slot):
        return self.slots[slot].noticed != 0

    def insist(self, uint32_t slot):
        self.slots[slot].insists = True

    def forget_blocker(self):
        write_shared(&self.header.gil_holder, 0)

    def read_stacks(self):
        return self.stacks[:STACKS_SIZE]

    def record(self, uint64_t ticket, int outcome, bytes text):
        """Gives a run that will not end its outcome now. It keeps its slots until it is gone."""
        cdef uint32_t place
        cdef Flight* flight
        cdef Slot* slot
        for place in range(self.busy):
            flight = &self.flights[place]
            if flight.ticket == ticket:
                slot = &self.slots[flight.slot]
                flight.is_recorded = True
                self.lingering += 1
                self.engine.record(
                    flight.run, outcome, slot.started_wall,
                    slot.started_wall + steady_us() - slot.started, text,
                )

    def bury(self):
        """The worker is dead. Each run that it had, unless recorded, must be in `failures`."""
        cdef int64_t now = steady_us()
        cdef uint32_t place
        cdef Flight* flight
        for place in range(self.busy):
            flight = &self.flights[place]
            outcome, text = (OK, b"") if flight.is_recorded else self.failures.pop(flight.ticket)
            self._finish(flight, outcome, now, text)
        self.busy = self.running = 0
        self._deadline, self.review_at = NEVER, INFINITY

    def in_progress(self):
        """(engine's run, start in µs) of each that has started, and has no outcome yet."""
        cdef uint32_t place
        return [
            (self.flights[place].run, self.slots[self.flights[place].slot].started_wall)
            for place in range(self.busy)
            if LOADING <= self._phase(&self.flights[place]) <= STOPPING
            and not self.flights[place].is_recorded
        ]

    cdef object _describe(self, Flight* flight):
        cdef uint32_t owner = run_at(self.engine.table, flight.run).entry
        cdef Entry* entry = entry_at(self.engine.table, owner)
        cdef Policy policy = policy_of(self.engine.table, entry)
        return StartedRun(
            flight.ticket, flight.slot, flight.run, self.engine.table.entries.name(owner),
            job_of(self.engine.table, entry).spec[JOB_NAME],
            self.slots[flight.slot].started_wall,
            flight.timeout // 1000, flight.default_timeout,
            self.engine.default_stop_grace if policy.stop_grace < 0 else policy.stop_grace,
            flight.is_async, self._phase(flight) == FAILED, flight.is_recorded,
        )

    cdef inline int _phase(self, Flight* flight) noexcept:
        return read_shared(&self.slots[flight.slot].state) % PHASES

    cdef inline void _fetch_ahead(self, uint32_t place) noexcept:
        cdef Run* run
        if place + 24 < self.busy:
            fetch_run(self.engine.table, self.flights[place + 24].run)
        if place + 16 < self.busy:
            run = run_at(self.engine.table, self.flights[place + 16].run)
            fetch_entry(self.engine.table, run)
            prefetch(tenant_at(self.engine.table, run.tenant))
            prefetch(brief_at(self.engine.table.last_runs, run.entry))
            fetch_line(self.engine.table, run.line)
        if place + 8 < self.busy:
            fetch_names(self.engine.table, run_at(self.engine.table, self.flights[place + 8].run))

    cdef int _note_start(self, Flight* flight, int phase) except -1:
        if phase == LOADING and self.engine.ready.is_gated(flight.run):
            # A rate counts from when the job is called, which an import may put off for long.
            self._deadline = min(self._deadline, steady_us() + LOAD_POLL)
            return 0
        return self.engine.ready.start(flight.run, steady_us() // 1000 + 1)

    cdef inline void _keep(self, uint32_t place, uint32_t kept) noexcept:
        if place != kept:
            self.flights[place], self.flights[kept] = self.flights[kept], self.flights[place]

    cdef int64_t _deadline_of(self, Flight* flight, int phase) noexcept:
        if not flight.timeout or (phase != LOADING and phase != RUNNING):
            return NEVER
        cdef int64_t least = LONGEST_LOAD if phase == LOADING else 0
        return self.slots[flight.slot].started + max(flight.timeout, least)

    cdef int _finish(self, Flight* flight, int outcome, int64_t finished, bytes text) except -1:
        cdef Slot* slot = &self.slots[flight.slot]
        cdef int64_t spent = max(finished - slot.started, 0)
        self.finished += 1
        if slot.has_result:
            result = self.results.pop(flight.ticket, b"")
            text = result if outcome == OK else text
        if flight.is_recorded:
            self.lingering -= 1
            return self.engine.give_back(flight.run)
        self.engine.ready.start(flight.run, finished // 1000 + 1)
        return self.engine.finish(
            flight.run, outcome, slot.started_wall, slot.started_wall + spent, text
        )
