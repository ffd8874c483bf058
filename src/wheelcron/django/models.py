"""A model with no table, which gives the dashboard its permissions and its place in the admin."""

from typing import Any

from django.db import models


class _NoRows(models.Manager):  # type: ignore[misc]
    def get_queryset(self) -> Any:
        """`dumpdata` reads even a model that is not managed."""
        return super().get_queryset().none()


class Dashboard(models.Model):  # type: ignore[misc]
    """`wheelcron.view_dashboard` lets staff read, and `wheelcron.change_dashboard` edit too."""

    id = models.AutoField(primary_key=True)
    objects = _NoRows()

    class Meta:
        managed = False
        default_permissions = ("view", "change")
        verbose_name_plural = "dashboard"
