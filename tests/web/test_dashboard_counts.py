from datetime import UTC, datetime, timedelta

from dashboard_site import nothing, read

from wheelcron.testing import FakeScheduler

NOW, HOUR = datetime(2030, 1, 1, tzinfo=UTC), timedelta(hours=1)


def test_an_entrys_page_says_why_runs_did_not_happen_and_which_will_not(serve):
    fake = FakeScheduler(NOW)
    fake.add("@hourly", nothing, id="a", max_runs=3)
    http = serve(fake)
    fake.advance(HOUR)
    fake.pause("a", until=NOW + 4.5 * HOUR)
    assert "Paused until 2030-01-01 04:30" in read(http, "entry", id="a")
    fake.advance(2.5 * HOUR)
    fake.resume("a")
    fake.skip("a")
    page = read(http, "entry", id="a")
    assert "Paused until" not in page
    assert "Last paused from 2030-01-01 01:00:00 to 2030-01-01 03:30:00" in page
    assert "Nothing was due from 2030-01-01 01:00:00 to 2030-01-01 03:30:00, while it was" in page
    assert "Will skip 2030-01-01 04:00" in page
    assert "Runs left 2 of 3" in page
