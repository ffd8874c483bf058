"""What is set for tenants and throttles, as the engine follows it, and what their runs wait for."""

from collections import Counter

from libc.stdint cimport int64_t, uint32_t

cimport cython

from wheelcron._engine.gates cimport Bounds, Gate, gate_at
from wheelcron._engine.lines cimport first_run
from wheelcron._engine.table cimport *

from wheelcron._engine.suspensions import SUSPENDED_REASON
from wheelcron._model.tenants import UNLIMITED, Plan, Throttle, in_force

cdef enum:
    SWEEP_SLICE = 20_000  # tenants

cdef tuple SETBACK_WORDS = ("retry", "delay", "overlap")


cdef Bounds bounds_of(limit, rate) except *:
    count, window = (UNLIMITED, 0) if rate == UNLIMITED else rate or (0, 0)
    return Bounds(min(limit or 0, NEVER), count, window)


cdef uint32_t any_queued(Table table, Tenant* tenant) noexcept:
    cdef Line* share
    cdef int lane
    for lane in range(<int>LANES):
        share = line_at(table, tenant.shares[lane])
        if share.size:
            return first_run(table, share)
        if share.waiting:
            while not line_at(table, share.throttled).size:
                share.throttled = line_at(table, share.throttled).kin.next
            return first_run(table, line_at(table, share.throttled))
    return 0


@cython.final
cdef class Tenants:
    def __cinit__(self, Timers timers):
        self.table, self.runs, self.suspensions = timers.table, timers.runs, timers.suspensions
        self.ready, self.gates = self.runs.ready, self.runs.ready.gates

    def set_plan(self, bytes name not None, tuple plain):
        plan = Plan._make(plain)
        cdef Bounds own = bounds_of(plan.limit, plan.rate)
        cdef uint32_t tenant = self._hold(name)
        cdef Tenant* owner = tenant_at(self.table, tenant)
        cdef Gate gate
        owner.users += bool(plan.weight) - bool(owner.weight)
        owner.weight = plan.weight or 0
        gate = self.gates.of_tenant(tenant)
        gate.own = own
        self.gates.apply_defaults(gate)
        self._apply(tenant)

    def set_defaults(self, tuple plain):
        """They bind every tenant that has a name. With very many, `advance` finishes the work."""
        plan = in_force(plain, plain)
        self.gates.defaults = bounds_of(plan.limit, plan.rate)
        self.ready.default_weight, self.sweep_from = plan.weight, 1
        self.runs.recall = True
        self._sweep()

    @property
    def is_sweeping(self):
        """Whether new defaults have yet to reach some tenants."""
        return self.sweep_from != 0

    def set_throttle(self, bytes name not None, tuple plain):
        throttle = Throttle._make(plain)
        cdef Bounds own = bounds_of(throttle.limit, throttle.rate)
        cdef Gate gate = self.ready.throttles.named(name)
        gate.own = own
        self.gates.apply_defaults(gate)
        self.runs.recall |= gate.meters[0].unstarted > 0
        self.ready.review_gate(gate)

    def set_spans(self, bytes name not None, spans):
        """A tenant's suspensions, oldest first. While one lasts, its waiting runs are cancelled."""
        cdef uint32_t tenant = self._hold(name)
        self.suspensions.set_spans(tenant, tuple(spans))
        if tenant_at(self.table, tenant).flags & SUSPENDED:
            self.ready.to_empty.add(tenant)
        self._apply(tenant)

    def describe(self, bytes name not None):
        """How many of a tenant's runs are in progress, and how many wait for each thing."""
        cdef Tenant* tenant = tenant_at(self.table, self.table.tenants.find(name))
        cdef uint32_t index, running = 0
        cdef int lane, setback
        waiting = Counter()
        for lane in range(<int>LANES):
            if index := tenant.shares[lane]:
                running += line_at(self.table, index).running
                for index in [index, *kin_of(self.table, index)]:
                    waiting[self._cause(index)] += line_at(self.table, index).size
        waiting["worker"] += tenant.slots - running
        for setback in range(<int>SETBACKS):
            waiting[SETBACK_WORDS[setback]] += tenant.set_back[setback]
        return running, dict(+waiting)

    cdef int advance(self, Py_ssize_t budget) except -1:
        cdef Py_ssize_t left = budget
        cdef int64_t index
        cdef Gate gate
        while (index := self.gates.timers.pop(self.runs.steady, &left)) >= 0:
            gate = gate_at(self.gates, index)
            gate.wakes_at = NEVER
            gate.expire(self.runs.steady)
            self.ready.review_gate(gate)
        self._sweep()
        return self._cancel_suspended(budget)

    cdef int64_t next_wake(self) noexcept:
        if self.sweep_from or len(self.ready.to_empty):
            return self.runs.now
        cdef int64_t wake = self.gates.timers.next_wake()
        return NEVER if wake == NEVER else self.runs.now + max(wake - self.runs.steady, 0)

    cdef uint32_t _hold(self, bytes name) except 0:
        """Finds a tenant or makes it, and keeps it until `_apply`."""
        cdef uint32_t tenant = self.table.tenants.find(name) or self.table.tenants.add(name)
        tenant_at(self.table, tenant).users += 1
        return tenant

    cdef int _apply(self, uint32_t tenant) except -1:
        """Applies a change to a tenant's waiting runs, also to those in workers' batches."""
        self.runs.recall |= tenant_at(self.table, tenant).slots > 0
        self.ready.review(tenant)
        self.table.release_tenant(tenant)
        return 0

    cdef int _sweep(self) except -1:
        cdef uint32_t tenant, first = self.sweep_from
        cdef uint32_t end = min(first + SWEEP_SLICE, self.table.tenants.end)
        if not first:
            return 0
        self.sweep_from = end if end < self.table.tenants.end else 0
        for tenant in range(first, end):
            if tenant_at(self.table, tenant).users:
                self.gates.apply_defaults(self.gates.of_tenant(tenant))
                self.ready.review(tenant)
        return 0

    cdef int _cancel_suspended(self, Py_ssize_t budget) except -1:
        cdef uint32_t tenant, index, owner
        while self.ready.to_empty and budget > 0:
            tenant = self.ready.to_empty.pop()
            budget -= 1
            while tenant_at(self.table, tenant).flags & SUSPENDED:
                if not (index := any_queued(self.table, tenant_at(self.table, tenant))):
                    break
                if budget <= 0:
                    self.ready.to_empty.add(tenant)
                    break
                owner = run_at(self.table, index).entry
                self.runs.cancel(index, SUSPENDED_REASON)
                self.runs.tidy(owner)
                budget -= 1 + self.runs.tallies.take_effort()
        return 0

    cdef str _cause(self, uint32_t line):
        """What holds back the first run of a line."""
        cdef Line* waiting = line_at(self.table, line)
        cdef Tenant* tenant = tenant_at(self.table, waiting.tenant)
        if not line_at(self.table, waiting.share).room and not tenant.flags & SUSPENDED:
            has_rate = tenant.gate and gate_at(self.gates, tenant.gate).bounds.count
            has_slot = self.ready.slots_left(tenant, waiting.lane) > 0
            return "rate" if has_rate and has_slot else "limit"
        if waiting.throttle and not self.ready.throttles.has_room(line):
            return "throttle"
        return "worker"
