"""The rule that an id stays with its tenant, and what a caller asks the engine to uphold it."""

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from wheelcron._engine.id_hashes import live_marks, tenants_of
from wheelcron._engine.table import Table
from wheelcron._model.errors import ConflictError

_SLICE = 20_000


def refuse_take_over(id: bytes, owner: bytes, tenant: bytes) -> None:
    """An empty name is no tenant. The owner goes unnamed, since a tenant may see the message."""
    if owner in (b"", tenant):
        return
    if tenant:
        raise ConflictError(
            f"the id {id.decode()!r} belongs to a tenant other than {tenant.decode()!r}, so "
            "nothing was changed. All tenants share one set of ids: put the tenant in the id. "
            "To move the entry, remove it first"
        )
    raise ConflictError(
        f"the id {id.decode()!r} belongs to a tenant, so nothing was changed. To replace the "
        "entry, name its tenant; to take it from that tenant, remove it first"
    )


def refuse_existing(id: bytes) -> NoReturn:
    raise ConflictError(f"an entry has the id {id.decode()!r} already, so nothing was changed")


def handlers(table: Table) -> dict[str, Callable[..., Any]]:
    def marks(seed: int) -> Iterator[list[bytes]]:
        places = range(1, table.entries.end)
        for first in range(0, len(places), _SLICE):
            yield [live_marks(table, places[first : first + _SLICE], seed)]

    return {
        "count": lambda: table.count,
        "existing": lambda ids: [*filter(table.has, ids)],
        "marks": marks,
        "tenants_of": lambda ids: tenants_of(table, ids),
    }
