from django.conf import settings
from django.db import models
from django.db.models.signals import post_delete
from django.dispatch import receiver

from wheelcron.django import client


class Report(models.Model):
    """What to send. When to send it, and how that last went, are in its entry."""

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE)
    title = models.CharField(max_length=100)

    @property
    def entry_id(self):
        return f"report:{self.pk}"


@receiver(post_delete, sender=Report)
def remove_entry(instance, **_):
    """Django calls it inside the deletion's transaction, also when the owner is deleted."""
    client().remove(instance.entry_id)


class Delivery(models.Model):
    report = models.ForeignKey(Report, on_delete=models.CASCADE)
    key = models.CharField(max_length=100, unique=True)  # of the occurrence
    sent_at = models.DateTimeField(auto_now_add=True)
