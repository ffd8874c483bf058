"""wheelcron as a Django app. Add "wheelcron.django" to INSTALLED_APPS.

Django imports this at every start, so each function imports what it needs when it is called.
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
