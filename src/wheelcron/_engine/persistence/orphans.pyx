"""Runs that go on after their shard has left their replica, as it and the next owner see them.

The next owner has each as ON_LAST_OWNER, with that replica as its holder, until a return says how
it ended. A replica that has lost its lease joins again under a new id, its heir, and sends late
returns. A run that gets none never started, and is taken up once the old id is gone.
"""

from libc.stdint cimport int64_t, uint32_t

from wheelcron._engine.engine cimport Engine
from wheelcron._engine.ledger cimport Record, size_of
from wheelcron._engine.recalling cimport cancel_excess
from wheelcron._engine.slab cimport Buffer
from wheelcron._engine.table cimport *
from wheelcron._schedule.timetable cimport Timetable

from wheelcron._model.outcomes import BY_CODE

cpdef enum:
    ANY_KIND = -1  # a record does not say


def unfinished(Engine engine not None):
    """The runs that the store may know too little of, each as an UnfinishedRun.

    They are running, or are due a retry, or have a permit and have not started.
    """
    cdef list found = []
    cdef uint32_t index
    cdef Run* run
    for index in range(1, engine.table.runs.end):
        run = run_at(engine.table, index)
        if run.state == FREE or run.state == ON_LAST_OWNER:
            continue
        if run.state == DISPATCHED or is_retry(run) or run.flags & HAS_PERMIT:
            found.append((
                engine.table.entries.name(run.entry), run.kind, run.at, run.nonce, run.attempt,
                engine.runs.wakes_at(index) if run.state == DELAYED else engine.runs.now,
                run.snoozes, run.state == DISPATCHED,
            ))
    return found


def results(bytes chunk not None):
    """The records of runs that started, and (id, at, nonce) for those that ended an occurrence."""
    cdef Buffer kept = Buffer()
    cdef list ended = []
    cdef Py_ssize_t offset = 0
    cdef const Record* record
    while offset < len(chunk):
        record = <const Record*>(<char*>chunk + offset)
        offset += size_of(record)
        if record.started:
            kept.write(record, size_of(record))
            if record.will_retry != 1:  # it may be PAUSED_ENTRY
                ended.append(((<char*>(record + 1))[:record.id_size], record.at, record.nonce))
    return kept.flush(), ended


def take_return(Engine engine not None, returned):
    """Takes a ReturnedRun."""
    id, kind, at, nonce, attempt, wake, snoozes, outcome = returned
    for index in matching_runs(engine.table, engine.table.entries.find(id), kind, at, nonce):
        if run_at(engine.table, index).state == ON_LAST_OWNER:
            take_back(engine, index, attempt, wake, snoozes, outcome)
            break


def take_late_return(Engine engine not None, returned, int64_t holder, int64_t heir):
    """As `take_return`, of a run that `holder` had. With an `heir`, the run goes on there.

    With no holder, the store went back in time, and may not know that the run ever started.
    """
    id, kind, at, nonce, attempt, wake, snoozes, outcome = returned
    cdef dict holders = engine.persistence.saving.holders
    cdef uint32_t owner = engine.table.entries.find(id), index = 0
    for match in matching_runs(engine.table, owner, kind, at, nonce):
        if not index and (not holder or holders.get(match) == holder):
            index = match
    if owner and not holder and (heir or not attempt):
        index = leave_to_last_owner(engine, owner, index, kind, at, nonce, attempt)
    if not index or run_at(engine.table, index).state != ON_LAST_OWNER:
        return
    if heir:
        holders[index] = heir
        engine.runs.touch(owner)
    else:
        take_back(engine, index, attempt, wake, snoozes, outcome)


def recover_from(Engine engine not None, living, shards):
    """Takes up the runs in these shards whose holder is gone."""
    cdef uint32_t index, owner
    for index, holder in list(engine.persistence.saving.holders.items()):
        owner = run_at(engine.table, index).entry
        if holder not in living and entry_at(engine.table, owner).shard in shards:
            forget_holder(engine, index)
            engine.persistence.take_up(index, 0)
            engine.runs.tidy(owner)


cdef list matching_runs(Table table, uint32_t owner, int kind, int64_t at, int64_t nonce):
    cdef list found = []
    cdef Run* run
    for index in runs_of(table, owner) if owner else ():
        run = run_at(table, index)
        if run.at == at and run.nonce == nonce and (kind == run.kind or kind == ANY_KIND):
            if not run.flags & HANDED_OFF:
                found.append(index)
    return found


cdef int forget_holder(Engine engine, uint32_t index) except -1:
    del engine.persistence.saving.holders[index]
    run_at(engine.table, index).state = LOOSE
    return engine.runs.touch(run_at(engine.table, index).entry)


cdef int take_back(
    Engine engine, uint32_t index, int attempt, int64_t wake, int snoozes, outcome
) except -1:
    cdef Run* run = run_at(engine.table, index)
    cdef uint32_t owner = run.entry
    forget_holder(engine, index)
    run.flags &= ~(HAS_PERMIT | UNLOADED)
    if attempt:
        run.attempt, run.snoozes = attempt, snoozes
        engine.persistence.take_up(index, wake)
    else:
        if outcome is not None and is_live(entry_at(engine.table, owner)):
            count_outcome(engine.table, owner, outcome)
        engine.runs.conclude(index)
    return engine.runs.tidy(owner)


cdef int count_outcome(Table table, uint32_t owner, int outcome) except -1:
    """Keeps this engine's count of failures in a row equal to the store's."""
    if outcome not in BY_CODE:
        return 0
    cdef Record record = Record(0, 0, 0, 0, 1, 0, 0, 0, 1, outcome, False)
    return table.last_runs.note(owner, &record, b"")


cdef uint32_t leave_to_last_owner(
    Engine engine, uint32_t owner, uint32_t index, int kind, int64_t at, int64_t nonce, int attempt
) except? 0:
    """Stops this engine from starting a run that has started elsewhere. It may not exist yet."""
    cdef Entry* entry = entry_at(engine.table, owner)
    cdef Timetable timetable = timetable_of(engine.table, entry)
    cdef bint is_new = not index
    if is_new:
        if nonce or kind == BACKFILL or not entry.next <= at <= engine.runs.now:
            return 0
        if timetable.next_ms(at - 1, entry.anchor) != at:  # an edit of its schedule was lost too
            return 0
        index = engine.runs.attach(owner, REGULAR, at, 0)
    cdef Run* run = run_at(engine.table, index)
    if run.state == DISPATCHED or 0 < attempt < run.attempt:
        return 0
    engine.runs.loosen(index)
    engine.ready.free_slot(index)
    run.state, run.attempt = ON_LAST_OWNER, max(attempt, run.attempt)
    run.flags &= ~UNBEGUN
    engine.persistence.saving.holders[index] = 0
    if is_new:
        engine.timers.settle(owner, at - 1)
        if policy_of(engine.table, entry).max_runs:
            engine.runs.counts.charge(index, 1)
            run_at(engine.table, index).flags &= ~UNBEGUN
            cancel_excess(engine.runs, owner)
        entry.prev = at
        engine.timers.arm(owner, timetable.next_ms(at, entry.anchor))
    return index
