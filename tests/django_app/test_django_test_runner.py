"""Under Django's test runner, nothing reaches the real store."""

import pytest
from support.projects import job_source

APPS = """
import wheelcron.django
from django.apps import AppConfig
class Shop(AppConfig):
    name = "shop"
    def ready(self):
        wheelcron.django.client().add("@daily", "os:getpid", id="from ready")
"""
TESTS = """
import datetime, io
import wheelcron.django
from django.core.management import call_command
from django.db import transaction
from django.test import SimpleTestCase, TestCase, TransactionTestCase
from once import outcome_of
from shop.models import Note

client = wheelcron.django.client()
client.add("@daily", "os:getpid", id="from an import")

def ids():
    return sorted(entry.id for entry in client.entries())

def adds_an_entry():
    wheelcron.django.client().add("@daily", "os:getpid", id="from a job")

def counts_notes():
    Note.objects.create(text=str(Note.objects.count()))

class Each:
    before = []
    def test_one(self):
        self.assertEqual(ids(), self.before)
        with transaction.atomic():
            client.add("@daily", "os:getpid", id="test")
        self.assertEqual(ids(), [*self.before, "test"])
    test_two = test_one

class RolledBack(Each, TestCase):
    before = ["class"]
    @classmethod
    def setUpTestData(cls):
        client.add("@daily", "os:getpid", id="class")

    def test_fake(self):
        Note.objects.create(text="first")
        with wheelcron.django.fake_scheduler(app_jobs=True) as fake:
            self.assertEqual([entry.id for entry in fake.entries()], ["shop/yearly"])
            wheelcron.django.client().add("@hourly", counts_notes, id="count")
            fake.advance(3600)
        self.assertEqual(Note.objects.last().text, "1")
        self.assertIs(wheelcron.django.client(), client)

class Flushed(Each, TransactionTestCase):
    def test_real_scheduler(self):
        with wheelcron.django.scheduler(workers=1) as scheduler:
            self.assertEqual(outcome_of(scheduler, adds_an_entry), "ok")
        call_command("wheelcron", "list", stdout=(shown := io.StringIO()))
        self.assertIn("from a job", shown.getvalue())

class NoDatabase(SimpleTestCase):
    def test_add(self):
        client.add("@daily", "os:getpid", id="simple")
        client.remove("simple")
"""


@pytest.mark.parametrize("way", ["serial", "parallel", "named store"])
def test_each_test_has_an_empty_store_and_the_real_one_is_left_alone(shop, database, way):
    setting = 'WHEELCRON = {"store": "sqlite:///real.db"}' * (way == "named store")
    shop.configure(setting, apps=["wheelcron.django"], database=database)
    shop.write({"shop/apps.py": APPS, "shop/tests.py": TESTS})
    shop.write({"shop/jobs/yearly.py": job_source(schedule="@yearly")})
    flags = ["--parallel=2"] * (way == "parallel")
    variables = {"WHEELCRON_STORE": "sqlite:///real.db"}
    assert "Ran 7 tests" in shop.manage("test", *flags, env=variables).stderr
    if way == "serial":  # the runner then makes no test database
        assert "Ran 1 test" in shop.manage("test", "shop.tests.NoDatabase").stderr
    assert not [*shop.root.glob("real.db*"), *shop.root.glob("*wheelcron*")]
    (shop.root / "shop/apps.py").unlink()
    assert "there is no store" in shop.manage("wheelcron", "list", status=1).stderr
