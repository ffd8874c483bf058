"""Running one occurrence to its end, in processes that last no longer than the call.

A serverless host may freeze the application between calls, so nothing runs between them.
"""

import logging
import math
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from wheelcron._api.handle import service_of
from wheelcron._api.scheduler import Scheduler
from wheelcron._folder.job_file import JobFile
from wheelcron._model.errors import OptionError
from wheelcron._model.outcomes import Outcome
from wheelcron._model.records import NewEntry, Run
from wheelcron._model.settings import checked_namespace
from wheelcron._model.times import LAST_MS, from_ms, key_of, now_ms
from wheelcron._redis.address import checked_url
from wheelcron._redis.registry import Registry
from wheelcron.export.calls import CLOCK_SKEW_MS
from wheelcron.export.triggers import NAMED_CALENDAR, anchor_of

_log = logging.getLogger("wheelcron")
# The endpoint has judged that the call is due.
_NOT_PASSED_ON = ("misfire", "start", "end", "calendar", "roll", "working_day")
_REMEMBERED = 1500  # a day of minutes, after which a call is refused as too late
_POLL_SECONDS = 0.05


class Ending(NamedTuple):
    status: str
    reason: str | None = None


_ELSEWHERE = Ending("duplicate", "another process has this occurrence")
_OVERLAPS = Ending(Outcome.SKIPPED, "the last occurrence is still running")
_REPLACED = Ending(Outcome.CANCELLED, "a newer occurrence replaced it")
_NO_TURN = Ending(Outcome.MISSED, "the call's time ran out behind the last occurrence")
_CUT_OFF = Ending(
    Outcome.TIMEOUT,
    "the platform was about to end the call; if it allows more, set timeout in the job's file "
    "and export again",
)


@dataclass
class _Turns:
    """One job's calls in this process."""

    taken: deque[int] = field(default_factory=lambda: deque(maxlen=_REMEMBERED))
    running: threading.Lock = field(default_factory=threading.Lock)
    replaced: threading.Event = field(default_factory=threading.Event)  # the latest call's


class OccurrenceRunner:
    """Each call has a scheduler of its own, so overlap between calls is settled here."""

    def __init__(self, redis: str | None, namespace: str, **settings: Any) -> None:
        self._new_scheduler = partial(Scheduler, 1, redis=redis, namespace=namespace, **settings)
        self._redis = None if redis is None else checked_url(redis)
        self._namespace = checked_namespace(namespace)
        self._turns: defaultdict[str, _Turns] = defaultdict(_Turns)
        self._lock = threading.Lock()

    def check(self, jobs: Iterable[JobFile]) -> None:
        """Raises whatever a run would, such as for a singleton with no Redis."""
        jobs = [*map(_uncounted, jobs)]
        jobs = [*jobs]
        for job in jobs:
            if job._effective.calendar and not job._calendar:
                raise OptionError(f"{job.id}: {NAMED_CALENDAR}")
        scheduler = self._new_scheduler()
        try:
            service_of(scheduler).add_group([entry_for(job, now_ms()) for job in jobs], "jobs")
        finally:
            scheduler.stop()

    def run(self, job: JobFile, at: int, deadline: float) -> Ending:
        """`deadline` is on the monotonic clock, and may be infinite."""
        overlap = _uncounted(job)._effective.overlap
        replaced = threading.Event()
        with self._lock:
            turns = self._turns[job.id]
            if at in turns.taken:
                return Ending("duplicate", "an earlier call had this occurrence")
            turns.taken.append(at)
            if overlap == "replace":
                if at < max(turns.taken) and turns.running.locked():
                    return _dropped(job, at, _REPLACED)  # its call came after the newer one's
                turns.replaced.set()
                turns.replaced = replaced
        turn = threading.Lock() if overlap == "allow" else turns.running
        patience = 0 if overlap == "skip" else max(0, deadline - time.monotonic())
        has_turn = turn.acquire(timeout=-1 if patience == math.inf else patience)
        ending = Ending(Outcome.MISSED)
        try:
            if has_turn:
                ending = self._run(job, at, replaced, deadline)
            else:
                ending = _dropped(job, at, _OVERLAPS if overlap == "skip" else _NO_TURN)
        finally:
            if has_turn:
                turn.release()
            with self._lock:
                if ending.status == Outcome.MISSED and at in turns.taken:
                    turns.taken.remove(at)  # so that a repeated call may yet run it
        return ending

    def _run(self, job: JobFile, at: int, replaced: threading.Event, deadline: float) -> Ending:
        ended: SimpleQueue[Ending] = SimpleQueue()

        def on_run(run: Run) -> None:
            # With Redis, a dead replica's occurrences are reported here too.
            if not run.will_retry and (run.entry_id, run.scheduled_at) == (job.id, from_ms(at)):
                ended.put(Ending(run.outcome, run.reason))

        if replaced.is_set():
            return _dropped(job, at, _REPLACED)
        scheduler = self._new_scheduler()
        scheduler.subscribe(on_run)
        service_of(scheduler).add_group([entry_for(job, at)], "jobs")
        early = at > now_ms() + CLOCK_SKEW_MS
        if early:
            scheduler.pause(job.id)
        with scheduler:
            if early:
                # The call cannot wait for its time. A backfill runs at once, but takes no claim.
                if job._effective.singleton and (refusal := self._claim(job, at)):
                    return refusal
                scheduler.backfill(job.id, from_ms(at - 1), from_ms(at))
            while True:
                with suppress(Empty):
                    return ended.get(timeout=_POLL_SECONDS)
                if replaced.is_set():
                    scheduler.stop(timeout=0)
                    return _REPLACED
                if time.monotonic() >= deadline:
                    _log.error("%s timed out: %s", key_of(job.id, at), _CUT_OFF.reason)
                    scheduler.stop(timeout=0)
                    return _CUT_OFF
                if scheduler.stats().elsewhere:
                    return _ELSEWHERE

    def _claim(self, job: JobFile, at: int) -> Ending | None:
        """None if this call has won the occurrence."""
        assert self._redis
        with closing(Registry(self._redis, self._namespace)) as registry:
            try:
                won = registry.take(job.id.encode(), at, now_ms())
            except Exception as error:
                reason = f"it could not be claimed in Redis: {registry.describe(error)}"
                _log.error("%s was missed: %s", key_of(job.id, at), reason)
                return Ending(Outcome.MISSED, reason)
        return None if won else _ELSEWHERE


def _uncounted(job: JobFile) -> JobFile:
    if job._effective.max_runs:
        raise OptionError(
            f"job {job.id!r} has max_runs, and an endpoint keeps no count between calls; "
            "set end instead, or use `wheelcron run` with a store"
        )
    return job


def _dropped(job: JobFile, at: int, ending: Ending) -> Ending:
    """No scheduler saw this occurrence, so none has logged it."""
    _log.warning("%s was %s: %s", key_of(job.id, at), *ending)
    return ending


def entry_for(job: JobFile, at: int) -> NewEntry:
    """As a one-shot, it has the key and the claim that a replica's run of it would have."""
    options = {name: value for name, value in job.options.items() if name not in _NOT_PASSED_ON}
    # The engine keeps jitter short of `end`, which here stands for the job's next occurrence too.
    following = job._timetable().next_ms(at, anchor_of(job))
    end = min(following, job._effective.end or LAST_MS)
    return job._new_entry(from_ms(at), **options, end=from_ms(max(at, end)))
