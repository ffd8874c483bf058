"""Holds one transaction's edits to their tenants' quotas, just before it commits."""

from collections.abc import Iterable
from itertools import chain

from wheelcron._engine.quotas import count_error, interval_error
from wheelcron._model.rows import NewRow, Plain, Progress, StoredRow
from wheelcron._model.tenants import Plan, TenantState
from wheelcron._store import plans
from wheelcron._store.calendars import StoredCalendars
from wheelcron._store.caller.reading import recent_progress
from wheelcron._store.caller.tenants import entry_counts
from wheelcron._store.drivers.database import Database
from wheelcron._store.rows import getter

_tenant_of = getter(NewRow, "tenant")


class QuotaCheck:
    """An entry that keeps its tenant and its times is never refused, whatever the quota is now."""

    def __init__(self, database: Database) -> None:
        self.any_set: bool | None = None  # a statement that is sent anyway may tell
        self.exempt: set[bytes] = set()
        self._database = database
        self._gained: list[Plain] = []  # NewRows that add to their tenant's entries
        self._retimed: list[tuple[Plain, StoredRow]] = []  # each with the row that it replaced

    def note_gained(self, rows: Iterable[Plain]) -> None:
        if self.any_set is not False:
            self._gained += rows

    def note_retimed(self, row: Plain, old: StoredRow) -> None:
        if self.any_set is not False:
            self._retimed.append((row, old))

    def enforce(self) -> None:
        if not (self._gained or self._retimed):
            return
        self._check()
        self._gained, self._retimed = [], []

    def _check(self) -> None:
        rows = [*chain(self._gained, (row for row, _ in self._retimed))]
        if not (any(map(_tenant_of, rows)) and self._is_any_set()):
            return
        names = sorted({*map(_tenant_of, rows)} - {b""} - self.exempt)
        states = map(TenantState._make, plans.states_in_force(self._database, names))
        in_force = {name: Plan._make(state.plan) for name, state in zip(names, states, strict=True)}
        versions_of = StoredCalendars(self._database.main).require
        for row in rows:
            plan = in_force.get(_tenant_of(row))
            if (
                plan
                and plan.min_interval
                and (error := interval_error(row, plan.min_interval, versions_of))
            ):
                raise error
        allowed = {n: p.max_entries for n, p in in_force.items() if p.max_entries is not None}
        if allowed:
            self._check_counts(allowed)

    def _is_any_set(self) -> bool:
        sql = "SELECT 1 FROM @revision WHERE id = 0 AND quotas <> 0"
        return self.any_set or bool(self._database.main.query(sql))

    def _check_counts(self, allowed: dict[bytes, int]) -> None:
        main, names = self._database.main, [name.decode() for name in allowed]
        # Adds for one tenant take turns from here to their commits. The row is written, and not
        # only locked, so that a transaction whose snapshot is older fails and does not miscount.
        main.upsert("quota_turns", [(name, 0) for name in names])
        rows = main.query(
            f"SELECT tenant, count(*) FROM @entries WHERE tenant {main.is_listed}"
            " AND tenant <> '' GROUP BY tenant",
            main.listed(names),
        )
        # That quick count includes entries that have ended.
        if not (doubtful := [name for name, count in rows if count > allowed[name]]):
            return
        gaining = {*map(_tenant_of, self._gained)}
        for name, count in sorted(entry_counts(self._database, doubtful).items()):
            if count > allowed[name] and (name in gaining or self._revives(name)):
                raise count_error(name, allowed[name], count)

    def _revives(self, tenant: bytes) -> bool:
        """Whether an entry that got new times had ended, as only the journal may know."""
        for row, old in self._retimed:
            if _tenant_of(row) == tenant:
                latest = recent_progress(self._database, old.id).get(old.id)
                if latest and (state := Progress._make(latest)).ended and state.since == old.since:
                    return True
        return False
