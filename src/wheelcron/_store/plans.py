"""What is set for tenants and throttles, as the store holds it.

Each write takes the next number from `revision`, and holds that row until it commits. So writes
commit in order, and a replica that has read up to one number has missed nothing below it.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from wheelcron._model.errors import StoreError
from wheelcron._model.options import Option
from wheelcron._model.rows import Plain
from wheelcron._model.tenants import (
    DEFAULTS,
    PLAN_FIELDS,
    THROTTLE_FIELDS,
    UNSET,
    Plan,
    TenantState,
    Throttle,
    in_force,
)
from wheelcron._store.drivers.database import Connection, Database, in_chunks

STATE = "name, plan, spans, reason"  # as `state_from` takes them
IS_SET = (
    "(plan <> '{}' OR spans <> '[]')"  # rows are never deleted, so that replicas see a clearing
)
_NAMES_AT_ONCE = 5000
_DAMAGE = (ValueError, TypeError, AttributeError, OverflowError)


def change_states(
    database: Database, changes: Mapping[bytes, Callable[[TenantState], TenantState]]
) -> None:
    """Inside a transaction. Each tenant's function takes its state, and gives the new one."""
    main = database.main
    revision = next_revision(database)
    before = states_of(main, changes, strict=False)
    rows, quotas = [], 0
    for name, change in changes.items():
        old = before.get(name, UNSET)
        new = change(old)
        quotas += new.has_quota - old.has_quota
        plan, spans = _written(Plan._make(new.plan)), json.dumps(new.spans)
        is_suspended = int(new.suspended_since is not None)
        rows.append((name.decode(), revision, plan, spans, new.reason, is_suspended))
    main.upsert("tenants", rows)
    if quotas:
        main.execute("UPDATE @revision SET quotas = quotas + ? WHERE id = 0", quotas)


def change_throttle(database: Database, name: bytes, changes: Mapping[str, Any]) -> None:
    """Inside a transaction."""
    main, revision, throttle = database.main, next_revision(database), Throttle()
    for (text,) in main.query("SELECT settings FROM @throttles WHERE name = ?", name.decode()):
        try:
            throttle = throttle_from(name, text)
        except StoreError:
            throttle = Throttle()  # setting it again is how it is mended
    main.upsert("throttles", [(name.decode(), revision, _written(throttle._replace(**changes)))])


def states_of(
    main: Connection, names: Iterable[bytes], *, strict: bool = True
) -> dict[bytes, TenantState]:
    """Without `strict`, what cannot be read is left out."""
    found = {}
    for some in in_chunks([name.decode() for name in names], _NAMES_AT_ONCE):
        sql = f"SELECT {STATE} FROM @tenants WHERE name {main.is_listed}"
        for name, *columns in main.query(sql, main.listed(some)):
            try:
                found[name] = state_from(name, *columns)
            except StoreError:
                if strict:
                    raise
    return found


def states_in_force(database: Database, names: list[bytes]) -> list[Plain]:
    """A TenantState for each name, with the defaults filled in."""
    states = states_of(database.main, [DEFAULTS, *names])
    defaults = states.get(DEFAULTS, UNSET).plan
    own = (states.get(name, UNSET) for name in names)
    return [tuple(state._replace(plan=tuple(in_force(state.plan, defaults)))) for state in own]


def throttles(database: Database) -> dict[bytes, Plain]:
    rows = database.main.query("SELECT name, settings FROM @throttles WHERE settings <> '{}'")
    return {name: tuple(throttle_from(name, text)) for name, text in rows}


def state_from(name: bytes, plan: bytes, spans: bytes, reason: bytes) -> TenantState:
    try:
        return TenantState(
            tuple(Plan(**_read(PLAN_FIELDS, plan))),
            tuple((int(since), int(until)) for since, until in json.loads(spans)),
            reason.decode(errors="replace"),
        )
    except _DAMAGE as error:
        raise _unreadable("tenant", name, error) from error


def throttle_from(name: bytes, text: bytes) -> Throttle:
    try:
        return Throttle(**_read(THROTTLE_FIELDS, text))
    except _DAMAGE as error:
        raise _unreadable("throttle", name, error) from error


def next_revision(database: Database) -> int:
    main = database.main
    main.execute("UPDATE @revision SET number = number + 1 WHERE id = 0")
    [(number,)] = main.query("SELECT number FROM @revision WHERE id = 0")
    database.announce()
    return int(number)


def _written(settings: Plan | Throttle) -> str:
    given = {name: value for name, value in settings._asdict().items() if value is not None}
    return json.dumps(given, separators=(",", ":"))


def _read(table: Mapping[str, Option], text: bytes) -> dict[str, Any]:
    """A setting of a later release is passed over."""
    given = json.loads(text)
    kinds = ((name, table[name].kind) for name in given.keys() & table.keys())
    return {name: kind.check(name, kind.show(given[name])) for name, kind in kinds}


def _unreadable(what: str, name: bytes, error: Exception) -> StoreError:
    whose = f"{what} {name.decode(errors='replace')!r}" if name else "the tenants' defaults"
    return StoreError(f"the settings of {whose} cannot be read ({error}); set them again")
