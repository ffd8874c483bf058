"""Deletes expired sessions."""

from django.core.management import call_command

schedule = "H 3 * * *"
tz = "UTC"


def run(ctx):
    call_command("clearsessions")
