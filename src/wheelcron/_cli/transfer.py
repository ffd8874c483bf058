"""`dump` and `restore`: a store's entries as JSON Lines."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, TextIO

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from wheelcron._api.handle import service_of
from wheelcron._cli.files import replacing
from wheelcron._cli.output import note
from wheelcron._cli.parameters import NAMESPACE, Namespace, Store
from wheelcron._cli.sources import open_client
from wheelcron._model.errors import StoreError
from wheelcron._model.wording import counted

_STANDARD = Path("-")
_SQLITE_HEADER = b"SQLite format 3\0"
_LINES_PER_UPDATE = 1000


def dump(
    store: Store,
    file: Annotated[Path, typer.Argument(help="Where to write; - is stdout.")] = _STANDARD,
    namespace: Namespace = NAMESPACE,
) -> None:
    """Write a store's entries, tenants and throttles as JSON Lines.

    It replaces an earlier file only once the new one is whole. It leaves out history, the retention
    and removed entries.
    """
    count = 0
    # A bar would be drawn over lines that go to the same terminal.
    hidden = file == _STANDARD and sys.stdout.isatty()
    with _writing(file) as out, open_client(store, namespace) as client, _bar(hidden) as bar:
        for line in _tracked(bar, "Dumping", service_of(client).dump(), None):
            out.write(line + "\n")
            count += line.startswith('{"id"')  # the rest are tenants and throttles
    note(f"Dumped {counted(count, 'entry', 'entries')}.")


def restore(
    store: Store,
    file: Annotated[Path, typer.Argument(help="What to read; - is stdin.")] = _STANDARD,
    namespace: Namespace = NAMESPACE,
) -> None:
    """Add the entries of a dump to a store: all of them, or none.

    An entry that is there already is replaced as by `add`. It keeps its own progress, but is paused
    or resumed as its line says. Other entries stay.
    """
    if _is_database(file):
        raise StoreError(
            f"{file} is a database, not a dump; to restore a backup, stop every replica and put "
            "it in the place of the store's file"
        )
    source = sys.stdin.fileno() if file == _STANDARD else file
    with (
        open(source, encoding="utf-8-sig", errors="surrogateescape") as lines,
        open_client(store, namespace, create=True) as client,
        _bar(lines.isatty()) as bar,
    ):
        size = os.fstat(lines.fileno()).st_size or None
        count = service_of(client).restore(_tracked(bar, "Restoring", _in_utf8(lines), size))
    note(f"Restored {counted(count, 'entry', 'entries')}.")


def _in_utf8(lines: Iterable[str]) -> Iterator[str]:
    """A strict decoder works by the block, and so could not name the line."""
    for number, line in enumerate(lines, 1):
        try:
            line.encode()
        except UnicodeEncodeError:
            raise StoreError(f"line {number} is not UTF-8; nothing was restored") from None
        yield line


def _writing(file: Path) -> AbstractContextManager[TextIO]:
    """An earlier dump is replaced only by a whole one."""
    if file == _STANDARD:
        return open(sys.stdout.fileno(), "w", encoding="utf-8", closefd=False)
    if _is_database(file):
        raise StoreError(f"{file} is a database, which the dump would replace")
    if file.exists() and not file.is_file():  # such as a pipe
        return file.open("w", encoding="utf-8")
    if not (folder := file.resolve().parent).is_dir():
        raise StoreError(f"the folder {folder} does not exist")
    return replacing(file)


def _is_database(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as opened:
        return opened.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def _bar(hidden: bool) -> Progress:
    return Progress(
        TextColumn("{task.description}"),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[lines]:,} lines"),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=hidden or not sys.stderr.isatty(),
    )


def _tracked(bar: Progress, title: str, lines: Iterable[str], size: int | None) -> Iterator[str]:
    task = bar.add_task(title, total=size, lines=0)
    done = 0
    for number, line in enumerate(lines, 1):
        done += len(line)
        if number % _LINES_PER_UPDATE == 0:
            bar.update(task, completed=done, lines=number)
        yield line
    bar.update(task, description="Saving")
