"""What entry stands for one PeriodicTask."""

import json
from datetime import UTC, datetime, timedelta
from importlib import import_module
from typing import Any, NamedTuple

from django.conf import settings
from django.utils.timezone import get_default_timezone

from wheelcron._model.errors import OptionError, ScheduleError
from wheelcron._schedule import parse
from wheelcron._schedule.zones import zone_name
from wheelcron.django._beat.crontabs import text_of

_MILLISECOND = timedelta(milliseconds=1)


class Finished(Exception):
    """Beat would never send the task again. The text says why."""


class BeatEntry(NamedTuple):
    """But for `paused`, these are the arguments of `add`."""

    schedule: str | timedelta | datetime
    tz: str
    start: datetime | None
    end: datetime | None
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    paused: bool


def entry_for(task: Any, zone: str, app: str | None, now: datetime) -> BeatEntry:
    """`zone` is the Celery app's. It raises Finished, or a WheelcronError that gives the cause."""
    expires = _aware(task.expires)
    if expires and expires <= now:
        raise Finished("it has expired")
    if task.one_off and task.total_run_count:
        raise Finished("it is a one-off that has run")
    schedule, zone, start = _timing(task, zone)
    end = expires and expires - _MILLISECOND
    if isinstance(schedule, datetime):
        if schedule <= now and not task.enabled:  # beat disables a one-off once it has run
            raise Finished("it is a disabled one-off whose time has passed")
        start = None
    first = schedule if isinstance(schedule, datetime) else start
    if first and end and first > end:
        raise Finished("it expires before its next time")
    args = task.task, _json(task, "args", list), _json(task, "kwargs", dict)
    return BeatEntry(schedule, zone, start, end, args, _options(task, app), not task.enabled)


def _timing(task: Any, zone: str) -> tuple[str | timedelta | datetime, str, datetime | None]:
    """A one-off's time depends only on its row, so a second import does not run it again."""
    start, last = _aware(task.start_time), _aware(task.last_run_at)
    changed = _aware(task.date_changed)
    assert changed
    if task.interval:
        every = _read(task.interval).run_every
        first = start if start and not last else (last or changed) + every
        first = max(first, start or first)
        return first if task.one_off else every, zone, first
    if task.crontab:
        crontab = _read(task.crontab)
        text, zone = text_of(crontab), zone_name(getattr(crontab, "tz", zone))
        if not task.one_off:
            return text, zone, start
        after = max(start, last or start) if start else last or changed
        if due := parse(text, zone).next(after):
            return due, zone, None
        raise Finished("its crontab has no time left")
    if task.solar:
        raise ScheduleError("a solar schedule cannot be stored")
    if task.clocked and (due := _aware(task.clocked.clocked_time)):
        return max(due, start or due), zone, None
    raise ScheduleError("it has no schedule")


def _read(row: Any) -> Any:
    try:
        return row.schedule
    except Exception as error:  # Celery has several classes for a field that it cannot parse
        raise ScheduleError(f"Celery cannot read its schedule either: {error}") from None


def _options(task: Any, app: str | None) -> dict[str, Any]:
    options = {
        name: getattr(task, name) for name in ("queue", "exchange", "routing_key", "priority")
    }
    expires = _aware(task.expires)
    options["expires"] = expires.astimezone(UTC) if expires else task.expire_seconds or None
    options["headers"] = _json(task, "headers", dict) | {"periodic_task_name": task.name}
    return {name: value for name, value in (options | {"app": app}).items() if value is not None}


def _json(task: Any, field: str, kind: type) -> Any:
    loads = import_module("kombu.utils.json").loads  # beat's, which brings back datetimes
    try:
        value = loads(getattr(task, field) or json.dumps(kind()))
    except ValueError:
        value = None
    if not isinstance(value, kind):
        raise OptionError(f"its {field} are not a JSON {'array' if kind is list else 'object'}")
    return value


def _aware(moment: datetime | None) -> datetime | None:
    """Without USE_TZ, the database's times are naive."""
    if moment is None or moment.tzinfo:
        return moment
    is_local = getattr(settings, "DJANGO_CELERY_BEAT_TZ_AWARE", True)
    return moment.replace(tzinfo=get_default_timezone() if is_local else UTC)
