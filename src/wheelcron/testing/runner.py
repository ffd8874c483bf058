"""Calls a job in the test's own process, and learns how much fake time it took."""

import logging
import sys
from asyncio import CancelledError
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import cache
from inspect import isawaitable
from typing import Any

from wheelcron._api.handle import Handle
from wheelcron._engine.engine import Engine
from wheelcron._engine.ledger import CANCELLED, ERROR, NOT_LOADED, OK, TIMEOUT
from wheelcron._jobs import stopping
from wheelcron._jobs.application import open_application
from wheelcron._jobs.arguments import unpack_arguments
from wheelcron._jobs.context import Running, build_context, find_context, tags_of
from wheelcron._jobs.copying import load_copy
from wheelcron._jobs.loading import refuse_unrun, resolve, see_through
from wheelcron._jobs.stopping import TIMED_OUT, describe_stack, stop_text, with_stack
from wheelcron._model.errors import Interrupted, SchedulerError
from wheelcron._model.options import JobRef, options_of
from wheelcron._model.results import pack_result, why_not_kept
from wheelcron._model.rows import EntryRow, JobSpec
from wheelcron._model.times import key_of
from wheelcron._runtime.worker.endings import ending_of
from wheelcron.testing.event_loop import EventLoop
from wheelcron.testing.references import References

_log = logging.getLogger("wheelcron")


class _Killed(BaseException):
    """Ends a job at the end of its grace. `except Exception` does not catch it."""


@dataclass(slots=True)
class Attempt:
    run: int  # the engine's
    timeout: int  # ms; 0 for none
    default_timeout: bool
    grace: int  # ms
    is_async: bool
    spent: int = 0  # ms
    outcome: int = OK
    text: bytes = b""
    interruption: BaseException | None = None  # such as Ctrl-C or pytest.fail: it is for the test
    stack: bytes = b""  # where it was interrupted
    cause: bytes = b""  # the reason of a cancel that interrupted it
    grace_ends: int | None = None  # in ms spent, once it has been interrupted
    overrun: int = 0  # ms that it would have gone on for, past its grace

    def note_stopped(self, how: str) -> None:
        text = self.cause or stop_text(TIMED_OUT, how, self.timeout, self.default_timeout)
        self.outcome, self.text = CANCELLED if self.cause else TIMEOUT, with_stack(text, self.stack)


class LocalRunner:
    def __init__(
        self,
        engine: Engine,
        references: References,
        factory: JobRef | None,
        scheduler: Callable[[], Handle],
    ) -> None:
        self._scheduler = scheduler
        self.attempt: Attempt | None = None
        self._engine = engine
        self._references = references
        self._factory = factory
        self._loop = EventLoop()
        self._cleanup = ExitStack()
        self._app: Any = None

    def boot(self) -> None:
        """Builds the context's value, unless that has been done."""
        if self._factory is not None:
            factory = resolve(self._factory)
            self._app = open_application(factory, self._cleanup, self._loop.complete)
            self._factory = None

    def close(self) -> None:
        try:
            self._cleanup.close()
        finally:
            self._loop.close()

    def perform(self, index: int) -> Attempt:
        at, nonce, number, _, plain_spec, plain_row = self._engine.describe(index)
        spec, row = JobSpec._make(plain_spec), EntryRow._make(plain_row)
        options = options_of(row.options)
        own_timeout, own_grace = options.timeout, options.stop_grace
        grace = self._engine.default_stop_grace if own_grace is None else own_grace
        timeout = self._engine.default_timeout if own_timeout is None else own_timeout
        identity = row.id.decode(), row.tenant.decode(), at, nonce, number
        started = self._engine.now * 1000
        attempt = self.attempt = Attempt(index, timeout, own_timeout is None, grace, spec.is_async)
        token = Running.task.set(
            cache(
                lambda: replace(
                    build_context(identity, started, timeout, self._app), _scheduler=self._scheduler
                )
            )
        )
        failure, context = NOT_LOADED, copy_context()
        try:
            args, kwargs = unpack_arguments(row.arguments, load_copy)
            call = self._references.load(spec)
            failure = ERROR
            result = context.run(call, *args, **kwargs)
            if isawaitable(result):
                attempt.is_async = True
                result = context.run(self._loop.complete, see_through(result))
            else:
                refuse_unrun(result)
            if options.keep_result and result is not None and attempt.outcome == OK:
                attempt.text = pack_result(result)
                if reason := why_not_kept(attempt.text):
                    _log.warning("run %r: %s", key_of(row.id.decode(), at, nonce), reason)
        except BaseException as error:
            if attempt.outcome == OK:
                attempt.outcome, attempt.text = ending_of(failure, error)
            if not isinstance(error, (Exception, SystemExit, CancelledError, Interrupted, _Killed)):
                attempt.interruption = error
        finally:
            Running.task.reset(token)
            self.attempt = None
        return attempt

    def spend(self, duration: int) -> None:
        attempt = self.attempt
        if attempt is None:
            raise SchedulerError("spend() works only inside a job; in a test, call advance()")
        if attempt.grace_ends is not None:
            attempt.spent += duration
            if (overrun := attempt.spent - attempt.grace_ends) > 0:
                attempt.spent -= overrun
                attempt.overrun += overrun
                attempt.note_stopped("killed")
                raise _Killed
            return
        attempt.cause = self._engine.abort_reason(attempt.run)
        if not attempt.cause:
            attempt.spent += duration
            if not 0 < attempt.timeout < attempt.spent:
                return
            attempt.spent = attempt.timeout
        attempt.grace_ends = attempt.spent + attempt.grace
        attempt.stack = describe_stack(sys._getframe())
        attempt.note_stopped("cancelled" if attempt.is_async else "interrupted")
        reason = stopping.CANCELLED if attempt.cause else TIMED_OUT
        raise CancelledError if attempt.is_async else Interrupted(reason)


@contextmanager
def tagging_logs() -> Iterator[None]:
    """Gives what jobs log the tags that a worker would, as it reaches the root's handlers."""

    def tag(record: logging.LogRecord) -> bool:
        if context := find_context():
            vars(record).update({**tags_of(context), **vars(record)})
        return True

    handlers = logging.root.handlers[:]
    for handler in handlers:
        handler.filters.insert(0, tag)
    try:
        yield
    finally:
        for handler in handlers:
            handler.removeFilter(tag)
