"""Kubernetes: a CronJob for each schedule, which runs `wheelcron once`.

## Kubernetes CronJobs

It writes `cronjobs.yaml`, or what `--set file=` names. It needs the extra `export`, Kubernetes
1.27, and no endpoint.

```sh
wheelcron export kubernetes --set app=shop --set image=registry.example.com/shop:1.4 --write
kubectl apply -f cronjobs.yaml --prune -l wheelcron/app=shop --prune-allowlist=batch/v1/CronJob
```

`app` must differ from any other in the namespace. The second command deletes the CronJobs of this
application's removed jobs, and nothing else. With no jobs left, the file holds one suspended
CronJob, because `kubectl` prunes nothing for an empty file.

Keep the file in your repository, since later exports read it. They keep the names, the image, and
what you add, such as `env` and `resources`. A new job's CronJob starts with none of those. The
container must keep the name `wheelcron`, and have that command on its path. If the jobs folder is
elsewhere in the image, give `--set folder=/srv/app/jobs`. For `ctx.app`, set `WHEELCRON_CONTEXT`.

It takes only schedules that five plain fields can say exactly, in a named zone or at an offset of
whole hours. So it refuses `L`, `W`, `#`, a weekday together with a date, a year, a datetime, `end`,
a future `start`, a calendar, a fixed time that the clocks skip or repeat, and a list whose items
coincide. It warns of `backoff`, `jitter`, `spread`, `singleton` and `misfire="all"`, which have no
effect.

Each attempt runs `wheelcron once` in a new pod, with a fresh `ctx.key` and its start as
`ctx.scheduled_at`. Exports own the name, the label, `schedule`, `timeZone`, `command`, `args`,
`restartPolicy` and these keys:

- `concurrencyPolicy` follows `overlap`. `"skip"` and `"queue"` are `Forbid`.
- `backoffLimit` is `retries`. For Abandon to end them, add a `podFailurePolicy` with `FailJob` on
  the exit code 4.
- `startingDeadlineSeconds` is `grace`, and at least 900, or 10 with `misfire="skip"`. Kubernetes
  starts the latest missed time within it, even of a schedule that you have just changed. With
  `"queue"` it is at least `activeDeadlineSeconds`.
- `activeDeadlineSeconds` allows each attempt its `timeout`, 5 minutes to start, and the wait before
  a retry. It also ends a Job whose pod never starts, so `timeout = math.inf` is refused with
  `Forbid`.
"""

import math
import re
import shlex
from typing import Any

from wheelcron._folder.job_file import JobFile
from wheelcron._model.errors import ExportError
from wheelcron._model.settings import DEFAULT_TIMEOUT
from wheelcron._schedule.zones import fixed_offset
from wheelcron.export.limits import retry_waits
from wheelcron.export.manifests import ABSENT, APP_LABEL, Manifests
from wheelcron.export.names import platform_name
from wheelcron.export.project import Project
from wheelcron.export.zoned import zoned_triggers

_LONGEST_NAME = 52
_APP = re.compile(r"[a-z0-9]([a-z0-9._-]{0,61}[a-z0-9])?")
_POLICIES = {"skip": "Forbid", "queue": "Forbid", "allow": "Allow", "replace": "Replace"}
_LEAST_STARTING_SECONDS = 10  # the controller looks this often
_CATCH_UP_SECONDS = 900  # enough for a restart of the control plane
# A Job's deadline also counts waiting for a node and pulling the image; `once` keeps the timeout.
_POD_START_SECONDS = 300
_FIRST_BACKOFF, _LONGEST_BACKOFF = 10, 360


def export(project: Project) -> dict[str, str]:
    path = project.setting("file", "cronjobs.yaml")
    manifests = Manifests(path, project.read(path))
    app = _app(project, path, manifests.first("labels", APP_LABEL))
    image, folder = project.setting("image"), project.setting("folder", project.folder)
    images = manifests.images()
    usual_image = image or next(iter(images.values()), "")
    if not usual_image:
        project.refuse("name the image that holds your jobs, with --set image=NAME")
    wanted = {}
    for job in project.jobs:
        try:
            triggers = zoned_triggers(project, job)
            zones = [_time_zone(zoned.zone) for zoned in triggers]
        except ExportError as error:
            project.refuse(str(error), job)
            continue
        _check_options(project, job, len(triggers))
        for number, (zoned, zone) in enumerate(zip(triggers, zones, strict=True)):
            # A name without the application stays, since a second CronJob would double the runs.
            name = platform_name(job.id, number, _LONGEST_NAME)
            if name not in images:
                name = platform_name(f"{app}/{job.id}", number, _LONGEST_NAME)
            when = {"schedule": zoned.trigger.text(weekday_names=False), "timeZone": zone}
            wanted[name] = when | _spec(job, folder, image or images.get(name) or usual_image)
    if not wanted:
        # kubectl prunes nothing for a file that has no objects.
        idle = {"schedule": "0 0 1 1 *", "suspend": True}
        name = platform_name(f"{app}/_no_jobs", 0, _LONGEST_NAME)
        wanted[name] = {**idle, "jobTemplate": {"spec": _pods(usual_image, "--help")}}
    project.advise(
        f"apply it with: kubectl apply -f {shlex.quote(path)} --prune -l {APP_LABEL}={app} "
        "--prune-allowlist=batch/v1/CronJob"
    )
    return {path: manifests.with_cron_jobs(app, wanted)}


def _app(project: Project, path: str, present: str) -> str:
    """Never guessed: two applications with one name would delete each other's CronJobs."""
    app = project.setting("app", present).lower()
    if not app:
        project.refuse("name this application, unlike any other in its namespace: --set app=NAME")
    elif not _APP.fullmatch(app):
        project.refuse(f"app is up to 63 letters, digits and inner dashes, not {app[:80]!r}")
    elif present and app != present:
        project.refuse(
            f"{path} is that of the application {present}, whose CronJobs would go on running; "
            "to rename it, delete those and the file first"
        )
    return app


def _time_zone(zone: str) -> str:
    """Kubernetes takes only the database's names, in which an offset has the opposite sign."""
    offset = fixed_offset(zone)
    if offset is None:
        return "Etc/UTC" if zone == "UTC" else zone
    if offset % 3600:
        raise ExportError(f"Kubernetes has no name for {zone}; use the name of the place's zone")
    return f"Etc/GMT{-offset // 3600:+}"


def _pods(image: str, *arguments: str) -> dict[str, Any]:
    container = {
        "name": "wheelcron",
        "image": image,
        "command": ["wheelcron"],
        # Kubernetes would read $(NAME) as a variable.
        "args": [word.replace("$", "$$") for word in arguments],
    }
    return {"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}}


def _spec(job: JobFile, folder: str, image: str) -> dict[str, Any]:
    active = _active_seconds(job)
    return {
        "concurrencyPolicy": _POLICIES[job._effective.overlap],
        "startingDeadlineSeconds": _starting_seconds(job, active),
        "jobTemplate": {
            "spec": {
                "backoffLimit": job._effective.retries,
                "activeDeadlineSeconds": active or ABSENT,
                **_pods(image, "once", "--", job.id, folder),
            }
        },
    }


def _starting_seconds(job: JobFile, active: int) -> int:
    """Without this, a changed schedule runs at once for any new time since the last run."""
    options, least = job._effective, _LEAST_STARTING_SECONDS
    if options.misfire != "skip":
        least = max(_CATCH_UP_SECONDS, active if options.overlap == "queue" else 0)
    return max(math.ceil(options.grace / 1000), least)


def _active_seconds(job: JobFile) -> int:
    """How long a Job may last; 0 for no limit."""
    timeout, retries = job.options.get("timeout") or DEFAULT_TIMEOUT, job._effective.retries
    waits = retry_waits(retries, _FIRST_BACKOFF, _LONGEST_BACKOFF)
    seconds = (retries + 1) * (timeout + _POD_START_SECONDS) + waits
    return 0 if seconds == math.inf else math.ceil(seconds)


def _check_options(project: Project, job: JobFile, cron_jobs: int) -> None:
    options = job._effective
    overlap = options.overlap
    if _POLICIES[overlap] == "Forbid" and not _active_seconds(job):
        project.refuse(
            "with no timeout, one pod that cannot start would stop it for good; "
            "set a timeout, however long",
            job,
        )
    if overlap == "queue":
        project.warn("overlap is 'queue', but only the latest occurrence waits its turn", job)
    if overlap != "allow" and cron_jobs > 1:
        project.warn(f"overlap holds within each of its {cron_jobs} CronJobs, not across them", job)
    if options.misfire == "all":
        project.warn("misfire is 'all', but only the latest missed occurrence runs", job)
    if options.jitter or options.spread:
        name = "jitter" if options.jitter else "spread"
        project.warn(f"{name} has no effect; use H in the schedule to spread load", job)
    if "backoff" in job.options:
        project.warn("backoff has no effect: Kubernetes waits 10 s, and doubles that", job)
    if options.singleton:
        project.warn("singleton takes no claim, and Kubernetes may rarely start two Jobs", job)
