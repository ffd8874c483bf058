"""What the dashboard's buttons do, and the page that each leads back to."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any, TypeAlias
from urllib.parse import urlencode

from starlette.exceptions import HTTPException

from wheelcron._model.errors import OptionError
from wheelcron._model.keys import read_key
from wheelcron.web.dashboards.source import Source

ACTIONS = ("pause", "resume", "run-now", "cancel", "suspend", "unsuspend")
_DOUBLE_CLICK_SECONDS = 2

Fields: TypeAlias = Mapping[str, str]
Answer: TypeAlias = dict[str, Any]  # what a script is told, beside "ok"


def page_of(fields: Fields) -> str:
    """That of what an edit is about."""
    if "key" in fields:
        with suppress(OptionError):
            first, *_ = read_key(fields["key"])
            return f"entry?{urlencode({'id': first.id.decode()})}"
    if "id" in fields:
        return f"entry?{urlencode({'id': fields['id']})}"
    return f"tenant?{urlencode({'name': fields['tenant']})}" if "tenant" in fields else "./"


class Edits:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._handle = source.handle
        self._asking = threading.Lock()
        self._last_asked = "", "", -float("inf")  # an id, its run's key, and when

    def prepare(self, action: str, fields: Fields, by_button: bool) -> Callable[[], Answer]:
        """Checks the fields. The call that it gives blocks."""
        id, tenant, reason = fields.get("id"), fields.get("tenant"), fields.get("reason") or None
        if action in ("pause", "resume"):
            return partial(self._set_paused, action == "pause", id, tenant, reason)
        if action == "cancel":
            if "key" not in fields:
                raise OptionError("cancel takes a run's key")
            return lambda: {"found": self._handle.cancel(fields["key"], reason)}
        if action == "run-now":
            if id is None or tenant is not None:
                raise OptionError("run-now takes an id")
            return lambda: {"key": (self._run_once if by_button else self._handle.run_now)(id)}
        if tenant is None or id is not None:
            raise OptionError(f"{action} takes a tenant")
        return partial(self._set_suspended, action == "suspend", tenant, reason)

    def _run_once(self, id: str) -> str:
        """The second press of a double click gets the run of the first."""
        with self._asking:
            last_id, key, at = self._last_asked
            if id != last_id or monotonic() - at > _DOUBLE_CLICK_SECONDS:
                key = self._handle.run_now(id)
                self._last_asked = id, key, monotonic()
            return key

    def _set_suspended(self, suspended: bool, tenant: str, reason: str | None) -> Answer:
        if not self._source.has_heard_of(tenant):
            raise HTTPException(404, f"the tenant {tenant!r} has no entries, settings or runs")
        if suspended:
            self._handle.suspend(tenant, reason)
        else:
            self._handle.unsuspend(tenant)
        return {}

    def _set_paused(
        self, paused: bool, id: str | None, tenant: str | None, reason: str | None
    ) -> Answer:
        # The library ignores an unknown tenant, but a mistyped name must not look like success.
        if id is None and tenant is not None and not self._source.has_tenant(tenant):
            raise HTTPException(404, f"no entry has the tenant {tenant!r}")
        if paused:
            self._handle.pause(id, tenant=tenant, reason=reason)
        else:
            self._handle.resume(id, tenant=tenant)
        return {}
