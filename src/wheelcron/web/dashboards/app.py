"""The dashboard's routes, and what every request goes through."""

import logging
import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar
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
from wheelcron.web.dashboards.edits import ACTIONS, Edits, page_of
from wheelcron.web.dashboards.entry_pages import EntryPages
from wheelcron.web.dashboards.health import NO_ANSWER, judge
from wheelcron.web.dashboards.pages import Pages
from wheelcron.web.dashboards.queries import Page
from wheelcron.web.dashboards.rendering import compile_templates, render
from wheelcron.web.dashboards.sessions import Sessions
from wheelcron.web.dashboards.source import Cluster, ReplicaView, Source
from wheelcron.web.dashboards.tenant_pages import TenantPages

T = TypeVar("T")
Endpoint = Callable[[Request], Awaitable[Response]]

_log = logging.getLogger("wheelcron")
_LARGEST_FORM = 4096
_PEERS_SECONDS = 0.5
_OWN_PAGE = re.compile(r"(entries|entry|tenants?|running|runs|failures|forecast)(\?[!-~]*)?")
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

    Whoever has `token` may read, pause, resume and run entries, cancel runs, and suspend tenants.
    With `private=False`, anyone whom the application lets through may read. /healthz is open, and
    gives only a level and the kinds of problem.

    `show_arguments` shows the arguments and results of entries. The dependencies of FastAPI do not
    apply to a mounted app, so guard one that is not private with middleware or a proxy.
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
    site, pages = _Site(source, access, show_arguments, caller), Pages(source)
    entries, tenants = EntryPages(source, show_arguments), TenantPages(source)
    # Every link is relative and every page is at one depth, so it works under any prefix.
    return Starlette(
        exception_handlers={HTTPException: _refuse_plainly},
        routes=[
            site.page("/", pages.overview),
            site.page("/entries", entries.entries),
            site.page("/entry", entries.entry),
            site.page("/tenants", tenants.tenants),
            site.page("/tenant", tenants.tenant),
            site.page("/running", pages.running),
            site.page("/failures", pages.failures),
            site.page("/runs", pages.runs),
            site.page("/forecast", pages.forecast),
            site.route("/metrics", site.scrape, "GET"),
            Route("/healthz", site.health, name="healthz"),
            site.route("/sign-in", site.sign_in, "GET", "POST"),
            site.route("/sign-out", site.sign_out, "POST"),
            *(site.route(f"/{name}", partial(site.edit, name), "GET", "POST") for name in ACTIONS),
            Mount("/static", StaticFiles(packages=[(__package__, "static")])),
        ],
    )


async def _refuse_plainly(_request: Request, error: Any) -> Response:
    """An older Starlette's own handler needs an event loop, which Django's views do not have."""
    return PlainTextResponse(error.detail, error.status_code, error.headers)


class _Site:
    def __init__(
        self, source: Source, access: Access, show_arguments: bool, caller: type[patience.Patience]
    ) -> None:
        self._source = source
        self._access = access
        self._show_arguments = show_arguments
        self._edits = Edits(source)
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
        self._check_editor(request, await _form(request))
        response = RedirectResponse("./", 303)
        await self._with_sessions(partial(self._access.sign_out, request, response))
        return response

    async def edit(self, action: str, request: Request) -> Response:
        if request.method != "POST":  # an application's own sign-in page leads back here
            self._check_reader(request)
            if "text/html" not in request.headers.get("accept", ""):
                raise HTTPException(405, f"{action} takes a POST")
            return RedirectResponse(_way_back(request), 303)
        by_button = not tokens.has_bearer(request, self._access.token)
        form = await _form(request) if by_button else {}
        self._check_editor(request, form, action)
        fields = {"reason": form.get("reason", "").strip(), **request.query_params}
        try:
            answer = await self._patience.call(self._edits.prepare(action, fields, by_button))
        except TimeoutError:
            cause = f"{self._source.name} has not answered; the {action} may still take effect"
            raise HTTPException(503, cause) from None
        field = next(name for name in ("key", "id", "tenant") if name in fields)
        _log.info("dashboard: %s, for the %s %r", action, field, fields[field])
        if not by_button:
            return JSONResponse({"ok": True, **answer})
        done = action if answer.pop("found", True) else "too-late"
        return RedirectResponse(_after_edit(request, done=done, **answer), 303)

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

    def _check_editor(self, request: Request, form: dict[str, str], action: str = "") -> None:
        if GUEST in request.scope and request.state.wheelcron_form_key:
            return
        self._check_has_token(request)
        if tokens.has_bearer(request, self._access.token):
            return
        dropped = f", so the {action} was not carried out" if action else ""
        if (form_key := request.state.wheelcron_form_key) is None:
            why = "your sign-in has ended" if "key" in form else "this needs the token"
            raise HTTPException(401, f"{why}{dropped}")
        if not tokens.matches(form.get("key", ""), form_key):
            raise HTTPException(403, f"this form is not from your session{dropped}; reload it")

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
        (name, values), query = page, request.query_params
        common = {
            "now": self._source.now(),
            "back": _way_back(request),
            "form_key": request.state.wheelcron_form_key,
            "guest": request.scope.get(GUEST),
            "can_sign_in": bool(self._access.token),
            "may_read": self._may_read(request),
            "stored": self._source.service.stored,
            "show_results": self._show_arguments,  # they are the customers' data too
            "done": query.get("done"),
            "done_key": query.get("key"),
            "dropped": query["dropped"] if query.get("dropped") in ACTIONS else None,
        }
        return render(name, **common | values)


def _way_back(request: Request) -> str:
    """The page to return to after signing in, which is always one of the dashboard's own."""
    here = request.scope["path"].rpartition("/")[2]
    if here in ACTIONS:
        return _after_edit(request, dropped=here)
    if query := request.scope["query_string"].decode("latin-1"):
        here += f"?{query}"
    back = request.query_params.get("back", here)
    return back if _OWN_PAGE.fullmatch(back) else "./"


def _after_edit(request: Request, **notice: str) -> str:
    back = request.query_params.get("back", "")
    page = back if _OWN_PAGE.fullmatch(back) else page_of(request.query_params)
    return f"{page}{'&' if '?' in page else '?'}{urlencode(notice)}"


async def _form(request: Request) -> dict[str, str]:
    body = b""
    async for part in request.stream():
        body += part
        if len(body) > _LARGEST_FORM:
            raise HTTPException(413, "the form is too large")
    return dict(parse_qsl(body.decode("latin-1")))
