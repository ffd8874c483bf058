"""A shard loads what is due soonest first, and fires and takes edits while the rest loads."""

from datetime import timedelta

import pytest
from simulation import SHARDS, name

from wheelcron._engine.persistence.journal import shard_of
from wheelcron._model.times import from_ms
from wheelcron._store import agenda
from wheelcron._store.replica import agenda_writer, load_order, loader

JOB = "builtins:str"
HOUR, DAY = 3_600_000, 86_400_000


@pytest.fixture
def far(world, monkeypatch):
    """Entries that are not due for hours, in a store whose replica has stopped."""
    for module in (loader, agenda):
        monkeypatch.setattr(module, "now_ms", lambda: world.now)
    world.surroundings = world.surroundings._replace(wall=lambda: world.now / 1000)
    world.set_database_clock()
    ids = [name(f"far{n}-") for n in range(20)]
    for number, id in enumerate(ids):
        world.client.add(timedelta(hours=2 + number), JOB, id=id)
    stop(world, world.boot())
    return ids


@pytest.fixture
def stalled(monkeypatch):
    """Until it is cleared, no shard gets past its opening and what is due."""
    load_more = loader.Loader._load_more

    def only_what_is_due(self, main):
        if not is_stalled:
            load_more(self, main)
        elif ids := self._order.due_soon(main, loader.now_ms()):
            self._bring(main, ids, is_whole=False)

    is_stalled = []
    monkeypatch.setattr(loader.Loader, "_load_more", only_what_is_due)
    return is_stalled


def stop(world, node):
    world.settle(finish=False)
    node.stop()
    world.settle()


def restart(world, stalled):
    stalled.append(True)
    world.starts.clear()
    node = world.boot()
    world.settle()
    while not loading(node):  # a replica that has died is watched for a while
        world.advance(500)
    assert loading(node) == SHARDS
    return node


def load_the_rest(world, stalled):
    stalled.clear()
    world.settle()
    assert not any(map(loading, world.nodes))


def loading(node):
    return node.replica.health()["store"]["loading"]


def held(node, ids):
    return [id for id in ids if node.engine.table.has(id.encode())]


def started(world):
    return sorted(flight.id for flight in world.starts)


def listed(world):
    rows = world.database.main.query("SELECT ids FROM @agenda")
    return sorted(id.decode() for (ids,) in rows for id in agenda.ids_in(ids))


@pytest.mark.parametrize("ending", ["stop", "crash", "crash after a fold"])
def test_what_is_due_starts_before_the_rest_is_loaded(world, far, stalled, ending):
    again, first, retry = due = [name(kind) for kind in ("again", "first", "retry")]
    world.client.add(timedelta(seconds=40), JOB, id=again)
    world.client.add(timedelta(seconds=70), JOB, id=first)
    world.client.add(timedelta(days=1), JOB, id=retry, args=["fail"], retries=1, backoff=20)
    node = world.boot()
    world.advance(41_000, step=20_500)
    world.client.run_now(retry)
    world.settle()
    if ending == "crash after a fold":
        node.tidy()
    stop(world, node) if ending == "stop" else node.crash()
    world.now += 40_000

    node = restart(world, stalled)
    assert started(world) == due
    assert not held(node, far)
    load_the_rest(world, stalled)
    assert held(node, far) == far
    assert started(world) == due


def test_an_entry_that_comes_due_during_a_load_is_on_time(world, far, stalled):
    world.now += 2 * HOUR - 10_000
    node = restart(world, stalled)
    assert not held(node, far)
    world.advance(10_000, step=1000)
    assert [(flight.id, flight.started - flight.at) for flight in world.starts] == [(far[0], 0)]
    assert held(node, far) == far[:1]


def test_an_entry_that_is_not_on_the_agenda_is_late_and_not_missed(world, far, stalled):
    id = name("strict")
    world.client.add(timedelta(seconds=10), JOB, id=id, misfire="skip", grace=1, overlap="allow")
    stop(world, world.boot())
    world.database.main.execute("UPDATE @agenda SET ids = '[1'")
    world.now += 1000
    restart(world, stalled)
    world.advance(24_000, step=1000)
    assert not world.starts
    load_the_rest(world, stalled)
    assert world.outcomes(id) == [(10, "ok", 1), (20, "ok", 1)]


def test_an_edit_brings_its_entry_as_it_was(world, far, stalled):
    client, (removed, paused, moved, asked) = world.client, far[-4:]
    node = restart(world, stalled)
    world.now += 10
    client.remove(removed)
    client.pause(paused)
    client.add(from_ms(world.now + 5000), JOB, id=moved)
    client.run_now(asked)
    world.settle()
    assert held(node, far) == [paused, moved, asked]
    assert started(world) == [asked]

    world.advance(6000, step=1000)
    load_the_rest(world, stalled)
    assert held(node, far[-4:]) == [paused, asked]
    world.now += 22 * HOUR
    world.settle()
    assert started(world) == sorted([*far[:-4], moved, asked, asked])
    assert not [note for note in world.notes if "entry" in note]


def test_an_edit_loses_no_run_that_its_unloaded_entry_was_due(world, far, stalled):
    world.database.main.execute("DELETE FROM @agenda")
    world.now += 2 * HOUR + 5000
    restart(world, stalled)
    world.client.add(timedelta(days=1), JOB, id=far[0])
    world.settle()
    assert world.outcomes(far[0]) == [(2 * HOUR / 1000, "ok", 1)]


@pytest.mark.parametrize("is_folded", [False, True])
def test_the_rest_of_a_shard_repeats_nothing_that_ran_meanwhile(world, far, stalled, is_folded):
    once = name("once")
    world.client.add(from_ms(world.now + 2 * HOUR), JOB, id=once)
    stop(world, world.boot())
    world.now += 2 * HOUR
    node = restart(world, stalled)
    if is_folded:
        node.tidy()
    load_the_rest(world, stalled)
    assert started(world) == sorted([far[0], once])
    assert not held(node, [once])


@pytest.mark.parametrize("leaves", [True, False], ids=["stop", "hand-over"])
def test_a_shard_can_change_hands_while_it_loads(world, far, stalled, leaves):
    world.now += 2 * HOUR
    first = restart(world, stalled)
    first.tidy()
    if leaves:
        stop(world, first)
    world.boot()
    world.advance(2000)
    assert sum(map(loading, world.nodes)) == SHARDS
    load_the_rest(world, stalled)
    assert sorted(id for node in world.nodes for id in held(node, far)) == sorted(far)
    assert started(world) == far[:1]


def test_failures_in_a_row_reach_an_entry_that_loads_late(world, far):
    id = name("failing")
    world.client.add(timedelta(hours=1), JOB, id=id, args=["fail"], pause_after=2)
    for _ in range(2):
        node = world.boot()
        world.settle()
        world.now += HOUR
        world.settle()
        stop(world, node)
    assert world.client.entry(id).paused


def test_a_backlog_does_not_keep_shards_from_becoming_whole(world, far, monkeypatch):
    monkeypatch.setattr(load_order, "ENTRIES_AT_ONCE", 1)
    monkeypatch.setattr(load_order, "_MOST_OUT_OF_TURN", 1)
    world.now += DAY
    node = world.boot()
    while not node.loader.opened or len(node.loader.opened) < SHARDS or loading(node) == SHARDS:
        node.turn(), node.hold(), node.load(), node.turn()
    assert len(held(node, far)) < len(far)
    world.settle()
    assert started(world) == sorted(far)


def test_the_agenda_forgets_what_has_fired_but_not_what_has_yet_to(world, far):
    node = world.boot()
    world.settle()
    world.now += 2 * HOUR + 2000
    world.settle()
    node.tidy()
    assert listed(world) == sorted(far)
    node.standby()
    world.advance(2000, step=1000)
    world.now += 5 * HOUR
    world.settle()
    node.tidy()
    stop(world, node)
    assert listed(world) == sorted(far)


def test_a_day_renews_the_agenda(world, far):
    distant, writer = name("distant"), agenda_writer.AgendaWriter()
    world.client.add(from_ms(world.now + agenda.REACH + HOUR), JOB, id=distant)
    for id in far:
        world.client.remove(id)
    stop(world, world.boot())
    assert listed(world) == sorted(far)
    world.now += 2 * HOUR
    for minutes in range(0, 24 * 60 + 10, 10):
        writer.renew(world.database.main, range(SHARDS), world.now + minutes * 60_000)
    assert listed(world) == [distant]
    assert world.database.main.query("SELECT shard FROM @agenda") == [(shard_of(distant.encode()),)]
