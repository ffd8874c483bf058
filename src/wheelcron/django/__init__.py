"""wheelcron as a Django app. Add "wheelcron.django" to INSTALLED_APPS.

Django imports this at every start, so each function imports what it needs when it is called.

## The Django app

The setting `WHEELCRON` takes [a scheduler's settings][Scheduler settings] under their own names,
and `tz` is `TIME_ZONE` by default. `manage.py check` names any mistake. It has two more keys:

- `database` is the alias of the database that holds the store, by default `"default"`.
- `show_arguments` makes the dashboard show entries' arguments.

On PostgreSQL, the store is the schema `wheelcron` in your database. On SQLite, it is files beside
yours, named like `db.wheelcron.sqlite3`; a crash during a commit can keep only one file's changes.
For any other database, set `store` to a URL. Edits then commit at once, so make them in
`transaction.on_commit`. `dumpdata` and `flush` leave the store alone.

`manage.py wheelcron run` also imports each app's `jobs.py`, where `@client().job(schedule)` adds an
entry that stays until you remove it. Only `export` needs a folder's name.

For an `AdminSite` of your own, register `wheelcron.django.models.Dashboard` with
`wheelcron.django.admin.DashboardAdmin`.

In tests, a `TestCase` rolls its edits back on PostgreSQL and SQLite, and a `TransactionTestCase`
empties the store. `AsyncClient(client())` is never part of a transaction, not even a test's. A real
scheduler's workers see only committed data, so they need a `TransactionTestCase`, and on SQLite a
file in `DATABASES["default"]["TEST"]["NAME"]`.

### Django in the workers

This needs no app. If Django is set up when a Scheduler starts, its workers have it set up too.
Plain `wheelcron run` sets it up if `DJANGO_SETTINGS_MODULE` is set.

Connections are closed after each run as `CONN_MAX_AGE` and `CONN_HEALTH_CHECKS` say. An async run's
ORM calls have a thread and a connection of their own. The request signals are not sent, and
`ATOMIC_REQUESTS` does not apply. Workers are forked after the set-up, as with [preloading], so they
lack any thread that `ready()` starts.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any, Unpack

if TYPE_CHECKING:
    from wheelcron._api.handle import Handle
    from wheelcron._api.scheduler import Scheduler
    from wheelcron._model.settings import Settings
    from wheelcron.testing import FakeScheduler

__all__ = ["client", "fake_scheduler", "scheduler"]

_fakes: list["FakeScheduler"] = []


def client() -> "Handle":
    """The project's `Client`. Any thread may call it, and it connects only when it is used.

    Inside `transaction.atomic`, an edit is part of the transaction, unless the setting names a
    `store`. In tests it has a store of the test run's, whatever the setting names.
    """
    from wheelcron.django._client import shared_client

    return _fakes[-1] if _fakes else shared_client()


def scheduler(**settings: "Unpack[Settings]") -> "Scheduler":
    """A new `Scheduler` of the project, with each app's jobs loaded. It has not been started.

    The arguments override the WHEELCRON setting.
    """
    from wheelcron._api.scheduler import Scheduler
    from wheelcron.django._project import DjangoApplication

    application = DjangoApplication()
    given: dict[str, Any] = {**application.settings(), **settings}
    made = Scheduler(**given)
    application.load(made, prune=False)
    return made


@contextmanager
def fake_scheduler(
    now: datetime | None = None, *, app_jobs: bool = False
) -> Iterator["FakeScheduler"]:
    """For tests: within the block, `client()` gives this `FakeScheduler`.

    It has the project's settings, and with `app_jobs` each app's job files. Its jobs run in this
    thread, during `advance`, so they see the data of a TestCase.
    """
    from wheelcron.django._project import DjangoApplication
    from wheelcron.django._setting import scheduler_settings
    from wheelcron.testing import FakeScheduler

    given: dict[str, Any] = {**scheduler_settings(), "store": "sqlite:///never-opened.db"}
    fake = FakeScheduler(now, **given)
    _fakes.append(fake)
    try:
        if app_jobs:
            DjangoApplication().load(fake, prune=False)
        yield fake
    finally:
        _fakes.remove(fake)
        fake.stop(timeout=0)
