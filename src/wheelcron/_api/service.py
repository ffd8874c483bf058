"""What stands behind a Scheduler or a Client. The command line, folders and pages use it too."""

import logging
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from wheelcron._api.backend import Backend, MemoryBackend, Transport
from wheelcron._api.calendars import CalendarService
from wheelcron._api.custom_schedules import CustomSchedules
from wheelcron._api.rows import Packer, RowMaker
from wheelcron._api.views import entry_from
from wheelcron._api.waiting import Waits
from wheelcron._model import operations
from wheelcron._model.changes import checked_if_exists
from wheelcron._model.entry_filter import EntryFilter
from wheelcron._model.errors import ConflictError, OptionError, QuotaError
from wheelcron._model.names import encoded_name
from wheelcron._model.options import options_of
from wheelcron._model.records import Entry, NewEntry
from wheelcron._model.rows import NEVER, EntryRow, NewRow, Plain
from wheelcron._model.tenants import DEFAULTS, Plan, TenantState, shown_settings

if TYPE_CHECKING:
    from wheelcron._api.session import SupervisorSession
    from wheelcron._store.caller.backend import StoreBackend

_log = logging.getLogger("wheelcron")


class Service:
    """Every edit and read goes through `backend`. A Client has no `transport`."""

    store: "StoreBackend | None" = None
    session: "SupervisorSession | None" = None

    def __init__(
        self,
        settings: dict[str, Any],
        packer: Packer,
        backend: Backend,
        now: Callable[[], int],
        transport: Transport | None = None,
        *,
        custom: CustomSchedules | None = None,
    ) -> None:
        self.backend, self.execute, self.now = backend, backend.execute, now
        self.custom = transport.custom if transport else custom or CustomSchedules(now)
        self.settings = settings
        self.calendars = CalendarService(backend, stored=not isinstance(backend, MemoryBackend))
        self.rows = RowMaker(packer, settings, self.custom, self.calendars)
        self.has_parser = settings["parser"] is not None
        self._timeout: int = settings["timeout"]
        self.transport = transport
        self.waits = Waits(self)

    @property
    def stored(self) -> bool:
        return self.store is not None

    def status(self) -> dict[str, Any] | None:
        """The scheduler's own, as _runtime/supervisor/monitor.py gives it."""
        return self.transport.ask(("status",)) if self.transport else None

    def add_group(
        self, entries: Iterable[NewEntry], group: str, if_exists: str = "replace"
    ) -> list[str]:
        """Jobs in a group are those of a jobs folder, which take their context as an argument."""
        batch, checked = self.rows.new_batch(), False

        def lots() -> Iterator[list[Plain]]:
            nonlocal checked
            yield from self.rows.lots(batch, entries, self.now(), group)
            for id in batch.ids if self.custom.in_use else ():
                self.custom.catch_up(id.encode())
            checked = True

        try:
            self.backend.put_lots(lots(), if_exists)
        except (ConflictError, QuotaError):
            checked = False
            raise
        finally:
            # Ctrl-C may end the wait for the supervisor, which gets every row all the same.
            for row in batch.custom_rows:
                is_put = checked and (if_exists != "keep" or self._holds_schedule_of(row))
                (self.custom.commit if is_put else self.custom.abandon)(row)
        _log.debug("add %d entries", len(batch.ids))
        return batch.ids

    def add_unless_existing(self, row: Plain, if_exists: str) -> None:
        """Takes a NewRow."""
        try:
            self.backend.put_lots([[row]], checked_if_exists(if_exists))
        except (ConflictError, OptionError, QuotaError):
            self.custom.abandon(row)
            raise
        if self.custom.in_use:
            (self.custom.commit if self._holds_schedule_of(row) else self.custom.abandon)(row)

    def _holds_schedule_of(self, plain: Plain) -> bool:
        """Whether a NewRow's custom schedule went to the engine, and no entry kept it out."""
        row = NewRow._make(plain)
        found = options_of(row.options).custom and self.execute(operations.entry, row.id)
        return bool(found) and EntryRow._make(found or ()).options == row.options

    def set_plan(self, tenant: bytes, changes: dict[str, Any]) -> None:
        if isinstance(self.backend, MemoryBackend):  # which checks quotas in this process
            self.backend.set_plan(tenant, changes)
        else:
            self.execute(operations.set_plan, tenant, changes)

    def standing_of(self, tenant: str | None) -> tuple[dict[str, Any], TenantState]:
        """The settings in force as users give them, and the state. None has the defaults."""
        name = DEFAULTS if tenant is None else encoded_name("tenant", tenant)
        [state] = map(TenantState._make, self.execute(operations.tenant_states, [name]))
        return shown_settings(Plan._make(state.plan)), state

    def knows_tenant(self, tenant: str) -> bool:
        """Whether it has an entry, or anything that tells it from a name never heard of."""
        name = encoded_name("tenant", tenant)
        own, stranger = self.execute(operations.tenant_states, [name, DEFAULTS])
        return own != stranger or self.has_entries(name)

    def has_entries(self, tenant: bytes) -> bool:
        return bool(self.execute(operations.entries, tuple(EntryFilter(tenant)), 1))

    def suspended_among(self, rows: Iterable[Plain]) -> set[str]:
        """The tenants of these EntryRows that are suspended."""
        names = [*{row.tenant for row in map(EntryRow._make, rows) if row.next == NEVER} - {b""}]
        states = map(TenantState._make, self.execute(operations.tenant_states, names))
        pairs = zip(names, states, strict=True)
        return {name.decode() for name, state in pairs if state.suspended_since is not None}

    def check_entry(self, entry: NewEntry, group: str) -> None:
        """Raises what adding it would, but for a conflict or a quota, and changes nothing."""
        self.custom.abandon(self.rows.of_entry(entry, self.now(), group))

    def group_ids(self, group: str) -> list[str]:
        return [id.decode() for id in self.execute(operations.group_ids, group)]

    def entry_from(self, row: Plain) -> Entry:
        return entry_from(row, self._timeout, self.custom, self.now())

    def dump(self) -> Iterator[str]:
        from wheelcron._store.caller.transfer import dump

        assert self.store
        return dump(self.store, self.now)

    def restore(self, lines: Iterable[str]) -> int:
        from wheelcron._store.caller.transfer import restore

        assert self.store
        return restore(self.store, lines, self.rows.of_entry, self.rows.tz, self.now())
