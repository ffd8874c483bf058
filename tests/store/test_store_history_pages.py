from itertools import count
from random import Random

import pytest
from history_rig import BEGAN, append, expected, fold, paged, row

from wheelcron import OptionError
from wheelcron._model.paging import cursor_at
from wheelcron._model.times import from_us

FILTERS = [
    {},
    {"id": "e3"},
    {"tenant": "t1"},
    {"outcome": "error"},
    {"tenant": "t0", "outcome": "skipped"},
    {"since": from_us(BEGAN + 2), "until": from_us(BEGAN + 4)},
]


def test_pages_hold_each_run_once_as_the_journal_is_written_and_folded(store, client):
    """There are few times, so many records are equal in time, and some in all their fields."""
    database, random, later = store.database(), Random(1), count(BEGAN + 10)
    runs = []

    def record(number, finished):
        new = [
            row(f"e{n}", finished(), f"t{n % 2}", random.choice([0, 0, 1, 4]))
            for n in random.choices(range(6), k=number)
        ]
        append(database, new)
        runs.extend(new)

    def go_on():
        record(1, later.__next__)
        if random.random() < 0.3:
            fold(database)

    for filters in FILTERS:
        record(40, lambda: BEGAN + random.randrange(6))
        wanted = expected(runs, **filters)
        assert paged(client, 7, go_on, **filters) == wanted
        assert len(wanted) > 7


def test_a_fold_between_the_two_reads_of_a_page_repeats_nothing(store, client, monkeypatch):
    database, runs = store.database(), [row("a", BEGAN)] * 3
    append(database, runs)
    query = type(database.live).query

    def fold_after_the_journal(self, sql, *parameters):
        found = query(self, sql, *parameters)
        if "@journal" in sql and self is not database.live:
            fold(database)
        return found

    monkeypatch.setattr(type(database.live), "query", fold_after_the_journal)
    assert client.history() == expected(runs)
    assert not database.live.query("SELECT 1 FROM @journal")


def test_a_forged_cursor_is_refused_or_harmless(store, client):
    append(database := store.database(), [row("a", BEGAN)])
    fold(database)
    with pytest.raises(OptionError, match="before must be"):
        client.history(before=cursor_at("history()", 5))
    most = 2**63 - 1
    assert len(client.history(before=cursor_at("history()", most, most, most, "", most, most))) == 1
    assert client.history(before=cursor_at("history()", -most, 0, 0, "", 0, -most)) == []
