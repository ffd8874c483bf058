from datetime import UTC, datetime, timedelta

from django.contrib.auth.models import User
from django.core import mail
from django.test import TestCase

from reports.models import Report
from wheelcron.django import client, fake_scheduler

WEEKLY = {"title": "Sales", "schedule": "Mondays at 9am", "tz": "Europe/Berlin"}


class ReportTests(TestCase):
    @classmethod
    def setUpTestData(cls):
        cls.ann = User.objects.create_user("ann", "ann@example.com")

    def setUp(self):
        self.client.force_login(self.ann)

    def test_a_report_is_sent_each_week(self):
        with fake_scheduler(datetime(2030, 1, 1, tzinfo=UTC)) as scheduler:
            self.client.post("/new/", WEEKLY)
            scheduler.advance(timedelta(weeks=2))
            self.assertContains(self.client.get("/"), "14 Jan 2030, 08:00: ok, issue 2")
        assert [each.subject for each in mail.outbox] == ["Sales", "Sales"]

    def test_what_the_plan_refuses_leaves_no_report(self):
        response = self.client.post("/new/", WEEKLY | {"schedule": "@every 5s"})
        self.assertContains(response, "errorlist")
        assert not Report.objects.exists()

    def test_a_customers_entries_go_with_the_customer(self):
        self.client.post("/new/", WEEKLY)
        assert client().count() == 1
        self.ann.delete()
        assert client().count() == 0
