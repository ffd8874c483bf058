"""Check-ins to Sentry's cron monitors. Failures reach Sentry without this module."""

from collections.abc import Callable
from typing import Any

from wheelcron._runtime.worker.observers.watching import watched
from wheelcron._runtime.worker.outlet import label_of_run, send_to_caller

__all__ = ["check_in"]


def check_in(job: Callable[..., Any]) -> Callable[..., Any]:
    """A wrapper that reports each occurrence to a Sentry cron monitor named after the entry's id.

    Give it in `wrappers=`. The scheduler's process must have called `sentry_sdk.init`. An
    occurrence is in progress until its last attempt, and a timeout, crash or cancel is an error.
    The monitor is created with the entry's schedule if that is a plain five-field expression or an
    interval of whole minutes, and there is no calendar; otherwise create it in Sentry. A
    FakeScheduler sends nothing.

    Each entry is one monitor, so use it for your own few jobs and not for every tenant's. An id
    with capitals or punctuation is simplified for the slug, and gets a hash.
    """
    return watched(job, _begin)


def _begin() -> Callable[[BaseException | None], None]:
    run = label_of_run()
    send_to_caller("check-in", run, "in_progress")

    def end(error: BaseException | None) -> None:
        if error is None:  # the caller learns of failures, and whether they will be retried
            send_to_caller("check-in", run, "ok")

    return end
