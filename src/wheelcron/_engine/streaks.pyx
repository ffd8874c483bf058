"""When `pause_after` pauses an entry. The count of its failures in a row is in last_runs.pyx.

Only a success ends that count. So an entry pauses at each multiple of `pause_after`, and one that
is resumed has as many chances again.
"""

from wheelcron._engine.marks cimport end_of_pause
from wheelcron._engine.table cimport *


def streak_reason(int count):
    return "its last occurrence failed" if count == 1 else f"{count} occurrences in a row failed"


cdef bint must_pause(Table table, Run* run) except -1:
    """For a run that has failed for good, and has yet to be counted."""
    cdef Entry* entry = entry_at(table, run.entry)
    cdef Policy policy = policy_of(table, entry)
    if entry.flags & PAUSED or run.flags & WITHDRAWN or not is_owners(entry, run):
        return False
    if run.at < end_of_pause(table, run.entry):  # it was asked for during a timed pause
        return False
    if (table.last_runs.failures_of(run.entry) + 1) % policy.pause_after:
        return False
    # A pause would only keep an entry that has nothing left to do.
    return entry.next != NEVER or entry.run_count > 1 or is_walk(run.kind) or policy.custom != 0
