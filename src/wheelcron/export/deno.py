"""Deno: a module of `Deno.cron` calls to the endpoint.

## Deno

It writes `wheelcron-crons.js`, or what `--set file=` names. Import that at the top of your entry
point, and set `WHEELCRON_URL` and `CRON_SECRET`. Outside Deno Deploy:

```sh
deno run --unstable-cron --allow-env --allow-net=example.com wheelcron-crons.js
```

- Deno Deploy fires on every timeline, and the module calls only from `production`. To call from
  another, name it in `WHEELCRON_TIMELINE`.
- The free plan has 10 crons, and the runtime takes 100. Past the first number the export warns, and
  past the second it refuses.
- Deno skips a trigger whose last call is still open, so any `overlap` but `"skip"` is warned of.
"""

import json
from collections import Counter

from wheelcron.export.limits import check_count
from wheelcron.export.names import platform_name
from wheelcron.export.project import Project
from wheelcron.export.scripts import script

_LONGEST_NAME = 64
_FREE_CRONS, _MOST_CRONS = 10, 100

_TRIGGER = """\
function trigger(job, schedule) {
  return async () => {
    const env = (name) => Deno.env.get(name);
    // Deno Deploy fires every branch's crons, and each would run the job again.
    const timeline = env("DENO_TIMELINE");
    if (timeline && timeline !== (env("WHEELCRON_TIMELINE") ?? "production")) {
      return console.log(`${job}: not called from the timeline ${timeline}`);
    }
    // Deno names no time. The margin keeps a timer that is a moment early in its own minute.
    const time = Date.now() + 2000;
    try {
      await call(env("WHEELCRON_URL"), env("CRON_SECRET"), job, schedule, time);
    } catch (error) {
      // Outside Deno Deploy a handler that throws is called again, which would repeat the run.
      if (timeline || !error.ran) throw error;
      console.error(String(error));
    }
  };
}
"""


def export(project: Project) -> dict[str, str]:
    path = project.setting("file", "wheelcron-crons.js")
    lines = ""
    by_job: Counter[str] = Counter()
    for job in project.jobs:
        for number, trigger in enumerate(project.utc_triggers(job)):
            name, cron = platform_name(job.id, number, _LONGEST_NAME), trigger.text()
            lines += f'Deno.cron("{name}", "{cron}", trigger({json.dumps(job.id)}, "{cron}"));\n'
            by_job[job.id] += 1
        if (overlap := job._effective.overlap) != "skip":
            project.warn(f"overlap is {overlap!r}, but Deno skips a trigger that is running", job)
    check_count(project, by_job.total(), by_job, _MOST_CRONS, "Deno's runtime", hard=True)
    check_count(project, by_job.total(), by_job, _FREE_CRONS, "Deno Deploy's free plan", hard=False)
    return {path: script(project, path, f"{lines}\n{_TRIGGER}")}
