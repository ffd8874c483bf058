"""The WHEELCRON setting, and the store that follows from DATABASES."""

import json

MISTAKES = [
    ("[1]", "E001", "must be a dict"),
    ('{"WORKERS": 2}', "E001", "no key 'WORKERS'; did you mean 'workers'?"),
    ('{"database": "other"}', "E001", "an alias in DATABASES: 'default'"),
    ('{"database": "default", "store": "sqlite:///a.db"}', "E001", "keep one"),
    ('{"show_arguments": "no"}', "E001", "True or False"),
    ('{"threads": 0}', "E002", "WHEELCRON['threads']"),
    ('{"tz": "Mars/Base"}', "E002", "Mars/Base"),
    ('{"context": "shop.missing:f"}', "E002", "shop.missing"),
    ('{"wrappers": ["shop.models:missing"]}', "E002", "missing"),
    ('{"workers": 4, "max_workers": 2}', "E002", "at least workers"),
    ('{"store": "mysql://me:sesame@host/db"}', "E003", "store must be a URL"),
]


def test_system_checks_name_each_mistake(shop):
    shop.configure(apps=["wheelcron.django"])
    done = shop.script(f"""
        import json
        from django.core import checks
        from django.test import override_settings
        for text in {[text for text, _, _ in MISTAKES]} + ['{{"retention": 60, "workers": None}}']:
            with override_settings(WHEELCRON=eval(text)):
                print(json.dumps([(each.id, each.msg) for each in checks.run_checks()]))
    """)
    *found, sound = map(json.loads, done.stdout.splitlines())
    for [(id, text)], (_, code, words) in zip(found, MISTAKES, strict=True):
        assert (id, words in text) == (f"wheelcron.{code}", True), text
    assert sound == []
    assert "sesame" not in done.stdout
    assert not [*shop.root.glob("*.sqlite3*")]


def test_another_database_needs_a_store_of_its_own(shop):
    other = {"ENGINE": "django.db.backends.dummy"}
    shop.configure(apps=["wheelcron.django"], database=other)
    refusal = shop.manage("wheelcron", "list", status=1).stderr
    assert "PostgreSQL or SQLite" in refusal
    assert "Traceback" not in refusal
    named = 'WHEELCRON = {"store": "sqlite:///own.db"}'
    shop.configure(named, apps=["wheelcron.django"], database=other)
    shop.script('wheelcron.django.client().add("@daily", "shop.work:job", id="a")')
    assert '"id": "a"' in shop.manage("wheelcron", "list", "--json").stdout
    assert (shop.root / "own.db").exists()


def test_the_store_has_the_options_and_the_role_of_the_database(shop, postgres, postgres_database):
    role = f"{postgres_database['NAME']} owner"
    postgres.sql(f'CREATE ROLE "{role}" SUPERUSER')
    options = {"application_name": "a&b c", "assume_role": role, "server_side_binding": True}
    options |= {"isolation_level": 2, "options": "-c search_path=public", "sslmode": "disable"}
    databases = f"DATABASES['other'] = {postgres_database | {'OPTIONS': options}}\n"
    setting = "WHEELCRON = {'database': 'other', 'namespace': 'mine'}"
    shop.configure(databases + setting, apps=["wheelcron.django"])
    shop.script(f"""
        from django.db import connections
        wheelcron.django.client().add("@daily", "shop.work:job", id="a")
        assert connections["other"].connection is None
        ask = connections["other"].cursor().execute
        owners = ask("SELECT DISTINCT tableowner FROM pg_tables WHERE schemaname = 'mine'")
        assert owners.fetchall() == [({role!r},)]
        named = ask("SELECT 1 FROM pg_stat_activity WHERE application_name = 'a&b c'")
        assert len(named.fetchall()) == 2
    """)


TRANSACTIONS = """
import asyncio, contextlib, threading
from django.core.exceptions import SynchronousOnlyOperation
from django.core.management import call_command
from django.db import connection, transaction
from shop.models import Note

call_command("migrate", run_syncdb=True, verbosity=0)
client = wheelcron.django.client()

def add(id, **more):
    Note.objects.create(text=id)
    client.add("0 9 * * *", "shop.work:job", id=id, **more)

def ids():
    return sorted(entry.id for entry in client.entries())

def seen_by_others():
    found = []
    thread = threading.Thread(target=lambda: found.extend(ids()))
    thread.start(), thread.join()
    return found

with contextlib.suppress(ZeroDivisionError), transaction.atomic():
    add("undone")
    assert ids() == ["undone"] and seen_by_others() == []
    1 / 0
assert ids() == [] and not Note.objects.exists()

with transaction.atomic():
    assert ids() == []
    with contextlib.suppress(ZeroDivisionError), transaction.atomic():
        add("inner")
        1 / 0
    add("kept", tenant="acme")
    with contextlib.suppress(wheelcron.ConflictError):
        client.add_many([wheelcron.NewEntry("@daily", "a:b", id=id) for id in ("half", "kept")])
    client.update("kept", args=["é"])
    client.pause("kept")
    assert client.running() == [] and client.tenant("acme").entries == 1
    assert Note.objects.get().text == "kept"
assert seen_by_others() == ["kept"]
entry = client.entry("kept")
assert (entry.tz, entry.args, entry.paused) == ("Europe/Berlin", ("é",), True)

transaction.set_autocommit(False)
add("manual")
transaction.rollback()
transaction.set_autocommit(True)
add("alone")
assert seen_by_others() == ["alone", "kept"]

async def view():
    async with wheelcron.AsyncClient(client) as awaited:
        await awaited.remove("alone")
        assert await awaited.count() == 1
    try:
        client.entries()
    except SynchronousOnlyOperation as error:
        return str(error)
assert "AsyncClient" in asyncio.run(view())
"""


def test_an_edit_is_part_of_the_transaction(shop, database):
    shop.configure(apps=["wheelcron.django"], database=database)
    shop.script(TRANSACTIONS)


def test_threads_edit_in_transactions_while_a_scheduler_runs(shop, database):
    shop.configure(apps=["wheelcron.django"], database=database)
    shop.script("""
        from concurrent.futures import ThreadPoolExecutor
        from django.db import connection, transaction
        client, ended = wheelcron.django.client(), queue.Queue()
        def request(number):
            with transaction.atomic():
                client.entries(limit=1)
                client.add("@daily", "os:getpid", id=number)
                key = client.run_now(number)
                try:
                    raise AssertionError(client.wait(key, None))
                except TimeoutError as error:
                    assert "until this transaction commits" in str(error)
            with transaction.atomic():
                assert client.wait(key).outcome == "ok"
            connection.close()
            return key
        with wheelcron.django.scheduler(workers=1) as scheduler, ThreadPoolExecutor(8) as threads:
            scheduler.subscribe(ended.put)
            keys = set(threads.map(request, range(40)))
            assert {ended.get(timeout=60).key for _ in keys} == keys
    """)


def test_a_data_migration_may_add_entries(shop, database):
    shop.configure(apps=["wheelcron.django"], database=database)
    migration = """
        from django.db import migrations, models
        from wheelcron.django import client
        class Migration(migrations.Migration):
            operations = [
                migrations.CreateModel("Note", [("id", models.AutoField(primary_key=True))]),
                migrations.RunPython(lambda *_: client().add("@daily", "os:getpid", id="first")),
                migrations.AddField("Note", "text", models.TextField(default="")),
            ]
    """
    shop.write({"shop/migrations/__init__.py": "", "shop/migrations/0001_initial.py": migration})
    shop.script("""
        from django.core.management import call_command
        call_command("migrate")
        call_command("flush", interactive=False)
        assert wheelcron.django.client().entry("first")
    """)
