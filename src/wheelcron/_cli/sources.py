"""How commands find and open what they work on: a jobs folder or a store."""

import sys
from contextlib import redirect_stdout
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Protocol

import typer

from wheelcron._api.client import Client
from wheelcron._api.handle import Handle
from wheelcron._cli.django_projects import is_django_app, set_up_django
from wheelcron._folder import JobFile, discover
from wheelcron._folder.discovery import find_job
from wheelcron._model.errors import FolderError, OptionError
from wheelcron._model.settings import checked_namespace
from wheelcron._store.drivers.address import address_of

_USUAL_FOLDERS = (Path("app/jobs"), Path("jobs"))


class Application(Protocol):
    """A project that runs these commands itself, as manage.py does. It stands in for a folder."""

    def settings(self) -> dict[str, Any]: ...
    def job_files(self) -> list[JobFile]: ...
    def load(self, handle: Handle, prune: bool) -> int: ...


application: ContextVar[Application | None] = ContextVar("application", default=None)


def inventory(folder: Path | None) -> list[JobFile]:
    """The folder's jobs, of which there must be some. What their files print goes to stderr."""
    if not folder and (project := application.get()):
        with redirect_stdout(sys.stderr):
            return project.job_files()
    folder = folder or required_folder()
    with redirect_stdout(sys.stderr):
        set_up_django()
        jobs = discover(folder)
    if not jobs:
        raise FolderError(f"{folder} has no jobs; each is a .py file with schedule, tz and run")
    return jobs


def one_job(folder: Path | None, id: str) -> JobFile:
    if folder or not application.get():
        with redirect_stdout(sys.stderr):
            return find_job(folder or required_folder(), id)
    jobs = {job.id: job for job in inventory(None)}
    if id not in jobs:
        raise FolderError(f"no app has the job {id!r}; their jobs are {', '.join(jobs) or 'none'}")
    return jobs[id]


def usual_folder() -> Path | None:
    found = [folder for folder in _USUAL_FOLDERS if folder.is_dir() and not is_django_app(folder)]
    if len(found) > 1:
        raise FolderError("both app/jobs and jobs exist; name the jobs folder")
    return found[0] if found else None


def required_folder() -> Path:
    if folder := usual_folder():
        return folder
    raise FolderError("there is no app/jobs or jobs here; name the jobs folder")


def source_store(invocation: typer.Context, store: str | None) -> str | None:
    """The store of a command that reads a folder or a store. A typed folder beats a variable."""
    if not store or not _is_typed(invocation, "folder"):
        return store
    if _is_typed(invocation, "store"):
        raise OptionError(f"{invocation.info_name} takes a folder or --store, not both")
    return None


def _is_typed(invocation: typer.Context, name: str) -> bool:
    source = invocation.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"


def open_client(store: str, namespace: str, *, create: bool = False) -> Client:
    """Without `create`, a mistyped name is an error, and not a new store with nothing in it."""
    if not create:
        address_of(store, checked_namespace(namespace)).open(create=False).close()
    return Client(store, namespace=namespace)
