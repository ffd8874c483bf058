from datetime import UTC, datetime, timedelta

import pytest

from wheelcron import OptionError
from wheelcron.testing import FakeScheduler

NOW = datetime(2030, 1, 1, tzinfo=UTC)
MINUTE = timedelta(minutes=1)


@pytest.fixture
def scheduler():
    with FakeScheduler(NOW) as scheduler:
        for number in range(10):
            job = (lambda: 1 / 0) if number % 5 == 0 else (lambda: None)
            scheduler.add("* * * * *", job, id=f"e{number}", tenant=f"t{number % 2}")
        scheduler.advance(30 * MINUTE)
        yield scheduler


@pytest.mark.parametrize("filters", [{}, {"id": "e3"}, {"tenant": "t1"}, {"outcome": "error"}])
@pytest.mark.parametrize("limit", [7, 30])
def test_pages_hold_each_run_once_while_more_arrive(scheduler, filters, limit):
    everything = scheduler.history(**filters, limit=1000)
    page = scheduler.history(**filters, limit=limit)
    found = [*page]
    while page.cursor:
        scheduler.advance(MINUTE)
        page = scheduler.history(**filters, limit=limit, before=page.cursor)
        assert page
        found += page
    assert found == everything
    assert everything.cursor is None


def test_since_is_inclusive_and_until_is_not(scheduler):
    runs = scheduler.history("e1", since=NOW + 5 * MINUTE, until=NOW + 8 * MINUTE)
    assert [run.finished_at for run in runs] == [NOW + n * MINUTE for n in (7, 6, 5)]
    assert len(scheduler.history(since=NOW + 29 * MINUTE + timedelta.resolution)) == 10


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"before": "nonsense"}, "before must be the .cursor"),
        ({"before": NOW}, "before must be the .cursor"),
        ({"since": NOW.replace(tzinfo=None)}, "since is naive"),
        ({"until": 5}, "until must be an aware datetime"),
        ({"since": NOW + MINUTE, "until": NOW}, "until must not be earlier"),
    ],
)
def test_bad_arguments_are_named(scheduler, given, message):
    with pytest.raises(OptionError, match=message):
        scheduler.history(**given)
