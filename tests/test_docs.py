"""The manual's examples run, and its links lead somewhere.

A page's blocks that start with `>>>` are one doctest, and those that have tests are one file for
pytest. Any other Python block runs on its own. One whose first line is a comment with a path is
also a file for the rest. A page's commands run in order, in one project. A block after
`<!-- fragment -->` is only parsed.
"""

import ast
import configparser
import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
import tomllib
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

import httpx
import pytest
import yaml
from support.waiting import wait_for

import wheelcron

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"  # its steps depend on each other, so it has its own test
TUTORIAL_ERROR = "ValueError: cannot send to 'no address'"
GUIDES = [page for page in MANUAL if page != TUTORIAL]
PAGES = [*MANUAL, *sorted(ROOT.glob("examples/*/README.md"))]
FENCE = re.compile(
    r"^(?P<fragment> *<!-- fragment -->\n)? *```(?P<language>\w*)\n(?P<code>.*?)^ *```$",
    re.MULTILINE | re.DOTALL,
)
POSTGRES_URL = "postgresql://app:password@db.internal/app"
REDIS_URL = "redis://cache:6379/0"
# Other commands install something, need an account or a cluster, or have tests of their own.
LOCAL_COMMANDS = ("export ", "wheelcron ")
# One of the example's jobs may come due.
EXAMPLE_VARIABLES = {"WHEELCRON_CONTEXT": "app.database:connect"}
PARSERS = {
    "ini": lambda text: configparser.ConfigParser().read_string(text),
    "json": json.loads,
    "python": lambda text: compile(text, "the block", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT),
    "sh": lambda text: subprocess.run(["bash", "-n", "-c", text], check=True),
    "toml": tomllib.loads,
    "yaml": yaml.safe_load,
}


@dataclass
class Block:
    page: Path
    line: int
    language: str
    code: str
    is_fragment: bool

    def __str__(self):
        return f"{name_of(self.page)}:{self.line}"


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks(pages):
    for page in pages:
        text = page.read_text(encoding="utf-8")
        for found in FENCE.finditer(text):
            line = text.count("\n", 0, found.start("code"))
            code = textwrap.dedent(found["code"])
            yield Block(page, line, found["language"], code, bool(found["fragment"]))


def runnable(pages, language):
    return [b for b in blocks(pages) if b.language == language and not b.is_fragment]


def runner_of(block):
    if block.code.startswith(">>>"):
        return "-m", "doctest", "example.txt"
    if re.search(r"^def test_", block.code, re.MULTILINE):
        return "-m", "pytest", "test_example.py"
    return ("example.py",)


def examples(page):
    found = runnable([page], "python")
    for runner in dict.fromkeys(map(runner_of, found)):
        alike = [block for block in found if runner_of(block) == runner]
        joined = replace(alike[0], code="\n".join(block.code for block in alike))
        yield from alike if runner == ("example.py",) else [joined]


def commands(page):
    text = "".join(block.code for block in runnable([page], "sh"))
    lines = text.replace("\\\n", "").splitlines()
    return [line for line in lines if line.startswith(LOCAL_COMMANDS)]


def write_files(page, folder):
    for block in runnable([page], "python"):
        if named := re.match(r"# (\S+\.py)\n", block.code):
            (folder / named[1]).parent.mkdir(parents=True, exist_ok=True)
            (folder / named[1]).write_text(block.code, encoding="utf-8")


def copy_example(folder):
    """Its heartbeat is left out, since no platform's cron fires every 5 seconds."""
    ignored = shutil.ignore_patterns("heartbeat.py", "*.db*")
    shutil.copytree(ROOT / "examples" / "jobs_app", folder, ignore=ignored, dirs_exist_ok=True)


@pytest.fixture
def on_loopback(request):
    """Puts real servers, and free ports, in place of the addresses in an example."""
    database = f"docs_{os.urandom(4).hex()}"

    def moved(text):
        if POSTGRES_URL in text:
            server = request.getfixturevalue("postgres")
            if not server.sql("SELECT 1 FROM pg_database WHERE datname = %s", database):
                server.sql(f"CREATE DATABASE {database}")
            text = text.replace(POSTGRES_URL, f"{server.url.rpartition('/')[0]}/{database}")
        if REDIS_URL in text:
            text = text.replace(REDIS_URL, request.getfixturevalue("redis_server").url)
        return text.replace("127.0.0.1:8080", "127.0.0.1:0")

    return moved


@contextmanager
def running(command, folder, log_name="output.log", variables=EXAMPLE_VARIABLES, jobs_fail=False):
    """Gives the process and its output so far. It must then end, and succeed."""
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "CRON_SECRET": "a secret of some length",
        "WHEELCRON_HTTP": "127.0.0.1:0",
        "WHEELCRON_WORKERS": "1",
        **variables,
    }
    log = folder / log_name
    with log.open("w") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        with subprocess.Popen(command, cwd=folder, env=environment, **streams) as process:
            try:
                yield process, log.read_text
                assert process.wait(timeout=90) == 0, f"{command}\n{log.read_text()}"
            finally:
                process.kill()
    assert jobs_fail or "Traceback" not in log.read_text()


def stop_once(is_ready, process):
    wait_for(lambda: process.poll() is not None or is_ready(), "it to start", timeout=60)
    process.terminate()


def is_serving(command, output):
    address = re.search(r"the dashboard is at (\S+)\n", output)
    if not address or (command == "run" and " started\n" not in output):
        return False
    return httpx.get(f"{address[1]}healthz", timeout=30, trust_env=False).is_success


@pytest.mark.parametrize("block", [b for page in GUIDES for b in examples(page)], ids=str)
def test_a_python_example_runs(block, tmp_path, on_loopback):
    write_files(block.page, tmp_path)
    if "app/jobs" in block.code and not (tmp_path / "app").exists():
        copy_example(tmp_path)
    command = runner_of(block)
    (tmp_path / command[-1]).write_text(on_loopback(block.code), encoding="utf-8")
    with running([sys.executable, *command], tmp_path, jobs_fail="doctest" in command):
        pass


@pytest.mark.parametrize("page", [*filter(commands, GUIDES)], ids=name_of)
def test_a_pages_commands_run(page, tmp_path, on_loopback):
    copy_example(tmp_path)
    write_files(page, tmp_path)
    with wheelcron.Client(f"sqlite:///{tmp_path}/schedules.db") as client:
        client.add("@yearly", "builtins:int", id="stored")
    variables = ""
    for line in map(on_loopback, commands(page)):
        if line.startswith("export "):
            variables += f"{line}\n"
            continue
        shell = ["bash", "-o", "pipefail", "-c", f"{variables}exec {line}"]
        with running(shell, tmp_path) as (process, output):
            if server := re.match(r"wheelcron (run|dashboard)\b", line):
                stop_once(lambda: is_serving(server[1], output()), process)


def test_the_tutorial_can_be_followed(tmp_path, on_loopback):
    write_files(TUTORIAL, tmp_path)
    steps = "".join(block.code for block in runnable([TUTORIAL], "sh")).splitlines()
    variables, printed = {}, []
    with ExitStack() as first_terminal:
        for line in map(on_loopback, steps):
            shell = ["bash", "-c", f"exec {line}"]
            if setting := re.fullmatch(r"export (\w+)=(.*)", line):
                variables[setting[1]] = setting[2]
            elif line.startswith("wheelcron run "):
                server = running(shell, tmp_path, "scheduler.log", variables, jobs_fail=True)
                process, log = first_terminal.enter_context(server)
                first_terminal.callback(process.terminate)
                wait_for(lambda log=log: log().count(TUTORIAL_ERROR) > 1, "a retry", timeout=60)
            else:
                with running(shell, tmp_path, variables=variables) as (_, output):
                    pass
                printed.append(output())
        wait_for(lambda: "sent a report to ann@example.com" in log(), "the manual run's line")
    for words in ("hello, world", "acme:report", TUTORIAL_ERROR, "Updated"):
        assert words in "".join(printed)


@pytest.mark.parametrize("block", runnable(MANUAL, "console"), ids=str)
def test_a_command_prints_what_is_shown(block, tmp_path):
    command, _, shown = block.code.removeprefix("$ ").partition("\n")
    with running(["bash", "-c", command], tmp_path) as (_, output):
        pass
    assert [line.rstrip() for line in output().splitlines()] == shown.splitlines()


def test_the_demo_runs(tmp_path):
    with running([sys.executable, ROOT / "examples" / "demo.py"], tmp_path) as (_, output):
        pass
    assert "4,000 ok in" in output()
    assert "recorded as cancelled" in output()
    assert "Added 100,000 entries" in output()
    assert "1 crashed, 1 timed out" in output()


@pytest.mark.parametrize("block", [b for b in blocks(PAGES) if b.language in PARSERS], ids=str)
def test_a_block_is_well_formed(block):
    if not block.code.startswith(">>>"):
        PARSERS[block.language](block.code)


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link within the project."""
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        parts = urlsplit(link)
        if not parts.scheme:
            yield (page.parent / unquote(parts.path or page.name)).resolve(), parts.fragment


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), target


def test_the_readme_leads_to_every_page():
    assert {page.resolve() for page in MANUAL[1:]} <= {target for target, _ in links(MANUAL[0])}
