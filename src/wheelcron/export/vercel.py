"""Vercel: `crons` or `schedules` in vercel.json, which call the endpoint directly.

## Vercel

It writes `vercel.json`, or what `--set file=` names. Set `CRON_SECRET` in the project's
environment. If the endpoint is not at `/wheelcron`, say where with `--set path=/api/cron`.
wheelcron owns only the crons below that path, so after a move, delete the old ones yourself.

- A project may have 100 crons. The Hobby plan refuses one that fires more than once a day, so a job
  with up to 8 trigger times a day gets a cron for each.
- Hobby may call at any minute of the hour. The job then runs when it is called, perhaps early, and
  an early run is not held to `overlap` across processes.
- Vercel's crons follow no redirect. The export allows for `trailingSlash`, but any other redirect
  of the endpoint stops the jobs, with no error.
- A call names its expression and no time. One that comes after the same expression has fired again
  is taken for that later firing.
- A call may last `maxDuration`, 300 s by default. The export raises that as needed, and never
  lowers it. Past 300 s it needs a paid plan, past 800 s Vercel's extended duration beta, and past
  1,800 s it is refused. If you lower the default in Vercel's dashboard, put the same value in
  `vercel.json`.
- If the application's file is not where Vercel looks by default, or in `tool.vercel.entrypoint`,
  name it with `--set function=FILE`.
- The export writes `crons`, unless the file has Vercel's newer `schedules`. That form has not been
  tried on Vercel, so check that the first call arrives.
"""

import json
import re
from collections import Counter
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from wheelcron._model.errors import ExportError
from wheelcron.export.limits import check_count
from wheelcron.export.names import platform_name
from wheelcron.export.project import Project, config_file
from wheelcron.export.triggers import Trigger
from wheelcron.export.vercel_function import DEFAULT_SECONDS, fit_duration

_MOST_CRONS = 100
_LONGEST_PATH = 512
_LONGEST_NAME = 52
_MOST_SPLIT = 8
_ELSEWHERE = "write the crons elsewhere with --set file=crons.json, and take them from there"


def export(project: Project) -> dict[str, str]:
    path = config_file(project, "vercel.json", ("vercel.ts", "vercel.toml"), _ELSEWHERE)
    mount = _mount(project)
    text = project.read(path)
    config = _parse(path, text)
    present = [*config.get("crons", []), *config.get("schedules", {}).values()]
    theirs = sum(not _is_below(mount, cron) for cron in present)

    whole = {job: project.utc_triggers(job) for job in project.jobs}
    split = {job: _daily(triggers) for job, triggers in whole.items()}
    fits = theirs + sum(map(len, split.values())) <= _MOST_CRONS
    # Vercel would redirect a path without the slash, and its crons follow no redirect.
    ending = "/" if config.get("trailingSlash") is True else ""
    if (limit := fit_duration(project, config)) != DEFAULT_SECONDS:
        ending += f"?limit={limit}"
    ours = {}
    by_job: Counter[str] = Counter()
    for job, triggers in (split if fits else whole).items():
        url = mount + quote(job.id) + ending
        if len(url) > _LONGEST_PATH:
            project.refuse(f"its path is longer than Vercel's {_LONGEST_PATH} characters", job)
        if any(_calls_a_day(trigger) > 1 for trigger in triggers):
            project.warn("a trigger fires more than once a day, which the Hobby plan refuses", job)
        for number, trigger in enumerate(triggers):
            name = platform_name(f"wheelcron/{job.id}", number, _LONGEST_NAME)
            ours[name] = {"path": url, "schedule": trigger.text(weekday_names=False)}
        by_job[job.id] = len(triggers)
    check_count(project, theirs + len(ours), by_job, _MOST_CRONS, "a Vercel project", hard=True)

    before = {_route(cron) for cron in present if _is_below(mount, cron)}
    for gone in sorted(before - set(map(_route, ours.values()))):
        project.warn(f"the cron for {gone} is removed, as it is below {mount} and names no job")
    _replace_ours(config, mount, ours)
    if text.strip() and config == _parse(path, text):
        return {path: text}
    indent = re.search(r"^[ \t]+(?=\")", text, re.MULTILINE)
    return {path: json.dumps(config, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"}


def _replace_ours(config: dict[str, Any], mount: str, ours: dict[str, dict[str, str]]) -> None:
    """`crons` is legacy and `schedules` in beta, so a project has the second only by its choice."""
    crons = config.get("crons", [])
    theirs = [cron for cron in crons if not _is_below(mount, cron)]
    if "schedules" in config:
        kept = {name: one for name, one in config["schedules"].items() if not _is_below(mount, one)}
        added = {name: cron | {"requestMethod": "GET"} for name, cron in ours.items()}
        config.update(schedules=kept | added, crons=theirs)
        if not theirs:
            del config["crons"]
    elif [cron for cron in crons if _is_below(mount, cron)] != [*ours.values()]:
        config["crons"] = [*theirs, *ours.values()]


def _is_below(mount: str, cron: dict[str, Any]) -> bool:
    return str(cron.get("path")).startswith(mount)


def _route(cron: dict[str, Any]) -> str:
    return str(cron["path"]).partition("?")[0].rstrip("/")


def _mount(project: Project) -> str:
    given = project.setting("path", "/wheelcron")
    if not re.fullmatch(r"/?[\w.~-]+(/[\w.~-]+)*/?", given, re.ASCII):
        raise ExportError(f"path is where the endpoint is mounted, such as /cron, not {given!r}")
    return f"/{given.strip('/')}/"


def _parse(path: str, text: str) -> dict[str, Any]:
    try:
        config = json.loads(text) if text.strip() else {}
    except json.JSONDecodeError as error:
        raise ExportError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(config, dict):
        raise ExportError(f"{path} must hold a JSON object")
    crons = config.get("crons", [])
    if not isinstance(crons, list) or not all(
        isinstance(cron, dict) and isinstance(cron.get("path"), str) for cron in crons
    ):
        raise ExportError(f"in {path}, crons must be a list of objects that each have a path")
    for name in ("functions", "schedules"):
        table = config.get(name, {})
        if not isinstance(table, dict) or not all(isinstance(one, dict) for one in table.values()):
            raise ExportError(f"in {path}, {name} must be an object of objects")
    return config


def _daily(triggers: list[Trigger]) -> list[Trigger]:
    """Vercel's call names no time, so one trigger for each time of day keeps a late one clear."""
    if sum(map(_calls_a_day, triggers)) > _MOST_SPLIT:
        return triggers
    return [
        replace(trigger, hours=(hour,), minutes=(minute,))
        for trigger in triggers
        for hour in trigger.hours
        for minute in trigger.minutes
    ]


def _calls_a_day(trigger: Trigger) -> int:
    return len(trigger.hours) * len(trigger.minutes)
