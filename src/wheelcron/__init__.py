"""A cron scheduler for millions of per-tenant schedules.

The public names are `__all__`, here and in `testing`, `web` and `export`. Each loads on first use,
because every supervisor and worker process imports this package too.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from wheelcron._model.errors import (
    ConflictError,
    FolderError,
    Interrupted,
    JobError,
    MissingExtraError,
    OptionError,
    QuotaError,
    ScheduleError,
    SchedulerError,
    StoreError,
    UnknownEntryError,
    WheelcronError,
)

if TYPE_CHECKING:
    from wheelcron._api.async_client import AsyncClient
    from wheelcron._api.client import Client
    from wheelcron._api.prediction import LateTenant, LateTime, Prediction
    from wheelcron._api.scheduler import Scheduler
    from wheelcron._folder import JobFile, JobGroup, discover
    from wheelcron._jobs.context import JobContext, current
    from wheelcron._model.outcomes import Outcome
    from wheelcron._model.paging import Page
    from wheelcron._model.records import (
        ActiveRun,
        Entry,
        Forecast,
        Lateness,
        NewEntry,
        Peak,
        PeakShare,
        Run,
        Stats,
        Tenant,
        Usage,
    )
    from wheelcron._model.steering import Abandon, Retry
    from wheelcron._schedule import Calendar, Schedule, parse

__all__ = [
    "Abandon",
    "ActiveRun",
    "AsyncClient",
    "Calendar",
    "Client",
    "ConflictError",
    "Entry",
    "FolderError",
    "Forecast",
    "Interrupted",
    "JobContext",
    "JobError",
    "JobFile",
    "JobGroup",
    "LateTenant",
    "LateTime",
    "Lateness",
    "MissingExtraError",
    "NewEntry",
    "OptionError",
    "Outcome",
    "Page",
    "Peak",
    "PeakShare",
    "Prediction",
    "QuotaError",
    "Retry",
    "Run",
    "Schedule",
    "ScheduleError",
    "Scheduler",
    "SchedulerError",
    "Stats",
    "StoreError",
    "Tenant",
    "UnknownEntryError",
    "Usage",
    "WheelcronError",
    "current",
    "discover",
    "parse",
]

# Every other name that loads on first use is in _model.records.
_MODULES = {
    "_api.async_client": ["AsyncClient"],
    "_api.client": ["Client"],
    "_api.prediction": ["LateTenant", "LateTime", "Prediction"],
    "_api.scheduler": ["Scheduler"],
    "_folder": ["JobFile", "JobGroup", "discover"],
    "_jobs.context": ["JobContext", "current"],
    "_model.outcomes": ["Outcome"],
    "_model.paging": ["Page"],
    "_model.steering": ["Abandon", "Retry"],
    "_schedule": ["Calendar", "Schedule", "parse"],
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'wheelcron' has no attribute {name!r}")
        module = next((path for path in _MODULES if name in _MODULES[path]), "_model.records")
        value = globals()[name] = getattr(import_module(f"wheelcron.{module}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
