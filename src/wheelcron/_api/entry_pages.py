"""The checks of `entries`, and its cursors."""

from wheelcron._api.service import Service
from wheelcron._model import operations
from wheelcron._model.checks import choice, flag, whole_number
from wheelcron._model.entry_filter import EntryFilter
from wheelcron._model.errors import OptionError
from wheelcron._model.names import encoded_name
from wheelcron._model.paging import Page, cursor_at, place_of
from wheelcron._model.rows import EntryRow, Plain

_LISTING = "entries()"
_SOONEST = cursor_at(_LISTING)  # it only tells that there are more


def checked_filter(
    service: Service, tenant: object, prefix: object, paused: object, failing: object
) -> Plain:
    """An EntryFilter."""
    return tuple(
        EntryFilter(
            None if tenant is None else encoded_name("tenant", tenant),
            b"" if prefix in (None, "") else encoded_name("prefix", prefix),
            None if paused is None else flag("paused", paused),
            None if failing is None else flag("failing", failing),
            0 if paused is None else service.now(),
        )
    )


def page_of_rows(
    service: Service, wanted: Plain, order: object, after: object, limit: object
) -> Page[Plain]:
    """EntryRows that match an EntryFilter."""
    by_id = choice("order", order, ("next", "id")) == "id"
    most = None if limit is None else whole_number("limit", limit, 0)
    if after is not None and (after == _SOONEST or not by_id):
        raise OptionError(
            'to page through entries, give order="id" from the first page on: the soonest '
            "entries change places as they run, so such pages would repeat them"
        )
    [reached] = [""] if after is None else place_of("after", after, _LISTING, str)
    if most == 0:
        return Page()
    with_next = None if most is None else most + 1  # that one tells whether the page is the last
    if by_id:
        rows = service.execute(operations.entries_by_id, wanted, reached.encode(), with_next)
    else:
        rows = service.execute(operations.entries, wanted, with_next)
    if most is None or len(rows) <= most:
        return Page(rows)
    last = EntryRow._make(rows[most - 1]).id.decode()
    return Page(rows[:most], cursor_at(_LISTING, last) if by_id else _SOONEST)
