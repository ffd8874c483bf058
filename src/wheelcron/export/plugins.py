"""Finding exporters, and running one."""

from collections.abc import Callable, Mapping
from importlib.metadata import entry_points
from typing import NamedTuple, TypeAlias

from wheelcron._model.errors import ExportError
from wheelcron.export.project import Project

Exporter: TypeAlias = Callable[[Project], Mapping[str, str]]


class Export(NamedTuple):
    files: Mapping[str, str]
    warnings: list[str]


def find_exporter(target: str) -> Exporter:
    installed = entry_points(group="wheelcron.exporters")
    found = {p.value: p for p in installed if p.name.lower() == target.strip().lower()}
    if not found:
        names = ", ".join(sorted(installed.names))
        raise ExportError(f"there is no target {target!r}; the installed ones are {names}")
    if len(found) > 1:
        raise ExportError(f"{' and '.join(sorted(found))} both export {target!r}; uninstall one")
    exporter: Exporter = found.popitem()[1].load()
    return exporter


def run_exporter(exporter: Exporter, project: Project) -> Export:
    files = exporter(project)
    for job in project.jobs:
        if job._effective.max_runs:
            project.refuse(
                "a platform's trigger cannot stop after max_runs; set end instead, or use "
                "`wheelcron run` with a store",
                job,
            )
    for name in sorted(project._settings.keys() - project._asked):
        known = ", ".join(sorted(project._asked)) or "none"
        project.refuse(f"there is no setting {name!r}; this target has {known}")
    if project._refusals:
        lines = "".join(f"\n  {line}" for line in dict.fromkeys(project._refusals))
        raise ExportError(f"nothing was exported:{lines}")
    return Export(files, list(dict.fromkeys(project._warnings)))
