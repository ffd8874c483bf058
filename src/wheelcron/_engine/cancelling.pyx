"""Cancels one occurrence, by its key. A backfill or catch-up that has it goes on without it."""

from libc.stdint cimport int64_t, uint32_t

from wheelcron._engine.engine cimport Engine
from wheelcron._engine.ledger cimport CANCELLED
from wheelcron._engine.runs cimport Runs, Walk
from wheelcron._engine.table cimport *


def cancel(Engine engine not None, bytes id, int64_t at, int64_t nonce, bytes reason not None):
    """Says whether it found a run. One that is dispatched must be stopped: see `recall`."""
    cdef uint32_t owner = engine.table.entries.find(id), index
    cdef Run* run
    cdef bint found = False
    if not owner:
        return False
    if not nonce and is_overdue(engine, owner, at):
        engine.timers.settle(owner, at)
    for index in runs_of(engine.table, owner):
        run = run_at(engine.table, index)
        if run.at == at and run.nonce == nonce:
            found |= cancel_run(engine.runs, index, reason)
        elif is_walk(run.kind) and run.at < at and not nonce:
            found |= leave_out(engine.runs, index, at, reason)
    engine.runs.tidy(owner)
    return found


def aborted_on_last_owners(Engine engine not None):
    """What other replicas must stop, as the arguments of `abort_handed_off`."""
    cdef list found = []
    cdef Run* run
    for index, reason in engine.runs.abort_reasons.items():
        run = run_at(engine.table, index)
        if run.state == ON_LAST_OWNER:
            id = engine.table.entries.name(run.entry)
            found.append((id, run.kind, run.at, run.nonce, reason))
    return found


def abort_handed_off(
    Engine engine not None, bytes id, int kind, int64_t at, int64_t nonce, bytes reason not None
):
    """Stops a run whose entry is another replica's now, if it is running here."""
    cdef uint32_t owner = engine.table.entries.find(id), index
    cdef Run* run
    for index in runs_of(engine.table, owner) if owner else ():
        run = run_at(engine.table, index)
        if run.flags & HANDED_OFF and run.kind == kind and run.at == at and run.nonce == nonce:
            cancel_run(engine.runs, index, reason)


cdef bint is_overdue(Engine engine, uint32_t owner, int64_t at) except -1:
    """Whether an occurrence has come, but has no run yet because nothing is firing."""
    cdef Entry* entry = entry_at(engine.table, owner)
    if engine.runs.stopping or owner in engine.runs.aside:
        return False
    if not entry.next <= at <= min(engine.runs.now, policy_of(engine.table, entry).end):
        return False
    return at == entry.next or timetable_of(engine.table, entry).next_ms(at - 1, entry.anchor) == at


cdef bint cancel_run(Runs runs, uint32_t index, bytes reason) except -1:
    cdef Run* run = run_at(runs.table, index)
    if run.flags & ENDED:
        return False
    if run.state not in (DISPATCHED, AWAITING_PERMIT, ON_LAST_OWNER):
        runs.loosen(index)
        runs.report(index, CANCELLED, reason)
        runs.conclude(index)
    elif not run.flags & ABORTED:
        run.flags |= WITHDRAWN | ABORTED
        runs.abort_reasons[index] = reason
        runs.recall |= run.state == DISPATCHED
        runs.touch(run.entry)
    return True


cdef bint leave_out(Runs runs, uint32_t index, int64_t at, bytes reason) except -1:
    """Cancels an occurrence that a walk has yet to reach."""
    cdef Run* run = run_at(runs.table, index)
    cdef Walk walk = runs.walks[index]
    if run.flags & HANDED_OFF or at > walk.until or (walk.left_out and at in walk.left_out):
        return False
    if walk.timetable.next_ms(at - 1, walk.anchor) != at:
        return False
    walk.left_out = walk.left_out or set()
    walk.left_out.add(at)
    runs.report_stretch(run.entry, CANCELLED, reason, at, at, walk)
    if run.flags & COUNTED:
        runs.counts.refund(run.entry, 1)
    runs.touch(run.entry)
    return True
