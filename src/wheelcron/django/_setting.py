"""The WHEELCRON setting: a scheduler's settings, and a few of this app's own."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from wheelcron._model.quoting import quoted
from wheelcron._model.settings import SETTINGS, checked_namespace


class AppSettings(NamedTuple):
    database: str = "default"  # the alias whose database is the store
    show_arguments: bool = False  # in the dashboard


def shape_faults() -> Iterator[str]:
    """What is wrong with the setting, but for the values of a scheduler's settings."""
    given = getattr(settings, "WHEELCRON", {})
    if not isinstance(given, Mapping):
        yield f'WHEELCRON must be a dict such as {{"workers": 4}}, not {type(given).__name__}'
        return
    names = [*SETTINGS, *AppSettings._fields]
    for name in given:
        if name not in names:
            close = get_close_matches(str(name).lower(), names, 1)
            hint = f"did you mean {close[0]!r}?" if close else f"it takes {', '.join(names)}"
            yield f"WHEELCRON has no key {quoted(name)}; {hint}"
    if "database" in given and given.get("store") is not None:
        yield "WHEELCRON has both 'store' and 'database'; keep one"
    elif "database" in given and given["database"] not in [*settings.DATABASES]:
        aliases = ", ".join(map(repr, settings.DATABASES))
        yield f"WHEELCRON['database'] must be an alias in DATABASES: {aliases}"
    if not isinstance(given.get("show_arguments", False), bool):
        yield "WHEELCRON['show_arguments'] must be True or False"


def _given() -> Mapping[str, Any]:
    for fault in shape_faults():  # a WSGI server runs no system check
        raise ImproperlyConfigured(fault)
    return getattr(settings, "WHEELCRON", {})


def app_settings() -> AppSettings:
    return AppSettings(**{name: each for name, each in _given().items() if name not in SETTINGS})


def scheduler_settings() -> dict[str, Any]:
    """As `Scheduler` takes them. `store` is there only if the setting names one."""
    given = {name: value for name, value in _given().items() if name in SETTINGS}
    return {"tz": settings.TIME_ZONE or "UTC", **given}


def namespace() -> str:
    return checked_namespace(_given().get("namespace", SETTINGS["namespace"].default))
