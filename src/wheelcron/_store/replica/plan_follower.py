"""Brings what is set for tenants, throttles and calendars to the supervisor."""

from collections.abc import Callable
from typing import Any

from wheelcron._model.errors import StoreError
from wheelcron._model.rows import Plain
from wheelcron._model.tenants import UNSET, Plan, TenantState, Throttle
from wheelcron._store import calendars, plans
from wheelcron._store.drivers.database import Connection, in_chunks
from wheelcron._store.replica.messages import ToSupervisor

_SLICE = 1000


class PlanFollower:
    def __init__(self, supervisor: ToSupervisor) -> None:
        self._supervisor = supervisor
        self._revision = 0  # every write up to this one has been sent
        self._tenants: set[bytes] = set()  # that the supervisor has heard of
        self._throttles: set[bytes] = set()
        self._is_afresh = self._has_limits = False

    def start_afresh(self) -> None:
        """For when the store may have gone back in time."""
        self._is_afresh = True

    def has_sent(self, revision: int) -> bool:
        return revision == self._revision and not self._is_afresh

    def follow(self, main: Connection) -> None:
        """Call it between reading entries and sending them, so that none outruns a suspension."""
        [(revision,)] = main.query("SELECT number FROM @revision WHERE id = 0")
        afresh = self._is_afresh or revision < self._revision
        if revision == self._revision and not afresh:
            return
        after = 0 if afresh else self._revision
        newer = "revision FROM @{} WHERE revision > ?"
        states = main.query(f"SELECT {plans.STATE}, {newer.format('tenants')}", after)
        throttles = main.query(f"SELECT name, settings, {newer.format('throttles')}", after)
        for name, text, _ in main.query(f"SELECT name, dates, {newer.format('calendars')}", after):
            try:
                row = calendars.read_text(name, text)
                self._supervisor.on_calendar(name.decode(errors="replace"), row)
            except StoreError as error:
                self._supervisor.on_note(str(error))
        shared = self._read(throttles, plans.throttle_from, self._throttles, afresh, Throttle())
        own = self._read(states, plans.state_from, self._tenants, afresh, UNSET)
        self._has_limits = self._has_limits or _any_limit(own, shared)
        if self._has_limits:
            changes = [((False, name), at) for name, *_, at in states]
            changes += (((True, name), at) for name, _, at in throttles)
            for some in in_chunks(changes, _SLICE):
                self._supervisor.on_limits_change(some)
        for some in in_chunks(own, _SLICE):
            self._supervisor.on_plans(some, [], after)
        for some in in_chunks(shared, _SLICE):
            self._supervisor.on_plans([], some, after)
        self._supervisor.on_plans([], [], revision)
        self._revision, self._is_afresh = revision, False

    def _read(
        self,
        rows: list[Any],
        read: Callable[..., Plain],
        sent: set[bytes],
        afresh: bool,
        unset: Plain,
    ) -> list[Plain]:
        names = {name for name, *_ in rows}
        found: list[Plain] = [(name, tuple(unset)) for name in (sent - names if afresh else ())]
        sent |= names
        for name, *columns, _ in rows:
            try:
                found.append((name, tuple(read(name, *columns))))
            except StoreError as error:
                self._supervisor.on_note(str(error))
        return found


def _any_limit(tenants: list[Plain], throttles: list[Plain]) -> bool:
    own = (Plan._make(TenantState._make(state).plan) for _, state in tenants)
    return any(plan.limit or plan.rate for plan in own) or any(any(each) for _, each in throttles)
