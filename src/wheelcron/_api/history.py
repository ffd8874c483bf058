"""Checks the arguments of `history()`, and makes its page."""

from collections.abc import Iterable
from datetime import datetime
from typing import get_type_hints

from wheelcron._api.service import Service
from wheelcron._api.views import outcome_mask, run_from
from wheelcron._model import operations
from wheelcron._model.checks import instant, whole_number
from wheelcron._model.errors import OptionError
from wheelcron._model.history_query import HistoryQuery, StoredPlace
from wheelcron._model.names import encoded_name
from wheelcron._model.paging import Page, cursor_at, place_of
from wheelcron._model.records import Run
from wheelcron._model.rows import NEVER, NO_TIME
from wheelcron._model.times import to_us

_LISTING = "history()"
_STORED_TYPES = tuple(get_type_hints(StoredPlace).values())


def history_page(
    service: Service,
    id: object,
    tenant: object,
    outcome: str | Iterable[str] | None,
    since: datetime | None,
    until: datetime | None,
    limit: int,
    before: str | None,
) -> Page[Run]:
    types = _STORED_TYPES if service.stored else (int,)
    query = HistoryQuery(
        whole_number("limit", limit, 0),
        None if id is None else encoded_name("id", id),
        None if tenant is None else encoded_name("tenant", tenant),
        outcome_mask("outcome", outcome),
        NO_TIME if since is None else _microseconds("since", since),
        NEVER if until is None else _microseconds("until", until),
        None if before is None else tuple(place_of("before", before, _LISTING, *types)),
    )
    if query.since > query.until:
        raise OptionError("until must not be earlier than since")
    if not query.limit:
        return Page()
    rows, place = service.execute(operations.history, tuple(query))
    return Page(map(run_from, rows), None if place is None else cursor_at(_LISTING, *place))


def _microseconds(name: str, moment: datetime) -> int:
    instant(name, moment)  # only for its checks, since it rounds to a millisecond
    return to_us(moment)
