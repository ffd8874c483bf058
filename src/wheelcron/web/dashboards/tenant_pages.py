"""The list of tenants, and a page for each."""

from dataclasses import astuple
from datetime import datetime
from typing import NamedTuple

from starlette.exceptions import HTTPException

from wheelcron._model import operations
from wheelcron._model.names import encoded_name
from wheelcron._model.rows import NEVER
from wheelcron._model.times import from_ms
from wheelcron._model.wording import settings_in_words
from wheelcron.web.dashboards.backlogs import backlogs
from wheelcron.web.dashboards.health import why_not_firing
from wheelcron.web.dashboards.queries import PAGE_SIZE, Page, Query, history_in, tenant_in
from wheelcron.web.dashboards.source import Source
from wheelcron.web.dashboards.unfinished import ask_replicas

_SUSPENSIONS_SHOWN = 3


class Standing(NamedTuple):
    """A tenant's plan in words, and its suspensions."""

    plan: str
    suspended_at: datetime | None
    reason: str
    earlier: list[tuple[datetime, datetime]]  # the last few that have ended, newest first


def standing_of(source: Source, tenant: str | None) -> Standing | None:
    if tenant is None:
        return None
    settings, state = source.service.standing_of(tenant)
    since = state.suspended_since
    ended = [(from_ms(start), from_ms(end)) for start, end in state.spans if end != NEVER]
    return Standing(
        settings_in_words(settings),
        None if since is None else from_ms(since),
        state.reason,
        ended[::-1][:_SUSPENSIONS_SHOWN],
    )


class TenantPages:
    def __init__(self, source: Source) -> None:
        self._source = source

    def tenants(self, query: Query) -> Page:
        after = query.get("after", "")
        reached = encoded_name("after", after) if after else b""
        names = self._source.service.execute(operations.tenant_names, reached, PAGE_SIZE + 1)
        return "tenants", {
            "unfinished": ask_replicas(self._source, names[:PAGE_SIZE]),
            "after": after,
            "onward": names[PAGE_SIZE - 1].decode() if len(names) > PAGE_SIZE else None,
        }

    def tenant(self, query: Query) -> Page:
        source, name = self._source, tenant_in(query, self._source, "name") or ""
        unfinished = ask_replicas(source, [encoded_name("name", name)]).of(name)
        [tenant] = unfinished.tenants
        if not (tenant.entries or any(astuple(tenant.usage)) or source.has_heard_of(name)):
            advice = "write it in full, in its own letter case"
            raise HTTPException(404, f"no tenant has the name {name!r}; {advice}")
        cluster = source.cluster()
        statuses = [replica.status for replica in cluster.alive]
        return "tenant", {
            "tenant": tenant,
            "standing": standing_of(source, name),
            "unfinished": unfinished,
            "oldest": {
                cause: row
                for cause, backlog in backlogs(statuses).items()
                for row in backlog.tenants
                if row.tenant == name
            },
            "replica_limits": sorted({s["settings"]["tenant_limit"] for s in statuses} - {0}),
            "not_firing": why_not_firing(cluster),
            **history_in(query, source, None, name),
        }
