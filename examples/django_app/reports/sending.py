"""The job of every customer's entry."""

from django.core.mail import send_mail
from django.db import transaction

import wheelcron
from reports.models import Report


@transaction.atomic
def send_report(report_id):
    report = Report.objects.select_related("owner").get(pk=report_id)
    # A run may be repeated after a crash, with the same key.
    _, is_new = report.delivery_set.get_or_create(key=wheelcron.current().key)
    number = report.delivery_set.count()
    if is_new:
        send_mail(report.title, f"This is issue {number}.", None, [report.owner.email])
    return {"issue": number}
