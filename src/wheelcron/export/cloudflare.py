"""Cloudflare: `[triggers] crons` in wrangler.toml, and a Worker that calls the endpoint.

## Cloudflare

It writes `wrangler.toml` and `wheelcron-worker.js`, or what `--set file=` and `--set worker=` name.
The Worker only forwards triggers, and a call may last 900 s. It needs the extra `export`.

```sh
wheelcron export cloudflare --write
npx wrangler deploy
npx wrangler secret put WHEELCRON_URL   # https://example.com/wheelcron
npx wrangler secret put CRON_SECRET
```

- An account has 5 triggers on the free plan, and 250 on a paid one. Past the first number the
  export warns, and past the second it refuses. Jobs with equal triggers share them.
- A Worker has 6 calls open at a time, so more are warned of.
- If `main` is a Worker of your own, its triggers stay. Import the generated module, and call its
  `scheduled(controller, env)` from yours.
- A Pages project, or one with a `wrangler.json` or `wrangler.jsonc`, needs a second Worker:
  `--set file=cron/wrangler.toml`.
"""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wheelcron._model.errors import ExportError
from wheelcron._model.extras import needing
from wheelcron.export.limits import call_seconds, check_count
from wheelcron.export.project import Project, config_file
from wheelcron.export.scripts import script

with needing("export"):
    import tomlkit
    from tomlkit.exceptions import TOMLKitError

_FREE_TRIGGERS, _PAID_TRIGGERS = 5, 250
_CONNECTIONS, _FREE_SUBREQUESTS = 6, 50
_TRIGGER_SECONDS = 900
_APART = "give the triggers a Worker of their own, with --set file=cron/wrangler.toml"
_MARK = "wheelcron"
_MARKED = re.compile(rf"""["']([^"'\n]+)["'][ \t,]*#[ \t]*{_MARK}[ \t]*$""", re.MULTILINE)

_WORKER = """\
export default {
  async scheduled({ cron, scheduledTime }, env) {
    if (!JOBS.has(cron)) return console.log(`no job has the trigger ${cron}`);
    const results = await Promise.allSettled(
      JOBS.get(cron).map((job) =>
        call(env.WHEELCRON_URL, env.CRON_SECRET, job, cron, scheduledTime, QUERY)
      ),
    );
    const failures = results.filter(({ status }) => status === "rejected");
    if (failures.length) throw new Error(failures.map(({ reason }) => reason).join("\\n"));
  },
};
"""


def export(project: Project) -> dict[str, str]:
    path = config_file(project, "wrangler.toml", ("wrangler.json", "wrangler.jsonc"), _APART)
    worker = project.setting("worker") or str(Path(path).with_name("wheelcron-worker.js"))
    jobs_of: defaultdict[str, list[str]] = defaultdict(list)
    for job in project.jobs:
        call_seconds(project, job, _TRIGGER_SECONDS, "a Cloudflare trigger")
        for trigger in project.utc_triggers(job):
            jobs_of[trigger.text()].append(job.id)

    config = _read(project, path)
    main = os.path.relpath(worker, Path(path).parent)
    if not config:
        config.update(name="wheelcron", main=main, compatibility_date="2025-01-01")
    alone = os.path.normpath(str(config.setdefault("main", main))) == main
    theirs = str(Path(path).parent / str(config["main"]))
    if not alone and Path(worker).stem not in project.read(theirs):
        project.warn(f"{config['main']} must pass its scheduled events to {worker}")
    for name, environment in config.get("env", {}).items():
        if "triggers" in environment:
            project.warn(f"[env.{name}] has triggers of its own, so it will not run these jobs")
    total = _set_crons(project, config, list(jobs_of), alone)

    by_job = Counter(id for ids in jobs_of.values() for id in ids)
    check_count(project, total, by_job, _PAID_TRIGGERS, "a Cloudflare account", hard=True)
    check_count(project, total, by_job, _FREE_TRIGGERS, "Cloudflare's free plan", hard=False)
    for cron, ids in jobs_of.items():
        if len(ids) > _CONNECTIONS:
            project.warn(
                f"{len(ids)} jobs share the trigger {cron!r} ({ids[0]}, {ids[1]}, ...): a Worker "
                f"calls {_CONNECTIONS} at a time, and on the free plan {_FREE_SUBREQUESTS} in all"
            )
    rows = "".join(f"  {json.dumps(row)},\n" for row in jobs_of.items())
    query = f'const QUERY = "?limit={_TRIGGER_SECONDS}";'
    body = f"const JOBS = new Map([\n{rows}]);\n{query}\n\n{_WORKER}"
    return {path: tomlkit.dumps(config), worker: script(project, worker, body)}


def _read(project: Project, path: str) -> tomlkit.TOMLDocument:
    try:
        config = tomlkit.parse(project.read(path))
    except TOMLKitError as error:
        raise ExportError(f"{path} is not valid TOML: {error}") from None
    if "pages_build_output_dir" in config:
        raise ExportError(f"{path} is that of a Pages project, which has no triggers; {_APART}")
    main = config.get("main")
    if main is not None and (not isinstance(main, str) or (Path(path).parent / main).is_dir()):
        raise ExportError(f"in {path}, main must name the Worker's file, not {main!r}")
    triggers, environments = config.get("triggers", {}), config.get("env", {})
    crons = triggers.get("crons", []) if isinstance(triggers, Mapping) else None
    if not isinstance(crons, list) or not all(isinstance(cron, str) for cron in crons):
        raise ExportError(f"in {path}, triggers must be a table whose crons is a list of strings")
    if not isinstance(environments, Mapping) or not all(
        isinstance(environment, Mapping) for environment in environments.values()
    ):
        raise ExportError(f"in {path}, env must be a table of tables")
    return config


def _set_crons(
    project: Project, config: tomlkit.TOMLDocument, wanted: list[str], alone: bool
) -> int:
    """Edits the list in place, and returns its length. Left empty, it removes old triggers.

    Where the Worker has other code, a comment marks our triggers, and the rest stay.
    """
    triggers: Any = config.setdefault("triggers", tomlkit.table())
    crons = triggers.setdefault("crons", tomlkit.array())
    marked = _MARKED.findall(crons.as_string())
    for index in reversed(range(len(crons))):
        if crons[index] not in wanted and (alone or crons[index] in marked):
            if crons[index] not in marked:
                project.warn(f"the trigger {crons[index]!r} is removed, as no job has it")
            del crons[index]
    missing = [cron for cron in wanted if cron not in crons]
    closed_below = crons.as_string().splitlines()[-1].strip() == "]"
    for cron in missing:
        crons.add_line(cron, comment=_MARK)
    if missing and not closed_below:
        crons.add_line(indent="")
    return len(crons)
