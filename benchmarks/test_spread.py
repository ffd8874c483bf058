"""`spread` against `jitter`.

2,800 runs of 1 s, each of a tenant of its own, are due at 09:00 with a window of 10 minutes, on 8
workers. Fixed peaks of 400 such runs come at 09:00, 09:03 and 09:06. It is the real engine on the
fake clock. Lateness counts from the time that `spread` or `jitter` chose.

A peak takes 50 s on an idle pool, and nothing that other entries do can start its last run sooner.
Where the peaks are one tenant's, fairness puts jittered runs ahead of them, and the peaks suffer.
Where they are of many tenants, the jittered runs wait behind them.
"""

from datetime import UTC, datetime

import pytest

from wheelcron import NewEntry
from wheelcron.testing import FakeScheduler

MOVABLE, PEAK, WINDOW = 2800, 400, 600


def worst_lateness(option, scaled, tenant_of, workers=8):
    """Of all runs, and of the movable ones. With workers to spare, each starts at its place."""

    def starts(workers):
        def work():
            scheduler.spend(1)

        now = datetime(2031, 1, 6, 8, 59, tzinfo=UTC)
        scheduler = FakeScheduler(now, workers=workers, max_workers=workers)
        scheduler.add_many(
            NewEntry("0 9 * * *", work, id=f"movable{n}", tenant=f"m{n}", **{option: WINDOW})
            for n in range(scaled(MOVABLE, 100))
        )
        scheduler.add_many(
            NewEntry(f"{minute} 9 * * *", work, id=f"fixed{minute}:{n}", tenant=tenant_of(n))
            for minute in (0, 3, 6)
            for n in range(scaled(PEAK, 20))
        )
        return {run.entry_id: run.started_at for run in scheduler.advance(3 * WINDOW)}

    places = starts(None)
    waits = {id: (start - places[id]).total_seconds() for id, start in starts(workers).items()}
    assert waits.keys() == places.keys()
    movable = (wait for id, wait in waits.items() if id.startswith("movable"))
    return max(waits.values()), max(movable)


@pytest.mark.parametrize("owners", ["one tenant", "many tenants"])
def test_fixed_peaks_in_the_window(figures, scaled, owners):
    def tenant_of(number):
        return "large" if owners == "one tenant" else f"f{number}"

    ours, theirs = (worst_lateness(option, scaled, tenant_of) for option in ("spread", "jitter"))
    for whose, spread, jitter in zip(("any run", "a movable run"), ours, theirs, strict=True):
        measure = f"Worst lateness of {whose}, with peaks of {owners}"
        figures.ours(measure, spread, "s")
        suffers = (whose == "any run") == (owners == "one tenant")
        figures.peer(measure, "`jitter`", jitter, times=2 if suffers else None)
