"""The project as the command line sees it: its settings, and the jobs of its apps."""

import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from django.apps import apps
from django.conf import settings
from django.utils.module_loading import module_has_submodule

from wheelcron._api.handle import Handle, service_of
from wheelcron._api.in_worker import is_importing_in_worker
from wheelcron._folder import JobFile, JobGroup
from wheelcron._folder.discovery import read_folder, refusal
from wheelcron._model.errors import FolderError
from wheelcron.django._setting import scheduler_settings
from wheelcron.django._stores import project_store

_GROUP = "django"
_DECLARATION = re.compile(rb"^(schedule *[:=]|(async +)?def run\b)", re.MULTILINE)


class DjangoApplication:
    def settings(self) -> dict[str, Any]:
        return scheduler_settings() | {"store": project_store().url}

    def job_files(self) -> list[JobFile]:
        """Those of every app's `jobs/`. Each id begins with its app's label."""
        jobs: list[JobFile] = []
        problems: list[tuple[Path, str]] = []
        has_parser = scheduler_settings().get("parser") is not None
        for app, folder in _job_folders():
            root = folder.parents[app.name.count(".") + 1]
            try:
                jobs += read_folder(folder, own_parser=has_parser, root=root, under=app.label)
            except FolderError as error:
                found = error.problems or [(folder, str(error))]
                problems += [(Path(path), cause) for path, cause in found]
        if problems:
            raise refusal(_project_folder(), problems)
        return sorted(jobs, key=lambda job: job.id)

    def load(self, handle: Handle, prune: bool) -> int:
        """Registers the job files, and imports each `jobs.py`. Returns how many files there are."""
        if is_importing_in_worker():  # such as from `ready()`; the caller has done it
            return 0
        for app in apps.get_app_configs():
            if module_has_submodule(app.module, "jobs"):
                import_module(f"{app.name}.jobs")
        jobs = self.job_files()
        group = JobGroup(handle, service_of(handle), _GROUP, None, prune)
        group._register({job.id: job for job in jobs}, _project_folder(), prune)
        return len(jobs)


def _job_folders() -> Iterator[tuple[Any, Path]]:
    """Other libraries use the name too, so a folder counts only if some file declares a job."""
    for app in apps.get_app_configs():
        folder = Path(app.path, "jobs").absolute()
        files = (file for file in folder.rglob("[!_.]*.py") if file.is_file())
        if any(_DECLARATION.search(file.read_bytes()) for file in files):
            yield app, folder


def _project_folder() -> Path:
    return Path(getattr(settings, "BASE_DIR", None) or Path.cwd())
