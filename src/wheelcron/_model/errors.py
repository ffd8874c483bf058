"""The errors that wheelcron raises."""

from collections.abc import Iterable
from os import PathLike


class WheelcronError(Exception):
    """The base of every error that wheelcron raises."""


class ScheduleError(WheelcronError, ValueError):
    """A schedule or a time zone cannot be used."""


class OptionError(WheelcronError, ValueError):
    """An option, id, tenant or key has a value that is not allowed."""


class ConflictError(WheelcronError, ValueError):
    """An edit was refused: the id is another tenant's, or `if_exists` or `if_version` barred it."""


class QuotaError(WheelcronError, ValueError):
    """An edit would break a tenant's quota. The message is fit to show to the customer.

    To word it yourself, read `tenant`, `quota` ("max_entries" or "min_interval"), `allowed` and,
    for an interval, the entry's `id`.
    """

    def __init__(
        self, message: str, tenant: str = "", quota: str = "", allowed: float = 0, id: str = ""
    ) -> None:
        super().__init__(message)
        self.tenant, self.quota, self.allowed, self.id = tenant, quota, allowed, id


class JobError(WheelcronError, ValueError, TypeError):
    """A job or one of its arguments cannot be found, sent or stored."""


class FolderError(WheelcronError, ValueError):
    """A jobs folder cannot be used. `problems` has a path and a cause for each fault in a file."""

    def __init__(self, message: str, problems: Iterable[tuple[PathLike[str], str]] = ()) -> None:
        super().__init__(message)
        self.problems = tuple(problems)


class UnknownEntryError(WheelcronError, KeyError):
    """No entry has this id."""


class SchedulerError(WheelcronError, RuntimeError):
    """The scheduler cannot take this call: it has stopped or died, or is not in this process."""


class StoreError(WheelcronError):
    """The store cannot be opened, read or written."""


class ExportError(WheelcronError):
    """A platform cannot run the jobs as they are written, or its file cannot be updated.

    It is not public: only the command line meets it.
    """


class MissingExtraError(WheelcronError, ImportError):
    """An optional dependency is not installed. The message gives the `pip` command."""


class Interrupted(BaseException):
    """Raised inside a job that must stop. `except Exception` does not catch it.

    `reason` is "timeout", "replaced", "cancelled" or "shutdown".
    """

    def __init__(self, reason: str = "cancelled") -> None:
        super().__init__(reason)
        self.reason = reason


# A traceback then shows the name that users import.
for _error in (WheelcronError, *WheelcronError.__subclasses__(), Interrupted):
    if _error is not ExportError:
        _error.__module__ = "wheelcron"
