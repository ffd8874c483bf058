"""Writes runs' outcomes, and the records that jobs log, to the caller's `logging`."""

import logging
from collections import Counter
from itertools import chain

from wheelcron._api.views import run_from
from wheelcron._engine.ledger import pieces, rows, select
from wheelcron._jobs.context import tags_of
from wheelcron._model.outcomes import BY_CODE, Outcome, mask_of
from wheelcron._model.records import Run
from wheelcron._model.rows import RunRow

_log = logging.getLogger("wheelcron")
_LEVELS = {outcome: logging.ERROR if outcome.is_failure else logging.WARNING for outcome in Outcome}
_LEVELS |= {Outcome.OK: logging.DEBUG, Outcome.CANCELLED: logging.INFO}
_UNRUN_LINES = 10  # between two summaries; an overload skips runs by the million


def logged_outcomes() -> int:
    """A bit for each outcome whose level is on."""
    return mask_of(outcome for outcome, level in _LEVELS.items() if _log.isEnabledFor(level))


def logger_levels() -> dict[str, int]:
    loggers = [*logging.root.manager.loggerDict.values()]
    levels = {one.name: one.level for one in loggers if isinstance(one, logging.Logger)}
    return {"": logging.root.level, **{name: level for name, level in levels.items() if level}}


class Reporter:
    def __init__(self) -> None:
        self._lines = 0
        self._unlisted: Counter[Outcome] = Counter()

    def report(self, chunk: bytes) -> None:
        wanted, _ = select(chunk, logged_outcomes())
        for row in map(RunRow._make, chain.from_iterable(map(rows, pieces(wanted)))):
            outcome = BY_CODE[row.outcome]
            unrun = not (row.started or outcome.is_failure)
            if unrun and self._lines >= _UNRUN_LINES:
                self._unlisted[outcome] += row.occurrences
                continue
            self._lines += unrun
            run = run_from(row)
            tags = {**tags_of(run), "outcome": run.outcome.value}
            _log.log(_LEVELS[run.outcome], "%s", _describe(run), extra=tags)

    def summarise(self) -> None:
        for outcome, count in self._unlisted.items():
            _log.log(_LEVELS[outcome], "%s more occurrences were %s", f"{count:,}", outcome.value)
        self._unlisted.clear()
        self._lines = 0


def _describe(run: Run) -> str:
    key = run.key if run.key.isprintable() else repr(run.key)
    text = f"run {key}: {run.outcome.value}"
    if run.count > 1:
        text += f", with the next {run.count - 1:,}"
    if run.attempt > 1 or run.will_retry:
        text += f" (attempt {run.attempt}{', will retry' if run.will_retry else ''})"
    if run.paused_entry:
        text += " (its entry is now paused)"
    detail = run.error or run.reason
    if not detail:
        return text
    return f"{text}\n{detail}" if "\n" in detail else f"{text}: {detail}"
