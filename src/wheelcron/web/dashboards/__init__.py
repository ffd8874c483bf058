"""The dashboard: pages, metrics and a health check, for a scheduler or a client.

## Pages

With a store, the pages show every replica. Without one, they show only their own scheduler. They
load nothing from elsewhere, and work without JavaScript.

The overview opens with one or more of these:

| It says | When |
|---|---|
| Keeping up | None of the rest holds. |
| Running late | A run that ended in the last minute had started 10 s or more late. |
| Falling behind | Runs have waited for a worker for 10 s without a break. |
| Nothing is firing | The scheduler is on standby or stopping, or no replica is alive. |
| Some entries are not firing | A shard has no live owner, as happens briefly in a deploy. |
| The store is lost, Redis is lost | It does not answer. |
| A replica is in trouble | It gives its reason, such as a wrong clock. |

## Access

The token must have 16 or more ASCII characters. With one, reading and editing both need it, unless
`private=False` opens the reading. Without one, nobody can edit, and a mounted dashboard shows
nothing unless `private=False`.

Served alone with no token, it starts only on a loopback address. It then answers requests for
`localhost` or such an address, unless a proxy has marked them as forwarded. A port alone in
`--http` is on `127.0.0.1`, and port 0 is any free one.

Reading covers every page and `/metrics`. A traceback shows whatever a job put in its exception,
even while arguments are hidden. The server speaks plain HTTP, so put TLS in front of it where the
network is not trusted.

A browser signs in for 12 hours. Signing out ends that session in every process, and changing the
token ends all of them. Sessions are kept in the store, so while that is lost only the bearer token
works. With no store they are empty files in the temporary folder, and serve one host.

Scripts and Prometheus send the token as a bearer:

```sh
curl -X POST -H "Authorization: Bearer $WHEELCRON_TOKEN" "localhost:8080/suspend?tenant=acme"
```

`/pause` and `/resume` take `id` or `tenant`. `/suspend` and `/unsuspend` take `tenant`. `/pause`
and `/suspend` may have a `reason`. `/run-now` takes `id`, and answers with the run's `key`. A name
that matches nothing gets a 404. Each edit is logged, and edits from another site are refused. No
route adds an entry or changes its job.

## Health

`/healthz` needs no token, and says `{"ok": true}` or `{"ok": false}`. Its status is 503 if the
store is lost, or if the scheduler has stopped or has not answered in 5 s. It is 200 on standby and
with Redis lost, which a restart would not mend.

## Metrics

`/metrics` is in Prometheus's text format. Each name begins with `wheelcron_`. No label names an
entry, a tenant or a replica.

| Metric | Type | Meaning |
|---|---|---|
| `runs_total{outcome}` | counter | Runs that ended so. Each missed occurrence counts. |
| `lateness_seconds` | histogram | From the due time, plus any jitter, to the first run's start |
| `duration_seconds` | histogram | How long runs took |
| `queued_runs` | gauge | Runs that have yet to start, whatever they wait for |
| `ready_runs` | gauge | Queued runs that lack only a worker |
| `running_runs` | gauge | Runs in progress |
| `entries` | gauge | Entries. A replica counts those of its own shards. |
| `firing` | gauge | 1 once started, and 0 on standby |
| `workers` | gauge | Workers that are ready |
| `worker_restarts_total` | counter | Workers that were replaced |
| `elsewhere_total` | counter | Occurrences that another replica claimed |
| `dropped_total` | counter | Records that were lost to a bound |
| `redis_up`, `store_up` | gauge | 1 while it answers; absent if there is none |
| `shards` | gauge | Shards that are owned, of 128 |
| `replicas` | gauge | Live replicas. Only a store's dashboard has it. |

A scheduler reports itself alone. `wheelcron dashboard` reports the whole store under the same
names, and its counters do not fall at a deploy. Scrape every replica or one dashboard, and do not
sum both. A run enters the histograms when it ends, and a time that is less than an eighth below a
bound may be counted above it.
"""
