"""Who may read and who may edit."""

import asyncio
import re
from functools import partial

import httpx
import pytest
from dashboard_site import AWKWARD, BEARER, TOKEN, nothing, read
from fastapi import FastAPI
from support.waiting import wait_for

from wheelcron import OptionError
from wheelcron.testing import FakeScheduler
from wheelcron.web import dashboard
from wheelcron.web.dashboards import access

ACTIONS = ["pause", "resume", "run-now"]


@pytest.fixture
def scheduler():
    with FakeScheduler() as scheduler:
        scheduler.add("@yearly", nothing, id="report")
        yield scheduler


@pytest.fixture
def serve(serve):
    """Its clients do not have the token."""
    return partial(serve, headers={})


def ask_mounted(cron, method, path, **headers):
    app = FastAPI()
    app.mount("/cron", cron)
    http = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost/cron")
    return asyncio.run(http.request(method, path, headers=headers))


def is_untouched(scheduler):
    return not scheduler.entry("report").paused and not scheduler.advance(1)


def sign_in(http):
    """Returns the key of the session's forms."""
    assert http.post("sign-in", data={"token": f" {TOKEN}\n"}).status_code == 303
    return re.search(r'name="key" value="(\w+)"', http.get("").text)[1]


def test_the_token_pauses_resumes_and_runs(deployment):
    scheduler, front, http = deployment
    front.add("@yearly", nothing, id=AWKWARD, tenant="acme")
    scheduler.start()

    def post(action, **query):
        return http.post(action, params=query, headers=BEARER)

    assert post("pause", id=AWKWARD).json() == {"ok": True}
    assert front.entry(AWKWARD).paused
    post("resume", tenant="acme").raise_for_status()
    assert not front.entry(AWKWARD).paused
    key = post("run-now", id=AWKWARD, job="dashboard_site:fail").json()["key"]
    [run] = wait_for(front.history, "the run")
    assert (run.key, run.outcome) == (key, "ok")
    assert {post(action, id="unknown").status_code for action in ACTIONS} == {404}
    assert {post(action, tenant="acne").status_code for action in ("pause", "resume")} == {404}
    assert {post(action).status_code for action in ACTIONS} == {400}


def test_the_token_suspends_a_tenant_and_its_pages_say_so(deployment):
    _, front, http = deployment
    for id in ("a", "b"):
        front.add("@yearly", nothing, id=id, tenant="acme")
    front.set_tenant("acme", weight=4, rate=(100, 60))

    def post(action, headers=BEARER, **query):
        return http.post(action, params=query, headers=headers).status_code

    def page(path, **query):
        return http.get(path, params=query, headers=BEARER).text

    assert post("suspend", {}, tenant="acme") == post("unsuspend", {}, tenant="acme") == 401
    assert (post("suspend", tenant="acne"), post("suspend", id="a")) == (404, 400)
    assert post("suspend", tenant="acme", reason="<b>unpaid") == 200
    assert post("pause", id="b", reason="<i>away") == 200
    pages = [page("entries", tenant="acme"), page("entry", id="a"), page("runs", tenant="acme")]
    pages.append(page("tenant", name="acme"))
    assert all("&lt;b&gt;unpaid" in text for text in pages)
    assert all("weight 4, 100 starts in 1 min" in text for text in pages[:2])
    assert "&lt;i&gt;away" in page("entry", id="b")
    assert ">suspended<" in page("entries")
    assert post("unsuspend", tenant="acme") == 200
    assert not front.tenant("acme").suspended


def test_without_a_token_it_is_read_only(scheduler, serve):
    http = serve(scheduler, token=None)
    page = read(http, "entry", id="report")
    assert "read-only" in page
    assert "Pause" not in page
    for action in [*ACTIONS, "sign-in"]:
        response = http.post(f"{action}?id=report", headers={"Authorization": "Bearer"})
        assert response.status_code == 403
    assert is_untouched(scheduler)


@pytest.mark.parametrize("action", ["pause", "run-now"])
def test_an_edit_needs_the_token_or_a_form_of_the_session(scheduler, serve, action):
    http, path = serve(scheduler), f"{action}?id=report"
    assert http.post(path).status_code == 401
    assert http.post(path, headers={"Authorization": f"Bearer {TOKEN}x"}).status_code == 401
    assert http.get(path, headers=BEARER).status_code == 405
    assert http.post("sign-in", data={"token": "é" * 20}).status_code == 401
    assert http.post("sign-in", data={"token": "x" * 5000}).status_code == 413
    earlier_key, key = sign_in(http), sign_in(http)
    assert http.post(path).status_code == 403
    assert http.post(path, data={"key": earlier_key}).status_code == 403
    for site in ("cross-site", "same-site"):
        assert (
            http.post(path, data={"key": key}, headers={"Sec-Fetch-Site": site}).status_code == 403
        )
    assert is_untouched(scheduler)
    assert http.post(path, data={"key": key}).status_code == 303
    assert not is_untouched(scheduler)


def test_a_session_ends_with_time_or_with_its_token(scheduler, serve, monkeypatch):
    http, changed = serve(scheduler), serve(scheduler, token=TOKEN[::-1])
    key = sign_in(http)
    changed.cookies = http.cookies
    assert changed.post("pause?id=report", data={"key": key}).status_code == 401
    later = access.time() + 13 * 3600
    monkeypatch.setattr(access, "time", lambda: later)
    assert http.post("pause?id=report", data={"key": key}).status_code == 401
    assert is_untouched(scheduler)


@pytest.mark.parametrize(
    ("back", "location"), [("entry?id=a%2Fb", "entry?id=a%2Fb"), ("//localhost/", "./"), ("", "./")]
)
def test_signing_in_leads_only_to_the_dashboards_own_pages(scheduler, serve, back, location):
    response = serve(scheduler).post("sign-in", params={"back": back}, data={"token": TOKEN})
    assert response.headers["Location"] == location
    assert "HttpOnly" in response.headers["Set-Cookie"]
    assert TOKEN not in response.headers["Set-Cookie"]


def test_on_loopback_without_a_token_only_direct_requests_for_localhost_read(scheduler, serve):
    http = serve(scheduler, token=None)
    for headers in ({"Host": "cron.example"}, {"X-Forwarded-For": "127.0.0.2"}):
        response = http.get("entries", headers=headers)
        assert response.status_code == 403
        assert "set WHEELCRON_TOKEN" in response.text
    for name in ("LOCALHOST:80", "[::1]:8080", "127.0.0.1"):
        assert http.get("entries", headers={"Host": name}).status_code == 200


@pytest.mark.parametrize("token", ["", "short", " " * 20, "é" * 20, b"x" * 20])
def test_a_weak_token_is_refused(scheduler, token):
    with pytest.raises(OptionError, match="16 or more ASCII characters"):
        dashboard(scheduler, token=token)


def test_served_with_a_token_all_data_needs_it(scheduler, serve):
    http = serve(scheduler)
    for path in ("", "entries", "entry?id=report", "runs", "forecast", "metrics"):
        assert http.get(path).status_code == 401
        assert http.get(path, headers=BEARER).status_code == 200
    assert http.get("healthz").json()["ok"]


@pytest.mark.parametrize("token", [None, TOKEN])
@pytest.mark.parametrize("accept", ["text/html", "*/*"])
def test_mounted_no_route_shows_data_by_default(scheduler, token, accept):
    scheduler.add("@yearly", nothing, id="payroll", tenant="acme")
    cron = dashboard(scheduler, token=token)
    asked = [
        (method, route.path)
        for route in cron.routes
        for method in getattr(route, "methods", set()) - {"HEAD"}
        if route.path != "/healthz" and (not token or route.path != "/sign-in")
    ]
    assert len(asked) >= 10
    for method, path in asked:
        response = ask_mounted(cron, method, f"{path}?id=report", Accept=accept)
        assert response.status_code == (401 if token else 403)
        assert not re.search("payroll|acme|wheelcron_", response.text)
        assert token or re.search("token=.*private=False", response.text)
    assert ask_mounted(cron, "GET", "/healthz").json()["ok"]
    assert is_untouched(scheduler)


def test_only_false_makes_it_public(scheduler):
    assert "report" in ask_mounted(dashboard(scheduler, private=False), "GET", "/entries").text
    with pytest.raises(OptionError, match="True or False"):
        dashboard(scheduler, private=None)


def test_signing_out_ends_that_session_on_every_dashboard(deployment, serve):
    front = deployment.front
    front.add("@yearly", nothing, id="report")
    first, second, colleague = serve(front), serve(front), serve(front)
    key, _ = sign_in(first), sign_in(colleague)
    copied = dict(first.cookies)
    second.cookies = copied
    assert second.get("entries").status_code == 200
    assert second.post("sign-out", data={"key": key}).status_code == 303
    for http in (first, second, serve(front)):
        http.cookies = copied
        assert http.get("entries").status_code == 401
        assert http.post("pause?id=report", data={"key": key}).status_code == 401
    assert colleague.get("entries").status_code == 200


def test_with_no_folder_to_write_in_sessions_are_kept_in_memory(scheduler, serve, tmp_path):
    tmp_path.rmdir()
    http = serve(scheduler)
    key, copied = sign_in(http), dict(http.cookies)
    assert http.post("sign-out", data={"key": key}).status_code == 303
    http.cookies = copied
    assert http.get("entries").status_code == 401


def test_a_sign_in_clears_away_expired_sessions(scheduler, serve, tmp_path, monkeypatch):
    sign_in(serve(scheduler))
    [expired] = tmp_path.iterdir()
    later = access.time() + 13 * 3600
    monkeypatch.setattr(access, "time", lambda: later)
    sign_in(serve(scheduler))
    [kept] = tmp_path.iterdir()
    assert kept != expired
