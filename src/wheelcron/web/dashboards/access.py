"""Who may read and who may edit.

A script sends the token as a bearer. A browser trades it for a signed cookie, and each of its forms
repeats a value derived from that cookie, which another site cannot know. The cookie is good only
while its session is open.
"""

import hmac
import secrets
from ipaddress import ip_address
from time import time
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import Response

from wheelcron._model.errors import OptionError
from wheelcron.web import tokens
from wheelcron.web.dashboards.sessions import Sessions

_COOKIE = "wheelcron_session"
_SESSION_SECONDS = 12 * 3600
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")


class SignIn(NamedTuple):
    id: str
    form_key: str  # what its forms must hold


class Guest(NamedTuple):
    """A reader whom the application has signed in. It checks the keys of their forms too."""

    form_key: str | None  # None if they may not edit
    home: str  # the way back to the application


GUEST = "wheelcron.guest"  # its key in the request's scope


class Access:
    """With `local_name`, it is on loopback, and only requests that name loopback read freely."""

    def __init__(self, token: object, *, private: bool, local_name: str | None = None) -> None:
        self.token = tokens.usable(token)
        if token is not None and not self.token:
            raise OptionError(
                f"the dashboard's token must be {tokens.SHORTEST} or more ASCII characters; "
                "`openssl rand -hex 16` makes one"
            )
        self._private = private
        self._local_name = local_name

    @property
    def what_to_set(self) -> str:
        """For a reader who is refused, when there is no token to ask for."""
        if self._local_name is not None:
            return (
                "without a token, the dashboard answers only as localhost, and not through a "
                "proxy; set WHEELCRON_TOKEN"
            )
        return (
            "this dashboard is private, and has no token: pass token=... to dashboard(), or "
            "private=False if your application checks who may reach it"
        )

    def reads_without_session(self, request: Request) -> bool:
        is_known = GUEST in request.scope or tokens.has_bearer(request, self.token)
        return is_known or self._is_open_to(request)

    def session_of(self, request: Request) -> SignIn | None:
        """The session that a genuine cookie names. It may have been closed since."""
        text, _, signature = request.cookies.get(_COOKIE, "").rpartition(".")
        if not self.token or not tokens.matches(signature, self._sign("session", text)):
            return None
        if time() >= int(text.partition(".")[0]):
            return None
        return SignIn(self._sign("id", text), self._sign("form", text))

    def sign_in(self, request: Request, response: Response, sessions: Sessions) -> None:
        """It blocks."""
        now = int(time())
        text = f"{now + _SESSION_SECONDS}.{secrets.token_hex(16)}"
        sessions.open(self._sign("id", text), now + _SESSION_SECONDS, now)
        _set_cookie(request, response, f"{text}.{self._sign('session', text)}", _SESSION_SECONDS)

    def sign_out(self, request: Request, response: Response, sessions: Sessions) -> None:
        """It blocks. If the session cannot be closed it raises, and the browser can try again."""
        if session := self.session_of(request):
            sessions.close(session.id)
        _set_cookie(request, response, "", 0)

    def _sign(self, purpose: str, session: str) -> str:
        return hmac.new(self.token.encode(), f"{purpose} {session}".encode(), "sha256").hexdigest()

    def _is_open_to(self, request: Request) -> bool:
        """Another site can point its own name at loopback, and then read as that origin."""
        if self._private or self._local_name is None:
            return not self._private
        if any(header in request.headers for header in _PROXY_HEADERS):
            return False
        try:
            name = request.url.hostname or ""
            return name in (self._local_name, "localhost") or ip_address(name).is_loopback
        except ValueError:
            return False


def is_cross_site(request: Request) -> bool:
    return request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none")


def _came_by_tls(request: Request) -> bool:
    """A server trusts only proxies that it is told of. A false header harms only its sender."""
    headers = request.headers
    return (
        request.scope["scheme"] == "https"
        or headers.get("origin", "").startswith("https:")
        or headers.get("x-forwarded-proto", "").lower().startswith("https")
    )


def _set_cookie(request: Request, response: Response, value: str, seconds: int) -> None:
    # With no path, a browser keeps it for the folder that it sees, whatever a proxy has rewritten.
    secure = _came_by_tls(request)
    response.set_cookie(_COOKIE, value, seconds, path=None, secure=secure, httponly=True)
