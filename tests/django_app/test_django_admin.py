"""The dashboard in the admin, on real servers, under a prefix."""

import re
from contextlib import ExitStack, suppress

import httpx
import pytest
from support.servers import free_port
from support.waiting import wait_for

APPS = [f"django.contrib.{name}" for name in ("admin", "auth", "contenttypes", "sessions")]
SETTINGS = """
ROOT_URLCONF = "urls"
STATIC_URL = "static/"
SILENCED_SYSTEM_CHECKS = ["admin.E404", "admin.E406", "admin.E409"]
DATABASES["default"]["ATOMIC_REQUESTS"] = True
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
]
TEMPLATES = [{
    "BACKEND": "django.template.backends.django.DjangoTemplates",
    "APP_DIRS": True,
    "OPTIONS": {"context_processors": [
        "django.template.context_processors.request",
        "django.contrib.auth.context_processors.auth",
    ]},
}]
"""
FILES = {
    "urls.py": """
        from django.contrib import admin
        from django.urls import path
        urlpatterns = [path("back/office/", admin.site.urls)]
    """,
    "asgi.py": """
        import os
        from django.core.asgi import get_asgi_application
        os.environ["DJANGO_SETTINGS_MODULE"] = "config"
        app = get_asgi_application()
    """,
}
USERS = """
import io
from django.contrib.auth.models import Permission, User
from django.core.management import call_command
call_command("migrate", run_syncdb=True, verbosity=0)
call_command("makemigrations", check=True, verbosity=0)
call_command("dumpdata", stdout=io.StringIO())
for name in ("view", "change", "other"):
    user = User.objects.create_user(name, password="pass", is_staff=True)
    user.user_permissions.set(Permission.objects.filter(codename=f"{name}_dashboard"))
wheelcron.django.client().add("@daily", "os:getpid", id="é <b>", tenant="acme", args=["secret"])
"""
ADMIN = "/back/office/"
HOME = f"{ADMIN}wheelcron/dashboard/"
ENTRY = {"id": "é <b>"}


@pytest.fixture(params=["wsgi on sqlite", "asgi on postgres"])
def visit(request, shop):
    """Gives a browser in which this user has signed in."""
    port, is_wsgi = free_port(), request.param.startswith("wsgi")
    database = None if is_wsgi else request.getfixturevalue("postgres_database")
    shop.configure(SETTINGS, apps=["wheelcron.django", *APPS], database=database)
    shop.write(FILES)
    shop.script(USERS)
    if is_wsgi:
        shop.start("manage.py", "runserver", "--noreload", f"127.0.0.1:{port}")
    else:
        shop.start("-m", "uvicorn", "asgi:app", "--port", port)

    def login_page(browser):
        with suppress(httpx.ConnectError):
            return browser.get(f"{ADMIN}login/")

    def visit(user):
        browser = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False)
        browsers.callback(browser.close)
        wait_for(lambda: login_page(browser))
        if user:
            form = {"username": user, "password": "pass"}
            form["csrfmiddlewaretoken"] = browser.cookies["csrftoken"]
            assert browser.post(f"{ADMIN}login/", data=form).status_code == 302
        return browser

    with ExitStack() as browsers:
        yield visit


def test_staff_read_and_edit_as_their_permissions_allow(visit):
    stranger, other, reader, editor = map(visit, (None, "other", "view", "change"))
    for page in ("", "entries", "metrics", "static/dashboard.css"):
        assert stranger.get(HOME + page).headers["location"].startswith(f"{ADMIN}login/")
        assert other.get(HOME + page).status_code == 403
    assert HOME not in other.get(ADMIN).text
    assert HOME in reader.get(ADMIN).text

    for page in ("", "entries", "runs", "forecast", "metrics"):
        assert reader.get(HOME + page).status_code == 200
    assert reader.get(f"{HOME}static/dashboard.css").headers["content-type"] == "text/css"
    for page in ("missing", "entries/", "static/missing.css"):
        assert reader.get(HOME + page).status_code == 404
    shown = reader.get(f"{HOME}entry", params=ENTRY)
    assert "é &lt;b&gt;" in shown.text
    assert f'href="{ADMIN}"' in shown.text
    assert "default-src 'none'" in shown.headers["content-security-policy"]
    assert not re.search('name="key"|secret|Sign', shown.text)

    def pause(browser, key, entry=ENTRY):
        return browser.post(f"{HOME}pause", params=entry, data={"key": key}, follow_redirects=True)

    key = re.search(r'name="key" value="(\w+)"', editor.get(f"{HOME}entry", params=ENTRY).text)[1]
    assert pause(reader, reader.cookies["csrftoken"]).status_code == 403
    for wrong in ("", reader.cookies["csrftoken"]):
        assert pause(editor, wrong).status_code == 403
    after_login = editor.get(f"{HOME}pause", params=ENTRY, follow_redirects=True)
    assert "The pause was not carried out" in after_login.text
    assert "Resume" not in editor.get(f"{HOME}entry", params=ENTRY).text
    assert pause(editor, key, {"id": "missing"}).status_code == 404
    paused = pause(editor, key)
    assert (paused.url.path, "Resume" in paused.text) == (f"{HOME}entry", True)
    assert "pause: é &lt;b&gt;" in editor.get(ADMIN).text
