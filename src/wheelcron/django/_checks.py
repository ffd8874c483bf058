"""The system checks. None opens a connection."""

from collections.abc import Callable, Iterator
from typing import Any

from django.core.checks import Error
from django.core.exceptions import ImproperlyConfigured

from wheelcron._model.errors import WheelcronError
from wheelcron._model.settings import SETTINGS, checked_settings
from wheelcron._schedule.zones import zone_name
from wheelcron._store.drivers.address import address_of
from wheelcron.django._setting import scheduler_settings, shape_faults
from wheelcron.django._stores import project_store


def find_mistakes() -> list[Any]:
    if faults := [*shape_faults()]:
        return [Error(fault, id="wheelcron.E001") for fault in faults]
    return [
        *(Error(fault, id="wheelcron.E002") for fault in _value_faults()),
        *(Error(fault, id="wheelcron.E003") for fault in _faults_of(_check_store)),
    ]


def _value_faults() -> list[str]:
    given = scheduler_settings() | {"store": "checked apart"}
    faults = [
        f"WHEELCRON[{name!r}]: {fault}"
        for name, value in given.items()
        for fault in _faults_of(_check_value, name, value)
    ]
    return faults or [f"WHEELCRON: {fault}" for fault in _faults_of(checked_settings, given, 1)]


def _check_value(name: str, value: Any) -> None:
    default, kind, _ = SETTINGS[name]
    if value is None and default is None:
        return
    kind.check(name, value)
    if name == "tz":
        zone_name(value)
    elif name in ("wrappers", "context"):
        from wheelcron._jobs.naming import JobPacker

        if name == "wrappers":
            JobPacker().refer_to_wrappers(value)
        else:
            JobPacker().refer("context factory", value)


def _check_store() -> None:
    """Tests are checked with their own store, since SQLite's test database has no file."""
    address_of(scheduler_settings().get("store") or project_store().url, "")


def _faults_of(check: Callable[..., object], *arguments: object) -> Iterator[str]:
    try:
        check(*arguments)
    except (WheelcronError, ImproperlyConfigured) as error:
        yield str(error)
