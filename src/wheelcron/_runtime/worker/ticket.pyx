"""A worker's side of its board: the runs that it is offered, and the phase of each."""

from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int64_t, uint64_t, uintptr_t

cimport cython

from wheelcron._runtime.board cimport *

from wheelcron._jobs.stopping import REASONS


@cython.final
cdef class Tickets(Board):
    def read(self, bytes batch not None):
        cdef list tickets = []
        cdef Py_ssize_t offset = 0
        cdef Ticket ticket
        while offset < len(batch):
            ticket = Ticket.__new__(Ticket)
            ticket.board, ticket.batch = self, batch
            ticket.offer = <Offer*>(<char*>batch + offset)
            ticket.slot = &self.slots[ticket.offer.slot]
            offset += sizeof(Offer) + ticket.offer.id_size + ticket.offer.tenant_size
            offset += ticket.offer.args_size
            tickets.append(ticket)
        return tickets

    @property
    def stepping(self):
        """The number of the async run whose code is executing, or 0."""
        return self.header.stepping

    def batch_seen(self):
        write_shared(&self.header.batches_seen, self.header.batches_seen + 1)

    def stop_seen(self):
        write_shared(&self.header.stops_seen, self.header.stops_seen + 1)

    def must_ring(self):
        """False if the supervisor has yet to answer the last bell, and so will see this change."""
        return swap_if(&self.header.rung, 0, 1)

    def retire(self):
        """Starts nothing more, and asks to be replaced."""
        write_shared(&self.header.retiring, 1)


@cython.final
@cython.no_gc
@cython.freelist(64)
cdef class Ticket:
    def __call__(self):
        """Its JobContext, which is built only if the job asks for it."""
        if self.context is None:
            self.context = self.board.build_context(self)
        return self.context

    @property
    def number(self):
        return self.offer.ticket

    @property
    def offered(self):
        return read_shared(&self.slot.state) == self.offer.ticket + OFFERED

    @property
    def job(self):
        return self.offer.job

    @property
    def timeout(self):
        return self.offer.timeout

    @property
    def isolated(self):
        return self.offer.isolated != 0

    @property
    def keeps_result(self):
        return self.offer.keeps_result != 0

    @property
    def args(self):
        return self._args()

    @property
    def stop_reason(self):
        """Why the supervisor has told it to end, or None."""
        if read_shared(&self.slot.state) != self.offer.ticket + STOPPING:
            return None
        return REASONS[self.slot.reason]

    @property
    def insists(self):
        return self.slot.insists != 0

    @property
    def noticed(self):
        return self.slot.noticed != 0

    def identity(self):
        """(entry's id, tenant, at, nonce, attempt)"""
        cdef Offer* offer = self.offer
        return (
            PyUnicode_DecodeUTF8(<char*>(offer + 1), offer.id_size, NULL),
            PyUnicode_DecodeUTF8(<char*>(offer + 1) + offer.id_size, offer.tenant_size, NULL),
            offer.at, offer.nonce, offer.attempt,
        )

    def start(self, bint loaded, bint is_task=False):
        """False if the run was taken back, or this worker may start no more."""
        return self._start(RUNNING if loaded else LOADING, 0 if is_task else this_thread())

    def loaded(self):
        """The job is imported, so its timeout counts from now. False if it has been stopped."""
        return self._enter(RUNNING, steady_us(), self.slot.thread)

    def decline(self):
        """Undoes the start of a run whose job was never called, so that it can be taken back."""
        return self._swap(OFFERED)

    def announce_result(self):
        """Has the supervisor wait for the message with this run's result."""
        self.slot.has_result = True

    def succeed(self):
        """False if the supervisor has told it to stop, in which case `fail` must end it."""
        return self._succeed(steady_us())

    def fail(self):
        """Ends the run, stopped or not. A message must follow that says how."""
        self.slot.finished = steady_us()
        if not self._swap(FAILED):
            self.phase = STOPPING
            self._swap(FAILED)

    def notice(self):
        """Tells the supervisor that the run has been interrupted or cancelled."""
        if self.stop_reason:
            self.slot.noticed = True

    def set_thread(self, bint this_one):
        """Says whether the calling thread executes the run's code, for a crash to be traced to."""
        if read_shared(&self.slot.state) - self.offer.ticket <= STOPPING:
            if this_one or self.slot.thread == this_thread():
                self.slot.thread = this_thread() if this_one else 0

    def watch(self, coroutine):
        """Wraps a coroutine, so that the board shows whenever its code is executing."""
        cdef Watched watched = Watched.__new__(Watched)
        watched.ticket, watched.steps = self, coroutine
        return watched

    cdef bytes _args(self):
        cdef char* args = <char*>(self.offer + 1) + self.offer.id_size + self.offer.tenant_size
        return args[:self.offer.args_size]

    cdef bint _start(self, int phase, uintptr_t thread) noexcept:
        cdef int64_t now = steady_us()
        cdef uint64_t lease_ends = read_shared(&self.board.header.lease_ends)
        if self.phase != EMPTY:  # another thread has it
            return False
        if self.board.header.retiring or (lease_ends and <uint64_t>now >= lease_ends):
            return False
        self.phase = OFFERED
        return self._enter(phase, now, thread)

    cdef bint _succeed(self, int64_t now) noexcept:
        if self.phase >= SUCCEEDED:  # it has ended already, so its slot may be another run's
            return True
        self.slot.finished = now
        return self._swap(SUCCEEDED)

    cdef bint _enter(self, int phase, int64_t now, uintptr_t thread) noexcept:
        # A slot that was taken back may be another run's by now, and its times with it.
        if read_shared(&self.slot.state) != self.offer.ticket + self.phase:
            return False
        self.slot.started, self.slot.thread = now, thread
        self.slot.started_wall = self.started = wall_us()
        return self._swap(phase)

    cdef bint _swap(self, int phase) noexcept:
        cdef uint64_t ticket = self.offer.ticket
        if not swap_if(&self.slot.state, ticket + self.phase, ticket + phase):
            return False
        self.phase = phase
        return True


@cython.final
cdef class Watched:
    cdef Ticket ticket
    cdef object steps

    def __await__(self):
        return self

    def __iter__(self):
        return self

    def __next__(self):
        return self.send(None)

    def send(self, value):
        write_shared(&self.ticket.board.header.stepping, self.ticket.offer.ticket)
        try:
            return self.steps.send(value)
        finally:
            write_shared(&self.ticket.board.header.stepping, 0)

    def throw(self, *error):
        write_shared(&self.ticket.board.header.stepping, self.ticket.offer.ticket)
        try:
            return self.steps.throw(*error)
        finally:
            write_shared(&self.ticket.board.header.stepping, 0)

    def close(self):
        return self.steps.close()
