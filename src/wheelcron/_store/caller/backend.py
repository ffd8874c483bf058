"""The Backend of a Client, and of a Scheduler with a store. Edits commit before they return."""

from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any, Protocol, TypeVar, cast

from wheelcron._engine.measures import summed
from wheelcron._model.errors import StoreError, WheelcronError
from wheelcron._model.operations import Arguments, Operation, Result
from wheelcron._model.rows import Message, Plain
from wheelcron._model.tenants import TenantState
from wheelcron._store import calendars, plans
from wheelcron._store.caller import (
    history,
    listing,
    reading,
    replacing,
    runs,
    skips,
    surveys,
    tenants,
    workloads,
)
from wheelcron._store.caller.adding import is_simple
from wheelcron._store.caller.connections import Borrowed, ConnectionPool
from wheelcron._store.caller.editing import CHUNK, Editor
from wheelcron._store.caller.group_commit import PendingAdd
from wheelcron._store.drivers.database import Database

T = TypeVar("T")

# The handlers of _model/operations.py. Each takes a Database or an Editor, and then the arguments.
READS: dict[str, Callable[..., Any]] = {
    "entry": reading.entry,
    "definition": replacing.definition,
    "count_entries": tenants.count_entries,
    "entries": listing.entries,
    "entries_by_id": listing.entries_by_id,
    "group_ids": reading.group_ids,
    "history": history.history,
    "calendars": calendars.rows,
    "search": surveys.search,
    "load_profile": surveys.load_profile,
    "workload": workloads.workload,
    "throttles": plans.throttles,
    "tenant_names": tenants.names,
    "tenant_states": plans.states_in_force,
    "forecast": lambda database, window, _custom_times: surveys.forecast(database, window),
}
EDITS: dict[str, Callable[..., Any]] = {
    "remove": lambda editor, id, at: editor.edit("remove", id, at),
    "pause": lambda editor, id, at, reason, until: editor.edit("pause", id, at, reason, until),
    "skip": skips.skip,
    "unskip": skips.unskip,
    "resume": lambda editor, id, at: editor.edit("resume", id, at),
    "edit_tenant": lambda editor, action, name, at, more: editor.edit_tenant(
        action, name, at, *more
    ),
    "replace": replacing.replace,
    "run_now": lambda editor, id, at, nonce: editor.request("run", id, at, nonce),
    "backfill": lambda editor, id, after, until, _: editor.request("backfill", id, after, until),
    "set_plan": lambda editor, name, new: editor.change_tenant(name, TenantState.with_plan, new),
    "suspend": lambda editor, name, *why: editor.change_tenant(name, TenantState.suspended, *why),
    "unsuspend": lambda editor, name, at: editor.change_tenant(name, TenantState.unsuspended, at),
    "set_calendar": lambda editor, *given: calendars.define(editor.database, *given),
    "remove_calendar": lambda editor, name: calendars.remove(editor.database, name),
    "set_throttle": lambda editor, *given: plans.change_throttle(editor.database, *given),
}


class OwnReplica(Protocol):
    """The supervisor of the Scheduler that a backend serves."""

    def flush(self) -> None: ...
    def ask(self, message: Message, /) -> Any: ...


class StoreBackend:
    def __init__(
        self, connections: ConnectionPool | Borrowed, own: OwnReplica | None = None
    ) -> None:
        self.connections = connections
        self._own = own

    def execute(self, operation: Operation[*Arguments, Result], *arguments: *Arguments) -> Result:
        name = operation.name
        result: object = None
        if name == "stats":
            result = self._stats()
        elif name == "pools":
            result = workloads.pools(self.replicas(), self._own.ask((name,)) if self._own else [])
        elif name == "running":
            result = runs.running(self.connections, *cast(Any, arguments))
        elif name == "tenants":
            result = self._tenants(*cast(Any, arguments))
        elif name == "cancel":
            result = self._cancel(*cast(Any, arguments))
        elif name == "remove_calendar":
            result = self.edit(lambda editor: EDITS[name](editor, *arguments))
        elif not operation.writes:
            result = self.read(lambda database: READS[name](database, *arguments))
        elif name == "replace" or not operation.answers or self._exists(*arguments):
            result = self.edit(lambda editor: EDITS[name](editor, *arguments))
        return cast(Result, result)

    def edit(self, work: Callable[[Editor], T]) -> T:
        def transact(database: Database) -> T:
            with database.main.writing():
                editor = Editor(database)
                result = work(editor)
                editor.finish()
            return result

        return self.connections.use(transact, edits=True)

    def read(self, work: Callable[[Database], T]) -> T:
        if self._own:
            self._own.flush()
        return self.connections.use(work)

    def prepare(self, **retentions: int | None) -> None:
        """Opens the store, so that what is wrong with it shows at once."""

        def change(database: Database) -> None:
            for name, length in retentions.items():
                [(stored,)] = database.main.query(f"SELECT {name} FROM @settings")
                if length not in (None, stored):
                    database.main.execute(f"UPDATE @settings SET {name} = ?", length)

        self.connections.use(change)

    def put(self, row: Plain, /) -> None:
        self._add(row, "replace")

    def put_lots(self, lots: Iterable[list[Plain]], if_exists: str = "replace") -> None:
        rows = [*chain.from_iterable(lots)]
        if len(rows) == 1:
            self._add(rows[0], if_exists)
        elif rows:
            self.edit(lambda editor: editor.put(rows, if_exists))
        while rows:  # to free them all at once would hold up every other thread
            del rows[-CHUNK:]

    def replicas(self) -> list[dict[str, Any]]:
        return self.connections.use(surveys.replicas)

    def _add(self, row: Plain, if_exists: str) -> None:
        tried = self.connections.add(row) if is_simple(row) else PendingAdd(row)
        try:
            if tried.error:
                raise tried.error
            if not tried.is_added:
                self.edit(lambda editor: editor.put([row], if_exists))
        except WheelcronError as error:
            if not tried.in_doubt:
                raise
            # Even a conflict may be with this very entry.
            raise StoreError(
                f"the store's answer to an add was lost, and then: {error}; "
                "the change may or may not have been committed"
            ) from error

    def _stats(self) -> dict[str, Any]:
        """`entries` is the whole store's. The rest are this replica's, or every live one's."""
        if self._own:
            measures = self._own.ask(("stats",))
        else:
            alive = (replica["status"] for replica in self.replicas() if replica["alive"])
            measures = summed([status["stats"] for status in alive if status])
        return {**measures, "entries": self.read(reading.count_entries)}

    def _tenants(self, names: list[bytes]) -> list[Plain]:
        activity = runs.activity(self.connections, names)
        return self.read(lambda database: tenants.rows(database, names, activity))

    def _cancel(self, id: bytes, due: int, nonce: int, reason: str, at: int) -> bool:
        found = self.read(lambda database: runs.has_unfinished(database, id, due, nonce, at))
        if found:
            self.edit(lambda editor: editor.cancel(id, due, nonce, reason))
        return found

    def _exists(self, *arguments: Any) -> bool:
        """An entry that has ended keeps its row for a while, and only a read sees the journal."""
        id, *_ = arguments
        return self.read(lambda database: reading.entry(database, id)) is not None
