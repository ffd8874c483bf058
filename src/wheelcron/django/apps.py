"""The app's start-up, which opens no connection."""

from typing import Any

from django.apps import AppConfig
from django.core import checks
from django.db.models.signals import post_migrate

from wheelcron.django._testing import real_database_names


class WheelcronConfig(AppConfig):  # type: ignore[misc]
    name = "wheelcron.django"
    label = "wheelcron"

    def ready(self) -> None:
        real_database_names()
        checks.register(_check, "wheelcron")
        post_migrate.connect(_after_migration, sender=self)


def _check(**_: object) -> list[Any]:
    from wheelcron.django._checks import find_mistakes

    return find_mistakes()


def _after_migration(using: str, **_: object) -> None:
    from wheelcron.django._client import prepare_store

    prepare_store(using)
