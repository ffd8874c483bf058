"""What a supervisor and its store process tell each other.

A message is a call of one of these methods, sent as (its name, *its arguments). An epoch numbers
one spell of owning a shard, so that a late message can be told apart.
"""

import logging
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from wheelcron._engine.allotments.bulletin import GateKey
from wheelcron._model.rows import Message, Plain

POSTING = "posting"
PROFILE = "profile"  # with the time; `on_profile` answers it


class JournalBatch(NamedTuple):
    """What the engine has done since the last batch."""

    number: int
    progress: bytes
    records: bytes
    applied: list[tuple[int, Any]]  # a shard, and a note of a change: see journal.py
    returned: list[Plain]  # ReturnedRuns
    received: list[int]  # rows of `returns` that were taken in
    released: dict[int, int]  # shard: until when it was fired


class ToStoreProcess(Protocol):
    def on_beat(self, active: bool, status: str, aborts: list[Plain]) -> None:
        """`aborts` are runs of its entries that their last owners must stop."""

    def on_active_runs(self, roll_call: int, answer: Plain) -> None:
        """Takes an Answer of roll_call.py."""

    def on_pauses(self, number: int, requests: list[Plain]) -> None: ...
    def on_batch(self, batch: Plain) -> None: ...
    def on_succeed(self, unfinished_runs: list[Plain]) -> None: ...
    def on_rejoin(self) -> None: ...
    def on_leave(self, fired_until: dict[int, int]) -> None: ...


class ToSupervisor(Protocol):
    def on_lease(self, ends: float, runs_end: float) -> None: ...
    def on_take(self, shards: list[tuple[int, int, int]], own_id: int, living: list[int]) -> None:
        """Each shard comes with its epoch, and with until when its last owner fired it."""

    def on_release(self, shards: list[int]) -> None: ...
    def on_peers(self, living: list[int], epochs: dict[int, int], returns: list[Plain]) -> None: ...
    def on_aborts(self, aborts: list[Plain]) -> None: ...
    def on_roll_call(self, number: int, tenants: list[bytes], ids: list[bytes]) -> None: ...
    def on_plans(self, tenants: list[Plain], throttles: list[Plain], revision: int) -> None:
        """Names, each with a TenantState or a Throttle. All up to `revision` has now been sent."""

    def on_calendar(self, name: str, row: Plain) -> None: ...
    def on_pauses_stored(self, number: int) -> None: ...
    def on_limits_change(self, revisions: list[tuple[GateKey, int]]) -> None:
        """It comes before `on_plans` brings these gates' settings, once the store has a limit."""

    def on_reading(self, reading: Plain) -> None:
        """It answers the message (POSTING, a Posting), which is for the bulletin's thread."""

    def on_profile(self, profile: bytes) -> None: ...
    def on_stored(self, batch: int) -> None: ...
    def on_displaced(self) -> None: ...
    def on_evicted(self) -> None: ...
    def on_left(self) -> None: ...
    def on_load(self, shard: int, epoch: int, rows: list[Plain], progress: list[Any]) -> None: ...
    def on_loaded(self, shard: int, epoch: int, end: Plain) -> None: ...
    def on_edit(self, shard: int, epoch: int, changes: list[Plain], applied: list[Any]) -> None: ...
    def on_departed(self, last_occurrences: list[tuple[bytes, int, bytes]]) -> None: ...
    def on_folded(self, batch: int) -> None: ...
    def on_pace(self, per_second: int) -> None: ...
    def on_trouble(self, task: str, text: str | None) -> None: ...
    def on_note(self, text: str, level: int = logging.ERROR) -> None: ...


class PortionEnd(NamedTuple):
    """The entries of a portion that must not fire before their returns and changes are applied."""

    rows: list[Plain]
    progress: list[Plain | None]
    returns: list[tuple[int, bytes]]  # seq and run
    changes: list[Plain]
    applied: list[Any]
    failures: list[tuple[bytes, int]]  # of any of the portion's entries: its failures in a row
    is_last: bool  # so the shard is whole


class Messenger:
    """Stands for the other process: each call of a method becomes a message."""

    def __init__(self, send: Callable[[Message], None]) -> None:
        self._send = send

    def __getattr__(self, name: str) -> Any:
        return lambda *arguments: self._send((name, *arguments))
