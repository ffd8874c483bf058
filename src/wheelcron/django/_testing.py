"""Whether tests are running, and what stands in for the project's store while they are."""

import atexit
import os
import shutil
import sys
from functools import cache
from pathlib import Path
from tempfile import mkdtemp

from django.db import connections

_MANAGERS = ("manage.py", "django-admin", "django/__main__.py")


def is_testing() -> bool:
    """Also before the runner has set up, since `ready()` or an import may make an edit."""
    utilities = sys.modules.get("django.test.utils")
    return (
        hasattr(getattr(utilities, "_TestState", None), "saved_data")
        or (sys.argv[1:2] == ["test"] and sys.argv[0].endswith(_MANAGERS))
        or ("pytest_django" in sys.modules and "PYTEST_VERSION" in os.environ)
    )


@cache
def real_database_names() -> dict[str, object]:
    """It is first called as Django starts, before a test runner renames any."""
    return {alias: each["NAME"] for alias, each in connections.settings.items()}


def has_test_database(alias: str) -> bool:
    """The runner makes none if no test asks for one."""
    name = connections[alias].settings_dict["NAME"]
    return bool(name != real_database_names().get(alias, name))


class ScratchFile:
    """A temporary SQLite store. Each process of a parallel run has its own."""

    def __init__(self) -> None:
        self._number = 0

    @property
    def path(self) -> Path:
        return _scratch_folder() / f"{os.getpid()}-{self._number}.sqlite3"

    def renew(self) -> None:
        for file in self.path.parent.glob(f"{self.path.name}*"):
            file.unlink()
        self._number += 1


@cache
def _scratch_folder() -> Path:
    folder, owner = mkdtemp(prefix="wheelcron-tests-"), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:  # and not a fork, which ends sooner
            shutil.rmtree(folder, ignore_errors=True)

    return Path(folder)


scratch_file = ScratchFile()
