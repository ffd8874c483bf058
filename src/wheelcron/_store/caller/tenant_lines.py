"""The lines of a dump that are not entries: tenants, their defaults, and throttles."""

import json
import math
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import partial
from typing import Any

from wheelcron._model.checks import instant, whole_number
from wheelcron._model.names import encoded_name
from wheelcron._model.outcomes import Outcome
from wheelcron._model.quoting import quoted
from wheelcron._model.rows import NEVER
from wheelcron._model.tenants import (
    DEFAULTS,
    PLAN_FIELDS,
    UNSET,
    Plan,
    Span,
    TenantState,
    Throttle,
    UsageRow,
    checked_reason,
    checked_settings,
    shown_settings,
    throttle_changes,
)
from wheelcron._model.times import from_ms
from wheelcron._store import plans, usage
from wheelcron._store.drivers.database import Database

_FIELDS = {
    "defaults": {"kind", "settings"},
    "throttle": {"kind", "name", "settings"},
    "tenant": {"kind", "name", "settings", "suspensions", "reason", "usage"},
}
_UNLIMITED = "unlimited"  # JSON has no infinity
_MOST_USED = 2**62


def dump(database: Database) -> Iterator[str]:
    rows = database.main.query(f"SELECT {plans.STATE} FROM @tenants WHERE {plans.IS_SET}")
    states = {name: plans.state_from(name, *columns) for name, *columns in rows}
    used = usage.usage_of(database, None)
    if defaults := states.pop(DEFAULTS, None):
        yield json.dumps({"kind": "defaults", "settings": _written(Plan._make(defaults.plan))})
    for name, plain in sorted(plans.throttles(database).items()):
        settings = _written(Throttle._make(plain))
        yield json.dumps({"kind": "throttle", "name": name.decode(), "settings": settings})
    for name in sorted(states.keys() | used.keys()):
        yield json.dumps(_tenant_line(name, states.get(name, UNSET), used.get(name)))


class TenantLines:
    """Gathers those lines. What a line leaves out stays as the store has it."""

    def __init__(self) -> None:
        self._states: dict[bytes, dict[str, Any]] = {}  # fields of TenantState
        self._throttles: dict[bytes, dict[str, Any]] = {}
        self._usage: dict[bytes, UsageRow] = {}
        self._seen: set[tuple[str, bytes]] = set()

    @property
    def with_plans(self) -> set[bytes]:
        return {name for name, fields in self._states.items() if "plan" in fields}

    def read(self, fields: dict[str, Any]) -> None:
        if (kind := fields["kind"]) not in _FIELDS:
            kinds = ", ".join((*_FIELDS, "calendar"))
            raise ValueError(f"kind must be one of {kinds}, not {quoted(kind)}")
        if unknown := fields.keys() - _FIELDS[kind]:
            raise ValueError(f"unknown field {quoted(min(unknown))}")
        name = DEFAULTS if kind == "defaults" else encoded_name("name", fields["name"])
        if (kind, name) in self._seen:
            raise ValueError(f"an earlier line is for the same {kind}")
        self._seen.add((kind, name))
        if kind == "throttle":
            given = throttle_changes(_given(fields["settings"]))
            self._throttles[name] = Throttle(**given)._asdict()
            return
        if state := _state_fields(fields):
            self._states[name] = state
        if "usage" in fields:
            self._usage[name] = _usage_from(name, fields["usage"])

    def read_usage(self, database: Database) -> dict[bytes, UsageRow]:
        """What the store has counted for the same tenants. Call it before the transaction."""
        return usage.usage_of(database, [*self._usage]) if self._usage else {}

    def write(self, database: Database, counted: Mapping[bytes, UsageRow]) -> None:
        """Usage only rises, to the dump's figure, so that restoring twice counts nothing twice."""
        if self._states:
            changes = {n: partial(TenantState._replace, **f) for n, f in self._states.items()}
            plans.change_states(database, changes)
        for name, settings in self._throttles.items():
            plans.change_throttle(database, name, settings)
        rows = (_excess(row, counted.get(name)) for name, row in sorted(self._usage.items()))
        usage.add_usage(database.main, rows)


def _tenant_line(name: bytes, state: TenantState, used: UsageRow | None) -> dict[str, Any]:
    optional = {
        "settings": _written(Plan._make(state.plan)),
        "suspensions": [[_stamp(since), _stamp(until)] for since, until in state.spans],
        "reason": state.reason,
        "usage": used
        and {outcome.value: used.outcomes[outcome.code] for outcome in Outcome}
        | {"worker_seconds": used.worker_time / 1e6},
    }
    given = {field: value for field, value in optional.items() if value}
    return {"kind": "tenant", "name": name.decode(), **given}


def _written(settings: Plan | Throttle) -> dict[str, Any]:
    shown = shown_settings(settings).items()
    return {
        n: _UNLIMITED if value == math.inf else value for n, value in shown if value is not None
    }


def _given(written: dict[str, Any]) -> dict[str, Any]:
    return {name: math.inf if value == _UNLIMITED else value for name, value in written.items()}


def _stamp(time: int) -> str | None:
    return None if time == NEVER else from_ms(time).isoformat()


def _state_fields(fields: dict[str, Any]) -> dict[str, Any]:
    state: dict[str, Any] = {}
    if "settings" in fields:
        state["plan"] = tuple(Plan(**checked_settings(PLAN_FIELDS, _given(fields["settings"]))))
    if "suspensions" in fields:
        state["spans"] = _spans_from(fields["suspensions"])
        state["reason"] = checked_reason(fields.get("reason"))
    return state


def _spans_from(written: list[Any]) -> tuple[Span, ...]:
    def time_of(text: str) -> int:
        return instant("a suspension's time", datetime.fromisoformat(text))

    spans = tuple((time_of(a), NEVER if b is None else time_of(b)) for a, b in written)
    times = [time for span in spans for time in span]
    if times != sorted(times):
        raise ValueError("suspensions must be in order, and only the last may have no end")
    return spans


def _usage_from(name: bytes, written: dict[str, Any]) -> UsageRow:
    if unknown := written.keys() - {"worker_seconds", *Outcome}:
        raise ValueError(f"unknown usage {quoted(min(unknown))}")
    outcomes = (whole_number(o.value, written.get(o.value, 0), 0, _MOST_USED) for o in Outcome)
    time = round(float(written.get("worker_seconds", 0)) * 1e6)
    return UsageRow(name, tuple(outcomes), whole_number("worker time in µs", time, 0, _MOST_USED))


def _excess(row: UsageRow, over: UsageRow | None) -> UsageRow:
    if over is None:
        return row
    outcomes = (
        max(ours - theirs, 0) for ours, theirs in zip(row.outcomes, over.outcomes, strict=True)
    )
    return UsageRow(row.tenant, tuple(outcomes), max(row.worker_time - over.worker_time, 0))
