"""Takes back the runs that an edit has overtaken: a lower `max_runs`, or a skip that came late."""

from libc.stdint cimport int64_t, uint32_t

from wheelcron._engine.ledger cimport SKIPPED
from wheelcron._engine.marks cimport skips_of
from wheelcron._engine.runs cimport Walk, cut_walk, rest_of_walk
from wheelcron._engine.table cimport *

from wheelcron._model.marks import SKIPPED_ON_REQUEST

cdef bytes LOWERED = b"its entry's max_runs was lowered"


cdef int cancel_excess(Runs runs, uint32_t owner) except -1:
    """Cancels the latest occurrences that have not started, while there are too many."""
    cdef Run* run
    cdef uint32_t index
    if remaining_of(runs.table, owner) >= 0:
        return 0
    by_time = sorted([(run_at(runs.table, each).at, each) for each in runs_of(runs.table, owner)])
    for _, index in reversed(by_time):
        run = run_at(runs.table, index)
        if remaining_of(runs.table, owner) >= 0:
            break
        if not run.flags & COUNTED or run.flags & HANDED_OFF:
            continue
        if run.kind == CATCH_UP:
            shorten(runs, index, -remaining_of(runs.table, owner))
        if remaining_of(runs.table, owner) < 0 and not is_retry(run):
            runs.withdraw(index, LOWERED, False)
    return runs.touch(owner)


cdef int shorten(Runs runs, uint32_t index, int64_t excess) except -1:
    cdef Walk walk = runs.walks[index]
    cdef int64_t last = run_at(runs.table, index).at
    cdef int64_t kept = rest_of_walk(walk, last) - excess
    while kept > 0:
        last = walk.timetable.next_ms(last, walk.anchor)
        kept -= not (walk.left_out and last in walk.left_out)
    return cut_walk(runs, index, LOWERED, last)


cdef int skip_waiting(Runs runs, uint32_t owner, tuple earlier) except -1:
    """A skip reaches a replica after its commit, when its occurrence may have a run already."""
    cdef Run* run
    cdef set added = set(skips_of(runs.table, owner)).difference(earlier)
    for index in runs_of(runs.table, owner) if added else ():
        run = run_at(runs.table, index)
        if run.kind == REGULAR and run.at in added and not is_retry(run):
            if run.state not in (DISPATCHED, ON_LAST_OWNER):
                runs.report(index, SKIPPED, SKIPPED_ON_REQUEST)
                runs.discard(index)
    return 0
