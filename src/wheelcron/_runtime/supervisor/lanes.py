"""What the settings mean for each lane of the ready queue. Real and fake pools share it."""

import math
from collections.abc import Mapping
from typing import Any

from wheelcron._engine.runs import ASYNC, PLAIN, THREADED


def sizes_of(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that say how many runs a pool can have at once."""
    names = "workers", "max_workers", "elastic", "threads", "concurrency", "tenant_limit"
    return {name: settings[name] for name in names}


def rooms_of(settings: Mapping[str, Any]) -> dict[int, int]:
    """The lanes that are in use, and how many runs of each one worker has at once."""
    threaded = {THREADED: settings["threads"]} if settings["threads"] > 1 else {}
    return {PLAIN: 1, ASYNC: settings["concurrency"], **threaded}


def has_own_workers(settings: Mapping[str, Any]) -> bool:
    """Whether the pool grows for each lane, as an isolated run would else idle many threads."""
    return bool(settings["threads"] > 1 and settings["max_workers"] > settings["workers"])


def most_for_a_lane(settings: Mapping[str, Any]) -> float:
    """Workers that were started for one lane do not raise another's limit."""
    is_capped = has_own_workers(settings) and not settings["elastic"]
    return int(settings["workers"]) if is_capped else math.inf
