"""What a prediction needs of a store. Last runs and counts are as far as they have been folded."""

from functools import lru_cache
from typing import Any

from wheelcron._engine.persistence.journal import SHARDS
from wheelcron._engine.prediction.gathering import Gatherer
from wheelcron._engine.prediction.shapes import PoolRow
from wheelcron._model.rows import Plain
from wheelcron._store import plans
from wheelcron._store.caller.reading import IS_LIVE
from wheelcron._store.caller.surveys import Upcoming
from wheelcron._store.drivers.database import Database

_TIMINGS_REMEMBERED = 200_000


def pools(replicas: list[dict[str, Any]], own: list[Plain]) -> list[Plain]:
    """A Scheduler's `own` pool stands in while no replica fires, and has its newest timings."""
    rows = [
        PoolRow._make(row)._replace(
            is_firing=replica["alive"] and replica["active"], shards=replica["owned"]
        )
        for replica in sorted(replicas, key=lambda replica: replica["age"])
        for row in replica["status"].get("pools", ())
    ]
    is_alone = not any(row.is_firing for row in rows)
    return [*map(tuple, [*(PoolRow._make(row)._replace(is_firing=is_alone) for row in own), *rows])]


def workload(database: Database, floor: int, end: int, _custom_times: object) -> list[Any]:
    """The items are those of the operation `workload`."""
    main, gatherer, upcoming = database.main, Gatherer(floor, end), Upcoming(database, floor)
    coming_of = lru_cache(_TIMINGS_REMEMBERED)(upcoming.of)
    timing = [f"timing_{number}" for number, _ in enumerate(upcoming.columns)]
    named = (f"{column} AS {name}" for column, name in zip(upcoming.columns, timing, strict=True))
    sql = (
        "SELECT e.id, e.tenant, p.last_run, CASE WHEN e.marks <> '' THEN p.runs END, e.job,"
        f" {', '.join(timing)}"
        f" FROM (SELECT id, shard, tenant, job, marks, since, {', '.join(named)}"
        f" FROM @entries WHERE shard = ? AND {upcoming.plain_where}) e"
        f" LEFT JOIN @progress p ON p.shard = e.shard AND p.id = e.id WHERE {IS_LIVE}"
    )
    items: list[Any] = []
    for shard in range(SHARDS):
        gatherer.add_stored(main.query(sql, shard, end, floor), coming_of)
        items.append(("entries", gatherer.flush()))
    rows = main.query(f"SELECT {plans.STATE} FROM @tenants WHERE plan <> '{{}}'")
    return [*items, ("plans", {name: plans.state_from(name, *rest).plan for name, *rest in rows})]
