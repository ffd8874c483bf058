"""Development servers that restart when a file changes."""

import sys

import pytest
from support.processes import wait_until_gone
from support.waiting import wait_for

ASGI = """
from contextlib import asynccontextmanager
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route
from shop import respond, scheduler

@asynccontextmanager
async def lifespan(app):
    with scheduler:
        yield

routes = [Route("/", lambda request: Response(respond()))]
"""
FLASK = """
from flask import Flask
from shop import respond, scheduler

app = Flask(__name__)
app.get("/")(respond)
scheduler.start()
"""
DJANGO = {
    "settings": "SECRET_KEY, DEBUG, INSTALLED_APPS, ROOT_URLCONF = 'x', True, ['app.Shop'], 'urls'",
    "urls": """
        from django.http import HttpResponse
        from django.urls import path
        from shop import respond
        urlpatterns = [path("", lambda request: HttpResponse(respond()))]
    """,
    "app": """
        import os
        from django.apps import AppConfig

        class Shop(AppConfig):
            name = "jobs"
            path = os.getcwd()

            def ready(self):
                from shop import scheduler
                scheduler.start()
    """,
}


def survives_a_reload(host):
    assert host.get()[1] == "tick"
    host.sees_runs()
    (first,) = host.supervisors()
    family = [first, *first.children(recursive=True)]

    def has_reloaded():
        if first in host.supervisors():  # a watcher misses a change that precedes its first look
            (host.root / "app.py").touch()
        return host.supervisors() not in ([], [first])

    wait_for(has_reloaded, "a reload", 60)
    wait_until_gone(*family)
    host.sees_runs()
    assert len(host.supervisors()) == 1
    host.finish()


@pytest.mark.parametrize(
    "ending",
    [
        "app = Starlette(routes=routes, lifespan=lifespan)",
        "app = Starlette(routes=routes); scheduler.start()",
    ],
    ids=["lifespan", "import"],
)
def test_uvicorn(host, ending):
    host.write(app=ASGI + ending)
    host.start_module("uvicorn", "app:app", "--reload", "--port", str(host.port))
    survives_a_reload(host)


def test_a_script_that_starts_and_then_calls_uvicorns_reloader_is_told_to_move_the_start(host):
    ending = f"""
app = Starlette(routes=routes)
scheduler.start()
if __name__ == "__main__":
    import uvicorn
    uvicorn.run("app:app", reload=True, port={host.port})
"""
    host.write(app=ASGI + ending)
    host.start(sys.executable, "app.py")
    wait_for(lambda: "Move the call into the application's lifespan" in host.output, timeout=60)
    assert len(host.supervisors()) == 1


def test_djangos_runserver(host):
    host.write(**DJANGO)
    host.start_module("django", "runserver", host.address, "--settings", "settings")
    survives_a_reload(host)


def test_flask_run(host):
    host.write(app=FLASK)
    host.start_module("flask", "run", "--debug", "--port", str(host.port))
    survives_a_reload(host)


def test_a_script_that_starts_and_then_calls_flasks_reloader_is_told_what_to_use(host):
    host.write(app=f"{FLASK}app.run(debug=True, port={host.port})")
    host.start(sys.executable, "app.py")
    assert host.process.wait(60) == 1
    assert "each job would run twice. Use `flask run --debug`" in host.output
