"""The endpoint that a platform's cron calls. It runs a job only for a true occurrence."""

import logging
import math
import os
import re
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path

import anyio
from anyio.to_thread import run_sync
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from wheelcron._folder.discovery import NoSuchJobError, discover, find_job, locate
from wheelcron._model.checks import instant, time_limit
from wheelcron._model.errors import OptionError, ScheduleError, WheelcronError
from wheelcron._model.options import Duration, JobRef
from wheelcron._model.outcomes import FAILURES, Outcome
from wheelcron._model.settings import DEFAULT_TIMEOUT, SETTINGS
from wheelcron._model.times import key_of, now_ms
from wheelcron.export.calendar import MINUTE_MS
from wheelcron.export.calls import CLOCK_SKEW_MS, LATEST_CALL_MS, fired_at, is_due, is_exported
from wheelcron.export.vercel_function import DEFAULT_SECONDS as VERCEL_SECONDS
from wheelcron.web import tokens
from wheelcron.web.occurrences import OccurrenceRunner

_log = logging.getLogger("wheelcron")
_CODES: dict[str, int] = {**dict.fromkeys(FAILURES, 500), Outcome.MISSED: 503, Outcome.TIMEOUT: 504}
_STOP_SECONDS = 10
_SILENCE_SECONDS = 25.0  # Cloudflare waits 125 s, nginx 60 s and some routers 30 s
_RUNNING = [
    (b"content-type", b"application/json"),
    (b"x-wheelcron-status", b"running"),
    # Whatever compressed or buffered the blank lines would hold them back.
    (b"cache-control", b"no-store, no-transform"),
    (b"content-encoding", b"identity"),
    (b"x-accel-buffering", b"no"),
]


def triggers(
    folder: str | os.PathLike[str],
    *,
    secret: str | None = None,
    timeout: Duration | None = DEFAULT_TIMEOUT,
    wrappers: Sequence[JobRef] = (),
    context: JobRef | None = None,
    redis: str | None = None,
    namespace: str = SETTINGS["namespace"].default,
) -> Starlette:
    """An ASGI app for the triggers of `wheelcron export`.

    `secret` needs 16 characters, and is by default `$CRON_SECRET`. The other arguments are as for a
    Scheduler. Each run gets a fresh worker process, and the response comes when it has ended. So
    the host must let a request start processes, and last that long.

    A trigger is a GET or POST of `/JOB_ID`, with the secret as a bearer token. A GET of `/` lists
    the jobs, and reports any bad file. A trigger has one or both of these headers:

    - `x-wheelcron-time` is when it fired, such as `2030-01-31T09:00:00Z`.
    - `x-wheelcron-schedule` or `x-vercel-cron-schedule` is its expression in UTC. The call stands
      for that expression's latest firing.

    `?limit=SECONDS` says how long the call may stay open; for Vercel it is 300 by default. With the
    header `x-wheelcron-keepalive`, a slow call begins a 200 response after 25 s and sends a blank
    line every 25 s, so that proxies wait. Only the body then tells the outcome.

    | HTTP | `status` in the body | Meaning |
    |---|---|---|
    | 200 | `ok` | The job ran. |
    | 200 | `not_due` | The trigger's time is not an occurrence. |
    | 200 | `duplicate` | Another call or a replica has this occurrence. |
    | 200 | `skipped`, `cancelled` | `overlap` dropped or replaced it. |
    | 500 | `error`, `crashed` | The last attempt failed. See the application's log. |
    | 504 | `timeout` | The job's time or the call's ran out. |
    | 503 | `missed` | Redis was away, or time ran out in the queue. Call again. |
    | 400 | `refused` | The limit or time is unreadable, in the future, or over a day old. |
    | 401, 404 | `refused` | The secret is wrong; there is no such job. |
    | 409 | `refused` | The trigger is of an older schedule. Export again. |

    Platforms can deliver a trigger twice, and one web process runs an occurrence once. To hold that
    across processes, make the job a `singleton` and pass `redis=`. `wheelcron run` takes the same
    claim, so both can run while you move from one to the other.
    """
    secret = tokens.usable(os.environ.get("CRON_SECRET") if secret is None else secret)
    if not secret:
        raise OptionError(
            f"the endpoint needs a secret of {tokens.SHORTEST} or more ASCII characters: "
            "set CRON_SECRET, or pass secret="
        )
    time_limit(timeout)
    runner = OccurrenceRunner(redis, namespace, timeout=timeout, wrappers=wrappers, context=context)
    # Jobs are imported only when called for: one may import the module that is calling this.
    endpoint = _Endpoint(locate(folder)[0], secret, runner)
    return Starlette(routes=[Route("/{id:path}", endpoint.respond, methods=["GET", "POST"])])


class _Endpoint:
    def __init__(self, folder: Path, secret: str, runner: OccurrenceRunner) -> None:
        self._folder = folder
        self._secret = secret
        self._runner = runner

    async def respond(self, request: Request) -> ASGIApp:
        id, now = request.path_params["id"].rstrip("/"), now_ms()
        if not tokens.has_bearer(request, self._secret):
            reason = "send the header Authorization: Bearer SECRET"
            return _response(401, {"status": "refused", "reason": reason})
        if request.method == "HEAD":
            return _response(405, {"status": "refused", "reason": "use GET or POST"})
        # A limiter of its own keeps long jobs from using up the application's threads.
        answer = partial(run_sync, self._answer, id, request, now, limiter=anyio.CapacityLimiter(1))
        if "x-wheelcron-keepalive" in request.headers:
            return partial(_keep_alive, answer)
        return await answer()

    def _answer(self, id: str, request: Request, now: int) -> Response:
        try:
            body = self._trigger(id, request, now) if id else self._inventory()
        except HTTPException as refusal:
            _log.warning("refused a trigger for %.200r: %s", id, refusal.detail)
            return _response(refusal.status_code, {"status": "refused", "reason": refusal.detail})
        except WheelcronError as error:
            _log.error("the trigger for %.200r failed: %s", id, error)
            return _response(500, {"status": "error", "reason": str(error)})
        except Exception as error:  # such as what the context factory raised
            _log.exception("the trigger for %.200r failed", id)
            reason = f"the job could not be started: {type(error).__name__}"
            return _response(500, {"status": "error", "reason": reason})
        return _response(_CODES.get(str(body["status"]), 200), body)

    def _inventory(self) -> dict[str, object]:
        jobs = discover(self._folder)
        self._runner.check(jobs)
        return {"status": "ok", "jobs": [job.id for job in jobs]}

    def _trigger(self, id: str, request: Request, now: int) -> dict[str, object]:
        headers, deadline = request.headers, _deadline(request)
        try:
            job = find_job(self._folder, id)
        except NoSuchJobError:
            raise HTTPException(404, "there is no such job; export the triggers again") from None
        expression = headers.get("x-wheelcron-schedule") or headers.get("x-vercel-cron-schedule")
        at = _trigger_time(headers, expression, now)
        if is_due(job, at):
            status, reason = self._runner.run(job, at, deadline)
            return {"status": status, "key": key_of(id, at), "reason": reason}
        if expression and not is_exported(job, at):
            raise HTTPException(
                409, "this trigger is for another schedule; export the triggers again"
            )
        return {"status": "not_due", "key": key_of(id, at), "reason": None}


async def _keep_alive(
    answer: Callable[[], Awaitable[Response]], scope: Scope, receive: Receive, send: Send
) -> None:
    """A prompt answer goes as it is. A slow one is a 200 with blank lines, and then its body."""
    answered, begun = anyio.Event(), False

    async def fill_silence() -> None:
        nonlocal begun
        while True:
            with anyio.move_on_after(_SILENCE_SECONDS):
                return await answered.wait()
            if not begun:
                begun = True
                await send({"type": "http.response.start", "status": 200, "headers": _RUNNING})
            await send({"type": "http.response.body", "body": b"\n", "more_body": True})

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(fill_silence)
        response = await answer()
        answered.set()
    if begun:
        await send({"type": "http.response.body", "body": response.body})
    else:
        await response(scope, receive, send)


def _deadline(request: Request) -> float:
    """When to stop the run, so that it is reported before the platform ends the call unseen."""
    limit = request.query_params.get("limit")
    if limit is None and "x-vercel-cron-schedule" not in request.headers:
        return math.inf
    if limit is not None and not re.fullmatch(r"[1-9][0-9]{0,7}", limit):
        raise HTTPException(400, "limit must be a whole number of seconds, such as 900")
    seconds = int(limit or VERCEL_SECONDS)
    return time.monotonic() + seconds - min(_STOP_SECONDS, seconds / 5)


def _trigger_time(headers: Mapping[str, str], expression: str | None, now: int) -> int:
    """The minute at which the trigger fired, however late its call has come."""
    stamp = headers.get("x-wheelcron-time")
    if not stamp and not expression:
        raise HTTPException(400, "send x-wheelcron-time or x-wheelcron-schedule")
    try:
        sent = instant("time", datetime.fromisoformat(stamp.strip().upper())) if stamp else now
    except (ValueError, OverflowError):
        raise HTTPException(400, "x-wheelcron-time must be like 2030-01-31T09:00:00Z") from None
    if sent > now + CLOCK_SKEW_MS:
        raise HTTPException(400, "x-wheelcron-time is in the future; check the clocks")
    at: int | None = sent - sent % MINUTE_MS
    if expression:
        try:
            at = fired_at(expression, sent, within_hour="x-vercel-cron-schedule" in headers)
        except ScheduleError as error:
            raise HTTPException(400, str(error)) from None
    if at is None or at < now - LATEST_CALL_MS:
        raise HTTPException(400, "this trigger has not fired in the last 24 hours")
    return at


def _response(code: int, body: Mapping[str, object]) -> JSONResponse:
    headers = {"cache-control": "no-store", "x-wheelcron-status": str(body["status"])}
    if code == 401:
        headers["www-authenticate"] = "Bearer"
    return JSONResponse(body, code, headers)
