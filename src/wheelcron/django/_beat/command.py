"""`manage.py wheelcron import-beat`."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import typer
from django.apps import apps

from wheelcron._api.handle import Handle, service_of
from wheelcron._cli.output import data, note
from wheelcron._model.errors import OptionError, StoreError, WheelcronError
from wheelcron._model.records import Entry, NewEntry
from wheelcron._model.wording import safe
from wheelcron._schedule.zones import zone_name
from wheelcron.django import client
from wheelcron.django._beat.tasks import BeatEntry, Finished, entry_for
from wheelcron.django.celery import _find_app

_JOB = "wheelcron.django.celery:send"
_NEVER = datetime(9000, 1, 1, tzinfo=UTC)
_NOT_TAKEN = "not taken"


def import_beat(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Change nothing.")] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace entries that differ from their tasks.")
    ] = False,
    prefix: Annotated[
        str, typer.Option(help="What goes before a task's name in its id.")
    ] = "beat:",
    app: Annotated[
        str | None, typer.Option(help="The Celery app, if the project does not import it.")
    ] = None,
) -> None:
    """Import django-celery-beat's periodic tasks. The status is 1 if some could not be taken."""
    if not apps.is_installed("django_celery_beat"):
        raise OptionError("import-beat needs django_celery_beat in INSTALLED_APPS")
    counts = Counter[str]()
    for name, result, detail in _import(client(), prefix, app, replace, dry_run):
        counts[result] += 1
        data(f"{result:<10} {safe(name)}: {safe(detail)}")
    summary = ", ".join(f"{count:,} {result}" for result, count in counts.items())
    note(f"{summary or 'there are no periodic tasks'}{' (a dry run: nothing changed)' * dry_run}")
    if counts["added"] and not dry_run:
        note("Stop celery beat before wheelcron runs, or both will send these tasks.")
    if counts[_NOT_TAKEN]:
        raise typer.Exit(1)


def _import(
    handle: Handle, prefix: str, app: str | None, replace: bool, dry_run: bool
) -> Iterator[tuple[str, str, str]]:
    """Each task's name, what became of it, and the details."""
    zone, ids = zone_name(_find_app(app).timezone), set()
    tasks = apps.get_model("django_celery_beat", "PeriodicTask").objects.order_by("name")
    for task in tasks.select_related("interval", "crontab", "solar", "clocked").iterator():
        ids.add(id := prefix + task.name)
        try:
            try:
                wanted = entry_for(task, zone, app, datetime.now(UTC))
            except Finished as why:
                yield task.name, *_finish(handle, id, str(why), replace, dry_run)
            else:
                yield task.name, *_take(handle, id, wanted, replace, dry_run)
        except StoreError:
            raise
        except WheelcronError as error:
            yield task.name, _NOT_TAKEN, str(error)
    for entry in handle.entries(prefix=prefix or None):
        if entry.id not in ids and entry.job == _JOB:
            yield entry.id.removeprefix(prefix), "kept", "beat has no such task any more"


def _take(
    handle: Handle, id: str, wanted: BeatEntry, replace: bool, dry_run: bool
) -> tuple[str, str]:
    given: dict[str, Any] = wanted._asdict() | {"id": id}
    schedule, paused = given.pop("schedule"), given.pop("paused")
    service_of(handle).check_entry(NewEntry(schedule, _JOB, **given), "")
    shown = _describe(wanted)
    if old := handle.entry(id):
        if not (differences := _differences(old, wanted)):
            return "unchanged", shown
        if not replace:
            return "kept", f"its entry differs in {differences}; --replace takes beat's"
    elif isinstance(schedule, datetime) and _has_run(handle, id, schedule):
        return "finished", "it is a one-off that wheelcron has run"
    if not dry_run:
        if paused:  # first, so that it is never due for a moment
            if not old:
                handle.add(_NEVER, _JOB, id=id)
            handle.pause(id, reason="disabled in celery beat")
        if old:  # its other options, and its tenant, are not beat's to reset
            handle.update(given.pop("id"), schedule=schedule, job=_JOB, **given)
        else:
            handle.add(schedule, _JOB, **given)
        if old and old.paused and not paused:
            handle.resume(id)
    return "replaced" if old else "added", shown


def _finish(handle: Handle, id: str, why: str, replace: bool, dry_run: bool) -> tuple[str, str]:
    """The task may have finished in beat since an earlier import."""
    if not handle.entry(id):
        return "finished", why
    if not replace:
        return "kept", f"{why}, but its entry is still due; --replace removes that"
    if not dry_run:
        handle.remove(id)
    return "removed", why


def _has_run(handle: Handle, id: str, due: datetime) -> bool:
    return any(_is_same(run.scheduled_at, due) for run in handle.history(id))


def _differences(old: Entry, wanted: BeatEntry) -> str:
    names = [
        name for name, new in wanted._asdict().items() if not _is_same(getattr(old, name), new)
    ]
    if isinstance(wanted.schedule, timedelta) and "start" in names:
        names.remove("start")  # it moves on each time that beat sends the task
    return ", ".join(names + ["job"] * (old.job != _JOB))


def _is_same(stored: Any, given: Any) -> bool:
    """A store rounds to a millisecond."""
    if type(given) in (datetime, timedelta) and type(stored) is type(given):
        return bool(abs(stored - given) < timedelta(milliseconds=1))
    return bool(stored == given)


def _describe(entry: BeatEntry) -> str:
    match entry.schedule:
        case datetime() as due:
            text = f"once, at {due.isoformat(' ', 'seconds')}"
            text += ", which has passed, so it runs at once" * (due < datetime.now(UTC))
        case timedelta() as every:
            text = f"every {every}"
        case crontab:
            text = f"{crontab} ({entry.tz})"
    return text + ", paused" * entry.paused
