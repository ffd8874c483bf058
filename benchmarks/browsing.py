"""What the dashboard's benchmarks ask for."""

import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import httpx

from wheelcron.web.dashboards.server import serving

PAGES = (
    "",
    "entries",
    "entries?after=t7",
    "entries?q=nowhere",
    "entries?tenant=t0",
    "entries?state=failing",
    "entries?state=paused",
    "entry?id=t0:0",
    "tenants",
    "tenant?name=t0",
    "running",
    "failures",
    "runs",
    "runs?outcome=failed",
    "forecast",
)


@contextmanager
def visiting(front):
    with (
        serving(front, "127.0.0.1:0", None, False) as url,
        httpx.Client(base_url=url, trust_env=False, timeout=60) as http,
    ):
        yield http


def timed(call, *arguments):
    began = time.perf_counter()
    return call(*arguments), time.perf_counter() - began


def slowest_page(http):
    """The worst of five visits to each page, the very first included."""
    waits = []
    for page in PAGES * 5:
        response, seconds = timed(http.get, page)
        assert response.status_code == 200, response.text
        waits.append((seconds, page))
    print("the slowest pages:", sorted(waits)[-5:])
    return max(waits)[0]


def day_by_the_minute(front, least):
    """The time of a forecast, which must count at least so many occurrences."""
    now = datetime.now(UTC)
    forecast, seconds = timed(front.forecast, now, now + timedelta(days=1), 60)
    assert sum(forecast.counts) >= least
    return seconds
