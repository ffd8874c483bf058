"""Workers in a Django project that has not installed wheelcron.django."""

import pytest

TABLE = """
from django.db import connection
from shop.models import Note
with connection.schema_editor() as editor:
    editor.create_model(Note)
"""
WORK = """
import asyncio
from asgiref.sync import sync_to_async
from django.db import connection, transaction
from shop.models import Note

def plain(text):
    Note.objects.create(text=text)

async def awaited(text):
    await Note.objects.acreate(text=text)

async def in_thread(text):
    await asyncio.to_thread(plain, text)

def hidden(text):
    return awaited(text)

def stuck_in_transaction():
    transaction.atomic().__enter__()
    plain("never committed")

def note_backend():
    with connection.cursor() as cursor:
        plain(cursor.execute("SELECT pg_backend_pid()").fetchone()[0])

async def waits_for_the_other():
    await sync_to_async(meeting.wait)(30)

import threading
meeting = threading.Barrier(2)
"""
OTHERS = """
def others(what="pid"):
    sql = f"SELECT {what} FROM pg_stat_activity WHERE datname = current_database()"
    with connection.cursor() as cursor:
        return cursor.execute(sql + " AND pid <> pg_backend_pid()"
            " AND backend_type = 'client backend'").fetchall()
"""


@pytest.mark.parametrize("threads", [1, 4])
def test_every_kind_of_job_gets_over_a_dropped_connection(shop, postgres_database, threads):
    shop.configure(database=postgres_database | {"CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True})
    shop.write({"shop/work.py": WORK})
    shop.script(f"""{TABLE}{OTHERS}
with wheelcron.Scheduler(1, max_workers=1, threads={threads}) as scheduler:
    for job in ("plain", "awaited", "in_thread", "hidden"):
        for _ in range(2):
            assert outcome_of(scheduler, f"shop.work:{{job}}", job) == "ok", job
            others("pg_terminate_backend(pid, 30000)")
    assert outcome_of(scheduler, "shop.work:stuck_in_transaction") == "ok"
    assert outcome_of(scheduler, "shop.work:plain", "last") == "ok"
    assert Note.objects.count() == 9
""")


@pytest.mark.parametrize(("age", "backends"), [(0, 2), (600, 1)])
def test_connections_last_as_long_as_the_settings_say(shop, postgres_database, age, backends):
    shop.configure(database=postgres_database | {"CONN_MAX_AGE": age})
    shop.write({"shop/work.py": WORK})
    shop.script(f"""{TABLE}{OTHERS}
import time
with wheelcron.Scheduler(1, max_workers=1) as scheduler:
    for job, *args in [["note_backend"], ["note_backend"], ["awaited", "async"]]:
        assert outcome_of(scheduler, f"shop.work:{{job}}", *args) == "ok"
    assert len({{note.text for note in Note.objects.exclude(text="async")}}) == {backends}
    deadline = time.monotonic() + 30
    while len(others()) != {int(age > 0)}:
        assert time.monotonic() < deadline, others()
""")


def test_async_runs_do_not_queue_for_one_thread(shop):
    shop.write({"shop/work.py": WORK})
    shop.script("""
        import datetime
        ended = queue.Queue()
        with wheelcron.Scheduler(1, max_workers=1, concurrency=2) as scheduler:
            scheduler.subscribe(ended.put)
            for _ in range(2):
                scheduler.add(datetime.datetime.now(datetime.UTC), "shop.work:waits_for_the_other")
            assert [ended.get(timeout=60).error for _ in range(2)] == [None, None]
    """)


def test_a_scheduler_may_start_in_ready_which_may_use_the_database(shop, postgres_database):
    shop.configure(database=postgres_database | {"CONN_MAX_AGE": None})
    apps = """
        import warnings, wheelcron
        from django.apps import AppConfig
        from django.db import connection
        warnings.simplefilter("ignore", RuntimeWarning)
        scheduler = wheelcron.Scheduler(1)
        def backend():
            return connection.cursor().execute("SELECT pg_backend_pid()").fetchone()
        class Shop(AppConfig):
            name = "shop"
            def ready(self):
                self.backend = backend()
                scheduler.add("@daily", "shop.apps:job", id="daily")
                scheduler.start()
        def job():
            from django.apps import apps
            assert backend() != apps.get_app_config("shop").backend
    """
    shop.write({"shop/apps.py": apps})
    done = shop.script("""
        from shop.apps import scheduler
        assert outcome_of(scheduler, "shop.apps:job") == "ok"
        scheduler.stop()
    """)
    assert not done.stderr


def test_a_project_in_one_file_that_configures_itself(shop):
    single = f"""
        import django
        from django.conf import settings
        settings.configure(INSTALLED_APPS=["single"], DATABASES={{"default": {shop.sqlite}}})
        django.setup()
        def job():
            assert settings.ADDED_LATER == 7
    """
    shop.write({"single.py": single})
    source = """
        import single, threading, wheelcron
        single.settings.ADDED_LATER, single.settings.LOCK = 7, threading.Lock()
        with wheelcron.Scheduler(1) as scheduler:
            assert outcome_of(scheduler, "single:job") == "ok"
    """
    assert "setting LOCK cannot be copied" in shop.script(source, prelude="").stderr


def test_settings_that_a_script_configures(shop):
    shop.write({"shop/work.py": WORK})
    prelude = f"""
import django, wheelcron
from django.conf import settings
scheduler = wheelcron.Scheduler(1)
scheduler.entries()  # the supervisor is up before Django is
settings.configure(INSTALLED_APPS=["shop"], DATABASES={{"default": {shop.sqlite}}})
django.setup()
"""
    source = f"""{TABLE}
with scheduler:
    assert outcome_of(scheduler, "shop.work:plain", "text") == "ok"
assert Note.objects.get().text == "text"
"""
    assert not shop.script(source, prelude).stderr


TESTS = """
import wheelcron
from django.conf import settings
from django.test import TransactionTestCase, override_settings
from once import outcome_of
from shop.models import Note

def job():
    Note.objects.create(text=f"{settings.EMAIL_BACKEND} {settings.GREETING}")

class Jobs(TransactionTestCase):
    @override_settings(GREETING="hello")
    def test_job(self):
        with wheelcron.Scheduler(1) as scheduler:
            self.assertEqual(outcome_of(scheduler, job), "ok")
        self.assertRegex(Note.objects.get().text, "locmem.* hello")
"""


def test_workers_of_a_test_use_its_database_and_settings(shop, postgres_database):
    shop.configure(database=postgres_database)
    shop.write({"shop/tests.py": TESTS})
    assert "Ran 1 test" in shop.manage("test").stderr


def test_a_test_database_in_memory_is_named_as_the_cause(shop):
    shop.write({"shop/tests.py": TESTS})
    assert "Name a file in DATABASES['default']['TEST']" in shop.manage("test", status=1).stderr
    assert not (shop.root / "db.sqlite3").exists()


def test_importing_django_without_using_it_costs_workers_nothing(shop):
    shop.write({"light.py": "import sys\ndef job():\n    assert 'django' not in sys.modules"})
    source = """
        import django.db, wheelcron
        with wheelcron.Scheduler(1) as scheduler:
            assert outcome_of(scheduler, "light:job") == "ok"
    """
    shop.script(source, prelude="")


def test_run_takes_an_app_named_jobs_for_no_jobs_folder(shop):
    shop.configure(apps=["jobs"])
    work = "from jobs.models import Note\ndef job():\n    print('the model is', Note._meta.label)"
    models = (shop.root / "shop/models.py").read_text()
    shop.write({"jobs/__init__.py": "", "jobs/models.py": models, "jobs/work.py": work})
    store = ("--store", "sqlite:///store.db")
    shop.project.call("add", "@every 100ms", "jobs.work:job", "--id", "a", *store)
    with shop.project.log.open("a") as log:
        variables = {"DJANGO_SETTINGS_MODULE": "config"}
        process = shop.project.start("run", "--workers", 1, *store, env=variables, stdout=log)
    shop.project.wait_for_log("the model is jobs.Note")
    process.terminate()
    assert process.wait() == 0


def test_a_timeout_in_a_transaction_rolls_it_back_and_spares_the_next_run(shop, postgres_database):
    shop.configure(database=postgres_database | {"CONN_MAX_AGE": None})
    slow = """
import time

@transaction.atomic
def slow(seconds):
    plain("never committed")
    time.sleep(seconds)

async def slow_and_awaited():
    await sync_to_async(slow)(60)
"""
    shop.write({"shop/work.py": WORK + slow})
    shop.script(f"""{TABLE}
with wheelcron.Scheduler(1, max_workers=1, threads=2, stop_grace=0.1) as scheduler:
    for job, *args in [["slow", 60], ["slow_and_awaited"]]:
        scheduler.add("@yearly", f"shop.work:{{job}}", args=args, id=job, timeout=0.5)
        assert scheduler.wait(scheduler.run_now(job)).outcome == "timeout"
        assert outcome_of(scheduler, "shop.work:awaited", "next") == "ok"
assert [note.text for note in Note.objects.all()] == ["next", "next"]
""")
