"""`export`: the jobs folder as a platform's own cron."""

import os
import sys
from contextlib import redirect_stdout
from difflib import unified_diff
from pathlib import Path
from typing import Annotated

import typer

from wheelcron._cli.django_projects import set_up_django
from wheelcron._cli.files import replacing
from wheelcron._cli.output import data, note
from wheelcron._cli.parameters import Folder
from wheelcron._cli.sources import required_folder
from wheelcron._folder import discover
from wheelcron._model.errors import ExportError

_TARGETS = "cloudflare, deno, kubernetes, vercel, or one that a plugin adds."


def export(
    target: Annotated[str, typer.Argument(help=_TARGETS)],
    folder: Folder = None,
    write: Annotated[bool, typer.Option("--write", help="Update the project's files.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Fail if a file is out of date.")] = False,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="One of the target's settings."),
    ] = None,
) -> None:
    """Print the files with which a platform's own cron runs the jobs.

    Run it from the project's top folder. `--write` keeps a file's other keys and comments. If any
    job is refused, every cause is listed and nothing is written.
    """
    from wheelcron.export import Project
    from wheelcron.export.plugins import find_exporter, run_exporter

    if write and check:
        raise typer.BadParameter("give --write or --check, not both")
    values = dict(map(_name_and_value, settings or ()))
    exporter = find_exporter(target)
    folder = folder or required_folder()
    with redirect_stdout(sys.stderr):
        set_up_django()
        project = Project(discover(folder), _as_deployed(folder), values)
        if not project.jobs:
            project.warn(f"{folder} has no jobs, so no triggers are left")
        files, warnings = run_exporter(exporter, project)
    for warning in warnings:
        note(f"warning: {warning}")
    for advice in () if check else project._advice:
        note(advice)
    if not write and not check:
        for path, text in files.items():
            heading = f"==> {path} <==\n" if len(files) > 1 else ""
            # As bytes, so that a redirected file is UTF-8 in any locale.
            typer.echo((heading + text.removesuffix("\n")).encode())
        return
    present = {path: project.read(path) for path in files}
    stale = [path for path in files if present[path] != files[path]]
    for path in files:
        if path not in stale:
            data(f"{path} is up to date")
        elif write:
            _save(Path(path), files[path])
            data(f"wrote {path}")
        else:
            old, new = present[path].splitlines(), files[path].splitlines()
            data("\n".join(unified_diff(old, new, path, path, lineterm="")))
    if stale and check:
        raise ExportError(f"out of date: {', '.join(stale)}; run this with --write")


def _save(file: Path, text: str) -> None:
    file.resolve().parent.mkdir(parents=True, exist_ok=True)
    crlf = file.exists() and b"\r\n" in file.read_bytes()
    with replacing(file, "\r\n" if crlf else "\n") as out:
        out.write(text)


def _name_and_value(text: str) -> tuple[str, str]:
    name, _, value = (part.strip() for part in text.partition("="))
    if not name or not value:
        raise typer.BadParameter(f"write NAME=VALUE, not {text!r}", param_hint="--set")
    return name.lower(), value


def _as_deployed(folder: Path) -> str:
    """The same text however the folder was named, where it is inside the project."""
    path = Path(os.path.abspath(folder.expanduser()))
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
