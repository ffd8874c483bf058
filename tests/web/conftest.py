import os
from contextlib import ExitStack

import httpx
import pytest
from dashboard_site import BEARER, TOKEN, Deployment
from in_browser import browser, visit  # noqa: F401 (fixtures)
from support.leases import short_lease  # noqa: F401 (a fixture)

import wheelcron
from wheelcron.web.dashboards import sessions
from wheelcron.web.dashboards.server import serving

PLAIN_HTTP = {"trust_env": False, "verify": False}  # loading certificates would slow each client


@pytest.fixture(autouse=True)
def own_temporary_folder(tmp_path, monkeypatch):
    """Without a store, sessions are files there."""
    monkeypatch.setattr(sessions, "gettempdir", lambda: tmp_path)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack):
    """Serves a scheduler or a client alone, and gives an HTTP client for it."""

    def serve(front, token=TOKEN, show_arguments=False, headers=BEARER):
        url = stack.enter_context(serving(front, "127.0.0.1:0", token, show_arguments))
        http = httpx.Client(base_url=url, headers=headers, timeout=60, **PLAIN_HTTP)
        return stack.enter_context(http)

    return serve


@pytest.fixture
def new_scheduler(stack):
    def new_scheduler(workers=1, **settings):
        scheduler = wheelcron.Scheduler(workers, **settings)
        stack.callback(scheduler.stop, timeout=0)
        return scheduler

    return new_scheduler


def settings_of(request, tmp_path):
    if request.param.startswith("sqlite"):
        return {"store": f"sqlite:///{tmp_path}/schedules.db"}
    if request.param.startswith("postgres"):
        url = request.getfixturevalue("postgres").url
        return {"store": url, "namespace": f"web_{os.urandom(6).hex()}"}
    return {}


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    """The settings of an empty store."""
    return settings_of(request, tmp_path)


@pytest.fixture(params=["memory", "sqlite scheduler", "sqlite client", "postgres client"])
def deployment(request, stack, serve, new_scheduler, tmp_path):
    """A scheduler that has not started, and a dashboard of it or of its store."""
    settings = settings_of(request, tmp_path)
    front = scheduler = new_scheduler(**settings)
    if request.param.endswith("client"):
        front = stack.enter_context(wheelcron.Client(**settings))
    return Deployment(scheduler, front, serve(front))


@pytest.fixture
def project(project):
    project.in_process = True
    return project
