"""Serves the dashboard's ASGI app from a Django view.

Its calls are made in the request's own thread, so nothing in it ever waits for an event loop. It
needs none, and works alike under WSGI, ASGI and gevent.
"""

from collections.abc import Callable, Coroutine, MutableMapping
from functools import lru_cache
from importlib.resources import files
from mimetypes import guess_type
from typing import Any, TypeVar

from django.http import Http404, HttpResponse
from starlette.applications import Starlette

from wheelcron._api.handle import Handle
from wheelcron.django import client
from wheelcron.django._setting import app_settings
from wheelcron.web.dashboards.access import GUEST, Access, Guest
from wheelcron.web.dashboards.app import build
from wheelcron.web.dashboards.patience import Patience

T = TypeVar("T")


class _InThisThread(Patience):
    def __init__(self) -> None:
        """It has no threads to count."""

    async def call(self, function: Callable[[], T], seconds: float | None = None) -> T:
        return function()


def respond(request: Any, page: str, form_key: str | None, home: str) -> Any:
    """For a request whose user, and CSRF token, the admin has accepted."""
    if page.startswith("static/"):
        return _static_file(page.removeprefix("static/"))
    scope = {
        "type": "http",
        "method": request.method,
        "scheme": request.scheme,
        "path": f"/{page}",
        "query_string": request.GET.urlencode().encode(),
        "headers": [(b"accept", b"text/html")],
        GUEST: Guest(form_key, home),
    }
    response = HttpResponse()

    async def receive() -> dict[str, Any]:
        return {"type": "http.request", "body": request.POST.urlencode().encode()}

    async def send(message: MutableMapping[str, Any]) -> None:
        response.status_code = message.get("status", response.status_code)
        for name, value in message.get("headers", ()):
            response[name.decode()] = value.decode("latin-1")
        response.write(message.get("body", b""))

    _complete(_app_of(client(), app_settings().show_arguments)(scope, receive, send))
    return response


@lru_cache(maxsize=1)
def _app_of(handle: Handle, show_arguments: bool) -> Starlette:
    app = build(handle, Access(None, private=True), show_arguments, _InThisThread)
    app.router.redirect_slashes = False  # it would not know the admin's prefix
    return app


def _complete(steps: Coroutine[Any, Any, None]) -> None:
    try:
        steps.send(None)
    except StopIteration:
        return
    steps.close()
    raise RuntimeError("the dashboard waited for an event loop, which a Django view does not have")


def _static_file(name: str) -> Any:
    for file in files("wheelcron.web.dashboards").joinpath("static").iterdir():
        if file.name == name:
            kind, _ = guess_type(name)
            return HttpResponse(file.read_bytes(), content_type=kind)
    raise Http404
