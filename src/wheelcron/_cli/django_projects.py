"""The command line in a Django project."""

import os
from importlib.util import find_spec
from pathlib import Path

from wheelcron._model.errors import OptionError


def set_up_django() -> None:
    """As django-admin does, if DJANGO_SETTINGS_MODULE is set: jobs may then import models."""
    if not ((module := os.environ.get("DJANGO_SETTINGS_MODULE")) and find_spec("django")):
        return
    import django
    from django.apps import apps

    try:
        if not apps.ready:
            django.setup()
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise OptionError(
            f"DJANGO_SETTINGS_MODULE names {module!r}, which cannot be imported from {Path.cwd()}"
        ) from None


def is_django_app(folder: Path) -> bool:
    """One sign is not enough, since a job's file may have any of these names."""
    inside = [folder / name for name in ("apps.py", "models.py", "migrations")]
    return sum(sign.exists() for sign in [*inside, Path("manage.py")]) >= 2
