"""Sets Django up in the workers' template as it is set up in the caller."""

import logging
import os
import pickle
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any, NamedTuple

from django.conf import ENVIRONMENT_VARIABLE, global_settings, settings

from wheelcron._jobs.context import Running
from wheelcron._jobs.copying import copy_of, is_importable
from wheelcron._model.rows import Plain

_log = logging.getLogger("wheelcron")
_ABSENT = object()


class DjangoState(NamedTuple):
    """Each value of a setting is pickled."""

    module: str | None  # None after `settings.configure()`
    changed: dict[str, bytes]  # what the module does not say, such as a test run's EMAIL_BACKEND
    databases: dict[str, dict[str, bytes]]  # apart, since the test runner edits these in place
    has_apps: bool


def capture() -> Plain | None:
    if not settings.configured:
        return None
    base = settings._wrapped
    while hasattr(base, "default_settings"):  # one layer for each `override_settings`
        base = base.default_settings
    module = getattr(base, "SETTINGS_MODULE", None)
    if module and not is_importable(module):  # such as a script that is its own settings
        module = None
    source = vars(global_settings) | (vars(import_module(module)) if module else {})
    names = {*filter(str.isupper, dir(settings._wrapped))} - {"SETTINGS_MODULE", "DATABASES"}
    values = {name: getattr(settings._wrapped, name) for name in sorted(names)}
    changed = {name: each for name, each in values.items() if each is not source.get(name, _ABSENT)}
    databases = {alias: _copies(each, not module) for alias, each in _databases().items()}
    registry = sys.modules.get("django.apps")
    has_apps = bool(registry and registry.apps.loading)  # a Scheduler may start in `ready()`
    return tuple(DjangoState(module, _copies(changed, True), databases, has_apps))


def _databases() -> dict[str, dict[str, Any]]:
    if "django.db" not in sys.modules:
        return dict(settings.DATABASES)
    from django.db import connections

    in_use = {each.alias: each.settings_dict for each in connections.all(initialized_only=True)}
    return {**connections.settings, **in_use}


def _copies(values: dict[str, Any], are_needed: bool) -> dict[str, bytes]:
    copies = {}
    for name, value in values.items():
        try:
            copies[name] = copy_of(value)
        except Exception as error:
            if are_needed:
                cause = type(error).__name__  # its text may quote a secret
                _log.warning("Django's setting %s cannot be copied to workers (%s)", name, cause)
    return copies


def set_up(captured: Plain) -> None:
    state = DjangoState._make(captured)
    _configure(state)
    if state.has_apps:
        Running.setting_up = "django"
        try:
            _load_apps(state)
        finally:
            Running.setting_up = None


def _configure(state: DjangoState) -> None:
    if state.module:
        os.environ[ENVIRONMENT_VARIABLE] = state.module
    else:
        settings.configure(DATABASES={})
        # The module that called it in the caller may hold a job, and so be imported here too.
        type(settings).configure = lambda *_, **__: None
    for name, copy in state.changed.items():
        setattr(settings, name, pickle.loads(copy))
    for alias, copies in state.databases.items():
        values = {key: pickle.loads(copy) for key, copy in copies.items()}
        settings.DATABASES.setdefault(alias, {}).update(values)


def _load_apps(state: DjangoState) -> None:
    import django
    from django.db.backends.signals import connection_created

    connection_created.connect(_refuse_test_database_in_memory)
    # Records go to the caller's handlers, so that no log file has many writers.
    settings.LOGGING_CONFIG = None
    if not state.module:
        settings.INSTALLED_APPS = [app for app in settings.INSTALLED_APPS if app != "__main__"]
        # A one-file project calls `django.setup()` itself, which must not happen within ours.
        for app in settings.INSTALLED_APPS:
            with suppress(ImportError):  # it names an AppConfig, or `setup` will report it
                import_module(app)
    django.setup()


def _refuse_test_database_in_memory(connection: Any, **_: object) -> None:
    """A worker would get an empty database of that name, and "no such table"."""
    from django.core.exceptions import ImproperlyConfigured

    if Running.setting_up is None and "file:memorydb_" in str(connection.settings_dict["NAME"]):
        connection.connection = None
        raise ImproperlyConfigured(
            "the test database is in the memory of the test's process, and a job runs in another. "
            f"Name a file in DATABASES[{connection.alias!r}]['TEST']['NAME'], or use FakeScheduler"
        )
