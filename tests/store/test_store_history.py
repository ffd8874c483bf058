"""How a store files, indexes and expires its history."""

from random import Random

import pytest
from history_rig import BEGAN, append, expected, fold, join, paged, roots, row
from support.waiting import wait_for

from wheelcron import OptionError
from wheelcron._model.times import from_us
from wheelcron._store import journal
from wheelcron._store.history import filing, joining, nodes, search
from wheelcron._store.history.expiry import expire
from wheelcron._store.history.joining import Joiner
from wheelcron._store.history.parts import HISTORY_TABLES, Ring
from wheelcron._store.replica.pruning import SUCCESS_RETENTION, Cutoff

SECOND, HOUR, DAY = 10**6, 3600 * 10**6, 86_400 * 10**6


@pytest.fixture
def database(store):
    return store.database()


@pytest.fixture
def small_nodes(monkeypatch):
    """So that a few thousand runs make a tree of several levels."""
    monkeypatch.setattr(filing, "_FEWEST_BLOCKS", 2)
    monkeypatch.setattr(filing, "_MOST_BLOCKS", 3)
    monkeypatch.setattr(joining, "_CHILDREN", 3)
    monkeypatch.setattr(joining, "_FEWEST_CHILDREN", 2)
    monkeypatch.setattr(joining, "_PAGE_BITS_IN_SLICE", 2)
    monkeypatch.setattr(nodes, "_POSTINGS_ON_PAGE", 20)


def mixed(random, count, began):
    """Some entries run often and most seldom. Times overlap those of the lot before."""
    runs = []
    for _ in range(count):
        n = random.choice([random.randrange(3), random.randrange(500)])
        outcome = random.choices(range(7), [30, 5, 0.1, 0.1, 5, 1, 0.1])[0]
        finished = began + random.randrange(-20, 100) * 10_000
        runs.append(row(f"e{n}", finished, f"t{n % 40}" * (n % 3 > 0), outcome, text="é" * outcome))
    return runs


def file(database, runs):
    append(database, runs)
    fold(database)
    return runs


def stored_rows(database):
    counts = " + ".join(f"(SELECT count(*) FROM @{table})" for table in HISTORY_TABLES)
    return database.main.query(f"SELECT {counts} + (SELECT count(*) FROM @history_staged)")[0][0]


def tidy(database, now, kept_for):
    for ring, retention in zip(Ring, kept_for, strict=True):
        while expire(database.main, ring, now - retention, retention, pytest.fail):
            pass


@pytest.mark.usefixtures("small_nodes")
def test_any_query_finds_what_a_plain_list_would(database, client):
    random, runs, joiner = Random(2), [], Joiner(pytest.fail)
    for second in range(24):
        runs += file(database, mixed(random, random.choice([3, 90, 900]), BEGAN + second * SECOND))
        tidy(database, BEGAN + second * SECOND, [60 * SECOND] * 2)
        for _ in range(random.randrange(6)):  # so some joins are under way
            joiner.step(database.main)
    append(database, recent := mixed(random, 50, BEGAN + 23 * SECOND))
    assert {root.level for root in roots(database)} >= {1, 2, 3}
    everything = expected(runs + recent)
    for _ in range(60):
        sample = random.choice(everything)
        since = sample.finished_at - (from_us(random.randrange(5 * SECOND)) - from_us(0))
        choices = {
            "id": sample.entry_id, "tenant": random.choice([sample.tenant, sample.tenant, "t1"]),
            "outcome": sample.outcome, "since": since, "until": sample.finished_at,
        }  # fmt: skip
        filters = dict(random.sample([*choices.items()], random.randrange(4)))
        wanted = expected(everything, **filters)
        assert paged(client, max(len(wanted) // 4, 1), **filters) == wanted, filters
    assert client.history("nobody") == []


@pytest.mark.usefixtures("small_nodes")
def test_a_page_reads_few_rows_at_any_depth(database, client, monkeypatch):
    file(database, [row("rare", BEGAN - 1, "small", 2)])
    for second in range(30):
        began = BEGAN + second * SECOND
        file(database, [row(f"e{n}", began + n, f"t{n % 9}") for n in range(600)])
        join(database)
    fetched, fetch = [], search.fetch
    monkeypatch.setattr(search, "fetch", lambda *a: fetched.extend(r := fetch(*a)) or r)
    deep = from_us(BEGAN + 5 * SECOND)
    for filters in (
        {}, {"until": deep}, {"id": "e7"}, {"id": "e7", "until": deep}, {"tenant": "t3"},
        {"id": "rare"}, {"tenant": "small"}, {"outcome": "timeout"},
    ):  # fmt: skip
        fetched.clear()
        assert client.history(**filters, limit=3)
        assert len(fetched) < 50 < stored_rows(database) / 20, filters


@pytest.mark.usefixtures("small_nodes")
def test_the_size_levels_off_and_successes_can_go_sooner(database, client):
    sizes = []
    for hour in range(48):
        now = BEGAN + hour * HOUR
        file(database, [row(f"e{n}", now + n, outcome=n % 5 == 0) for n in range(200)])
        tidy(database, now + SECOND, [4 * HOUR, 16 * HOUR])
        sizes.append(stored_rows(database))
    assert max(sizes[36:]) <= max(sizes[24:36])
    for outcome, hours in (("ok", 4), ("error", 16)):
        runs = client.history("e5" if outcome == "error" else "e1", outcome=outcome)
        assert hours <= len(runs) <= hours * 5 / 4 + 1
        assert [run.finished_at for run in runs[1:]] == [
            run.finished_at - (from_us(HOUR) - from_us(0)) for run in runs[:-1]
        ]
    tidy(database, now + 20 * HOUR, [4 * HOUR, 16 * HOUR])
    assert (client.history(), stored_rows(database)) == ([], 0)


@pytest.mark.usefixtures("small_nodes")
def test_two_replicas_may_join_at_once_and_a_part_may_expire_under_a_join(database, client):
    runs = []
    for second in range(9):
        runs += file(database, [row(f"e{n}", BEGAN + second * SECOND + n) for n in range(300)])
    joiners = [Joiner(pytest.fail), Joiner(pytest.fail)]
    for _ in range(5):
        assert all(joiner.step(database.main) for joiner in joiners[:1])
    for joiner in joiners * 2:
        assert joiner.step(database.main)
    assert client.history("e7") == expected(runs, "e7")
    tidy(database, BEGAN + DAY, [HOUR, HOUR])
    while any([joiner.step(database.main) for joiner in joiners]):  # noqa: C419 (both must step)
        pass
    assert (client.history(), stored_rows(database)) == ([], 0)


def test_a_run_dated_to_the_future_keeps_no_part_for_ever(database, client):
    file(database, [row("a", BEGAN), row("a", BEGAN + 999 * DAY)])
    tidy(database, BEGAN + DAY // 2, [DAY, DAY])
    assert len(client.history()) == 2
    tidy(database, BEGAN + 2 * DAY, [DAY, DAY])
    assert client.history() == []


def test_a_part_that_closes_while_the_clock_is_on_trial_keeps_its_new_runs(database, client):
    file(database, [row("old", BEGAN - 30 * DAY), row("new", BEGAN)])
    tidy(database, BEGAN - 27 * DAY, [7 * DAY] * 2)
    tidy(database, BEGAN + DAY, [7 * DAY] * 2)
    assert client.history("new")
    tidy(database, BEGAN + 8 * DAY, [7 * DAY] * 2)
    assert client.history() == []


def test_a_replica_forgets_successes_and_keeps_failures(store, database, client):
    old = BEGAN - HOUR
    file(database, [row("good", old), row("bad", old, outcome=1)])
    with pytest.raises(OptionError, match="success_retention must be no longer than retention"):
        store.scheduler(retention=60, success_retention=61)
    store.scheduler(success_retention=1).start()
    wait_for(lambda: not client.history("good"), "the success to go")
    assert [run.entry_id for run in client.history()] == ["bad"]


def test_replicas_that_live_briefly_still_prune_after_the_successes_have_gone(store, database):
    store.scheduler(retention=7 * 86_400, success_retention=3600)
    file(database, [row("a", BEGAN - DAY - HOUR)])
    tidy(database, BEGAN - DAY + HOUR, [HOUR, 7 * DAY])
    file(database, [row("a", BEGAN - 600 * SECOND)])
    assert BEGAN - Cutoff(lambda: 0).find(database) * 1000 < 7 * DAY + 2 * HOUR
    successes = Cutoff(lambda: 0, SUCCESS_RETENTION).find(database) * 1000
    assert abs(BEGAN - HOUR - successes) < HOUR / 10


@pytest.mark.usefixtures("small_nodes")
def test_damage_costs_only_the_runs_that_it_touches(database, client, caplog):
    old = file(database, [row(f"e{n}", BEGAN + n) for n in range(192)])
    file(database, [row("staged", BEGAN + SECOND)])
    first_block = nodes.ROWS_OF_NODE + 1
    database.main.execute("UPDATE @history_0 SET body = ? WHERE number = ?", b"\0\5", first_block)
    database.main.execute("UPDATE @history_staged SET body = ?", b"\1oops")
    assert client.history(limit=1000) == expected(old[96:])
    assert "cannot be read" in caplog.text
    append(database, new := [row("new", BEGAN + 2 * SECOND)])
    list(journal.fold(database, journal.EVERY_SHARD, (notes := []).append))
    assert ["cannot be read" in note for note in notes] == [True]
    assert client.history(limit=1000) == expected(old[96:] + new)
