"""Exporters turn a jobs folder into a platform's own cron. These names are for writing one.

## What a platform can express

Cloudflare, Vercel and Deno call the endpoint, [`triggers()`]. They fire in UTC, so a job gets
triggers for every offset of its zone, and the endpoint turns away those that are no occurrence.
`0 9 * * MON-FRI` in Berlin becomes `0 7,8 * * MON-FRI`. When a country changes its rules, upgrade
`tzdata` and export again.

The endpoint can keep any schedule on whole minutes, with these exceptions:

- An interval must divide a day. With no `start`, it counts from midnight UTC.
- A calendar must be in the job's file, and not only named there.
- A schedule object of your own, and `max_runs`, are refused.
- `misfire` has no effect: a late call runs, and a lost one is lost.
- `overlap` holds within one web process, or across them for a `singleton`.

A call stays open through a job's jitter, its attempts and the waits between them. The export adds
those up, with 15 s to start and stop, and refuses a job that cannot fit the platform's limit. A job
with no `timeout` gets the time that the platform has. Ten seconds before the platform would end the
call, the endpoint stops the run and answers `timeout`.
"""

from wheelcron.export.project import Project
from wheelcron.export.triggers import Trigger

__all__ = ["Project", "Trigger"]
