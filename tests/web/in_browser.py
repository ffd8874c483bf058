"""The dashboard in Chromium, mounted under a prefix of an application."""

import socket
import threading

import pytest
import uvicorn
from dashboard_site import TOKEN
from fastapi import FastAPI
from playwright.sync_api import expect, sync_playwright
from support.servers import program, unsanitized
from support.waiting import wait_for

QUIET = "--disable-background-networking --disable-component-update --disable-sync --disable-quic"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=QUIET.split(), env=unsanitized()
        )


@pytest.fixture
def visit(browser, stack):
    """Opens an app's first page. No page may raise, or ask for anything outside the app."""
    problems = []

    def visit(app, **how):
        application = FastAPI()
        application.mount("/admin/cron", app)
        server = uvicorn.Server(uvicorn.Config(application, log_config=None, ws="none"))
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        home = f"http://127.0.0.1:{listener.getsockname()[1]}/admin/cron"
        page = stack.enter_context(browser.new_context(base_url=f"{home}/", **how)).new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: "Policy" in line.text and problems.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(home) or problems.append(sent.url))
        if how.get("java_script_enabled", True):
            page.clock.install()
        page.goto(home)
        return page

    yield visit
    assert not problems


def sign_in(page, token=TOKEN):
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Sign in").click()


def skip_to_refresh(page, after=lambda: True):
    wait_for(after)
    page.wait_for_load_state()
    page.clock.fast_forward(5000)
