"""What can be done with entries, but for adding them. Memory and the stores execute each by name.

Ids and tenants are UTF-8, and `at` is the time of the call. An operation that returns a bool says
whether the entry exists. The handlers are in _engine/commands.py and _store/caller/backend.py.
"""

# mypy: disable-error-code="empty-body"

from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Generic, TypeAlias, TypeVar, TypeVarTuple

from wheelcron._model.history_query import page_of_history
from wheelcron._model.rows import EntryRow, Plain

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")
# Memory answers a long read in pages. This makes one result of their items and the arguments.
Join: TypeAlias = Callable[..., Any]


@dataclass(frozen=True, slots=True)
class Operation(Generic[*Arguments, Result]):
    name: str
    writes: bool
    answers: bool  # if not, nobody waits for memory to do it
    join: Join | None


OPERATIONS: dict[str, Operation[*tuple[Any, ...], Any]] = {}


def _declared(
    *, writes: bool = False, join: Join | None = None
) -> Callable[[Callable[[*Arguments], Result]], Operation[*Arguments, Result]]:
    def declare(signature: Callable[[*Arguments], Result]) -> Operation[*Arguments, Result]:
        name, answers = signature.__name__, signature.__annotations__["return"] is not None
        OPERATIONS[name] = Operation(name, writes, answers, join)
        return OPERATIONS[name]

    return declare


def _only_item(items: list[Any], *_: object) -> Any:
    return items.pop()


def _soonest_first(rows: list[Plain], _filter: object, limit: int | None) -> list[Plain]:
    # An entry that was removed and added during the read may be on two pages.
    ids = map(itemgetter(EntryRow._fields.index("id")), rows)
    return sorted(dict(zip(ids, rows, strict=True)).values())[:limit]


@_declared(writes=True)
def remove(id: bytes, at: int) -> None: ...
@_declared(writes=True)
def pause(id: bytes, at: int, reason: str, until: int) -> bool: ...
@_declared(writes=True)
def resume(id: bytes, at: int) -> bool: ...
@_declared(writes=True)
def edit_tenant(operation: str, tenant: bytes, at: int, more: Plain) -> None: ...
@_declared(writes=True)
def skip(id: bytes, due: int | None, is_checked: bool, at: int) -> tuple[int, str] | None:
    """A SkipAnswer, or None if there is no such entry: see _engine/course.py."""


@_declared(writes=True)
def unskip(id: bytes, due: int | None, at: int) -> tuple[int, str] | None: ...
@_declared(writes=True)
def run_now(id: bytes, at: int, nonce: int) -> bool: ...
@_declared(writes=True)
def backfill(id: bytes, after: int, until: int, custom_times: bytes | None) -> bool: ...
@_declared(writes=True)
def replace(old: Plain, new: Plain, version: int, keeps_anchor: bool) -> Plain | None:
    """Takes two NewRows. None if the entry is not `old`, or not at a `version` other than 0."""


@_declared(writes=True)
def cancel(id: bytes, due: int, nonce: int, reason: str, at: int) -> bool:
    """Says whether the occurrence has a run that is waiting or running."""


@_declared()
def running(tenant: bytes | None) -> list[Plain]: ...
@_declared()
def entry(id: bytes) -> Plain | None: ...
@_declared()
def definition(id: bytes) -> tuple[Plain, Plain] | None:
    """The EntryRow and its JobSpec. A store leaves out its progress, so it may have ended."""


@_declared(join=_only_item)
def count_entries(tenant: bytes | None) -> int: ...
@_declared(join=_soonest_first)
def entries(filter: Plain, limit: int | None) -> list[Plain]: ...
@_declared(join=lambda rows, *_: rows)
def entries_by_id(filter: Plain, after: bytes, limit: int | None) -> list[Plain]: ...
@_declared(join=lambda ids, _group: sorted({*ids}))
def group_ids(group: str) -> list[bytes]: ...
@_declared(join=page_of_history)
def history(query: Plain) -> tuple[list[Plain], Plain | None]:
    """The RunRows that a HistoryQuery asks for, and the next page's `before` if there is one."""


@_declared(join=lambda rows, *_: rows)
def ended_runs(added: list[Plain], dropped: list[Plain]) -> list[Plain]:
    """Changes the keys that are watched, and gives the RunRows that may have ended any since the
    last call. Those of an added key may be of any age. A store's are in _store/caller/lookout.py.
    """


@_declared()
def stats() -> dict[str, Any]: ...
@_declared(join=_only_item)
def forecast(window: Plain, custom_times: dict[int, bytes]) -> Plain: ...
@_declared(join=_only_item)
def load_profile(now: int) -> bytes: ...
@_declared(join=lambda items, *_: items)
def workload(floor: int, end: int, custom_times: dict[int, bytes]) -> list[Plain]:
    """Pairs: "entries" and a lot of _engine/prediction/gathering.pyx; or "plans", by tenant."""


@_declared()
def pools() -> list[Plain]:
    """A PoolRow of _engine/prediction/shapes.py for each replica, the last heard from first."""


@_declared(join=_only_item)
def search(
    text: bytes, tenant: bytes | None, after: bytes, limit: int
) -> tuple[list[Plain], bytes | None]:
    """The lowest ids past `after` that hold `text` in any ASCII case, and where to go on from."""


@_declared(writes=True)
def set_plan(tenant: bytes, changes: dict[str, Any]) -> None: ...
@_declared(writes=True)
def set_throttle(name: bytes, changes: dict[str, Any]) -> None: ...
@_declared(writes=True)
def suspend(tenant: bytes, reason: str, at: int) -> None: ...
@_declared(writes=True)
def unsuspend(tenant: bytes, at: int) -> None: ...
@_declared()
def throttles() -> dict[bytes, Plain]: ...
@_declared(join=lambda names, *_: names)
def tenant_names(after: bytes, limit: int) -> list[bytes]: ...
@_declared(join=lambda rows, _names: rows)
def tenants(names: list[bytes]) -> list[Plain]: ...
@_declared()
def tenant_states(names: list[bytes]) -> list[Plain]:
    """Only the `state` of each TenantRow, for which no replica need be asked."""


@_declared(writes=True)
def set_calendar(name: str, definition: Plain, at: int) -> None: ...
@_declared(writes=True)
def remove_calendar(name: str) -> tuple[int, bytes]:
    """How many entries use it, and the id of one. It is removed only if that is none."""


@_declared()
def calendars(name: str | None) -> dict[str, Plain]:
    """The CalendarRows by name: all, or that one."""


WRITES = frozenset(name for name, operation in OPERATIONS.items() if operation.writes)
# A cancel may be what a stop is waiting for.
REFUSED_AT_STOP = WRITES - {cancel.name}
