"""The index behind pages of entries in memory, and the checks of `entries`."""

import random

import pytest
from fake_time import fake, nothing

from wheelcron import NewEntry, OptionError
from wheelcron._engine import listing
from wheelcron._model.entry_filter import EntryFilter
from wheelcron._model.rows import EntryRow
from wheelcron.testing import make_context


@pytest.mark.parametrize("tenant", [None, "big"])
def test_the_index_follows_edits_even_as_it_is_built(tenant):
    scheduler, chance, owners = fake(), random.Random(1), {}

    def edit():
        id, owner = f"{chance.randrange(4000):x}", chance.choice(["big", "big", "other", None])
        if id not in owners:
            owners[scheduler.add("@yearly", nothing, id=id, tenant=owner)] = owner
        elif chance.random() < 0.5:
            owners[id] = scheduler.update(id, tenant=owner).tenant
        else:
            scheduler.remove(id)
            del owners[id]

    def wanted():
        return {id for id, owner in owners.items() if tenant in (None, owner)}

    for _ in range(4000):
        edit()
    table, stayed, seen = scheduler._engine.table, wanted(), []
    for part in listing.entries_by_id(table, tuple(EntryFilter(tenant and b"big")), b"", None):
        seen += [EntryRow._make(row).id.decode() for row in part]
        for _ in range(100):
            edit()
            stayed &= wanted()
    assert table.orders
    assert seen == sorted(set(seen))
    assert stayed <= set(seen)
    for emptied in (None, "other", "big"):
        if emptied:
            scheduler.remove(tenant=emptied)
            owners = {id: owner for id, owner in owners.items() if owner != emptied}
        listed = scheduler.entries(tenant=tenant, order="id")
        assert ([entry.id for entry in listed], listed.cursor) == (sorted(wanted()), None)


def test_a_small_tenant_needs_no_index():
    scheduler = fake()
    scheduler.add_many(NewEntry("@daily", nothing, id=n, tenant=n % 10) for n in range(1000))
    assert [entry.id for entry in scheduler.entries(tenant=3, order="id", limit=2)] == [
        "103",
        "113",
    ]
    assert not scheduler._engine.table.orders


def test_soonest_first_says_that_there_are_more_and_how_to_page():
    scheduler = fake()
    scheduler.add_many(NewEntry("@daily", nothing, id=n) for n in range(3))
    assert scheduler.entries(limit=3).cursor is scheduler.entries().cursor is None
    soonest, by_id = (scheduler.entries(limit=2, order=order).cursor for order in ("next", "id"))
    for order, cursor in [("next", soonest), ("id", soonest), ("next", by_id)]:
        with pytest.raises(OptionError, match='give order="id" from the first page'):
            scheduler.entries(order=order, after=cursor)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"order": "name"}, "order must be one of 'next', 'id'"),
        ({"order": "id", "after": "digest-7"}, r"after must be the \.cursor"),
        ({"paused": 1}, "paused must be True or False"),
        ({"failing": "yes"}, "failing must be True or False"),
        ({"prefix": b"a"}, "prefix must be a str"),
        ({"tenant": True}, "tenant must be a str, an int or a UUID, not bool"),
        ({"tenant": 10**5000}, "at most 512 digits"),
    ],
    ids=range(7),
)
def test_a_bad_argument_is_refused(given, words):
    with pytest.raises(OptionError, match=words):
        fake().entries(**given)


def test_a_made_context_takes_ints_too():
    context = make_context(7, tenant=8)
    assert (context.entry_id, context.tenant) == ("7", "8")
