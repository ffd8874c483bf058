"""One small application, and the real servers that host it."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from textwrap import dedent
from urllib.error import URLError
from urllib.request import ProxyHandler, build_opener

import psutil
from support.processes import of_each, signal_all, titled, wait_until_gone
from support.waiting import wait_for

JOBS = """
import logging, wheelcron

def note(name):
    with open(name, "a") as file:
        print(wheelcron.current().key, file=file)
    logging.getLogger("shop").warning(name)
"""
# The fixed `start` gives every scheduler the same occurrences, so a doubled run repeats a key.
SHOP = """
import json, logging, os, wheelcron, jobs
from datetime import UTC, datetime

def append(name, text):
    with open(name, "a") as file:
        print(text, file=file)

class Recorder(logging.Handler):
    def emit(self, record):
        append("logged", record.getMessage())

logging.getLogger("shop").handlers = [Recorder()]
scheduler = wheelcron.Scheduler(1, store=os.environ.get("STORE"))
scheduler.subscribe(lambda run: append("heard", run.outcome))
scheduler.add(
    "@every 100ms", jobs.note, args=["ticks"], id="tick", start=datetime(2020, 1, 1, tzinfo=UTC)
)

def respond():
    try:
        scheduler.add(datetime.now(UTC), jobs.note, args=["asked"], id=os.urandom(8).hex())
        answer = scheduler.entry("tick").id
    except wheelcron.SchedulerError as error:
        answer = str(error)
    return json.dumps([os.getpid(), answer]).encode()

def application(environ, start_response):
    start_response("200 OK", [])
    return [respond()]
"""


class Host:
    """A server in a folder of its own, on a free loopback port."""

    def __init__(self, root):
        self.root = root
        self.process = None
        self._seen = set()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            _, self.port = probe.getsockname()
        self.address = f"127.0.0.1:{self.port}"
        self.write(jobs=JOBS, shop=SHOP)

    def write(self, **modules):
        for name, source in modules.items():
            (self.root / f"{name}.py").write_text(dedent(source))

    def start(self, *command, store=False):
        variables = {"STORE": f"sqlite:///{self.root}/shop.db"} if store else {}
        with (self.root / "output").open("w") as output:
            self.process = subprocess.Popen(
                command,
                cwd=self.root,
                env=os.environ
                | {"HOME": str(self.root), "XDG_RUNTIME_DIR": str(self.root)}
                | variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def start_module(self, *words, **how):
        self.start(sys.executable, "-m", *words, **how)

    @property
    def output(self):
        return (self.root / "output").read_text()

    def lines(self, name, count=0):
        def read():
            path = Path(self.root, name)
            lines = path.read_text().split("\n")[:-1] if path.exists() else []
            assert len(lines) >= count or self.process.poll() is None, self.output
            return len(lines) >= count and [lines]

        (lines,) = wait_for(read, f"{count} lines in {name}", 60)
        return lines

    def get(self):
        """The process that answered, and its answer."""

        def attempt():
            assert self.process.poll() is None, self.output
            try:
                with build_opener(ProxyHandler({})).open(
                    f"http://{self.address}", None, 30
                ) as reply:
                    return json.load(reply)
            except URLError as error:
                if not isinstance(error.reason, ConnectionRefusedError):
                    raise

        return wait_for(attempt, "an answer", 60)

    def supervisors(self):
        self._seen |= titled(root=self.process.pid).keys()
        found = titled("wheelcron: supervisor", self.process.pid)
        # A child has its parent's title for a moment after the fork.
        parents = of_each(found, psutil.Process.parent)
        return [one for one, parent in parents.items() if parent not in found]

    def sees_runs(self):
        """Jobs run, and their outcomes and log records come back."""
        for name in ("ticks", "heard", "logged"):
            self.lines(name, len(self.lines(name)) + 3)

    def finish(self, number=signal.SIGTERM):
        """Stops it. No process may be left, and no occurrence may have run twice."""
        self.supervisors()
        self.process.send_signal(number)
        self.process.wait(60)
        wait_until_gone(*self._seen)
        ticks = self.lines("ticks")
        assert len(set(ticks)) == len(ticks)
        assert "Traceback" not in self.output, self.output

    def kill(self):
        if self.process and self.process.poll() is None:
            self._seen |= {psutil.Process(self.process.pid), *titled(root=self.process.pid)}
        signal_all(self._seen, signal.SIGKILL)
        if self.process:
            self.process.wait()
