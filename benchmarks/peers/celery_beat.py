"""django-celery-beat. It configures Django, so call `measure` in a process of its own."""

import json
import time
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import urlsplit

from peers.queues import with_version

NAME = with_version("django-celery-beat")
_CRON_FIELDS = ("minute", "hour", "day_of_month", "month_of_year", "day_of_week")


class BeatFigures(NamedTuple):
    single_adds: float
    bulk_adds: float
    loading: float
    live_add: float


def measure(url, rows, singles):
    """The first `singles` rows are added one by one, and the rest in bulk. Then beat starts."""
    _set_up(url)
    from django_celery_beat.models import ClockedSchedule, PeriodicTask

    single, bulk = _seconds(_add_each, rows[:singles]), _seconds(_add_all, rows[singles:])
    beat, sent = _beat()
    loading = _seconds(lambda: (beat.setup_schedule(), beat.tick()))

    clocked = ClockedSchedule.objects.create(clocked_time=datetime.now(UTC))
    PeriodicTask.objects.create(name="due", task="nothing", clocked=clocked, one_off=True)
    committed = time.perf_counter()
    while "due" not in sent:
        assert time.perf_counter() < committed + 120, "beat never sent the task"
        beat.tick()
    live_add = time.perf_counter() - committed
    assert PeriodicTask.objects.count() == len(rows) + 1
    return BeatFigures(singles / single, (len(rows) - singles) / bulk, loading, live_add)


def _seconds(action, *arguments):
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began


def _set_up(url):
    import django
    from django.conf import settings
    from django.core.management import call_command

    parts = urlsplit(url)
    database = {"ENGINE": "django.db.backends.postgresql", "NAME": parts.path[1:]}
    database |= {"USER": parts.username, "PASSWORD": parts.password, "CONN_MAX_AGE": None}
    database |= {"HOST": parts.hostname, "PORT": parts.port}
    settings.configure(
        INSTALLED_APPS=["django_celery_beat"], DATABASES={"default": database}, TIME_ZONE="UTC"
    )
    django.setup()
    call_command("migrate", verbosity=0)


def _crontab(cron, zone):
    return {**dict(zip(_CRON_FIELDS, cron.split(), strict=True)), "timezone": zone}


def _task(id, number, crontab):
    from django_celery_beat.models import PeriodicTask

    return PeriodicTask(name=id, task="nothing", args=json.dumps([number]), crontab=crontab)


def _add_each(rows):
    from django_celery_beat.models import CrontabSchedule

    for cron, zone, id, _, number in rows:
        crontab, _ = CrontabSchedule.objects.get_or_create(**_crontab(cron, zone))
        _task(id, number, crontab).save()


def _add_all(rows):
    from django_celery_beat.models import CrontabSchedule, PeriodicTask, PeriodicTasks

    distinct = {(cron, zone) for cron, zone, *_ in rows}
    crontabs = {key: CrontabSchedule(**_crontab(*key)) for key in distinct}
    CrontabSchedule.objects.bulk_create(crontabs.values())
    PeriodicTask.objects.bulk_create(
        _task(id, number, crontabs[cron, zone]) for cron, zone, id, _, number in rows
    )
    PeriodicTasks.update_changed()


def _beat():
    """A scheduler that has yet to load, and the names of the tasks that it has found due."""
    from celery import Celery
    from django_celery_beat.schedulers import DatabaseScheduler

    sent = set()

    class JoiningScheduler(DatabaseScheduler):
        def enabled_models_qs(self):
            """As it comes, it makes one more query for each task."""
            return super().enabled_models_qs().select_related("crontab", "clocked")

        def apply_entry(self, entry, producer=None):
            sent.add(entry.name)

    app = Celery("benchmark", broker="memory://")
    app.conf.update(result_expires=None, timezone="UTC")
    return JoiningScheduler(app, lazy=True), sent
