"""Debian's uWSGI, which embeds Debian's Python."""

import os
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support.servers import program
from support.waiting import wait_for

import wheelcron

VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
STARTS = "from shop import *\nscheduler.start()\n"


@pytest.fixture
def uwsgi(host):
    """Its virtual environment is made from its own Python, and finds the packages of ours."""
    command, home = program(f"uwsgi_python{VERSION.replace('.', '')}"), host.root / "env"
    subprocess.run([f"/usr/bin/python{VERSION}", "-m", "venv", "--without-pip", home], check=True)
    folders = sysconfig.get_path("purelib"), Path(wheelcron.__file__).parents[1]
    (home / f"lib/python{VERSION}/site-packages/ours.pth").write_text("{}\n{}\n".format(*folders))

    def start(*words, **how):
        usual = "--die-on-term", "--need-app", "--module", "app", "--virtualenv", home
        host.start(command, "--http-socket", host.address, *usual, *words, **how)

    return start


@pytest.mark.parametrize("words", [[], ["--master", "--lazy-apps"]], ids=["alone", "lazy"])
def test_one_worker_runs_a_scheduler(host, uwsgi, words):
    host.write(app=STARTS)
    uwsgi("--enable-threads", *words)
    _, answer = host.get()
    assert answer == "tick"
    host.lines("asked", 1)
    host.sees_runs()
    (supervisor,) = host.supervisors()
    assert "python" in supervisor.exe()
    host.finish()


def test_an_application_that_is_loaded_once_runs_one_scheduler(host, uwsgi):
    own_hook = """
import psutil, uwsgi
append("open", [file.path for file in psutil.Process().open_files() if "shop.db" in file.path])
uwsgi.post_fork_hook = lambda: append("forked", os.getpid())
"""
    host.write(app=STARTS + own_hook)
    uwsgi("--enable-threads", "--master", "--processes", "3", store=True)
    assert {answer for _, answer in (host.get() for _ in range(6))} == {"tick"}
    host.lines("asked", 6)
    host.lines("forked", 3)
    assert host.lines("open") == ["[]"], "no connection is carried through a fork"
    (first,) = host.supervisors()
    os.kill(first.ppid(), signal.SIGHUP)  # uWSGI replaces that worker
    wait_for(lambda: host.supervisors() not in ([], [first]), "another supervisor")
    host.sees_runs()
    assert len(host.supervisors()) == 1
    host.finish()


@pytest.mark.parametrize(
    ("app", "words", "advice"),
    [
        (STARTS, [], "--enable-threads"),
        ("from shop import *\nscheduler.entries()", ["--enable-threads"], "or set lazy-apps"),
    ],
    ids=["no threads", "a read before the fork"],
)
def test_what_cannot_work_fails_at_once(host, uwsgi, app, words, advice):
    host.write(app=app)
    uwsgi(*words)
    assert host.process.wait(60) != 0
    assert advice in host.output
