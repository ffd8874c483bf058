"""What the engine can tell of the work to come, so that the pool has its workers ready."""

from libc.stdint cimport int64_t, uint32_t

from wheelcron._engine.engine cimport Engine
from wheelcron._engine.gates cimport BOUNDLESS, Bounds, Gate, Gates, gate_at
from wheelcron._engine.runs cimport lane_of
from wheelcron._engine.table cimport *
from wheelcron._model.rows cimport JOB_NAME

cdef enum:
    MOST_TIMERS = 16384  # a few milliseconds of work, and more runs than most pools could hold


cdef int64_t most_of(Bounds bounds) noexcept:
    return min(bounds.limit or <int64_t>BOUNDLESS, bounds.count or <int64_t>BOUNDLESS)


cdef int64_t most_at_once(Gates gates, Tenant* tenant) except -1:
    if tenant.gate:
        return most_of(gate_at(gates, tenant.gate).bounds)
    return most_of(gates.defaults) if tenant.name.size else BOUNDLESS


cdef bint is_beyond(int64_t most, tuple key, dict seen) except -1:
    if most >= BOUNDLESS:
        return False
    seen[key] = seen.get(key, 0) + 1
    return seen[key] > most


def due_by_second(Engine engine, int64_t until, uint32_t tenant_limit):
    """How many entries are next due by `until`, for each (Unix second, job's name, lane).

    A tenant's or a throttle's entries count only as far as they can start together.
    """
    cdef dict counts = {}, seen = {}
    cdef Tenant* tenant
    cdef Gate throttle
    cdef int64_t most
    cdef Entry* entry
    cdef Job job
    cdef uint32_t index
    for index in engine.timers.wheel.peek(until, MOST_TIMERS):
        entry = entry_at(engine.table, index)
        second = entry.next // 1000
        tenant = tenant_at(engine.table, entry.tenant)
        if tenant.flags & SUSPENDED or entry.next == NEVER:
            continue
        most = most_at_once(engine.ready.gates, tenant)
        if tenant_limit and tenant.name.size:
            most = min(most, <int64_t>tenant_limit)
        if is_beyond(most, (second, entry.tenant), seen):
            continue
        throttle = engine.ready.throttles.by_name.get(policy_of(engine.table, entry).throttle)
        if throttle is not None and is_beyond(most_of(throttle.bounds), (second, throttle), seen):
            continue
        job = job_of(engine.table, entry)
        key = second, job.spec[<int>JOB_NAME], lane_of(engine.runs, entry)
        counts[key] = counts.get(key, 0) + 1
    return counts


def has_tenants(Table table):
    """Entries with no tenant share a nameless one, which does not count."""
    return table.tenants.used > (table.tenants.find(b"") != 0)
