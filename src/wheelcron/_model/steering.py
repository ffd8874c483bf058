"""What a job raises to decide whether, and when, it is tried again."""

from datetime import timedelta

from wheelcron._model.checks import duration
from wheelcron._model.errors import OptionError
from wheelcron._model.quoting import quoted

# A try that a job asks for with Retry is a snooze. The engine keeps their count in one byte.
MOST_SNOOZES = 100
LONGEST_SNOOZE = timedelta(days=7)
# The last line of the error of a run that raised Abandon.
ABANDONED_LINE = "The job abandoned this occurrence, so it is not retried."


class Retry(Exception):
    """Raise it in a job to be tried again `after` so many seconds, without using an attempt.

    `after` may be 7 days at most. The run is recorded as an `error` with `will_retry`, even with
    `retries=0` or `delivery="at_most_once"`. It then waits like any other retry, and a store keeps
    it across restarts. It works 100 times for one occurrence, and is then an ordinary error.

    Retry and Abandon are Exceptions, so a wrapper that catches everything must raise them again. An
    exception group of only these two counts as Abandon if it has one, and otherwise as its longest
    Retry.
    """

    __module__ = "wheelcron"
    _wait = 0  # ms

    def __init__(self, after: float | timedelta, reason: str = "") -> None:
        self._wait = duration("after", after)
        if self._wait > LONGEST_SNOOZE.total_seconds() * 1000:
            raise OptionError(
                f"after must be at most {LONGEST_SNOOZE.days} days, not {quoted(after)}; "
                "for a later time, add an entry"
            )
        super().__init__(after, reason)
        self.reason = reason

    @property
    def after(self) -> float:
        """In seconds."""
        return self._wait / 1000

    def __str__(self) -> str:
        return f"after {self.after:.15g} s" + (f": {self.reason}" if self.reason else "")


class Abandon(Exception):
    """Raise it in a job to end as `error` with no retry. Later occurrences run as usual."""

    __module__ = "wheelcron"
