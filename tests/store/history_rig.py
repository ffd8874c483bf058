"""Puts made-up run records in a store's journal, and says what its history should then be."""

import struct
from collections import defaultdict
from datetime import UTC, datetime

import pytest

from wheelcron._api.views import run_from
from wheelcron._engine.persistence.journal import shard_of
from wheelcron._model.rows import RunRow
from wheelcron._store import journal
from wheelcron._store.history.expiry import expire
from wheelcron._store.history.joining import Joiner
from wheelcron._store.history.parts import Ring, read_parts

BEGAN = int(datetime.now(UTC).timestamp()) * 10**6  # µs


def row(id, finished, tenant="", outcome=0, **more):
    usual = RunRow(id, tenant, finished // 1000, 0, finished - 5, finished, 1, outcome, "", 1, 0)
    return usual._replace(**more)


def packed(run):
    id, tenant, text = (part.encode() for part in (run.id, run.tenant, run.text))
    times = run.at, run.nonce, run.started, run.finished, run.occurrences
    rest = len(text), len(id), len(tenant), run.attempt, run.outcome, run.will_retry
    return struct.pack("<5qI3H2B", *times, *rest) + id + tenant + text


def append(database, runs):
    shards = defaultdict(list)
    for run in runs:
        shards[shard_of(run.id.encode())].append(packed(run))
    with database.live.writing():
        rows = [(shard, b"", b"".join(records), "") for shard, records in shards.items()]
        database.live.insert("journal", rows)


def fold(database):
    notes = []
    list(journal.fold(database, journal.EVERY_SHARD, notes.append))
    assert notes == []


def expected(runs, id=None, tenant=None, outcome=None, since=None, until=None):
    """Takes RunRows, or the Runs that it has given."""
    if runs and isinstance(runs[0], RunRow):
        ordered = sorted(runs, key=lambda r: (r.finished, r.at, r.attempt, r.id, r.nonce, r))
        runs = map(run_from, reversed(ordered))
    return [
        run
        for run in runs
        if id in (None, run.entry_id)
        and tenant in (None, run.tenant)
        and outcome in (None, run.outcome)
        and (since is None or since <= run.finished_at)
        and (until is None or run.finished_at < until)
    ]


def paged(client, limit, between=lambda: None, **filters):
    page = client.history(**filters, limit=limit)
    found = [*page]
    while page.cursor:
        assert len(page) == limit
        between()
        page = client.history(**filters, limit=limit, before=page.cursor)
        assert page
        found += page
    return found


def expire_all(database, before):
    """Forgets every part whose runs ended before this time, in µs."""
    for ring in Ring:
        for _ in range(2):  # a part expires in one call, and is emptied in the next
            while expire(database.main, ring, before, 1, pytest.fail):
                pass


def join(database):
    joiner = Joiner(pytest.fail)
    while joiner.step(database.main):
        pass


def roots(database):
    parts = [part for ring in Ring for part in read_parts(database.main, ring, pytest.fail)]
    return [root for part in parts for root in part.roots]
