"""Admission with Redis: a singleton's run may start only once its occurrence is claimed there.

Whether a singleton overlaps depends on which replica won the last occurrence, so that is decided
here and not by the timers. Even one that must be skipped is claimed, or a replica with a slower
clock would run it.
"""

from libc.stdint cimport int64_t, uint32_t

cimport cython

from wheelcron._engine.engine cimport Engine
from wheelcron._engine.gates cimport Gates
from wheelcron._engine.ledger cimport CRASHED, MISSED
from wheelcron._engine.runs cimport Admission, Runs
from wheelcron._engine.table cimport *

cdef enum:
    CLAIM_RETRY = 500

# What a claim does about a run of its entry on another replica: nothing, skip or wait. With
# MUST_SKIP, there was such a run on this one.
IGNORE_OTHERS, SKIP_IF_BUSY, WAIT_IF_BUSY, MUST_SKIP = range(4)


cdef inline bint can_be_skipped(Table table, Run* run):
    cdef Policy policy = policy_of(table, entry_at(table, run.entry))
    return run.kind == REGULAR and policy.overlap == OVERLAP_SKIP


@cython.final
cdef class ClaimQueue(Admission):
    cdef Runs runs
    cdef Table table
    cdef readonly list released  # (id, at) of each claimed occurrence that has ended

    def __cinit__(self, Engine engine not None):
        """It becomes the engine's admission."""
        self.runs, self.table, self.released = engine.runs, engine.table, []
        self.runs.admission, self.skips_singletons = self, True

    cdef bint admit(self, uint32_t index, bint held) except -1:
        cdef Run* run = run_at(self.table, index)
        cdef Entry* entry = entry_at(self.table, run.entry)
        cdef Run* first = run_at(self.table, entry.runs)
        cdef bint is_singleton = policy_of(self.table, entry).singleton and run.kind <= CATCH_UP
        if not is_singleton:
            return False
        if run.flags & HAS_PERMIT:
            # A retry has its claim, but only a slot from the permit lane counts across replicas.
            if held or run.flags & HAS_SLOT or not self._may_be_limited(entry):
                return False
        elif can_be_skipped(self.table, run) and first.kind == REGULAR and first.flags & HAS_PERMIT:
            run.flags |= OVERLAPPED
        elif held:
            return False
        self.runs.ready.push(index, PERMIT_LANE, False)
        return True

    cdef bint _may_be_limited(self, Entry* entry) except -1:
        cdef Gates gates = self.runs.ready.gates
        if gates.defaults.limit or gates.defaults.count or tenant_at(self.table, entry.tenant).gate:
            return True
        return policy_of(self.table, entry).throttle is not None

    cdef int release(self, uint32_t index) except -1:
        cdef Run* run = run_at(self.table, index)
        if run.flags & HAS_PERMIT:
            self.released.append((self.table.entries.name(run.entry), run.at))
            if run.siblings.next != index and can_be_skipped(self.table, run):
                for sibling in runs_of(self.table, run.entry):
                    run_at(self.table, sibling).flags |= OVERLAPPED
        return 0

    def take(self, Py_ssize_t most, leased=()):
        """The next claims to make, as (run, id, at, rule for overlap, tenant).

        Each comes back by `grant`, `concede`, `refuse`, `postpone` or `defer`. This replica has the
        leases of the `leased` ids; one of those gets here only after an edit of `overlap`.
        A retry needs no claim, so it goes on at once, and counts towards `most`.
        """
        cdef list claims = []
        cdef uint32_t index
        cdef Run* run
        cdef Entry* entry
        while len(claims) < most and (index := self.runs.ready.pop(PERMIT_LANE)):
            run = run_at(self.table, index)
            if run.flags & HAS_PERMIT:
                self.runs.grant(index)
                most -= 1
                continue
            run.state, entry = AWAITING_PERMIT, entry_at(self.table, run.entry)
            id = self.table.entries.name(run.entry)
            if can_be_skipped(self.table, run):
                rule = MUST_SKIP if run.flags & OVERLAPPED or id in leased else SKIP_IF_BUSY
            elif policy_of(self.table, entry).overlap in (OVERLAP_ALLOW, OVERLAP_REPLACE):
                rule = IGNORE_OTHERS
            else:
                rule = IGNORE_OTHERS if id in leased else WAIT_IF_BUSY
            claims.append((index, id, run.at, rule, self.table.tenants.name(entry.tenant)))
        return claims

    def grant(self, uint32_t index):
        """This replica has the occurrence."""
        self.runs.grant(index)

    def is_stalled(self, uint32_t index):
        """Whether a claimed run can get no further until the engine fires again."""
        cdef Run* run = run_at(self.table, index)
        cdef bint shut_out = run.state == QUEUED and not run.flags & HAS_SLOT
        return not self.runs.firing and (shut_out or run.state in (DELAYED, PARKED))

    def concede(self, uint32_t index):
        """Another replica has the occurrence, and reports its outcome."""
        cdef uint32_t owner = run_at(self.table, index).entry
        self.runs.ledger.elsewhere += 1
        self.runs.conclude(index)
        self.runs.tidy(owner)

    def refuse(self, uint32_t index, int outcome, bytes reason):
        """The occurrence ends here without a run."""
        cdef uint32_t owner = run_at(self.table, index).entry
        self.runs.report(index, outcome, reason)
        self.runs.conclude(index)
        self.runs.tidy(owner)

    def postpone(self, uint32_t index, int64_t wait):
        """It is not to be claimed yet. With no wait, it is the next to be taken again."""
        cdef Run* run = run_at(self.table, index)
        cdef uint32_t owner = run.entry
        self.runs.ready.free_slot(index)
        run.state = LOOSE
        if run.flags & WITHDRAWN:
            self.runs.cancel_withdrawn(index)
        elif not self.runs.firing:
            self.runs.park(index)
        elif wait:
            self.runs.delay(index, wait)
        else:
            self.runs.ready.unpop(index, PERMIT_LANE)
        self.runs.tidy(owner)

    def defer(self, uint32_t index, bytes reason, int64_t since=0):
        """The claim could not be made: try again until the entry's grace has passed.

        The grace begins no earlier than the outage, `since`: a wait for a worker does not use it.
        """
        cdef Run* run = run_at(self.table, index)
        cdef Entry* entry = entry_at(self.table, run.entry)
        cdef int64_t due = run.at + self.runs.places.delay_of(run)
        cdef int64_t left = max(due, since) + policy_of(self.table, entry).grace - self.runs.now
        if left <= 0 or self.runs.stopping or run.flags & WITHDRAWN:
            self.refuse(index, MISSED, reason)
        else:
            self.runs.delay(index, min(left, <int64_t>CLAIM_RETRY))

    def report_lost(self, bytes id, bytes tenant, int64_t at, bytes reason):
        """Records an occurrence that a dead replica had claimed. Its entry need not be here."""
        self.runs.ledger.write_unrun(id, tenant, CRASHED, at, 1, self.runs.now, reason)
