"""The example product, as its README runs it, on PostgreSQL."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from support.servers import free_port
from support.waiting import wait_for

EXAMPLE = Path(__file__).parents[2] / "examples" / "django_app"
USERS = """
from django.contrib.auth.models import User
from django.test import Client
for name in ("ann", "bob", "root"):
    user = User.objects.create_user(name, f"{name}@example.com", is_staff=name == "root")
    User.objects.filter(is_staff=True).update(is_superuser=True)
    (client := Client()).force_login(user)
    print("session", client.cookies["sessionid"].value)
"""
WEEKLY = {"title": "Sales", "schedule": "Mondays at 9am", "tz": "Asia/Tokyo"}


@pytest.fixture
def example(shop, postgres_database, monkeypatch):
    (shop.root / "config.py").unlink()
    shutil.rmtree(shop.root / "shop")
    shutil.copytree(EXAMPLE, shop.root, dirs_exist_ok=True)
    monkeypatch.setenv("PGDATABASE", postgres_database["NAME"])
    for name in ("HOST", "PORT", "USER", "PASSWORD"):
        monkeypatch.setenv(f"PG{name}", str(postgres_database[name]))
    return shop


class Customer(httpx.Client):
    def submit(self, path, **form):
        self.get("/new/")
        return self.post(path, data=form | {"csrfmiddlewaretoken": self.cookies["csrftoken"]})

    def answers(self):
        with suppress(httpx.ConnectError):
            return self.get("/")


def test_its_own_tests_pass(example):
    assert "Ran 3 tests" in example.manage("test").stderr


def test_a_customer_manages_a_schedule_that_no_other_can_touch(example):
    example.manage("migrate")
    sessions = re.findall(r"session (\w+)", example.manage("shell", "-c", USERS).stdout)
    address = f"127.0.0.1:{free_port()}"
    example.start("manage.py", "runserver", "--noreload", address)
    scheduler = example.start("manage.py", "wheelcron", "run")
    how = {"base_url": f"http://{address}", "follow_redirects": True, "trust_env": False}
    ann, bob, root = (Customer(cookies={"sessionid": id}, timeout=60, **how) for id in sessions)
    with ann, bob, root:
        wait_for(ann.answers)
        example.project.wait_for_log("INFO    started")

        preview = ann.submit("/new/", **WEEKLY, preview="").text
        assert len(re.findall(r"Monday \d+ \w+ \d+, 09:00", preview)) == 5
        assert "Sales" not in ann.get("/").text
        for mistake in ({"schedule": "61 * * * *"}, {"tz": "Mars"}, {"schedule": "@every 1s"}):
            assert "errorlist" in ann.submit("/new/", **WEEKLY | mistake).text
        listed = ann.submit("/new/", **WEEKLY).text
        assert "At 09:00 on Mondays (Asia/Tokyo)" in listed
        [page] = re.findall(r'href="(/\d+/)"', listed)

        version = re.search(r'name="version" value="(\d+)"', ann.get(page).text)[1]
        yearly = WEEKLY | {"schedule": "0 8 1 7 *", "version": version}
        assert "At 08:00" in ann.submit(page, **yearly).text
        assert "changed meanwhile" in ann.submit(page, **yearly | {"title": "Lost"}).text
        ran = ann.submit(f"{page}run/").text
        assert "“Sales” ran: ok." in ran
        assert "ok, issue 1" in ran
        example.project.wait_for_log("To: ann@example.com")
        assert "Paused" in ann.submit(f"{page}pause/").text

        assert "Sales" not in bob.get("/").text
        assert bob.get(page).status_code == 404
        for action in ("", "pause/", "resume/", "run/", "delete/"):
            assert bob.submit(page + action, **WEEKLY).status_code == 404
        assert bob.get("/admin/wheelcron/dashboard/").url.path == "/admin/login/"
        assert re.search("Paused.*ok, issue 1", ann.get("/").text, re.DOTALL)

        everything = root.get("/admin/wheelcron/dashboard/entries").text
        assert "reports/clear_sessions" in everything
        assert "report:" in everything
        assert "Paused" not in ann.submit(f"{page}resume/").text
        assert "Sales" not in ann.submit(f"{page}delete/").text
        assert "report:" not in root.get("/admin/wheelcron/dashboard/entries").text
    scheduler.terminate()
    assert scheduler.wait() == 0
