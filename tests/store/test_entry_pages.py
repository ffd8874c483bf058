"""Pages and filters of `entries`: the same in memory and on each store."""

from datetime import timedelta
from enum import IntEnum
from uuid import UUID

from simulation import name

from wheelcron import NewEntry

JOB = "unittest.mock:call"


def pages(handle, size, **filters):
    cursor = None
    while True:
        page = handle.entries(order="id", limit=size, after=cursor, **filters)
        assert len(page) == size or (page.cursor is None and (page or not cursor))
        yield [entry.id for entry in page]
        if not (cursor := page.cursor):
            return


def paged(handle, size, **filters):
    return [id for page in pages(handle, size, **filters) for id in page]


def test_no_entry_is_repeated_or_missed_while_they_run_and_end(rig):
    ids = sorted({name(number) for number in range(20)})
    ending = ids[8:15]
    for place, id in enumerate(ids):
        when = timedelta(seconds=1 + place % 3)
        rig.handle.add(rig.began + when if id in ending else when, JOB, id=id)
    seen = []
    for page in pages(rig.handle, 3):
        seen += page
        rig.advance(2)
        rig.handle.remove(page[-1])  # the one that the cursor names
    assert seen == [id for id in ids if id not in ending]


def test_filters(rig):
    top = chr(0x10FFFF)
    ids = ["A", "a", "a%", "a_1", "a_2", "ab", "b", "é", "éa", "\ud7ff", "\ue000", top, top + "a"]
    tenants = {id: [None, "x", "y"][place % 3] for place, id in enumerate(ids)}
    rig.handle.add_many(NewEntry("@daily", JOB, id=id, tenant=tenants[id]) for id in ids)
    for id in ids[::2]:
        rig.handle.pause(id)
    for prefix in (None, "a", "a_", "a%", "é", "\ud7ff", top, "zz"):
        for tenant, paused in [(None, None), ("x", None), (None, True), ("y", False), ("z", None)]:
            filters = {"prefix": prefix, "tenant": tenant, "paused": paused}
            expected = [
                id
                for id in ids
                if id.startswith(prefix or "")
                and tenant in (None, tenants[id])
                and paused in (None, id in ids[::2])
            ]
            assert paged(rig.handle, 2, **filters) == expected
            soonest = sorted(expected, key=lambda id: id in ids[::2])
            assert [entry.id for entry in rig.handle.entries(limit=3, **filters)] == soonest[:3]


def test_a_pause_with_an_end_counts_until_then(rig):
    rig.handle.add("@daily", JOB, id=name(0))
    rig.handle.pause(name(0), until=rig.began + timedelta(seconds=2))
    for now in (True, False):
        assert (paged(rig.handle, 5, paused=now), paged(rig.handle, 5, paused=not now)) == (
            [name(0)],
            [],
        )
        rig.advance(3)


def test_failing_entries_are_listed_until_they_succeed(rig):
    handle, ids = rig.handle, sorted(name(number) for number in range(6))
    for place, id in enumerate(ids):
        args = ["fail" if place % 2 else "1"]
        handle.add(timedelta(seconds=5), "builtins:int", id=id, args=args, tenant=place // 4)
    assert handle.entries(failing=True) == []
    rig.advance(6)
    for _ in ("in the journal", "folded"):
        assert paged(handle, 2, failing=True) == ids[1::2]
        assert paged(handle, 2, failing=False) == ids[::2]
        assert paged(handle, 1, failing=True, tenant=0) == ids[1:4:2]
        assert [entry.id for entry in handle.entries(failing=True, limit=2)] == ids[1:4:2]
        assert [entry.id for entry in handle.entries(failing=False, limit=2)] == ids[:3:2]
        rig.fold()
    handle.update(ids[1], args=["1"])
    rig.advance(5)
    assert paged(handle, 1, failing=True) == ids[3::2]


def test_an_int_or_a_uuid_is_its_text(rig):
    handle, tenant = rig.handle, UUID(int=5)
    seven = IntEnum("Plan", {"SEVEN": 7}).SEVEN
    assert handle.add("H * * * *", JOB, id=seven, tenant=tenant) == "7"
    many = [NewEntry("@daily", JOB, id=id, tenant=1) for id in (8, 9, tenant)]
    assert handle.add_many(many) == ["8", "9", str(tenant)]
    before = handle.entry(7)
    handle.add("H * * * *", JOB, id="7", tenant=str(tenant))
    assert handle.entry("7") == before
    assert handle.update(8, tenant=tenant).tenant == str(tenant)
    handle.set_tenant(tenant, weight=2)
    handle.suspend(1)
    handle.unsuspend(1)
    handle.pause(tenant=1)
    handle.resume(9)
    handle.remove(tenant)
    handle.backfill(9, rig.began, rig.began)
    assert handle.cancel(handle.run_now(9))
    assert (handle.tenant(tenant).weight, handle.count(tenant=1)) == (2, 1)
    assert [entry.id for entry in handle.entries(tenant=tenant, order="id")] == ["7", "8"]
    assert handle.history(7, tenant=tenant) == handle.running(tenant) == []
    assert [each.name for each in handle.tenants(after=0)] == [str(tenant), "1"]
