"""Without a store, what is set for tenants and throttles, and what tenants have used."""

from collections import deque
from collections.abc import Callable, Iterator
from heapq import nsmallest
from typing import Any

from wheelcron._engine import listing
from wheelcron._engine.engine import Engine
from wheelcron._engine.meter import Meter, names_in
from wheelcron._engine.waiting import waits_of
from wheelcron._model.rows import Plain
from wheelcron._model.tenants import DEFAULTS, UNSET, TenantRow, TenantState, Throttle, in_force

_SLICE = 1000
_MOST_UNMETERED_BYTES, _METERED_BYTES_A_TURN = 8 * 2**20, 2**20


def apply_state(engine: Engine, name: bytes, state: TenantState) -> None:
    if name == DEFAULTS:
        engine.tenants.set_defaults(state.plan)
    else:
        engine.tenants.set_plan(name, state.plan)
        engine.tenants.set_spans(name, state.spans)


def activity_of(engine: Engine, name: bytes) -> tuple[int, dict[str, int]]:
    """How many of a tenant's runs are in progress here, and how many wait for each cause."""
    running, waiting = engine.tenants.describe(name)
    return running, {str(cause): count for cause, count in waiting.items() if count}


class Accounts:
    def __init__(self, engine: Engine) -> None:
        self._meter = Meter()
        self._unmetered: deque[bytes] = deque()
        self._unmetered_bytes = 0
        self._engine = engine
        self._states: dict[bytes, TenantState] = {}
        self._throttles: dict[bytes, Throttle] = {}

    def handlers(self) -> dict[str, Callable[..., Any]]:
        return {
            "set_plan": lambda name, changes: self._change(name, TenantState.with_plan, changes),
            "suspend": lambda name, *given: self._change(name, TenantState.suspended, *given),
            "unsuspend": lambda name, at: self._change(name, TenantState.unsuspended, at),
            "set_throttle": self._set_throttle,
            "throttles": lambda: {name: tuple(each) for name, each in self._throttles.items()},
            "tenant_states": lambda names: [tuple(self._in_force(name)) for name in names],
            "tenant_names": self._names,
            "tenants": self._rows,
            "waiting": lambda id: waits_of(self._engine, id),
            "entry_counts": lambda names: self._each_counted(names, lambda _, count: count),
        }

    def record(self, chunk: bytes) -> None:
        """Takes a turn's records, perhaps none. Metering waits out a burst, within a bound."""
        is_busy = self._engine.table.runs.used > _SLICE
        left = _MOST_UNMETERED_BYTES if is_busy else self._unmetered_bytes - _METERED_BYTES_A_TURN
        if chunk:
            self._unmetered.append(chunk)
            self._unmetered_bytes += len(chunk)
        self._catch_up(left)

    def plans(self) -> Iterator[dict[bytes, Plain]]:
        """Each tenant's own, and the defaults, a slice at a time."""
        names = [*self._states]
        for first in range(0, len(names), _SLICE):
            some = names[first : first + _SLICE]
            yield {name: self._states.get(name, UNSET).plan for name in some}

    def _catch_up(self, left: int = 0) -> Meter:
        while self._unmetered and self._unmetered_bytes > left:
            self._unmetered_bytes -= len(chunk := self._unmetered.popleft())
            self._meter.add(chunk)
        return self._meter

    def _change(self, name: bytes, change: Callable[..., TenantState], *arguments: Any) -> None:
        state = self._states[name] = change(self._states.get(name, UNSET), *arguments)
        if state == UNSET:
            del self._states[name]
        apply_state(self._engine, name, state)

    def _set_throttle(self, name: bytes, changes: dict[str, Any]) -> None:
        throttle = self._throttles.pop(name, Throttle())._replace(**changes)
        if throttle != Throttle():
            self._throttles[name] = throttle
        self._engine.tenants.set_throttle(name, tuple(throttle))

    def _in_force(self, name: bytes) -> TenantState:
        state, defaults = self._states.get(name, UNSET), self._states.get(DEFAULTS, UNSET)
        return state._replace(plan=tuple(in_force(state.plan, defaults.plan)))

    def _names(self, after: bytes, limit: int) -> Iterator[list[bytes]]:
        lowest: list[bytes] = []
        for some in self._slices_of_names():
            bound = lowest[-1] if len(lowest) == limit else b"\xff"
            if found := [name for name in some if after < name < bound]:
                lowest = nsmallest(limit, {*lowest, *found})
            yield []
        yield lowest

    def _slices_of_names(self) -> Iterator[list[bytes]]:
        with_settings = [*self._states]
        for first in range(0, len(with_settings), _SLICE):
            yield with_settings[first : first + _SLICE]
        for names in (self._engine.table.tenants, self._catch_up().tenants):
            for first in range(0, names.end, _SLICE):
                yield names_in(names, first, _SLICE)

    def _rows(self, names: list[bytes]) -> Iterator[list[Plain]]:
        def row_of(name: bytes, entries: int) -> Plain:
            state, usage = tuple(self._in_force(name)), self._catch_up().usage_of(name)
            return tuple(TenantRow(name, state, entries, *activity_of(self._engine, name), usage))

        return self._each_counted(names, row_of)

    def _each_counted(
        self, names: list[bytes], item_of: Callable[[bytes, int], Any]
    ) -> Iterator[list[Any]]:
        """An item for each tenant, made from how many entries it has."""
        part, effort = [], 0
        for name in names:
            count = 0
            for number, ids in enumerate(listing.ids(self._engine.table, name)):
                count += len(ids)
                if number:
                    yield []
            part.append(item_of(name, count))
            if (effort := effort + 10 + count) >= _SLICE:
                yield part
                part, effort = [], 0
        yield part
