"""This replica's allotments of the limits and rates that replicas share.

A key is (whether it is a throttle, its name). With an allowance of (slots, starts), the replica has
at most `slots` runs out and at most `starts` starts in any window.
"""

from itertools import islice

from libc.stdint cimport int64_t, uint32_t

cimport cython

from wheelcron._engine.gates cimport EVERY_RUN, PERMITS, Meter


cdef list take_keys(dict keys, Py_ssize_t most):
    cdef list taken = list(islice(keys, most))
    for key in taken:
        del keys[key]
    if not keys:
        keys.clear()  # frees its table, whose empty places each later walk would pass
    return taken


@cython.final
cdef class Allowances:
    def __cinit__(self, ReadyQueue ready):
        self.ready, self.gates = ready, ready.gates

    def use_leases(self, bint permits_only):
        """Every limit and rate needs an allowance from now on. Call it before there are runs."""
        self.gates.leased = PERMITS if permits_only else EVERY_RUN
        for gate in self.gates.gates:
            if gate is not None:
                (<Gate>gate).leased = self.gates.leased

    def allow(self, tuple key, int64_t slots, int64_t starts):
        """Sets an allowance. A lower one stops nothing that is out."""
        cdef Gate gate = self._open(key)
        gate.allowed_slots, gate.allowed_starts = slots, starts
        gate.told_wanting = gate.told_idle = False
        self.ready.review_gate(gate)

    def state(self, tuple key):
        """(limit, rate's count, its window, runs waiting, slots in use, starts in use)"""
        cdef Gate gate = self._open(key)
        cdef Meter* meter = &gate.meters[max(gate.leased, 0)]
        state = (
            gate.bounds.limit, gate.bounds.count, gate.bounds.window if gate.bounds.count else 0,
            meter.waiting, meter.slots, meter.unstarted + meter.started if gate.bounds.count else 0,
        )
        self.ready.review_gate(gate)
        return state

    @property
    def has_wanting(self):
        return bool(self.gates.wanting)

    def take_wanting(self, Py_ssize_t most):
        """Keys in use whose settings have changed, or whose runs have come to wait for more.

        One that an `allow` leaves short is listed again.
        """
        return take_keys(self.gates.wanting, most)

    def take_idle(self, Py_ssize_t most):
        """Keys whose allowance no run needs any more, or that were over it and freed a slot."""
        return take_keys(self.gates.idle, most)

    cdef Gate _open(self, tuple key):
        is_throttle, name = key
        if is_throttle:
            return self.ready.throttles.named(name)
        cdef uint32_t tenant = self.gates.table.tenants.find(name)
        return self.gates.of_tenant(tenant or self.gates.table.tenants.add(name))
