"""`run --reload`: the scheduler runs in a child process, which is replaced when code changes."""

import logging
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from wheelcron._cli.logs import log
from wheelcron._cli.serving import on_stop_signals
from wheelcron._cli.sources import application
from wheelcron._folder.discovery import locate
from wheelcron._model.extras import needing

_CHILD = "_WHEELCRON_RELOADED"
_PATIENCE = 5


def is_child() -> bool:
    """Whether a reloader started this process, which then stops when the reloader dies."""
    if not os.environ.pop(_CHILD, ""):
        return False

    def stop_with_parent() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=stop_with_parent, daemon=True).start()
    return True


def run_reloading(folder: Path | None) -> None:
    """Repeats this process's command whenever one of the project's Python files changes."""
    with needing("reload"):
        from watchfiles import Change, DefaultFilter, watch

    logging.getLogger("watchfiles").setLevel(logging.WARNING)  # our own line names the files
    jobs, root = locate(folder) if folder else (None, Path.cwd())
    if jobs and root == root.parent:  # a container's /app, and not the whole machine
        root /= jobs.parts[1]
    subfolders: set[Path] = set()
    is_ours = DefaultFilter()

    def matters(change: Change, name: str) -> bool:
        path = Path(name)
        if not is_ours(change, os.path.relpath(path, root)):
            return False
        # A folder that comes or goes may be reported alone, without the files in it.
        if change == Change.added and path.is_dir():
            return any(path.rglob("*.py"))
        return path.suffix == ".py" or (change == Change.deleted and path in subfolders)

    stopping = threading.Event()
    on_stop_signals(lambda _: stopping.set())
    child = None
    waiting = False
    try:
        # The first turn comes once the watch is in place, so that no edit is overlooked.
        for changes in watch(
            root,
            watch_filter=matters,
            stop_event=stopping,
            rust_timeout=200,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            if child and changes:
                names = sorted({os.path.relpath(path) for _, path in changes})
                log.info("%s changed; reloading", ", ".join(names[:5]))
                _end(child)
            if child is None or changes:
                subfolders = {path.parent for path in jobs.rglob("*.py")} if jobs else set()
                child, waiting = _start(), False
            elif child.poll() is not None and not waiting:
                log.warning("the scheduler has stopped; waiting for a file to change")
                waiting = True
    finally:
        if child:
            _end(child)


def _start() -> "subprocess.Popen[bytes]":
    words = sys.orig_argv[1:] if application.get() else ["-P", "-m", "wheelcron", *sys.argv[1:]]
    return subprocess.Popen(
        [sys.executable, *words],
        # Bytecode is checked only to the second, so it could hide a quick second edit.
        env={**os.environ, _CHILD: "1", "PYTHONDONTWRITEBYTECODE": "1"},
        stdin=subprocess.PIPE,
        start_new_session=True,
    )


def _end(child: "subprocess.Popen[bytes]") -> None:
    with child, suppress(subprocess.TimeoutExpired):
        child.terminate()
        try:
            child.wait(_PATIENCE)
        finally:
            child.kill()
