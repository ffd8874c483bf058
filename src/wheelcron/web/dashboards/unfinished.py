"""Runs that have not ended. A page waits only briefly for replicas, and says if any was silent."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple, Self

from wheelcron._api.views import active_run_from, tenant_from
from wheelcron._model import operations
from wheelcron._model.records import ActiveRun, Tenant
from wheelcron._model.rows import Plain
from wheelcron._model.times import from_ms, key_of
from wheelcron._model.waiting import WaitingRow
from wheelcron._store.caller import runs, tenants
from wheelcron.web.dashboards.source import Source

_ROLL_CALL_SECONDS = 1.5


class WaitingRun(NamedTuple):
    entry_id: str
    key: str
    scheduled_at: datetime
    attempt: int
    cause: str
    until: datetime | None


class Unfinished(NamedTuple):
    running: list[ActiveRun]  # longest first
    waiting: list[WaitingRun]  # of the entry that was asked about
    tenants: list[Tenant]  # that were asked about
    silent: int  # replicas

    def of(self, tenant: str | None = None, id: str | None = None) -> Self:
        running = [
            run
            for run in self.running
            if tenant in (None, run.tenant) and id in (None, run.entry_id)
        ]
        return self._replace(running=running)


def ask_replicas(
    source: Source, names: Sequence[bytes] = (), id: bytes | None = None
) -> Unfinished:
    service, asked, silent = source.service, [*names], 0
    if store := service.store:
        ids = [id] if id else []
        answer, silent = runs.call_roll(store.connections, asked, ids, _ROLL_CALL_SECONDS)
        running, waiting, activity = answer.running, answer.waiting, runs.activity_in(answer)
        rows = store.read(lambda database: tenants.rows(database, asked, activity)) if asked else []
    else:
        assert service.transport
        waiting = service.transport.ask(("waiting", id)) if id else []
        running = service.execute(operations.running, None)
        rows = service.execute(operations.tenants, asked) if asked else []
    active = [active_run_from(row) for row in sorted(running)]
    started = {run.key for run in active}  # the engine may learn of a start a little later
    unstarted = [run for run in map(_waiting_run_from, waiting) if run.key not in started]
    return Unfinished(active, unstarted, [tenant_from(row) for row in rows], silent)


def _waiting_run_from(plain: Plain) -> WaitingRun:
    row = WaitingRow._make(plain)
    key, until = key_of(row.id, row.at, row.nonce), from_ms(row.wakes) if row.wakes else None
    return WaitingRun(row.id, key, from_ms(row.at), row.attempt, row.cause, until)
