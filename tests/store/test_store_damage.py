"""One row that cannot be read stops no other."""

from itertools import count

import pytest
from simulation import SHARDS, name
from stores import dump

from wheelcron import StoreError
from wheelcron._engine.persistence.journal import shard_of

JOB = "builtins:str"
BAD = name("bad")
SHARD = shard_of(BAD.encode())
GOOD = next(id for n in count() if shard_of((id := f"good{n}").encode()) == SHARD)
ANY_DATABASE = [
    ("schedule", b"junk"), ("schedule", b""), ("options", "{"), ("options", "[]"),
    ("options", '{"overlap":"never"}'), ("options", '{"retries":-1}'), ("args", "junk"),
    ("tenant", "x" * 600),
]  # fmt: skip
SQLITE_ONLY = [
    ("schedule", 5), ("since", "soon"), ("due", "soon"), ("anchor", b"\0"), ("due", 1.5),
    ("job", b"\xff"), ("tenant", b"\xff"), ("args", b"\xff"),
]  # fmt: skip


def add_both(world):
    for id in (BAD, GOOD):
        world.client.add("* * * * * *", JOB, id=id)


def restart(world, node):
    node.stop()
    world.settle()
    world.fold()
    world.boot()


@pytest.mark.parametrize(
    ("column", "value"), ANY_DATABASE + SQLITE_ONLY, ids=lambda v: repr(v)[:12]
)
@pytest.mark.parametrize("noted", [False, True])
def test_a_damaged_entry_is_named_and_adding_it_again_mends_it(world, column, value, noted):
    if (column, value) in SQLITE_ONLY and not world.store.url.startswith("sqlite"):
        pytest.skip("only SQLite takes a value of the wrong type")
    add_both(world)
    node = world.boot()
    if noted:
        world.settle()
        restart(world, node)
    world.database.main.execute(f"UPDATE @entries SET {column} = ? WHERE id = ?", value, BAD)
    world.advance(1000)
    assert [flight.id for flight in world.starts] == [GOOD]
    assert any(BAD in note for note in world.notes)
    assert GOOD in [entry.id for entry in world.client.entries()]
    add_both(world)
    world.advance(1000)
    # What a later release may have written is set aside, and loses no occurrence.
    kept = value in (b"junk", b"", '{"overlap":"never"}', '{"retries":-1}')
    assert world.outcomes(BAD) == [(1, "ok", 1)] * kept + [(2, "ok", 1)]
    world.client.remove(BAD)
    world.advance(1000)
    assert len(world.outcomes(GOOD)) == 3


def test_reading_a_damaged_entry_names_it(world, caplog):
    add_both(world)
    world.database.main.execute("UPDATE @entries SET args = '{' WHERE id = ?", BAD)
    with pytest.raises(StoreError, match=BAD):
        world.client.entry(BAD)
    assert [entry.id for entry in world.client.entries()] == [GOOD]
    assert BAD in caplog.text


def test_damaged_entries_take_no_place_within_a_limit(client, store, caplog):
    for n in range(9):
        client.add("@yearly", JOB, id=f"e{n}")
    store.database().main.execute("UPDATE @entries SET args = '{' WHERE id < 'e5'")
    assert [entry.id for entry in client.entries(limit=2)] == ["e5", "e6"]
    assert len(caplog.records) == 5


def test_an_entry_in_the_wrong_shard_is_not_run_with_nowhere_to_record_it(world):
    add_both(world)
    node = world.boot()
    world.settle()
    restart(world, node)
    world.database.main.execute(
        "UPDATE @entries SET shard = ? WHERE id = ?", (SHARD + 1) % SHARDS, BAD
    )
    world.advance(1000)
    assert [flight.id for flight in world.starts] == [GOOD]
    assert any(BAD in note for note in world.notes)


@pytest.mark.parametrize(
    ("part", "table", "row"),
    [
        ("main", "changes", (SHARD, "{")),
        ("main", "changes", (SHARD, '[["put"], 5]')),
        ("main", "changes", (SHARD, '[["put", "x", [1]]]')),
        ("main", "changes", (SHARD, f'[["put", "{GOOD}", [1]]]')),
        ("main", "progress", (SHARD, BAD, 0, 0, 0, 0, b"\x01\x00junk", b"junk", 0, 0)),
        ("live", "journal", (SHARD, b"junk", b"", "")),
        ("live", "journal", (SHARD, bytes(36) + b"\x01\x00\xff", b"", "")),
        ("live", "journal", (SHARD, b"", b"junk", "[")),
        ("live", "returns", (SHARD, "junk")),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_damaged_bookkeeping_is_reported_and_passed_over(world, part, table, row):
    world.client.add("* * * * * *", JOB, id=GOOD)
    connection = getattr(world.database, part)
    with connection.writing():
        connection.insert(table, [row])
    world.boot()
    world.advance(2000)
    assert world.outcomes(GOOD) == [(1, "ok", 1), (2, "ok", 1)]
    world.fold()
    assert world.notes
    assert not world.database.live.query("SELECT seq FROM @journal")


def test_damaged_history_does_not_repeat_a_run_that_was_asked_for(world):
    world.client.add("@yearly", JOB, id=GOOD)
    node = world.boot()
    world.settle()
    world.client.run_now(GOOD)
    world.settle()
    world.database.live.execute("UPDATE @journal SET records = ?", b"junk")
    world.fold()
    restart(world, node)
    world.advance(1000)
    assert [flight.id for flight in world.starts] == [GOOD]


def test_a_dump_names_a_damaged_change(client, store):
    main = store.database().main
    with main.writing():
        main.insert("changes", [(SHARD, "{")])
    with pytest.raises(StoreError, match="change 1 cannot be read"):
        list(dump(client))
