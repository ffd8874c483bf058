"""Quotas for entries in memory. Nobody waits for a put, so the caller checks them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from wheelcron._engine.quotas import count_error, interval_error
from wheelcron._model.options import options_of
from wheelcron._model.rows import EntryRow, Message, NewRow, Plain
from wheelcron._model.tenants import DEFAULTS, QUOTAS, Plan, in_force
from wheelcron._schedule import unpack
from wheelcron._schedule.calendars.definitions import CalendarRow, Versions, unknown_calendar


class MemoryQuotas:
    """It asks the engine only about a put that may break a quota.

    `is_empty` says that no tenant has an entry yet.
    """

    def __init__(self, ask: Callable[[Message], Any], *, is_empty: bool) -> None:
        self._ask = ask
        self._plans: dict[bytes, Plan] = {}
        self._in_force: dict[bytes, Plan] = {}
        self._defaults = Plan()
        # No tenant has more entries than this. It may have fewer, since removals go unseen.
        self._ceilings: dict[bytes, int] = {}
        self._knows_all = is_empty

    def change(self, name: bytes, changes: dict[str, Any]) -> None:
        quotas = {field: changes[field] for field in changes.keys() & QUOTAS}
        if name == DEFAULTS:
            self._defaults = self._defaults._replace(**quotas)
            self._in_force.clear()
        elif quotas:
            self._plans[name] = self._plans.get(name, Plan())._replace(**quotas)
            self._in_force.pop(name, None)

    def admit(self, lots: Callable[[], Iterable[Iterable[Plain]]]) -> None:
        """Raises QuotaError, or counts these NewRows in. It may draw the lots twice."""

        def rows() -> Iterator[Plain]:
            return (row for lot in lots() for row in lot)

        coming: dict[bytes, int] = {}
        for row in rows():
            _, tenant, _, _, _, _, _ = row
            if tenant:
                coming[tenant] = coming.get(tenant, 0) + 1
                least = self._plan_of(tenant).min_interval
                if (
                    least
                    and (error := interval_error(row, least, self._versions_of))
                    and not self._is_kept(row)
                ):
                    raise error
        if doubtful := {name for name, count in coming.items() if self._may_pass(name, count)}:
            coming |= self._count(doubtful, rows())
        for name, count in coming.items():
            if self._knows_all or name in self._ceilings:
                self._ceilings[name] = self._ceilings.get(name, 0) + count

    def _versions_of(self, name: str) -> Versions:
        if not (row := self._ask(("calendars", name)).get(name)):
            raise unknown_calendar(name)
        return CalendarRow._make(row).versions

    def _plan_of(self, tenant: bytes) -> Plan:
        key = tenant if tenant in self._plans else DEFAULTS
        if (plan := self._in_force.get(key)) is None:
            plan = self._in_force[key] = in_force(self._plans.get(key, Plan()), self._defaults)
        return plan

    def _may_pass(self, tenant: bytes, more: int) -> bool:
        """Whether so many more entries might take a tenant past its quota."""
        if (allowed := self._plan_of(tenant).max_entries) is None:
            return False
        ceiling = self._ceilings.get(tenant, 0 if self._knows_all else None)
        return ceiling is None or ceiling + more > allowed

    def _count(self, tenants: set[bytes], rows: Iterable[Plain]) -> dict[bytes, int]:
        """Learns how many entries these tenants have, and returns how many each would gain."""
        owners = {id: tenant for id, tenant, *_ in rows if tenant in tenants}
        # Counted first, so that an entry which ends in between is not taken for a free place.
        counts = dict(zip(tenants, self._ask(("entry_counts", [*tenants])), strict=True))
        holders = self._ask(("tenants_of", [*owners]))
        gains = Counter(
            new for new, old in zip(owners.values(), holders, strict=True) if new != old
        )
        self._ceilings |= counts
        for tenant, gain in sorted(gains.items()):
            allowed = self._plan_of(tenant).max_entries
            if allowed is not None and counts[tenant] + gain > allowed:
                raise count_error(tenant, allowed, counts[tenant] + gain)
        return {tenant: gains[tenant] for tenant in tenants}

    def _is_kept(self, plain: Plain) -> bool:
        """Whether the tenant has this entry already, with these times."""
        row = NewRow._make(plain)
        if not (found := self._ask(("entry", row.id))):
            return False
        old = EntryRow._make(found)
        ours, theirs = options_of(row.options), options_of(old.options)
        return ((old.tenant, theirs.timing) == (row.tenant, ours.timing)) and unpack(
            row.schedule
        ).same_times(unpack(old.schedule))
