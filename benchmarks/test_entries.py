"""Holding and editing entries.

Each contender starts in a new process. Loading goes from schedules as text until the scheduler is
firing, and includes starting 8 workers. wheelcron takes the entries 1,000 to an `add_many`, so that
the caller checks one lot while the supervisor files the last; a single call must check all of its
entries before it sends any. The peers take them one by one, and robfig/cron's share their zone
objects, which is its best case; its time includes reading them from a file. Memory is the growth of
the supervisor's resident size before any burst, or of the peer's process after a full collection.

Edits are single calls, timed until the supervisor has applied the last: 20,000 new entries are
added and then removed, and the best of three rounds counts. The peers get fewer edits, and
robfig/cron one round. Idle is the processor time of the caller, supervisor and workers together,
over eight seconds with nothing due.
"""

import time

import processes
import pytest
import workload
from jobs import nothing
from peers import apscheduler3, robfig_cron
from support.waiting import wait_for

import wheelcron

SMALL, MEDIUM, LARGE = workload.SIZES
LOAD = "Load entries and start"
LOAD_AT_ONCE = "Load entries in a single `add_many` and start"
MEMORY = "Memory per entry"
ADD = "`add` while running"
EDIT = "`add` and `remove` while running"


def edit_rates(scheduler, rows):
    """Adds per second, and adds and removes per second."""
    adding = removing = float("inf")
    for _ in range(3):
        began = time.perf_counter()
        for schedule, zone, id, tenant, number in rows:
            scheduler.add(schedule, nothing, args=(number,), id=id, tz=zone, tenant=tenant)
        assert scheduler.entry(id)
        added = time.perf_counter()
        for _, _, id, _, _ in rows:
            scheduler.remove(id)
        assert not scheduler.entry(id)
        adding, removing = min(adding, added - began), min(removing, time.perf_counter() - added)
    return len(rows) / adding, 2 * len(rows) / (adding + removing)


def idle_share(scheduler, seconds):
    def is_quiet():
        # The workload's entries are all due as a minute begins.
        return 1 < time.time() % 60 < 58 - seconds and not scheduler.stats().queued

    wait_for(is_quiet, "a quiet moment", timeout=120)
    before = processes.cpu_seconds()
    time.sleep(seconds)
    return (processes.cpu_seconds() - before) / seconds


def hold(count, per_call, edits, idle_seconds):
    """Seconds to load and start, bytes per entry, adds and edits per second, and the idle share."""
    rows, more_rows = workload.mixed(count), workload.mixed(edits, count)
    began = time.perf_counter()
    with wheelcron.Scheduler(workers=8) as scheduler:
        empty = processes.supervisor().memory_info().rss
        for first in range(0, count, per_call):
            scheduler.add_many(workload.new_entries(rows[first : first + per_call]))
        assert scheduler.stats().entries == count
        seconds = time.perf_counter() - began
        memory = (processes.supervisor().memory_info().rss - empty) / count
        rates = edit_rates(scheduler, more_rows)
        return seconds, memory, *rates, idle_seconds and idle_share(scheduler, idle_seconds)


def test_wheelcron(figures, scaled):
    edits = {}
    for size in workload.SIZES:
        seconds, memory, adds, edits[size], idle = processes.apart(
            hold, scaled(size), 1000, scaled(20_000), scaled(8) if size == LARGE else 0
        )
        figures.ours(LOAD, seconds, "s", size=size)
        figures.ours(EDIT, edits[size], "/s", size=size)
        if size == MEDIUM:
            figures.ours(ADD, adds, "/s", size=size)
    figures.ours(MEMORY, memory, "B", size=LARGE, at_most=128)
    figures.ours("Idle, as a share of one core", idle * 100, "%", size=LARGE, at_most=0.5)
    growth = edits[SMALL] / edits[LARGE]
    figures.ours(f"An edit's cost at {LARGE:,} over that at {SMALL:,}", growth, "", at_most=1.5)


def test_wheelcron_in_one_call(figures, scaled):
    seconds, *_ = processes.apart(hold, scaled(LARGE), LARGE, 1, 0)
    figures.ours(LOAD_AT_ONCE, seconds, "s", size=LARGE)


@pytest.mark.parametrize("size", workload.SIZES)
def test_robfig(figures, scaled, robfig, size):
    seconds, memory, edits = robfig.hold(workload.mixed(scaled(size)), pairs=5 * LARGE // size)
    is_large = size == LARGE
    figures.peer(LOAD, robfig_cron.NAME, seconds, size=size, times=0.2 if size == SMALL else 1)
    figures.peer(LOAD_AT_ONCE, robfig_cron.NAME, seconds, size=size, times=1)
    figures.peer(EDIT, robfig_cron.NAME, edits, size=size, times=is_large and 20_000)
    figures.peer(MEMORY, robfig_cron.NAME, memory, size=size, times=1)


@pytest.mark.parametrize("size", [SMALL, MEDIUM])
def test_apscheduler(figures, scaled, size):
    rows, more_rows = workload.mixed(scaled(size)), workload.mixed(scaled(1000), size)
    seconds, memory, adds, edits = processes.apart(apscheduler3.hold, rows, more_rows)
    figures.peer(LOAD, apscheduler3.NAME, seconds, size=size)
    figures.peer(EDIT, apscheduler3.NAME, edits, size=size)
    if size == MEDIUM:
        figures.peer(ADD, apscheduler3.NAME, adds, size=size, times=15)
        figures.peer(MEMORY, f"{apscheduler3.NAME}, holding {size:,}", memory, size=LARGE)
