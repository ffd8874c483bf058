import contextlib
import gc
import os
import signal
import sys
import zlib

import psutil
import pytest
from hypothesis import settings
from support.postgres import PostgresServer
from support.processes import started_since
from support.projects import Project
from support.servers import RedisServer
from support.waiting import wait_for

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# The tests start thousands of interpreters. Without bytecode, each would compile all it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

# A shell's background job ignores these, and so would each process that a test sends them to.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)

# The files with the longest tests have one of these words in their names.
LONG = {"browser", "chaos", "machine", "packaging", "pyinstaller", "runtimes", "soak"}


def pytest_collection_modifyitems(config, items):
    """Arranges a parallel run, which needs `--dist loadgroup`.

    Long tests start first. The rest are mixed in a fixed order, so that tests which compute run
    beside tests which wait. Tests that share a module's fixture go to one process, in a row.
    """
    if not hasattr(config, "workerinput"):
        return
    for item in items:
        fixtures = item._fixtureinfo.name2fixturedefs.values()
        if any(definitions[-1].scope == "module" for definitions in fixtures):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))

    def place(item):
        return LONG.isdisjoint(item.path.stem.split("_")), zlib.crc32(item.nodeid.encode())

    items.sort(key=place)


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk every test and all that they import


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every server, so a skip for a missing one is a failure there."""
    report = yield
    if report.skipped and os.environ.get("CI") and "is not installed" in str(report.longrepr):
        report.outcome = "failed"
    return report


@pytest.fixture(autouse=True)
def _no_process_left():
    """Sees only this process's descendants, so tests that run beside it do not count."""
    before = {*psutil.pids()}
    yield
    wait_for(lambda: not started_since(before, "wheelcron: "), "wheelcron's processes to end")


@pytest.fixture
def redis_server(tmp_path):
    server = RedisServer(tmp_path)
    server.start()
    yield server
    server.stop()


@pytest.fixture(scope="session")
def postgres():
    """One cluster for all tests, which keep apart by namespace."""
    with PostgresServer(fsync="off") as server:
        yield server


@pytest.fixture
def project(tmp_path):
    """An empty working directory, whose modules are forgotten after the test."""
    project = Project(tmp_path)
    path, modules = sys.path[:], set(sys.modules)
    with contextlib.chdir(tmp_path):
        yield project
    project.close()
    for name in set(sys.modules) - modules:
        spec = getattr(sys.modules[name], "__spec__", None)
        if str(tmp_path) in repr(spec):
            del sys.modules[name]
    sys.path[:] = path
