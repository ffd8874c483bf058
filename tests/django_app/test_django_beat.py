"""import-beat, held to django-celery-beat's own models and to Celery's own next times."""

import pytest

SETTINGS = """
CELERY_BROKER_URL = "filesystem://"
CELERY_BROKER_TRANSPORT_OPTIONS = dict.fromkeys(
    ("data_folder_in", "data_folder_out", "control_folder"), str(Path(__file__).parent / "broker")
)
MIGRATION_MODULES = {"django_celery_beat": None}
"""
FILES = {
    "broker/.keep": "",
    "shop/__init__.py": "from shop.celery import app",
    "shop/celery.py": """
        from celery import Celery
        app = Celery("shop")
        app.config_from_object("django.conf:settings", namespace="CELERY")
        app.autodiscover_tasks()
    """,
    "shop/tasks.py": """
        from celery import shared_task
        @shared_task(queue="decorated")
        def report(*args, **kwargs): pass
    """,
}
ROWS = """
import io, re
from datetime import UTC, datetime, timedelta
from django.core.management import CommandError, call_command
from django_celery_beat.models import *

call_command("migrate", run_syncdb=True, verbosity=0)
client, now = wheelcron.django.client(), datetime.now(UTC).replace(microsecond=0)
DAY = timedelta(days=1)

def task(name, schedule, **more):
    schedule.save()
    kind = type(schedule).__name__.removesuffix("Schedule").lower()
    more.setdefault("task", "shop.tasks.report")
    return PeriodicTask.objects.create(name=name, **{kind: schedule}, **more)

def imported(*flags, status=0):
    '''What it said of each task, by name.'''
    try:
        call_command("wheelcron", "import-beat", *flags, stdout=(shown := io.StringIO()))
        assert status == 0
    except CommandError as error:
        assert error.returncode == status, shown.getvalue()
    lines = re.findall(r"(not taken|\\w+) +(.+?): (.*)", shown.getvalue())
    return {name: f"{result}: {detail}" for result, name, detail in lines}

def results(*flags, **how):
    return {name: text.partition(":")[0] for name, text in imported(*flags, **how).items()}
"""


@pytest.fixture
def beat(shop):
    shop.configure(SETTINGS, apps=["wheelcron.django", "django_celery_beat"])
    shop.write(FILES)
    return shop


CRONTABS = """
import random
from zoneinfo import ZoneInfo

FIELDS = {
    "minute": ["*", "0", "*/15", "5,35", "10-12", "50-5", "*/45", "7-40/11", "*/30"],
    "hour": ["*", "9", "*/5", "22-3", "8-17/3", "0,12"],
    "day_of_month": ["*", "*", "13", "1-7", "*/2", "31", "1-31", "28-3", "*/10"],
    "month_of_year": ["*", "*", "*/3", "1,7", "11-2", "jan-mar"],
    "day_of_week": ["*", "*", "fri", "mon-fri", "0,6", "*/2", "sat-mon", "0-6", "sun"],
}
ZONES = ["UTC", "Asia/Kolkata", "America/New_York", "Australia/Sydney"]
chance = random.Random(18)
for number in range(120):
    fields = {name: chance.choice(forms) for name, forms in FIELDS.items()}
    task(str(number), CrontabSchedule(**fields, timezone=chance.choice(ZONES)))
assert set(results().values()) == {"added"}

def next_of_celery(crontab, after):
    crontab.nowfun = lambda: after
    last, delta, _ = crontab.remaining_delta(after)
    return (last + delta).replace(tzinfo=after.tzinfo)

compared = both = 0
for row in PeriodicTask.objects.all():
    entry, zone = client.entry(f"beat:{row.name}"), row.crontab.timezone
    ours = wheelcron.parse(entry.schedule, entry.tz)
    both += "*-" in entry.schedule
    for _ in range(8):
        after = (datetime(2030, 1, 1, tzinfo=UTC) + chance.randrange(10**8) * DAY / 86400)
        for _ in range(5):
            theirs = next_of_celery(row.schedule, after.astimezone(zone))
            if len({(theirs + hours * DAY / 24).utcoffset() for hours in (-3, 3)}) == 1:
                assert ours.next(after) == theirs, (str(row), entry.schedule, after, theirs)
                compared += 1
            after = theirs
assert compared > 4700 and both > 20, (compared, both)
"""


def test_crontabs_are_due_when_celery_says(beat):
    beat.script(ROWS + CRONTABS)


KINDS = """
hourly = IntervalSchedule(every=1, period="hours")
nine = CrontabSchedule(minute="0", hour="9", timezone="Asia/Tokyo")
task("interval", hourly, last_run_at=now - DAY / 48)
task("starts", hourly, start_time=now + DAY)
task("bounded", nine, start_time=now + 3 * DAY, expires=now + 9 * DAY, args='[1, "é"]')
task("disabled", nine, enabled=False)
task("clocked", ClockedSchedule(clocked_time=now + DAY), one_off=True)
task("one crontab", nine, one_off=True, start_time=now + 3 * DAY)
task("one interval", hourly, one_off=True, start_time=now + 2 * DAY)
task("done", nine, one_off=True, total_run_count=1)
task("past", ClockedSchedule(clocked_time=now - DAY), one_off=True, enabled=False)
task("expired", nine, expires=now - DAY)
task("solar", SolarSchedule(event="sunrise", latitude=1, longitude=1))
task("bad json", nine, kwargs="{'a': 1}")
task("bad field", CrontabSchedule(minute="61"))
task("never", CrontabSchedule(day_of_month="30", month_of_year="2"))
task("too quick", IntervalSchedule(every=5, period="microseconds"))
taken = ["interval", "starts", "bounded", "disabled", "clocked", "one crontab", "one interval"]
others = dict.fromkeys(["done", "past", "expired"], "finished")
others |= dict.fromkeys(["solar", "bad json", "bad field", "never", "too quick"], "not taken")

said = imported("--dry-run", status=1)
assert client.count() == 0
assert said == imported(status=1)
assert {name: text.partition(":")[0] for name, text in said.items()} == (
    dict.fromkeys(taken, "added") | others
), said
assert "solar" in said["solar"] and "kwargs are not a JSON object" in said["bad json"]

def entries():
    return {entry.id.removeprefix("beat:"): entry for entry in client.entries()}

first = entries()
assert sorted(first) == sorted(taken)
assert first["interval"].next == now + DAY / 48
assert first["starts"].next == first["clocked"].next == now + DAY
assert first["one interval"].schedule == now + 2 * DAY
due = PeriodicTask.objects.get(name="bounded").due_start_time(nine.timezone)
assert first["bounded"].next == first["one crontab"].schedule == due, due
assert first["bounded"].args == ("shop.tasks.report", [1, "é"], {})
assert timedelta(0) < now + 9 * DAY - first["bounded"].end < timedelta(seconds=1)
assert [name for name, entry in first.items() if entry.paused] == ["disabled"]

PeriodicTask.objects.filter(name="interval").update(last_run_at=now)
assert results(status=1) == dict.fromkeys(taken, "unchanged") | others, imported(status=1)
assert entries() == first

PeriodicTask.objects.filter(name__in=others).delete()
PeriodicTask.objects.filter(name="disabled").update(enabled=True, queue="slow")
PeriodicTask.objects.filter(name="starts").update(enabled=False)
PeriodicTask.objects.filter(name="clocked").update(total_run_count=1)
PeriodicTask.objects.filter(name="one interval").delete()
client.update("beat:disabled", retries=2, tenant="acme")
edited = entries()
said = imported()
assert "differs in kwargs, paused" in said["disabled"] and "still due" in said["clocked"]
assert "beat has no such task" in said["one interval"]
assert results("--replace", "--dry-run")["clocked"] == "removed" and entries() == edited
assert results("--replace")["disabled"] == "replaced"
last = entries()
assert "clocked" not in last and last["starts"].paused and "one interval" in last
entry = last["disabled"]
assert (entry.paused, entry.kwargs["queue"]) == (False, "slow")
assert (entry.retries, entry.tenant) == (2, "acme")
"""


def test_each_kind_of_task_a_dry_run_and_a_second_import(beat):
    beat.script(ROWS + KINDS)


SENDING = """
from shop.celery import app
overdue = ClockedSchedule(clocked_time=now - DAY / 24)
task("known", overdue, one_off=True, args="[1]", kwargs='{"a": null}')
task(
    "elsewhere", overdue, one_off=True, task="other.task", queue="slow", priority=3,
    headers='{"origin_row": 7}', expire_seconds=600,
)
assert "runs at once" in imported()["known"]
ended = queue.Queue()
scheduler = wheelcron.django.scheduler(workers=1, threads=2)
scheduler.subscribe(ended.put)
with scheduler:
    assert [ended.get(timeout=60).error for _ in range(2)] == [None, None]
assert set(results().values()) == {"finished"} and client.count() == 0

with app.connection() as broker:
    known, other = (broker.default_channel.basic_get(q) for q in ("decorated", "slow"))
assert known.decode()[:2] == [[1], {"a": None}]
assert known.headers["periodic_task_name"] == "known"
assert (other.headers["task"], other.headers["origin_row"]) == ("other.task", 7)
assert other.properties["priority"] == 3 and other.headers["expires"]
"""


def test_an_entry_sends_its_task_as_beat_would_and_a_one_off_only_once(beat):
    beat.script(ROWS + SENDING)


def test_naive_times_and_an_app_that_the_project_does_not_import(beat):
    naive = SETTINGS + "USE_TZ = False"
    beat.configure(naive, apps=["wheelcron.django", "django_celery_beat"])
    beat.write({"shop/__init__.py": ""})
    beat.script(f"""{ROWS}
task("clocked", ClockedSchedule(clocked_time=datetime(2100, 1, 1, 9)), one_off=True)
assert imported(status=1) == {{}}
assert results("--app", "shop.celery", "--prefix", "") == {{"clocked": "added"}}
entry = client.entry("clocked")
assert (entry.next, entry.kwargs["app"]) == (datetime(2100, 1, 1, 8, tzinfo=UTC), "shop.celery")
""")
