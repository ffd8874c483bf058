"""The dashboard: pages, metrics and a health check, for a scheduler or a client.

## Pages

With a store, the pages show every replica. Without one, they show only their own scheduler. They
load nothing from elsewhere, and work without JavaScript.

| Page | Shows |
|---|---|
| Overview | Health, overdue runs, outcomes, failing tenants, the forecast, replicas and workers |
| Entries | A search by id or tenant, or those that are failing or paused |
| An entry | Its schedule and calendar in words, its runs in progress or waiting, and its history |
| A tenant | Its plan, usage and suspension, what its runs wait for, and its history |
| Running | Every run in progress, with a button to cancel it |
| Runs | The history, by tenant and outcome |

A page waits 1.5 s for replicas to say what is running, and tells you if one did not. To find an
entry that has ended, search for its whole id. A part of the id finds it only among the last 500
runs and 500 failures.

## Access

The token must have 16 or more ASCII characters. With one, reading and editing both need it, unless
`private=False` opens the reading. Without one, nobody can edit, and a mounted dashboard shows
nothing unless `private=False`.

Served alone with no token, it starts only on a loopback address. It then answers requests for
`localhost` or such an address, unless a proxy has marked them as forwarded. A port alone in
`--http` is on `127.0.0.1`, and port 0 is any free one.

Reading covers every page and `/metrics`. A traceback shows whatever a job put in its exception,
even while arguments are hidden. The server speaks plain HTTP, so put TLS in front of it where the
network is not trusted. The cookie is then `Secure`.

A browser signs in for 12 hours. Signing out ends that session in every process, and changing the
token ends all of them. Sessions are kept in the store, so while that is lost only the bearer token
works. With no store they are empty files in the temporary folder, and serve one host.

Scripts and Prometheus send the token as a bearer:

```sh
curl -X POST -H "Authorization: Bearer $WHEELCRON_TOKEN" "localhost:8080/suspend?tenant=acme"
```

`/pause` and `/resume` take `id` or `tenant`. `/suspend` and `/unsuspend` take `tenant`. `/pause`
and `/suspend` may have a `reason`. `/run-now` takes `id`, and answers with the run's `key`.
`/cancel` takes a `key` and perhaps a `reason`, and answers whether it `found` the run. A name that
matches nothing gets a 404. Each edit is logged, and edits from another site are refused. No route
adds an entry or changes its job.

## Health

The overview, `/healthz` and the metrics give one verdict: `good`, `warn` or `bad`. A run is overdue
once its own options would let it start, so a jitter or a backoff does not count. Percentages are of
the last five minutes, and are `bad` only with ten runs or more.

| Problem | Level | When |
|---|---|---|
| `store_lost`, `redis_lost` | `bad` | It does not answer. |
| `not_firing` | `warn` | Every replica is on standby or stopping. |
| | `bad` | No replica is alive. |
| `partly_firing` | `warn` | Shards are loading. |
| | `bad` | A shard has no live owner. |
| `replica_trouble` | `bad` | A replica gives a reason, such as a wrong clock. |
| `losing_runs` | `warn` | An occurrence was missed, or 1% were skipped, not counting `skip`. |
| | `bad` | 10% were missed or skipped. |
| `falling_behind` | `bad` | A run is 10 s overdue for a worker, the store, Redis or its job. |
| `held_back` | `warn` | A run is 10 s overdue behind a limit, an earlier run or `start`. |
| `failing` | `warn` | 5% of runs failed. |
| | `bad` | Half of them did. |
| `running_late` | `warn` | A run that ended in the last minute had started 10 s late. |
| `replica_lost` | `warn` | A replica died or was cut off, in the last ten minutes. |

`/healthz` needs no token, and names nobody:

```json
{"ok": true, "health": "bad", "problems": ["falling_behind"]}
```

Its status is 503, and `ok` is false, only if the store is lost, or if the scheduler has stopped or
has not answered in 5 s (`no_answer`). So a liveness probe restarts no scheduler for being
overloaded, on standby or without Redis.

## Metrics

`/metrics` is in Prometheus's text format. Each name begins with `wheelcron_`. No label names an
entry, a tenant or a replica.

| Metric | Type | Meaning |
|---|---|---|
| `health` | gauge | 0 for `good`, 1 for `warn` and 2 for `bad` |
| `problem{problem}` | gauge | The same, for each problem above |
| `runs_total{outcome}` | counter | Runs that ended so. Each missed occurrence counts. |
| `lateness_seconds` | histogram | From the due time, plus any jitter, to the first run's start |
| `duration_seconds` | histogram | How long runs took |
| `queued_runs` | gauge | Runs that have yet to start, whatever they wait for |
| `ready_runs` | gauge | Queued runs that lack only a worker |
| `overdue_runs{cause}` | gauge | Runs that have been overdue for a second or more |
| `oldest_overdue_seconds{cause}` | gauge | How long the oldest of those has waited |
| `running_runs` | gauge | Runs in progress |
| `entries` | gauge | Entries. A replica counts those of its own shards. |
| `firing` | gauge | 1 once started, and 0 on standby |
| `workers` | gauge | Workers that are ready |
| `workers_needed{within}` | gauge | Workers that the next 15 minutes need |
| `worker_restarts_total` | counter | Workers that were replaced |
| `elsewhere_total` | counter | Occurrences that another replica claimed |
| `dropped_total` | counter | Records that were lost to a bound |
| `redis_up`, `store_up` | gauge | 1 while it answers; absent if there is none |
| `shards` | gauge | Shards that are owned, of 128 |
| `replicas` | gauge | Live replicas. Only a store's dashboard has it. |

`within` is how late a run may start: 10, 60 or 300 seconds. That metric is counted in the
background while `/metrics` is scraped, every 15 s at most. It is absent until then, and until a job
that comes due has a recorded duration. It is never less than the runs in progress take up.

A `cause` is `worker`; the tenant's `limit` or `rate`; a `throttle`; `overlap`, for an earlier run
of the entry; a `claim` in Redis; the `store`; a `job` that cannot be loaded; or the scheduler's
`start`. With more than 50,000 runs waiting, these figures lag by a second for each 50,000.

A scheduler reports itself alone, but for `health`, `problem` and `workers_needed`, which are of the
whole store: take their maximum. `wheelcron dashboard` reports the whole store under the same names,
and its counters do not fall at a deploy. Scrape every replica or one dashboard, and do not sum
both. A run enters the histograms when it ends, and a time that is less than an eighth below a bound
may be counted above it.
"""
