"""What an exporter is given: the jobs, the user's settings and files, and a way to object."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from wheelcron._folder.job_file import JobFile
from wheelcron._model.errors import ExportError
from wheelcron._schedule import unpack
from wheelcron._schedule.calendars.bindings import running_out
from wheelcron.export.triggers import Trigger, utc_triggers


class Project:
    """An exporter is a function that takes this and returns the new text of each file, by path.

    `jobs` has a JobFile for each job, and `folder` is their folder's path. Name the function under
    the entry point group `wheelcron.exporters`. Printing, `--write` and `--check` then work as they
    do for the targets that are built in.
    """

    def __init__(self, jobs: Sequence[JobFile], folder: str, settings: Mapping[str, str]) -> None:
        self.jobs = tuple(jobs)
        self.folder = folder
        self._settings = settings
        self._asked: set[str] = set()
        self._warnings: list[str] = []
        self._refusals: list[str] = []
        self._advice: list[str] = []
        self._year = datetime.now(UTC).year

    def setting(self, name: str, default: str = "") -> str:
        """The value of `--set NAME=VALUE`. A name that the exporter never asks for is an error."""
        self._asked.add(name.lower())
        return self._settings.get(name.lower(), default)

    def read(self, path: str) -> str:
        """The present text of one of the project's files; empty if there is none."""
        try:
            return Path(path).read_text(encoding="utf-8-sig")
        except FileNotFoundError:
            return ""
        except UnicodeDecodeError:
            raise ExportError(f"{path} is not UTF-8 text; save it as that") from None

    def warn(self, reason: str, job: JobFile | None = None) -> None:
        """Reports something that does not stop the export, once the exporter returns."""
        self._warnings.append(f"{job.id}: {reason}" if job else reason)

    def advise(self, text: str) -> None:
        """Tells the user what to do with the files, such as the command that deploys them."""
        self._advice.append(text)

    def refuse(self, reason: str, job: JobFile | None = None) -> None:
        """Fails the export once the exporter returns, so that every refusal is shown together."""
        self._refusals.append(f"{job.id}: {reason}" if job else reason)

    def utc_triggers(self, job: JobFile) -> list[Trigger]:
        """Triggers for the endpoint that cover every occurrence. Refuses a job that none can."""
        try:
            triggers = utc_triggers(job, self._year)
        except ExportError as error:
            self.refuse(str(error), job)
            return []
        warn_of_anchor(self, job)
        if job._calendar and (last := job._calendar.known_until) and last.year <= self._year + 1:
            self.warn(running_out(job._calendar.name, last.year), job)
        if job._effective.misfire != "once":
            self.warn("misfire has no effect: a late call runs, and a lost one is lost", job)
        return triggers


def config_file(project: Project, usual: str, rivals: Sequence[str], advice: str) -> str:
    """The `file` setting; or the usual file, unless the platform reads a rival in its place."""
    if path := project.setting("file"):
        return path
    for rival in filter(project.read, rivals):
        project.refuse(f"this project is configured by {rival}, and not {usual}; {advice}")
    return usual


def warn_of_anchor(project: Project, job: JobFile) -> None:
    if unpack(job._packed).anchored and not job.options.get("start"):
        since = "midnight UTC on 1 January 1970"
        project.warn(f"its interval counts from {since}; set start to choose the time", job)
