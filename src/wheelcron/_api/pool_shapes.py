"""From replicas' settings to the pools that a prediction replays with."""

from collections.abc import Callable, Mapping
from typing import Any

from wheelcron._engine.persistence.journal import SHARDS
from wheelcron._engine.prediction.shapes import BOUNDLESS, PoolRow, PoolShape
from wheelcron._model.settings import SETTINGS
from wheelcron._runtime.supervisor.lanes import has_own_workers, most_for_a_lane
from wheelcron._runtime.supervisor.sizing import PATIENCE, kept_for_spares


def shape_of(pools: list[PoolRow], has_tenants: bool) -> PoolShape:
    whole = _as_one([pool.sizes for pool in pools], has_tenants)
    if len(pools) < 2:
        return whole
    owned = [pool.shards for pool in pools]
    if not all(owned) or sum(map(len, owned)) != SHARDS:  # they are changing hands
        owned = [range(first, SHARDS, len(pools)) for first in range(len(pools))]
    parts = (
        _as_one([pool.sizes], has_tenants)._replace(
            shards=bytes(shard in shards for shard in range(SHARDS))
        )
        for pool, shards in zip(pools, owned, strict=True)
    )
    return whole._replace(parts=tuple(sorted(parts, key=lambda part: part.shards or b"")))


def _as_one(pools: list[Mapping[str, Any]], has_tenants: bool) -> PoolShape:
    """An elastic pool has grown by the time that a peak comes."""
    if not pools:
        return PoolShape(1, SETTINGS["threads"].default, SETTINGS["concurrency"].default, 0)

    def total(of: Callable[[Mapping[str, Any]], float]) -> int:
        return int(min(sum(map(of, pools)), BOUNDLESS))

    def regular(pool: Mapping[str, Any]) -> int:
        workers, headroom = pool["workers"], pool["max_workers"] - pool["workers"]
        if pool["elastic"]:
            return int(workers + headroom - has_tenants * kept_for_spares(workers, headroom))
        return int(workers + min(headroom, 2 * workers) * has_own_workers(pool))

    workers = total(regular)
    return PoolShape(
        workers,
        round(total(lambda pool: pool["threads"] * regular(pool)) / workers),
        round(total(lambda pool: pool["concurrency"] * regular(pool)) / workers),
        total(lambda pool: pool["tenant_limit"]),
        total(most_for_a_lane),
        all(map(has_own_workers, pools)),
        total(lambda pool: pool["max_workers"]) - workers,
        0 if all(pool["elastic"] for pool in pools) else PATIENCE * 1000,
    )
