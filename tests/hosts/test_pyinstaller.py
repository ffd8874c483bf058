"""A frozen application, whose `sys.executable` is the application itself."""

import subprocess
import sys
import tomllib
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name

import pytest

import wheelcron

MAIN = """
from shop import *
append("launched", os.getpid())
scheduler.add("@every 100ms", "jobs:note", args=["by name"], id="named")
scheduler.run()
"""


def test_a_build_runs_jobs_and_is_launched_once(host):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    (hooks,) = resolve_name(project["entry-points"]["pyinstaller40"]["hook-dirs"])()
    is_registered = any("wheelcron" in one.value for one in entry_points(group="pyinstaller40"))
    # Reading packages that the build does not need would take most of its time.
    unneeded = ["psycopg", "redis", "setuptools", "numpy", "rich", "pygments"]
    host.write(main=MAIN)
    build = subprocess.run(
        [
            *(sys.executable, "-m", "PyInstaller", "--log-level", "WARN", "main.py"),
            *("--paths", Path(wheelcron.__file__).parents[1]),  # for an editable install
            *([] if is_registered else ["--additional-hooks-dir", hooks]),
            *(f"--exclude-module={name}" for name in unneeded),
        ],
        cwd=host.root,
        capture_output=True,
        text=True,
    )
    assert build.returncode == 0, build.stderr
    for source in host.root.glob("*.py"):
        source.unlink()
    host.start(host.root / "dist/main/main", store=True)
    host.sees_runs()
    host.lines("by name", 1)
    host.finish()
    assert (host.process.returncode, len(host.lines("launched"))) == (0, 1)


def test_a_build_without_the_hook_fails_at_once(monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    with pytest.raises(wheelcron.SchedulerError, match="wheelcron's hook") as refusal:
        wheelcron.Scheduler(1).run()
    assert refusal.value.__context__ is None
