"""The dashboard's routes, and what every request goes through."""

import logging
import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar
from urllib.parse import parse_qsl, urlencode

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from wheelcron._api.handle import Handle
from wheelcron._model.errors import OptionError, SchedulerError, StoreError, UnknownEntryError
from wheelcron.web import tokens
from wheelcron.web.dashboards import metrics, patience
from wheelcron.web.dashboards.access import GUEST, Access, is_cross_site
from wheelcron.web.dashboards.health import NO_ANSWER, judge
from wheelcron.web.dashboards.pages import Page, Pages
from wheelcron.web.dashboards.rendering import compile_templates, render
from wheelcron.web.dashboards.sessions import Sessions
from wheelcron.web.dashboards.source import Cluster, ReplicaView, Source

T = TypeVar("T")
Endpoint = Callable[[Request], Awaitable[Response]]

_log = logging.getLogger("wheelcron")
_LARGEST_FORM = 4096
_PEERS_SECONDS = 0.5
_OWN_PAGE = re.compile(r"(entries|entry|runs|forecast)(\?[!-~]*)?")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def dashboard(
    scheduler_or_client: Handle,
    /,
    *,
    token: str | None = None,
    private: bool = True,
    show_arguments: bool = False,
) -> Starlette:
    """An ASGI app with the pages, /metrics and /healthz.

    Whoever has `token` may read, pause, resume and run entries, and suspend tenants. With
    `private=False`, anyone whom the application lets through may read. /healthz is open, and
    gives only a level and the kinds of problem.
    """
    if not isinstance(scheduler_or_client, Handle):
        given = type(scheduler_or_client).__name__
        raise OptionError(f"dashboard takes a Scheduler or a Client, not {given}")
    if not isinstance(private, bool):
        raise OptionError(f"private must be True or False, not {type(private).__name__}")
    return build(scheduler_or_client, Access(token, private=private), show_arguments)


def build(
    handle: Handle,
    access: Access,
    show_arguments: bool,
    caller: type[patience.Patience] = patience.Patience,
) -> Starlette:
    compile_templates()
    source = Source(handle)
    site, pages = _Site(source, access, caller), Pages(source, show_arguments)
    # Every link is relative and every page is at one depth, so it works under any prefix.
    return Starlette(
        routes=[
            site.page("/", pages.overview),
            site.page("/entries", pages.entries),
            site.page("/entry", pages.entry),
            site.page("/runs", pages.runs),
            site.page("/forecast", pages.forecast),
            site.route("/metrics", site.scrape, "GET"),
            Route("/healthz", site.health, name="healthz"),
            site.route("/sign-in", site.sign_in, "GET", "POST"),
            site.route("/sign-out", site.sign_out, "POST"),
            *(
                site.route(f"/{action}", partial(site.edit, action), "POST")
                for action in ("pause", "resume", "run-now", "suspend", "unsuspend")
            ),
            Mount("/static", StaticFiles(packages=[(__package__, "static")])),
        ]
    )


def _set_suspended(source: Source, suspended: bool, tenant: str, reason: str | None) -> None:
    if not source.service.knows_tenant(tenant):
        raise HTTPException(404, f"the tenant {tenant!r} has no entries and no settings")
    if suspended:
        source.handle.suspend(tenant, reason)
    else:
        source.handle.unsuspend(tenant)


def _set_paused(
    source: Source, paused: bool, id: str | None, tenant: str | None, reason: str | None
) -> None:
    # The library ignores an unknown tenant, but here a mistyped name must not look like success.
    if id is None and tenant is not None and not source.has_tenant(tenant):
        raise HTTPException(404, f"no entry has the tenant {tenant!r}")
    if paused:
        source.handle.pause(id, tenant=tenant, reason=reason)
    else:
        source.handle.resume(id, tenant=tenant)


class _Site:
    def __init__(self, source: Source, access: Access, caller: type[patience.Patience]) -> None:
        self._source = source
        self._access = access
        self._patience = caller()
        # Threads apart, so that slow pages fail no health check, scrape or sign-out.
        self._health_patience = caller()
        self._scrape_patience = caller()
        self._session_patience = caller()
        self._peers_patience = caller()

    def route(self, path: str, endpoint: Endpoint, *methods: str) -> Route:
        async def guarded(request: Request) -> Response:
            request.state.wheelcron_form_key = None
            try:
                if request.method == "POST" and is_cross_site(request):
                    raise HTTPException(403, "this request came from another site")
                await self._find_session(request)
                response = await endpoint(request)
            except HTTPException as error:
                response = self._refusal(request, error.status_code, error.detail)
            except UnknownEntryError as error:
                response = self._refusal(request, 404, f"no entry has the id {error.args[0]!r}")
            except OptionError as error:
                response = self._refusal(request, 400, str(error))
            except (SchedulerError, StoreError) as error:
                response = self._refusal(request, 503, str(error))
            except TimeoutError:
                cause = f"{self._source.name} has not answered in {patience.SECONDS:g} s"
                response = self._refusal(request, 503, cause)
            response.headers.update(_HEADERS)
            return response

        return Route(path, guarded, methods=methods, name=path[1:] or "overview")

    def page(self, path: str, read: Callable[[dict[str, str]], Page]) -> Route:
        async def show(request: Request) -> Response:
            self._check_reader(request)
            query = dict(request.query_params)
            return await self._patience.call(lambda: self._render(request, read(query)))

        return self.route(path, show, "GET")

    async def scrape(self, request: Request) -> Response:
        self._check_reader(request)
        own, cluster = await self._look(self._scrape_patience)
        return await self._scrape_patience.call(lambda: metrics.respond(self._source, own, cluster))

    async def health(self, _: Request) -> Response:
        """It is open to all, so it names nobody. Only what a restart may mend fails it."""
        try:
            _own, cluster = await self._look(self._health_patience)
        except (SchedulerError, TimeoutError):
            is_ok, health = False, NO_ANSWER
        else:
            is_ok, health = not cluster.store_failure, judge(cluster)
        body = {"ok": is_ok, "health": health.level, "problems": health.problems}
        return JSONResponse(body, 200 if is_ok else 503, _HEADERS)

    async def _look(self, caller: patience.Patience) -> tuple[list[ReplicaView], Cluster]:
        """A scheduler with a lease answers for itself alone if reads of the store are slow."""
        own = await caller.call(self._source.own_replicas)
        if not (own and self._source.service.stored):
            return own, await caller.call(partial(self._source.cluster, own))
        try:
            read = partial(self._source.cluster, own)
            return own, await self._peers_patience.call(read, _PEERS_SECONDS)
        except TimeoutError:
            return own, Cluster(own, self._source.now())

    async def sign_in(self, request: Request) -> Response:
        self._check_has_token(request)
        if request.method != "POST":
            return self._render(request, ("sign_in", {"cause": ""}))
        if not tokens.matches((await _form(request)).get("token", ""), self._access.token):
            raise HTTPException(401, "that is not the token")
        response = RedirectResponse(_way_back(request), 303)
        await self._with_sessions(partial(self._access.sign_in, request, response))
        return response

    async def sign_out(self, request: Request) -> Response:
        self._check_has_token(request)
        await self._check_editor(request)
        response = RedirectResponse("./", 303)
        await self._with_sessions(partial(self._access.sign_out, request, response))
        return response

    async def edit(self, action: str, request: Request) -> Response:
        await self._check_editor(request)
        id, tenant = request.query_params.get("id"), request.query_params.get("tenant")
        call: Callable[[], str | None]
        reason = request.query_params.get("reason")
        if action in ("pause", "resume"):
            call = partial(_set_paused, self._source, action == "pause", id, tenant, reason)
        elif action != "run-now":
            if tenant is None or id is not None:
                raise OptionError(f"{action} takes a tenant")
            call = partial(_set_suspended, self._source, action == "suspend", tenant, reason)
        elif id is not None and tenant is None:
            call = partial(self._source.handle.run_now, id)
        else:
            raise OptionError("run-now takes an id")
        try:
            key = await self._patience.call(call)
        except TimeoutError:
            cause = f"{self._source.name} has not answered; the {action} may still take effect"
            raise HTTPException(503, cause) from None
        page, field, name = ("entries", "tenant", tenant) if id is None else ("entry", "id", id)
        _log.info("dashboard: %s, for the %s %r", action, field, name)
        if tokens.has_bearer(request, self._access.token):
            return JSONResponse({"ok": True, "key": key} if key else {"ok": True})
        return RedirectResponse(f"{page}?{urlencode({field: name, 'done': action})}", 303)

    async def _find_session(self, request: Request) -> None:
        if guest := request.scope.get(GUEST):
            request.state.wheelcron_form_key = guest.form_key
        elif session := self._access.session_of(request):
            try:
                if await self._with_sessions(lambda sessions: sessions.is_open(session.id)):
                    request.state.wheelcron_form_key = session.form_key
            except HTTPException:
                if request.method == "POST" or not self._may_read(request):
                    raise

    async def _with_sessions(self, work: Callable[[Sessions], T]) -> T:
        try:
            return await self._session_patience.call(partial(work, self._source.sessions))
        except (StoreError, TimeoutError):
            # The store's own words name hosts and users, and this reader may have signed out.
            raise HTTPException(503, "the store is lost, and sign-ins are kept there") from None

    def _may_read(self, request: Request) -> bool:
        return bool(request.state.wheelcron_form_key) or self._access.reads_without_session(request)

    def _check_reader(self, request: Request) -> None:
        if not self._may_read(request):
            self._check_has_token(request)
            raise HTTPException(401, "this needs the token")

    def _check_has_token(self, request: Request) -> None:
        if not self._access.token:
            read_only = "this dashboard has no token, so it is read-only"
            cause = read_only if self._may_read(request) else self._access.what_to_set
            raise HTTPException(403, cause)

    async def _check_editor(self, request: Request) -> None:
        if GUEST in request.scope and request.state.wheelcron_form_key:
            return
        self._check_has_token(request)
        if tokens.has_bearer(request, self._access.token):
            return
        if (form_key := request.state.wheelcron_form_key) is None:
            raise HTTPException(401, "this needs the token")
        if not tokens.matches((await _form(request)).get("key", ""), form_key):
            raise HTTPException(403, "this form is not from your session; reload its page")

    def _refusal(self, request: Request, status: int, cause: str) -> Response:
        response: Response
        if "text/html" in request.headers.get("accept", ""):
            name = "sign_in" if status == 401 else "refusal"
            response = self._render(request, (name, {"cause": cause, "status": status}))
            response.status_code = status
        elif request.url.path.endswith("/metrics"):
            response = PlainTextResponse(cause + "\n", status)
        else:
            response = JSONResponse({"ok": False, "error": cause}, status)
        if status == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response

    def _render(self, request: Request, page: Page) -> Response:
        name, values = page
        return render(
            name,
            now=self._source.now(),
            back=_way_back(request),
            form_key=request.state.wheelcron_form_key,
            guest=request.scope.get(GUEST),
            can_sign_in=bool(self._access.token),
            may_read=self._may_read(request),
            **values,
        )


def _way_back(request: Request) -> str:
    """The page to return to after signing in, which is always one of the dashboard's own."""
    here = request.scope["path"].rpartition("/")[2]
    if query := request.scope["query_string"].decode("latin-1"):
        here += f"?{query}"
    back = request.query_params.get("back", here)
    return back if _OWN_PAGE.fullmatch(back) else "./"


async def _form(request: Request) -> dict[str, str]:
    body = b""
    async for part in request.stream():
        body += part
        if len(body) > _LARGEST_FORM:
            raise HTTPException(413, "the form is too large")
    return dict(parse_qsl(body.decode("latin-1")))
