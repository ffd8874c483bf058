"""Closes each ring's open part as it comes of age, and empties those past the retention."""

from collections.abc import Callable

from wheelcron._store.drivers.database import Connection
from wheelcron._store.history import blocks
from wheelcron._store.history.filing import add_leaves, leaves_of, take_staged
from wheelcron._store.history.parts import (
    PARTS_IN_RETENTION,
    Part,
    PartState,
    Ring,
    open_part,
    read_parts,
)

_TRACES_IN_RETENTION = 256


def expire(
    main: Connection, ring: Ring, before: int, retention: int, on_damage: Callable[[str], None]
) -> bool:
    """Forgets the parts whose runs all ended before a time. Says whether there is more to do.

    Times are in µs.
    """
    now, of_age = before + retention, before + retention - retention // PARTS_IN_RETENTION
    parts = read_parts(main, ring, on_damage)
    if _is_of_age(main, ring, parts, of_age) or any(_is_past(p, before, now) for p in parts):
        with main.writing():
            parts = read_parts(main, ring, on_damage, lock=True)
            if _is_of_age(main, ring, parts, of_age):
                turn_ring(main, ring, parts, now, on_damage)
            for part in parts:
                if _is_past(part, before, now):
                    _leave_trace(main, part)
                    part.state, part.roots = PartState.EXPIRED, []
                    part.save(main)
    if not any(part.state == PartState.EXPIRED for part in parts):
        return False
    with main.writing():
        for part in read_parts(main, ring, on_damage, lock=True):
            if part.state == PartState.EXPIRED:
                if (is_empty := main.empty(part.table)) is None:
                    continue
                if is_empty:
                    part.state = PartState.FREE
                    part.save(main)
                return True
    return False


def turn_ring(
    main: Connection, ring: Ring, parts: list[Part], now: int, on_damage: Callable[[str], None]
) -> None:
    """Closes the open part, with what is staged, and opens a free one. The ring must be locked."""
    part, free = open_part(parts), next(each for each in parts if each.state == PartState.FREE)
    cut, _ = blocks.cut(take_staged(main, ring, 0, on_damage), ring is Ring.SUCCESSES)
    add_leaves(main, part, [*leaves_of(cut)])
    part.state, part.closed, free.state = PartState.CLOSED, now, PartState.OPEN
    part.save(main)
    free.save(main)


def _is_of_age(main: Connection, ring: Ring, parts: list[Part], before: int) -> bool:
    """With no part free, the open one goes on growing until one is."""
    if not any(part.state == PartState.FREE for part in parts):
        return False
    sql = "SELECT 1 FROM @history_staged WHERE ring = ? AND oldest < ? LIMIT 1"
    is_old = any(root.oldest < before for root in open_part(parts).roots)
    return is_old or bool(main.query(sql, int(ring), before))


def _is_past(part: Part, before: int, now: int) -> bool:
    """A run that a wrong clock has dated to the future does not hold its part until then."""
    newest = max((root.newest for root in part.roots), default=part.closed)
    return part.state == PartState.CLOSED and (part.closed if newest > now else newest) < before


def _leave_trace(main: Connection, part: Part) -> None:
    """Notes that runs ended at about this time, which pruning.Cutoff may need to know."""
    if part.roots:
        newest = min(max(root.newest for root in part.roots), part.closed) // 1000
        [(retention,)] = main.query("SELECT retention FROM @settings")
        step = max(retention // _TRACES_IN_RETENTION, 1)
        main.execute("DELETE FROM @history_traces WHERE finished < ?", newest - retention)
        sql = "INSERT INTO @history_traces VALUES (?) ON CONFLICT DO NOTHING"
        main.execute(sql, newest // step * step)
