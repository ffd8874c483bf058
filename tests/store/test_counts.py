"""`max_runs`, skips and timed pauses, which must go alike in memory and on both stores."""

import json
from datetime import timedelta

import pytest
from simulation import World, name
from stores import dump, restore

from wheelcron import OptionError, StoreError, UnknownEntryError
from wheelcron._model.times import from_ms
from wheelcron.testing import FakeScheduler

JOB, EVEN, A, B = "builtins:str", "*/2 * * * * *", name("a"), name("b")


class Rig:
    """A handle, and what fires its entries. Times are seconds from `began`."""

    def at(self, seconds):
        return from_ms(self.began + round(seconds * 1000))

    def second(self, time):
        return time and time.timestamp() - self.began / 1000

    def story(self, id=A):
        runs = sorted(self.front.history(id, limit=1000), key=lambda run: run.scheduled_at)
        return [(self.second(r.scheduled_at), r.outcome, *[r.count][: r.count - 1]) for r in runs]

    def ran(self, id=A):
        return [due for due, outcome, *_ in self.story(id) if outcome == "ok"]

    def coming(self, first, last):
        counts = self.front.forecast(self.at(first), self.at(last), 1).counts
        return [first + n for n, count in enumerate(counts) for _ in range(count)]


class InMemory(Rig):
    def __init__(self):
        self.began = 1_800_000_000_000
        self.front = FakeScheduler(self.at(0))
        self.up, self.down = self.front.start, self.front.standby
        self.advance = self.front.advance
        self.up()


class InStore(Rig):
    def __init__(self, world):
        self.world, self.front, self.began = world, world.client, world.began

    def up(self):
        self.node = self.world.boot()
        self.world.settle()

    def down(self):
        self.node.stop()
        self.world.settle()

    def advance(self, seconds, finish=True):
        self.world.advance(round(seconds * 1000), finish, step=1000)


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def rig(request):
    if request.param == "memory":
        return InMemory()
    rig = InStore(World(request.getfixturevalue(f"{request.param}_store")))
    rig.up()
    return rig


@pytest.fixture
def stored(world):
    rig = InStore(world)
    rig.up()
    return rig


def gap(rig, seconds):
    rig.down()
    rig.advance(seconds)
    rig.up()
    rig.advance(0)


def test_an_entry_ends_after_max_runs_and_other_runs_do_not_count(rig):
    front = rig.front
    front.add(EVEN, JOB, id=A, max_runs=3)
    front.skip(A, rig.at(4))
    assert (front.entry(A).remaining, front.entry(A).max_runs) == (3, 3)
    assert rig.coming(0, 20) == [2, 6, 8]
    assert rig.coming(7, 20) == [8]
    rig.advance(3)
    front.run_now(A)
    front.backfill(A, rig.at(-4), rig.at(0))
    rig.advance(0)
    assert front.entry(A).remaining == 2
    assert rig.coming(3, 20) == [6, 8]
    rig.advance(10)
    assert rig.story() == [
        (-2, "ok"), (0, "ok"), (2, "ok"), (3, "ok"), (4, "skipped"), (6, "ok"), (8, "ok"),
    ]  # fmt: skip
    assert front.entry(A) is None


@pytest.mark.parametrize(
    ("misfire", "expected"),
    [
        ("once", [(2, "missed", 4), (10, "ok"), (12, "ok"), (14, "ok")]),
        ("all", [(2, "ok"), (4, "ok"), (6, "ok")]),
        ("skip", [(2, "missed", 5), (12, "ok"), (14, "ok"), (16, "ok")]),
    ],
)
def test_missed_occurrences_do_not_count_and_a_catch_up_stops_at_the_count(rig, misfire, expected):
    rig.front.add(EVEN, JOB, id=A, max_runs=3, misfire=misfire, grace=0.5)
    gap(rig, 11)
    rig.advance(8)
    assert rig.story() == expected


def test_the_count_goes_on_through_every_kind_of_add(rig):
    front = rig.front
    front.add(EVEN, JOB, id=A, max_runs=3)
    rig.advance(2)
    front.add(EVEN, JOB, id=A, max_runs=3)
    front.add("*/3 * * * * *", JOB, id=A, max_runs=3)
    assert front.entry(A).remaining == 2
    rig.advance(5)
    for schedule, most in ((EVEN, 3), ("*/3 * * * * *", 3), (EVEN, 2)):
        front.add(schedule, JOB, id=A, max_runs=most)
        assert front.entry(A) is None
        rig.advance(3)
    assert rig.ran() == [2, 3, 6]
    front.add(EVEN, JOB, id=A, max_runs=4)
    assert front.entry(A).remaining == 1
    rig.advance(5)
    front.remove(A)
    front.add(EVEN, JOB, id=A, max_runs=2)
    assert front.entry(A).remaining == 2
    rig.advance(7)
    assert rig.ran() == [2, 3, 6, 18, 22, 24]


def test_update_changes_max_runs_and_keeps_the_phase(rig):
    front = rig.front
    front.add(timedelta(seconds=3), JOB, id=A)
    rig.advance(4)
    assert front.update(A, max_runs=2).remaining == 2
    rig.advance(3)
    assert front.update(A, max_runs=5).remaining == 4
    assert front.update(A, max_runs=None).remaining is None
    assert front.update(A, max_runs=1).remaining == 1
    rig.advance(6)
    assert rig.ran() == [3, 6, 9]


def test_another_tenant_does_not_inherit_a_count_and_removing_a_tenant_forgets_it(rig):
    front = rig.front
    front.add(EVEN, JOB, id=A, max_runs=1, tenant="acme")
    rig.advance(3)
    front.add("*/4 * * * * *", JOB, id=A, max_runs=1, tenant="zeta")
    rig.advance(2)
    front.remove(tenant="zeta")
    front.add(EVEN, JOB, id=A, max_runs=1, tenant="zeta")
    rig.advance(4)
    assert rig.ran() == [2, 4, 6]


def test_a_run_that_is_cancelled_before_it_starts_is_given_back(rig):
    front = rig.front
    front.add(EVEN, JOB, id=A, max_runs=1)
    rig.down()
    rig.advance(3)
    assert front.cancel(f"{A}@{rig.at(2):%Y-%m-%dT%H:%M:%S}Z")
    rig.up()
    rig.advance(5)
    assert rig.story() == [(2, "cancelled"), (4, "ok")]


def test_lowering_max_runs_cuts_a_catch_up_short(rig):
    rig.front.add(EVEN, JOB, id=A, max_runs=4, misfire="all")
    rig.down()
    rig.advance(11)
    rig.front.add(EVEN, JOB, id=A, max_runs=2, misfire="all")
    rig.up()
    rig.advance(4)
    assert rig.story() == [(2, "ok"), (4, "ok"), (6, "cancelled", 2)]


def test_skip_and_unskip(rig):
    front = rig.front
    front.add(EVEN, JOB, id=A)
    assert [front.skip(A), front.skip(A), front.skip(A, rig.at(8))] == [*map(rig.at, (2, 4, 8))]
    entry = front.entry(A)
    assert (entry.next, entry.skips) == (rig.at(6), tuple(map(rig.at, (2, 4, 8))))
    assert front.skip(A, rig.at(8)) == rig.at(8)
    assert front.entry(A).version == entry.version == 4
    assert front.unskip(A) == rig.at(2)
    assert front.unskip(A, rig.at(6)) is None
    front.add(EVEN, JOB, id=A, args=[1])
    assert rig.coming(1, 11) == [2, 6, 10]
    rig.advance(5)
    assert front.unskip(A, rig.at(4)) is None
    assert front.entry(A).skips == (rig.at(8),)
    rig.advance(5)
    assert rig.story() == [(2, "ok"), (4, "skipped"), (6, "ok"), (8, "skipped"), (10, "ok")]
    assert {run.reason for run in front.history(outcome="skipped")} == {"it was skipped on request"}


def test_what_cannot_be_skipped(rig):
    front = rig.front
    front.add(EVEN, JOB, id=A, end=rig.at(4))
    for time, cause in ((0, "has passed"), (3, "no occurrence at .* first after"), (6, "no occ")):
        with pytest.raises(OptionError, match=cause):
            front.skip(A, rig.at(time))
    with pytest.raises(OptionError, match="naive"):
        front.skip(A, rig.at(2).replace(tzinfo=None))
    front.skip(A), front.skip(A)
    with pytest.raises(OptionError, match="no coming occurrence"):
        front.skip(A)
    front.pause(A)
    with pytest.raises(OptionError, match="it is paused"):
        front.skip(A)
    for call in (front.skip, front.unskip):
        with pytest.raises(UnknownEntryError):
            call(B)


@pytest.mark.parametrize(
    ("misfire", "skips", "expected"),
    [
        ("once", [6], [(2, "missed", 2), (6, "skipped"), (8, "missed"), (10, "ok")]),
        ("once", [8, 10], [(2, "missed", 2), (6, "ok"), (8, "skipped"), (10, "skipped")]),
        ("all", [2, 8], [(2, "skipped"), (4, "ok"), (6, "ok"), (8, "skipped"), (10, "ok")]),
        ("skip", [6], [(2, "missed", 2), (6, "skipped"), (8, "missed", 2)]),
    ],
)
def test_a_skip_in_downtime_is_skipped_and_not_missed(rig, misfire, skips, expected):
    rig.front.add(EVEN, JOB, id=A, misfire=misfire, grace=0.5)
    rig.down()
    for time in skips:
        rig.front.skip(A, rig.at(time))
    rig.advance(11)
    rig.front.skip(A, rig.at(100))  # which must not drop the earlier ones
    rig.up()
    rig.advance(0)
    assert rig.story() == expected


def test_a_skipped_one_shot_ends_with_a_record(rig):
    rig.front.add(rig.at(2), JOB, id=A)
    rig.front.skip(A)
    assert rig.front.entry(A).next is None
    rig.advance(3)
    assert (rig.story(), rig.front.entry(A)) == ([(2, "skipped")], None)


def pause_of(rig, id=A):
    entry = rig.front.entry(id)
    times = map(rig.second, (entry.paused_at, entry.paused_until, entry.next))
    return entry.paused, entry.pause_reason, *times


def test_a_timed_pause_ends_by_itself_and_is_remembered(rig):
    front = rig.front
    front.add(EVEN, JOB, id=A, tenant="acme")
    rig.advance(3)
    front.pause(tenant="acme", until=rig.at(8), reason="holiday")
    front.add(EVEN, JOB, id=A, tenant="acme", args=[1])
    assert pause_of(rig) == (True, "holiday", 3, 8, 8)
    assert rig.coming(3, 11) == [8, 10]
    rig.advance(6)
    assert pause_of(rig) == (False, None, 3, 8, 10)
    front.resume(A)
    assert pause_of(rig) == (False, None, 3, 8, 10)
    assert rig.story() == [(2, "ok"), (8, "ok")]
    with pytest.raises(OptionError, match="until must be in the future"):
        front.pause(A, until=rig.at(9))


def test_a_pause_that_ends_in_downtime(rig):
    rig.front.add(EVEN, JOB, id=A)
    rig.down()
    rig.advance(3)
    rig.front.pause(A, until=rig.at(7))
    rig.advance(2)
    assert pause_of(rig) == (True, None, 3, 7, 8)
    rig.advance(6)
    assert pause_of(rig) == (False, None, 3, 7, 8)
    rig.up()
    rig.advance(0)
    assert rig.story() == [(2, "cancelled"), (8, "missed"), (10, "ok")]


def test_the_end_of_a_pause_can_be_changed(rig):
    front = rig.front
    front.add(EVEN, JOB, id=A)
    rig.advance(1)
    front.pause(A, reason="why")
    assert pause_of(rig) == (True, "why", 1, None, None)
    rig.advance(2)
    front.pause(A, until=rig.at(100))
    front.add("*/3 * * * * *", JOB, id=A)
    assert pause_of(rig) == (True, "why", 1, 100, 102)
    rig.advance(2)
    front.pause(A)
    assert pause_of(rig) == (True, "why", 1, None, None)
    rig.advance(2)
    front.pause(A, until=rig.at(50))
    rig.advance(1)
    front.resume(A)
    assert pause_of(rig) == (False, None, 1, 8, 9)
    rig.advance(2)
    assert rig.story() == [(9, "ok")]


def test_an_entry_whose_times_all_lie_in_its_pause_stays_until_that_ends(rig):
    for id in (A, B):
        rig.front.add(rig.at(4), JOB, id=id)
        rig.front.pause(id, until=rig.at(6))
    gap(rig, 2)
    assert pause_of(rig) == (True, None, 0, 6, None)
    rig.front.resume(B)
    rig.advance(5)
    assert (rig.story(A), rig.story(B), rig.front.entries()) == ([], [(4, "ok")], [])


@pytest.mark.parametrize(("roll", "days"), [("skip", [8, 10]), ("forward", [5, 8])])
def test_all_three_go_by_an_entrys_calendar(rig, roll, days):
    front, today = rig.front, rig.at(0).replace(hour=0, minute=0, second=0)
    on = [today + timedelta(days=n) for n in range(20)]
    front.set_calendar("c", weekend=(), closed=[on[4].date(), on[6].date()])
    rig.down()
    front.add([on[n] for n in (2, 4, 7, 8, 10, 12)], JOB, id=A, calendar="c", roll=roll, max_runs=2)
    front.pause(A, until=on[5] if roll == "forward" else on[3])
    front.skip(A, on[7])
    with pytest.raises(OptionError, match="no occurrence"):
        front.skip(A, on[4])
    for _ in range(2):
        assert front.entry(A).next == on[days[0]]
        assert front.entry(A).upcoming(5) == [on[n] for n in days]
        counts = front.forecast(on[1], on[19], timedelta(days=1)).counts
        assert [1 + n for n, count in enumerate(counts) if count] == days
        rig.up()
        rig.advance(0)


def test_an_ended_count_outlasts_the_retention(stored):
    front, world = stored.front, stored.world
    front.add(EVEN, JOB, id=A, max_runs=2)
    stored.advance(5)
    for schedule in (EVEN, "*/3 * * * * *"):
        stored.down()
        world.fold()
        world.prune(world.now + 1)
        stored.up()
        front.add(schedule, JOB, id=A, max_runs=2)
        stored.advance(4)
    assert stored.ran() == [2, 4]
    front.remove(A)
    stored.advance(0)
    world.fold()
    world.prune(world.now + 1)
    assert not world.database.main.query("SELECT * FROM @progress")


def test_a_run_that_may_have_started_before_a_crash_stays_counted(stored):
    front = stored.front
    front.add(EVEN, JOB, id=A, max_runs=2)
    stored.advance(3, finish=False)
    stored.node.crash()
    front.pause(A)
    front.resume(A)
    stored.up()
    stored.advance(14)
    assert len({flight.at for flight in stored.world.starts}) == 2
    assert front.entry(A) is None


def test_a_waiting_run_is_given_back_after_a_restart(stored):
    front = stored.front
    front.add(EVEN, JOB, id=A, max_runs=3, overlap="queue")
    stored.advance(7, finish=False)
    assert (front.entry(A).remaining, front.entry(A).next) == (0, None)
    stored.node.crash()
    front.pause(A)
    stored.up()
    stored.advance(8)
    assert front.entry(A).remaining == 2


def test_a_skip_that_commits_late_still_stops_a_waiting_run(stored):
    front, world = stored.front, stored.world
    front.add(EVEN, JOB, id=A, overlap="queue", max_runs=5)
    stored.advance(5, finish=False)
    world.lag = 1500
    front.skip(A, stored.at(4))
    world.lag = 0
    stored.advance(0, finish=False)
    stored.advance(0)
    assert stored.story() == [(2, "ok"), (4, "skipped")]
    assert front.entry(A).remaining == 4


def test_a_dump_carries_counts_skips_and_pauses(stored):
    front, world = stored.front, stored.world
    front.add(EVEN, JOB, id=A, max_runs=4)
    front.add(EVEN, JOB, id=B, max_runs=1)
    stored.advance(3)
    front.skip(A, stored.at(10))
    front.pause(A, until=stored.at(7), reason="holiday")
    stored.advance(0)
    stored.down()
    lines = list(dump(front))
    assert {json.loads(line)["spent"] for line in lines} == {1}

    other = World(world.store.sibling())
    other.now, other.began = world.now, world.began
    new = InStore(other)
    restore(new.front, lines)
    assert new.front.entries() == front.entries()
    assert list(dump(new.front)) == lines
    new.up()
    new.advance(1)
    new.front.add("*/3 * * * * *", JOB, id=B, max_runs=1)
    new.advance(14)
    assert (new.story(), new.story(B)) == ([(8, "ok"), (10, "skipped"), (12, "ok"), (14, "ok")], [])

    front.resume(A), front.unskip(A)
    restore(front, lines)
    assert (front.entry(A).paused, front.entry(A).skips) == (True, (stored.at(10),))
    with pytest.raises(StoreError, match="line 1: spent must be"):
        restore(front, [json.dumps(json.loads(lines[0]) | {"spent": -1})])


def test_adding_an_entry_again_mends_damaged_marks(stored):
    stored.front.add(EVEN, JOB, id=A)
    stored.world.database.main.execute("UPDATE @entries SET marks = '[1'")
    with pytest.raises(StoreError, match="its pause or its skips are damaged"):
        stored.front.entry(A)
    stored.front.add(EVEN, JOB, id=A)
    stored.advance(3)
    assert (stored.front.entry(A).skips, stored.ran()) == ((), [2])


def test_entries_are_listed_by_their_first_unskipped_time(rig):
    ids = [name(f"e{number}-") for number in range(6)]
    for number, id in enumerate(ids):
        rig.front.add(f"{10 + number} * * * * *", JOB, id=id)
    rig.advance(1)
    for id in ids[:3]:
        rig.front.skip(id)
    for limit in (1, 4, None):
        assert [entry.id for entry in rig.front.entries(limit=limit)] == (ids[3:] + ids[:3])[:limit]
