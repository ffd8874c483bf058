"""`calendars`, `set-calendar` and `remove-calendar`."""

from contextlib import suppress
from datetime import date
from typing import Annotated, Any

import typer

from wheelcron._cli.output import json_array, note, table
from wheelcron._cli.parameters import NAMESPACE, AsJson, Namespace, Store
from wheelcron._cli.sources import open_client
from wheelcron._model.errors import MissingExtraError, OptionError
from wheelcron._model.quoting import quoted
from wheelcron._schedule.calendars.calendar import Calendar

Name = Annotated[str, typer.Argument(help="The calendar's name.")]
Holidays = Annotated[
    str | None, typer.Option(help="Whose public holidays are closed, as in DE-BY.", metavar="CODE")
]
Weekend = Annotated[
    str | None, typer.Option(help="The closed weekdays, as in FRI,SAT; or none.", metavar="DAYS")
]
Closed = Annotated[list[str] | None, typer.Option(help="More closed days.", metavar="DATES")]
Open = Annotated[list[str] | None, typer.Option(help="Days that are open anyway.", metavar="DATES")]


def calendars(store: Store, namespace: Namespace = NAMESPACE, as_json: AsJson = False) -> None:
    """Show a store's calendars."""
    with open_client(store, namespace) as client:
        found = client.calendars()
    if as_json:
        json_array(map(_fields_of, found))
    elif found:
        headings = "Calendar", "Weekend", "Holidays", "Known until", "Closed", "Open"
        table(headings, map(_cells, found))
    else:
        note("There are no calendars.")


def set_calendar(
    name: Name,
    store: Store,
    namespace: Namespace = NAMESPACE,
    holidays: Holidays = None,
    weekend: Weekend = None,
    closed: Closed = None,
    open: Open = None,
) -> None:
    """Make a calendar in a store, or replace one. Its entries move."""
    settings = settings_from(holidays, weekend, closed, open)
    with suppress(MissingExtraError):  # the store may have the dates
        Calendar(name, **settings)  # so that a mistake creates no store
    with open_client(store, namespace, create=True) as client:
        client.set_calendar(name, **settings)
    note(f"Set the calendar {name!r}.")


def remove_calendar(name: Name, store: Store, namespace: Namespace = NAMESPACE) -> None:
    """Remove a calendar that no entry uses."""
    with open_client(store, namespace) as client:
        client.remove_calendar(name)
    note(f"Removed the calendar {name!r}.")


def settings_from(
    holidays: str | None, weekend: str | None, closed: list[str] | None, opened: list[str] | None
) -> dict[str, Any]:
    """The flags, as `set_calendar` takes them."""
    days = None if weekend is None else [day for day in _items([weekend]) if day.lower() != "none"]
    return {
        "holidays": holidays,
        "weekend": days,
        "closed": [_date("--closed", text) for text in _items(closed)],
        "open": [_date("--open", text) for text in _items(opened)],
    }


def _items(flags: list[str] | None) -> list[str]:
    return " ".join(flags or ()).replace(",", " ").split()


def _date(flag: str, text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise OptionError(f"{flag} must be dates like 2030-12-24, not {quoted(text)}") from None


def _fields_of(calendar: Calendar) -> dict[str, Any]:
    return {
        "name": calendar.name,
        "holidays": calendar.holidays,
        "weekend": calendar.weekend,
        "closed": [*map(str, calendar.closed)],
        "open": [*map(str, calendar.open)],
        "known_until": calendar.known_until and str(calendar.known_until),
    }


def _cells(calendar: Calendar) -> tuple[str, ...]:
    return (
        calendar.name,
        ", ".join(calendar.weekend) or "none",
        calendar.holidays or "",
        str(calendar.known_until or ""),
        f"{len(calendar.closed):,}",
        f"{len(calendar.open):,}",
    )
