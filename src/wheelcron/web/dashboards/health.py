"""Whether all is well. `judge` decides it for the overview, /healthz and /metrics alike."""

from collections.abc import Iterator
from typing import NamedTuple

from wheelcron._model.outcomes import FAILURES, Outcome
from wheelcron._model.waiting import CAUSES
from wheelcron._model.wording import counted, length_of
from wheelcron.web.dashboards.activity import recent
from wheelcron.web.dashboards.backlogs import Backlog, backlogs
from wheelcron.web.dashboards.source import Cluster, ReplicaView

GOOD, WARN, BAD = LEVELS = "good", "warn", "bad"
# Programs see the names, and people the titles.
PROBLEMS = {
    "store_lost": "The store is lost",
    "not_firing": "Nothing is firing",
    "partly_firing": "Some entries are not firing",
    "replica_trouble": "A replica is in trouble",
    "redis_lost": "Redis is lost",
    "losing_runs": "Runs are being lost",
    "falling_behind": "Falling behind",
    "held_back": "Runs are held back",
    "failing": "Jobs are failing",
    "running_late": "Running late",
    "replica_lost": "A replica was lost",
}
_LATE_SECONDS = 10
_WINDOW_SECONDS = 300  # over which outcomes count
_LOSS_SECONDS, _LOSS_SHOWN_SECONDS = 600, 86_400  # a lost replica is a warning, and then a note
_LOSSES_SHOWN = _TENANTS_NAMED = 3
# The shares of outcomes that are a warning, and that are bad. Among a million entries some always
# fail, and a verdict that is never good tells nothing.
_SKIPPED_SHARES, _FAILED_SHARES = (0.01, 0.1), (0.05, 0.5)
_FEWEST_BAD = 10
_UNRUN = Outcome.SKIPPED, Outcome.CANCELLED
_OWN_LIMITS = ("limit", "rate", "throttle", "overlap")  # users chose these


class Finding(NamedTuple):
    level: str
    problem: str  # empty if there is none
    detail: str  # it may name tenants and hosts
    link: str = ""  # where to read more

    @property
    def title(self) -> str:
        return PROBLEMS.get(self.problem, "Keeping up")


class Health(NamedTuple):
    findings: list[Finding]  # the gravest first

    @property
    def level(self) -> str:
        return self.findings[0].level

    @property
    def problems(self) -> list[str]:
        return [*dict.fromkeys(each.problem for each in self.findings if each.level != GOOD)]


NO_ANSWER = Health([Finding(BAD, "no_answer", "")])


def judge(cluster: Cluster) -> Health:
    found = [*_on_firing(cluster), *_on_outcomes(cluster), *_on_waiting(cluster)]
    losses = [*_on_losses(cluster)]
    if not found:
        found.append(_on_time(cluster))
    order = [*PROBLEMS]

    def gravity(each: Finding) -> tuple[int, int]:
        return -LEVELS.index(each.level), order.index(each.problem) if each.problem else -1

    return Health(sorted([*found, *losses], key=gravity))


def why_not_firing(cluster: Cluster) -> str:
    """Empty if any replica is firing."""
    statuses = [replica.status for replica in cluster.alive]
    if any(status["firing"] for status in statuses):
        return ""
    if not statuses:
        return "no replica is alive"
    if all(status["stopping"] for status in statuses):
        return "it is stopping"
    return "it is on standby, or has not been started"


def _on_firing(cluster: Cluster) -> Iterator[Finding]:
    healths = {replica.name: replica.status["health"] for replica in cluster.alive}
    stores = {name: health["store"] for name, health in healths.items() if "store" in health}
    if cluster.store_failure:
        yield Finding(BAD, "store_lost", cluster.store_failure)
    elif why := why_not_firing(cluster):
        yield Finding(WARN if cluster.alive else BAD, "not_firing", why)
    elif cluster.unowned:
        shards = counted(cluster.unowned, "shard")
        yield Finding(BAD, "partly_firing", f"no live replica owns {shards}", "#replicas")
    elif loading := sum(store["loading"] for store in stores.values()):
        yield Finding(WARN, "partly_firing", f"still loading {counted(loading, 'shard')}")
    for name, store in stores.items():
        if store.get("why", cluster.store_failure) != cluster.store_failure:
            yield Finding(BAD, "replica_trouble", f"{name}: {store['why']}")
    if any(health.get("redis", {}).get("up") is False for health in healths.values()):
        yield Finding(BAD, "redis_lost", "singleton entries cannot be claimed")


def _on_outcomes(cluster: Cluster) -> Iterator[Finding]:
    slot, period = recent(cluster.replicas, cluster.now, _WINDOW_SECONDS), _period()
    outcomes, missed = slot.outcomes, slot.outcomes[Outcome.MISSED]
    skipped = max(outcomes[Outcome.SKIPPED] - slot.asked_skips, 0)
    failed = sum(outcomes[outcome] for outcome in FAILURES)
    ran = outcomes[Outcome.OK] + failed
    lost, due = skipped + missed, ran + skipped + missed
    if level := _level_of(lost, due, _SKIPPED_SHARES) or (WARN if missed else ""):
        counts = {"skipped": skipped, "missed": missed}
        parts = " and ".join(f"{count:,} {name}" for name, count in counts.items() if count)
        detail = f"{_share(lost, due)} of occurrences did not run {period}: {parts}"
        yield Finding(level, "losing_runs", detail, "runs?outcome=unrun")
    if level := _level_of(failed, ran, _FAILED_SHARES):
        detail = f"{failed:,} of {counted(ran, 'run')} failed {period}"
        yield Finding(level, "failing", detail, "failures")


def _on_waiting(cluster: Cluster) -> Iterator[Finding]:
    statuses = [replica.status for replica in cluster.alive]
    late = {c: each for c, each in backlogs(statuses).items() if each.seconds >= _LATE_SECONDS}
    for cause, backlog in late.items():
        runs, oldest = counted(backlog.total.runs, "run"), length_of(backlog.seconds)
        detail = f"{runs} waiting for {CAUSES[cause]}, the oldest for {oldest}{_whose(backlog)}"
        if cause in _OWN_LIMITS or cause == "start":
            yield Finding(WARN, "held_back", detail, "#waiting")
        else:
            yield Finding(BAD, "falling_behind", detail, "#waiting")
    worst = recent(cluster.replicas, cluster.now, 60).worst
    if worst >= _LATE_SECONDS and not late:
        yield Finding(WARN, "running_late", _lateness_in_words(worst))


def _on_losses(cluster: Cluster) -> Iterator[Finding]:
    for replica in cluster.lost[:_LOSSES_SHOWN]:
        ago = (cluster.now - replica.heard).total_seconds()
        if ago < _LOSS_SHOWN_SECONDS:
            heard = f"{replica.name} was last heard from {length_of(round(ago))} ago"
            detail = f"{heard}; {takeover_of(replica, cluster)}"
            level = WARN if ago < _LOSS_SECONDS else GOOD
            yield Finding(level, "replica_lost", detail, "#replicas")


def takeover_of(lost: ReplicaView, cluster: Cluster) -> str:
    """What became of a lost replica's shards."""
    if not (count := lost.status["health"]["store"]["shards"]):
        return "it had no shards"
    shards, last = f"its {counted(count, 'shard')}", lost.status["time"]
    takeovers = [
        (at, replica.name)
        for replica in cluster.replicas
        for at in replica.status["health"]["takeovers"]
        if at > last
    ]
    if takeovers:
        at, heir = min(takeovers)
        return f"{heir} began to take over {shards} {length_of(at - last)} later"
    return f"nobody has taken over {shards}" if cluster.unowned else f"others took over {shards}"


def _on_time(cluster: Cluster) -> Finding:
    slot = recent(cluster.replicas, cluster.now, 60)
    detail = _lateness_in_words(slot.worst) if slot.started else "no run is late"
    # Too few to be a problem, or perhaps asked for. They may still be all that one tenant has.
    outcomes = recent(cluster.replicas, cluster.now, _WINDOW_SECONDS).outcomes
    unrun = [f"{outcomes[each]:,} {each.value}" for each in _UNRUN if outcomes[each]]
    if not unrun:
        return Finding(GOOD, "", detail)
    return Finding(GOOD, "", f"{detail}; {' and '.join(unrun)} {_period()}", "runs?outcome=unrun")


def _level_of(count: int, total: int, shares: tuple[float, float]) -> str:
    warning, bad = shares
    if count >= max(bad * total, _FEWEST_BAD):
        return BAD
    return WARN if count >= max(warning * total, 1) else ""


def _whose(backlog: Backlog) -> str:
    least = backlog.total.runs / 100  # no tenant is to blame for a queue that thousands share
    named = [row for row in backlog.tenants if row.tenant and row.runs >= least][:_TENANTS_NAMED]
    return ": " * bool(named) + ", ".join(f"{row.runs:,} of {row.tenant}" for row in named)


def _share(count: int, total: int) -> str:
    return "under 1%" if count < total / 100 else f"{100 * count // total}%"


def _period() -> str:
    return f"in the last {_WINDOW_SECONDS // 60} minutes"


def _lateness_in_words(worst: float) -> str:
    return f"in the last minute, runs were up to {length_of(worst)} late"
