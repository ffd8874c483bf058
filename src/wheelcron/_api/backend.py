"""Where checked calls go: to an engine's memory, as here, or to a store."""

import marshal
import os
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Protocol
from weakref import WeakSet

from wheelcron._api.batch import split_by_size
from wheelcron._api.custom_schedules import CustomSchedules
from wheelcron._api.subscribers import Subscribers
from wheelcron._engine.id_hashes import Owners, Sender
from wheelcron._engine.owners import refuse_existing, refuse_take_over
from wheelcron._model.operations import Arguments, Operation, Result
from wheelcron._model.rows import Message, NewRow, Plain
from wheelcron._model.tenants import QUOTAS

if TYPE_CHECKING:
    from wheelcron._api.quotas import MemoryQuotas

_LARGEST_PUT = 1_000_000
_FEWEST_TO_SWEEP = 90_000  # a smaller table of owners takes 2 MiB at most
_instances: "WeakSet[MemoryBackend]" = WeakSet()


class Backend(Protocol):
    def put(self, row: Plain, /) -> None:
        """Adds a NewRow. It raises ConflictError if the id is another tenant's."""

    def put_lots(self, lots: Iterable[list[Plain]], if_exists: str = "replace") -> None:
        """Puts every row; or none, if drawing a lot raises or one row conflicts."""

    def execute(
        self, operation: Operation[*Arguments, Result], *arguments: *Arguments
    ) -> Result: ...


class Transport(Protocol):
    """Carries the messages of _engine/commands.py, in order."""

    custom: CustomSchedules
    subscribers: Subscribers

    def tell(self, message: Message | list[bytes], size: int = 0, /) -> None:
        """Sends one way: a message, or marshalled lists of them. `size` is roughly their bytes."""

    def ask(self, message: Message, /) -> Any:
        """Returns the reply; or, for a long read, the items of its pages (None if it had none)."""


class MemoryBackend(Sender):
    """Nobody waits for a put, so it is here that a row with another tenant's id is refused.

    Hold `lock` from admitting a row until it is sent, so that the engine's answers cover it.
    """

    def __init__(self, transport: Transport) -> None:
        super().__init__(transport.tell, Owners(int.from_bytes(os.urandom(8))))
        self._tell, self._ask = transport.tell, transport.ask
        self._quotas: MemoryQuotas | None = None
        _instances.add(self)

    def execute(self, operation: Operation[*Arguments, Result], *arguments: *Arguments) -> Result:
        message = (operation.name,) + arguments  # noqa: RUF005 (unpacking would make a list too)
        if not operation.answers:
            return self._tell(message)  # type: ignore[return-value]
        answer = self._replace(message) if operation.name == "replace" else self._ask(message)
        result: Result = operation.join(answer or [], *arguments) if operation.join else answer
        return result

    def put_lots(self, lots: Iterable[list[Plain]], if_exists: str = "replace") -> None:
        if if_exists != "replace":
            lots = [*lots]  # drawing them runs the user's code, which must not hold the lock
            with self.lock:
                return self.put_lots([self._absent(lot, if_exists) for lot in lots])
        # As bytes, rows take under half the memory while they wait for the last to be checked.
        frames, marks = [], []
        for lot in lots:
            for rows in split_by_size(lot, _LARGEST_PUT):
                frames.append(marshal.dumps([("put", *rows)]))
                marks.append(self.owners.marks_of(rows))
        if frames:
            with self.lock:
                if self._quotas:
                    self._quotas.admit(lambda: map(_rows_in, frames))
                self._admit(marks, lambda number: _rows_in(frames[number]))
                self._tell(frames, sum(map(len, frames)))

    def set_plan(self, tenant: bytes, changes: dict[str, Any]) -> None:
        """Until a quota is set, no put looks for one."""
        with self.lock:
            self._tell(("set_plan", tenant, changes))
            if not self._quotas and any(changes.get(name) is not None for name in QUOTAS):
                from wheelcron._api.quotas import MemoryQuotas

                self._quotas = MemoryQuotas(self._ask, is_empty=not self.owners.count)
                self.has_quotas = True
            if self._quotas:
                self._quotas.change(tenant, changes)

    def admit_within_quotas(self, row: Plain) -> None:
        """`put` calls this for every row of a tenant, once it `has_quotas`."""
        assert self._quotas
        self._quotas.admit(lambda: [[row]])

    def admit_slowly(self, row: Plain) -> None:
        """`put` calls this for a row that may clash, or that the table has no room for."""
        self._admit([self.owners.marks_of([row])], lambda _: [row])

    def _absent(self, lot: list[Plain], if_exists: str) -> list[Plain]:
        """The rows whose ids no entry has. While the lock is held, no entry can take one."""
        rows = {NewRow._make(row).id: row for row in lot}
        if not (found := self._ask(("existing", [*rows]))):
            return lot
        if if_exists == "error":
            refuse_existing(found[0])
        for id, owner in zip(found, self._ask(("tenants_of", found)), strict=True):
            refuse_take_over(id, owner, NewRow._make(rows.pop(id)).tenant)
        return [*rows.values()]

    def _replace(self, message: Message) -> Any:
        _, old, new, *_ = message
        tenant = NewRow._make(new).tenant
        moves = tenant != NewRow._make(old).tenant
        if not (moves or self._quotas):
            return self._ask(message)
        with self.lock:
            if self._quotas:
                self._quotas.admit(lambda: [[new]])
            if moves:
                # Until the answer comes, the owner is unknown. No tenant has this name, so if the
                # wait is interrupted, the next put of the id asks the engine.
                self.owners.note(
                    self.owners.marks_of([tuple(NewRow._make(new)._replace(tenant=b"\0"))])
                )
            row = self._ask(message)
            if row and moves:
                self.owners.note(self.owners.marks_of([new]))
            return row

    def _admit(self, marks: list[bytes], rows_of: Callable[[int], Sequence[Plain]]) -> None:
        """Admits every lot, or raises ConflictError. `rows_of(n)` gives the rows of `marks[n]`."""
        self._sweep(sum(map(len, marks)) // Owners.MARK_SIZE)
        for number, lot in enumerate(marks):
            if places := self.owners.suspects(lot):
                suspects = map(NewRow._make, map(rows_of(number).__getitem__, places))
                tenants = {row.id: row.tenant for row in suspects}
                owners = self._ask(("tenants_of", [*tenants]))
                for (id, tenant), owner in zip(tenants.items(), owners, strict=True):
                    refuse_take_over(id, owner, tenant)
        for lot in marks:
            self.owners.note(lot)

    def _sweep(self, more: int) -> None:
        """Before the table grows, drops the entries that are gone, if they are most of it."""
        old, count = self.owners, self.owners.count
        if count < _FEWEST_TO_SWEEP or old.has_room(more) or 2 * self._ask(("count",)) > count:
            return
        live = Owners(old.seed)
        for lot in self._ask(("marks", old.seed)) or ():
            live.note(lot)
        if self.owners is old and old.count == count:  # else a signal handler added one meanwhile
            self.owners = live


def _rows_in(frame: bytes) -> list[Plain]:
    [(_put, *rows)] = marshal.loads(frame)
    return [*rows]


def _after_fork() -> None:
    for backend in _instances:
        backend.lock.after_fork()


os.register_at_fork(after_in_child=_after_fork)
