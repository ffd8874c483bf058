"""Django runs only in processes of its own, since its settings are global."""

import os
import subprocess
import sys
from itertools import count
from textwrap import dedent

import pytest
from support.postgres import PASSWORD

_numbers = count(1)

SETTINGS = """
from pathlib import Path
SECRET_KEY = "only for tests"
ALLOWED_HOSTS = ["*"]
INSTALLED_APPS = {apps!r}
DATABASES = {{"default": {database!r}}}
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
TIME_ZONE = "Europe/Berlin"
"""
MANAGE = """
import os, sys
from django.core.management import execute_from_command_line
if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config")
    execute_from_command_line(sys.argv)
"""
MODELS = """
from django.db import models
class Note(models.Model):
    text = models.TextField()
"""
PRELUDE = """
import os, queue, django, wheelcron
os.environ["DJANGO_SETTINGS_MODULE"] = "config"
django.setup()
"""
RUN_ONCE = """
import datetime, queue
def outcome_of(scheduler, job, *args):
    '''"ok", or the last line of the error.'''
    ended = queue.Queue()
    unsubscribe = scheduler.subscribe(ended.put)
    now = datetime.datetime.now(datetime.UTC)
    scheduler.add(now, job, args=args, id=f"once {now}")
    run = ended.get(timeout=60)
    unsubscribe()
    return run.error.splitlines()[-1] if run.error else run.outcome.value
"""


class DjangoProject:
    """A project with the app `shop`, whose one model is Note."""

    def __init__(self, project):
        self.project, self.root, self.write = project, project.root, project.write
        self.sqlite = {"ENGINE": "django.db.backends.sqlite3", "NAME": f"{self.root}/db.sqlite3"}
        self.write({"manage.py": MANAGE, "shop/__init__.py": "", "shop/models.py": MODELS})
        self.write({"once.py": RUN_ONCE})
        self.configure()

    def configure(self, more="", *, apps=(), database=None):
        text = SETTINGS.format(apps=["shop", *apps], database=database or self.sqlite)
        self.write({"config.py": text + dedent(more)})

    def python(self, *words, status=0, env=None):
        done = subprocess.run(**self._how(words, env), capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def manage(self, *words, **how):
        return self.python("manage.py", *words, **how)

    def script(self, source, prelude=PRELUDE, **how):
        self.write({"script.py": prelude + "from once import outcome_of\n" + dedent(source)})
        return self.python("script.py", **how)

    def start(self, *words):
        with self.project.log.open("a") as log:
            process = subprocess.Popen(**self._how(words, None), stdout=log, stderr=log)
        self.project._started.append(process)
        return process

    def _how(self, words, env):
        clean = {k: v for k, v in os.environ.items() if not k.startswith(("WHEELCRON_", "DJANGO_"))}
        variables = clean | {"COLUMNS": "200"} | (env or {})
        return {"args": [sys.executable, *map(str, words)], "cwd": self.root, "env": variables}


@pytest.fixture
def shop(project):
    return DjangoProject(project)


@pytest.fixture
def postgres_database(postgres):
    """A new database, as DATABASES has it."""
    name = f"django_{os.getpid()}_{next(_numbers)}"
    postgres.sql(f"CREATE DATABASE {name}")
    where = {"HOST": "127.0.0.1", "PORT": postgres.port, "USER": "app", "PASSWORD": PASSWORD}
    yield {"ENGINE": "django.db.backends.postgresql", "NAME": name, **where}
    postgres.sql(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, shop):
    is_sqlite = request.param == "sqlite"
    return shop.sqlite if is_sqlite else request.getfixturevalue("postgres_database")
