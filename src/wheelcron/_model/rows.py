"""The rows that pass between processes. Times are UTC milliseconds unless marked µs.

A row travels as a plain tuple, since that is all that marshal and Cython take. Python reads it
through its class here, as in `EntryRow._make(plain)`, and Cython through the enums of rows.pxd.
"""

from typing import Any, NamedTuple, TypeAlias

NEVER = 2**63 - 1
NO_TIME = -(2**63)
PAUSED_ENTRY = 2  # as a record's `will_retry`: it will not, and its failure paused its entry
# In the text of a run that was stopped, this comes between the cause and the job's stack.
STACK_HEADING = "\nWhere it was:\n"

Plain: TypeAlias = tuple[Any, ...]
# A name, and then the arguments of whatever handles that name.
Message: TypeAlias = tuple[Any, ...]


class JobSpec(NamedTuple):
    name: str
    wrappers: tuple[str, ...]
    payload: bytes  # see _jobs/naming.py
    is_async: bool  # as far as the caller knows


class NewRow(NamedTuple):
    """What `add` was given."""

    id: bytes
    tenant: bytes  # empty for none
    schedule: bytes  # packed
    job: Plain  # a JobSpec
    options: Plain  # Options
    arguments: bytes
    at: int  # when it was called


class EntryRow(NamedTuple):
    """An entry as it is read. Rows sort soonest first."""

    next: int
    id: bytes
    tenant: bytes
    schedule: bytes
    names: tuple[str, tuple[str, ...]]  # the job's, and its wrappers'
    options: Plain
    arguments: bytes
    prev: int | None
    paused: bool
    pause_reason: str
    version: int
    last: Plain | None  # a LastRow, once it has run
    standing: Plain | None = None  # a Standing, if it has marks or `max_runs`
    anchor: int = 0  # where its intervals count from
    binding: Plain | None = None  # a Binding, if it has a calendar


class DispatchedRun(NamedTuple):
    """A run that the engine has handed out."""

    at: int
    nonce: int
    attempt: int
    abort_reason: bytes  # empty unless it must be stopped
    job: Plain  # a JobSpec
    entry: Plain  # an EntryRow


class ActiveRow(NamedTuple):
    """A run in progress. Rows sort longest first."""

    started: int  # µs
    id: str
    tenant: str
    at: int  # when it was due
    nonce: int
    attempt: int
    replica: str
    worker: int


class RunRow(NamedTuple):
    id: str
    tenant: str
    at: int  # when it was due
    nonce: int  # tells manual runs apart
    started: int  # µs; 0 if it never did
    finished: int  # µs
    attempt: int
    outcome: int
    text: str  # the error, or the reason
    occurrences: int
    will_retry: int  # 0, 1 or PAUSED_ENTRY


class LastRow(NamedTuple):
    """How an entry's runs have gone."""

    run: Plain  # a RunRow
    success: int  # µs: when the last one finished, or 0
    failures: int  # occurrences in a row


class StoredRow(NamedTuple):
    """An entry in a store."""

    id: bytes
    tenant: bytes
    schedule: bytes
    job: bytes
    options: bytes  # JSON
    arguments: bytes  # JSON
    paused: int
    since: int  # when its timing last changed
    anchor: int  # where its intervals count from
    due: int  # its first occurrence after `since`
    marks: bytes = b""  # JSON: see marks.py


class Progress(NamedTuple):
    """How far a stored entry has got: see _engine/persistence/journal.pxd."""

    since: int
    due: int
    prev: int
    ended: int
    runs: bytes  # its count, if it has `max_runs`; and the runs that are unfinished


class Change(NamedTuple):
    """What a replica's engine must do to one entry, to follow the store."""

    id: bytes
    method: str  # of the engine's Loading
    arguments: Plain


class ReturnedRun(NamedTuple):
    """How a run ended on the replica that had handed its shard off."""

    id: bytes
    kind: int
    at: int
    nonce: int
    attempt: int  # the next one; 0 if the occurrence has ended
    wake: int  # when that attempt is due
    snoozes: int = 0  # format 1 had none
    outcome: int | None = None  # of the occurrence, if it has ended and that is known


class UnfinishedRun(NamedTuple):
    """A run of a replica that has lost its lease."""

    id: bytes
    kind: int
    at: int
    nonce: int
    attempt: int
    wake: int
    snoozes: int
    running: bool
