"""The options and fixtures that every benchmark shares."""

import compileall
from collections import defaultdict

import page
import pytest
from figures import Figures
from peers.robfig_cron import Robfig

import wheelcron

SECTIONS = defaultdict(Figures)  # by module
INCOMPLETE = set()  # the modules of which some test was left out, skipped or failed


def pytest_addoption(parser):
    parser.addoption("--scale", type=float, default=1, help="multiplies every size")
    parser.addoption("--ageing", type=int, default=80, help="for how many seconds history ages")
    parser.addoption("--publish", action="store_true", help="at scale 1, rewrite the docs' figures")


@pytest.fixture(scope="session", autouse=True)
def bytecode():
    """As pip does on install. Under PYTHONDONTWRITEBYTECODE, each worker would compile anew."""
    compileall.compile_dir(wheelcron.__path__[0], quiet=1)


@pytest.fixture
def figures(request):
    return SECTIONS[request.module]


@pytest.fixture(scope="session")
def scaled(request):
    """Gives a size as it is, or smaller in a smoke run."""
    scale = request.config.getoption("scale")
    return lambda size, least=1: max(round(size * scale), least)


@pytest.fixture(scope="session")
def robfig(tmp_path_factory):
    return Robfig(tmp_path_factory.mktemp("robfig"))


def pytest_deselected(items):
    INCOMPLETE.update(item.module for item in items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if not report.passed:
        INCOMPLETE.add(item.module)
    return report


def pytest_terminal_summary(terminalreporter, exitstatus, config):
    for module, figures in SECTIONS.items():
        terminalreporter.section(page.title_of(module))
        terminalreporter.line(page.table(figures.rows()))
    if not SECTIONS:
        return
    if config.getoption("scale") != 1:
        terminalreporter.line("\nThis run was scaled, so the figures are not of the sizes named.")
    elif config.getoption("publish"):
        cut_short = exitstatus == pytest.ExitCode.INTERRUPTED or "::" in "".join(config.args)
        for module, figures in SECTIONS.items():
            page.update(module, figures.rows(), keep_others=cut_short or module in INCOMPLETE)
        page.finish()
        terminalreporter.line(f"\nThe figures are now in {page.PATH}")
