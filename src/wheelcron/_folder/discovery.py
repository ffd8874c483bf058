"""Finding a folder's jobs, and everything that is wrong with them."""

import os
import posixpath
import re
import threading
import traceback
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path

from wheelcron._folder.declarations import read_job
from wheelcron._folder.importing import import_file, make_importable
from wheelcron._folder.job_file import JobFile
from wheelcron._folder.root import import_root
from wheelcron._model.errors import FolderError, WheelcronError

_UNIMPORTABLE = re.compile(r"[.:\s]")
_discovering = threading.RLock()


class NoSuchJobError(FolderError):
    """The folder can be read, and has no file of this id."""


def discover(folder: str | os.PathLike[str]) -> list[JobFile]:
    """The folder's jobs, in order of id. Each file is imported, and no job is run."""
    return read_folder(Path(folder))


def find_job(folder: Path, id: str) -> JobFile:
    """One job. No other file is imported, so a fault in another does not hold this one up."""
    return read_folder(folder, only=id)[0]


def read_folder(
    shown: Path,
    *,
    only: str | None = None,
    own_parser: bool = False,
    root: Path | None = None,
    under: str = "",
) -> list[JobFile]:
    """With `own_parser`, schedules are left for a scheduler's `parser=` to check.

    A framework gives the `root` of the modules' names, and a name that ids go `under`.
    """
    folder, root = (shown, root) if root else locate(shown)
    files = list(_walk(folder, ()))
    if only is not None:
        by_id = {_id_of(path, folder): (path, fault) for path, fault in files}
        if only not in by_id:
            # A shell completes the file's path, and not its id.
            named = Path(os.path.abspath(only))
            close = [id for id, (path, _) in by_id.items() if path == named]
            close = close or get_close_matches(only.lower(), by_id, 1)
            hint = f"; did you mean {close[0]!r}?" if close else ""
            raise NoSuchJobError(f"{shown} has no job {only!r}{hint}")
        files = [by_id[only]]
    jobs = []
    problems: list[tuple[Path, str]] = []
    with _discovering:
        make_importable(root, folder.relative_to(root).parts[0])
        for path, fault in files:
            job = [fault] if fault else _read(path, folder, root, own_parser, under)
            if isinstance(job, JobFile):
                jobs.append(job)
            else:
                problems += [(shown / path.relative_to(folder), cause) for cause in job]
    if problems:
        raise refusal(shown, problems)
    return sorted(jobs, key=lambda job: job.id)


def locate(given: str | os.PathLike[str]) -> tuple[Path, Path]:
    """The folder's absolute path, and the directory from which its modules are named."""
    # Links stay unresolved: the name of a link is part of the layout, and its target is not.
    folder = Path(os.path.abspath(os.path.expanduser(given)))
    if not os.path.isdir(folder):
        cause = "is not a folder" if os.path.exists(folder) else "does not exist"
        raise FolderError(f"the jobs folder {folder} {cause}")
    if folder == folder.parent or os.path.exists(folder / "pyproject.toml"):
        raise FolderError(f"{folder} is a whole project; name the folder of jobs inside it")
    if _UNIMPORTABLE.search(folder.name):
        raise FolderError(f"the jobs folder {folder} has a dot, colon or space in its name")
    return folder, import_root(folder)


def refusal(folder: Path, problems: list[tuple[Path, str]]) -> FolderError:
    count = len({path for path, _ in problems})
    files = "1 bad file" if count == 1 else f"{count:,} bad files"
    lines = "".join(f"\n  {path}: {cause}" for path, cause in problems)
    return FolderError(f"{folder} has {files}:{lines}", problems)


def _walk(directory: Path, above: tuple[str, ...]) -> Iterator[tuple[Path, str]]:
    """Each job file, or a path and the reason why it cannot be read."""
    real = os.path.realpath(directory)
    if any(Path(seen).is_relative_to(real) for seen in above):
        yield directory, "it links to a folder that holds it"
        return
    try:
        paths = sorted(directory.iterdir())
    except OSError as error:
        yield directory, f"it cannot be read: {error.strerror}"
        return
    for path in paths:
        if path.name.startswith(("_", ".")):
            continue
        if os.path.isdir(path):
            yield from _walk(path, (*above, real))
        elif path.suffix == ".py":
            yield path, "" if os.path.isfile(path) else "it is not a file, or its link is broken"
        elif path.suffix.lower() == ".py":
            yield path, "Python imports only files that end in .py, in small letters; rename it"


def _id_of(path: Path, folder: Path) -> str:
    return path.relative_to(folder).as_posix().removesuffix(".py")


def _read(
    path: Path, folder: Path, root: Path, own_parser: bool, under: str
) -> JobFile | list[str]:
    inside = path.relative_to(folder).with_suffix("")
    for part in inside.parts:
        if _UNIMPORTABLE.search(part):
            return [f"{part!r} cannot be part of a module's name; rename it with no dot or space"]
    for directory in inside.parents[:-1]:
        if os.path.isfile(folder / f"{directory}.py"):
            return [f"its folder and {directory}.py have the same module name; rename one"]
    name = ".".join(path.relative_to(root).with_suffix("").parts)
    id = posixpath.join(under, _id_of(path, folder))
    try:
        return read_job(id, path, import_file(name, path), own_parser)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        return [_import_failure(error, path, name, root)]


def _import_failure(error: BaseException, path: Path, name: str, root: Path) -> str:
    places = [
        (frame.filename, frame.lineno)
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith("<frozen")
    ]
    cause = str(error)
    if isinstance(error, SyntaxError):
        cause = error.msg
        places += [(error.filename, error.lineno)] if error.filename else []
    lines = [line for file, line in places if os.path.realpath(file) == os.path.realpath(path)]
    if not lines and isinstance(error, WheelcronError):
        return cause
    text = f"line {lines[0]}: " if lines else ""
    text += type(error).__name__ + (f": {cause}" if cause else "")
    file, line = places[-1]
    if line not in lines and Path(file).is_relative_to(root):
        text += f" (in {Path(file).relative_to(root)}, line {line})"
    if isinstance(error, ModuleNotFoundError) or "relative import" in cause:
        text += f" (the file is imported as {name}, from {root})"
    return text
