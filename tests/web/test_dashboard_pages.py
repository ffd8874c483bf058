"""What the pages say, of a scheduler in memory, of one with a store, and of a client."""

import html
import random
import re
from datetime import UTC, datetime, timedelta
from html import unescape

import pytest
from dashboard_site import AWKWARD, fail, hang, nothing, read, read_until
from support.waiting import wait_for

import wheelcron
from wheelcron import NewEntry, OptionError
from wheelcron._store.caller import surveys
from wheelcron.testing import FakeScheduler
from wheelcron.web import dashboard
from wheelcron.web.dashboards import forecast_cache

NOW = datetime(2030, 1, 1, tzinfo=UTC)
FAR = datetime(2100, 1, 1, tzinfo=UTC)


def listed(http, **query):
    """The ids on each page of a search, as its links lead."""
    pages, page = [], http.get("entries", params=query).raise_for_status().text
    while True:
        ids = re.findall(r'class="name" href="entry\?id=[^"]*">(.*?)</a>', page)
        pages.append([html.unescape(id) for id in ids])
        if not (onward := re.search(r'rel="next" href="(.*?)"', page)):
            return pages
        page = http.get(html.unescape(onward[1])).raise_for_status().text


def test_someone_on_call_finds_what_fails_and_why_it_did_not_run(deployment):
    scheduler, _, http = deployment
    far_off = datetime(2200, 1, 1, tzinfo=UTC)  # so that on no day of the year it joins the peak
    scheduler.add(far_off, fail, args=("card declined",), id="acme:bill", tenant="acme")
    hour = (datetime.now(UTC).hour + 12) % 24
    scheduler.add_many(NewEntry(f"0 {hour} * * *", nothing, id=f"digest:{n}") for n in range(40))
    assert "Nothing is firing" in read(http, "")
    scheduler.start()
    for _ in range(2):
        scheduler.run_now("acme:bill")
    overview = read_until(
        http, "", r"Jobs are failing 2 of 2 runs.*Entries 41 .*Failed 2 .*acme 2 1 .*Busiest"
    )
    assert "acme:bill ValueError: card declined" in overview
    daily = rf"{hour} \* \* \*"
    assert re.search(rf"{hour:02}:00 .* 40 0 {daily} UTC 40 write H {daily} , or set jit", overview)
    assert "2 error" in read(http, "", last="1h")
    assert "acme:bill" in read(http, "runs", tenant=" acme ", outcome="Failed")
    assert "acme:bill" not in read(http, "runs", outcome="ok")
    page = read(http, "entry", id="acme:bill")
    assert "Traceback (most recent call last)" in page
    assert "raise ValueError(message)" in page

    scheduler.add("@every 100ms", hang, id="stuck")
    read_until(http, "", r"Running 1 .* stuck dashboard_site:hang")
    unrun = "Running for .* on worker 1.* skipped the last occurrence is still running"
    read_until(http, "entry", unrun, id="stuck", outcome="unrun")
    scheduler.remove("acme:bill")
    assert re.search("This entry is gone.*card declined", read(http, "entry", id="acme:bill"))
    assert "No entry has the id 'acme'" in read(http, "entry", 404, id="acme")


def test_entries_are_searched_and_paged(deployment):
    _, front, http = deployment
    ids = [f"T{n % 7}:{('Digest', 'sync', 'é_100%!')[n % 3]}:{n}" for n in range(2100)]
    random.Random(0).shuffle(ids)
    front.add_many(NewEntry("@daily", nothing, id=id, tenant=id[:2]) for id in ids)
    front.remove(ids.pop())
    ids.sort(key=str.encode)
    for text, tenant in [
        ("", "T3"),
        (" dIGEST:1", ""),
        ("é_100%!:2", "T1"),
        ("_", "T2"),
        ("%:", ""),
    ]:
        pages = listed(http, q=text, tenant=tenant)
        wanted = [id for id in ids if text.strip().lower() in id.lower() and id.startswith(tenant)]
        assert [id for page in pages for id in page] == wanted
        assert max(map(len, pages)) <= 50
    assert "No entry matches" in read(http, "entries", tenant="t3")


def test_a_long_search_of_a_store_stops_and_goes_on(store, serve, monkeypatch):
    monkeypatch.setattr(surveys, "SEARCH_SECONDS", 0)
    with wheelcron.Client(**store) as client:
        client.add_many(NewEntry("@daily", nothing, id=f"{n:04}") for n in range(2500))
        http = serve(client)
        assert listed(http, q="000") == [
            [*(f"000{n}" for n in range(10)), "1000"],
            ["2000"],
            [],
        ]
        assert "Searched as far as 1000 Keep searching" in read(http, "entries", q="2499")


def test_an_entry_shows_its_schedule_and_coming_times(deployment, serve):
    _, front, http = deployment
    start = FAR + timedelta(minutes=7)
    front.add(
        ["0 2 * * *", "@every 50m"],
        nothing,
        args=("s3cret",),
        kwargs={"plan": "pro"},
        id=AWKWARD,
        tenant=" spaced ",
        tz="Europe/Berlin",
        start=start,
        end=FAR + timedelta(hours=2),
    )
    page = read(http, "entry", id=AWKWARD)
    assert "02:00" in page.partition("Schedule")[0]
    assert re.findall(r"2100-01-01 (\S+):00\+01:00", page) == ["01:07", "01:57", "02:00", "02:47"]
    assert "Arguments hidden" in page
    assert "s3cret" not in page + read(http, "entries")
    assert "'s3cret', plan='pro'" in read(serve(front, show_arguments=True), "entry", id=AWKWARD)
    assert listed(http, tenant=" spaced ") == [[AWKWARD.replace("\n\u202e", r"\n\u202e")]]
    front.pause(AWKWARD)
    assert "None while it is paused" in read(http, "entry", id=AWKWARD)


def test_an_entrys_page_shows_its_last_run_and_hides_its_result(serve):
    fake = FakeScheduler(NOW)
    fake.add("@hourly", lambda: {"note": "<i>s3cret\ud800"}, id="a", keep_result=True)
    http = serve(fake)
    assert "Last run none" in read(http, "entry", id="a")
    fake.advance(3600)
    assert re.search(
        "Last run ok 2030-01-01 01:00.* Its result hidden", read(http, "entry", id="a")
    )
    assert '{"note": "<i>s3cret' in read(serve(fake, show_arguments=True), "entry", id="a")
    fake.update("a", job=fail)
    fake.advance(7200)
    shown = "Last run error .* no luck.* Last success 2030-01-01 01:00.* Failures in a row 2"
    assert re.search(shown, read(http, "entry", id="a"))


def test_a_store_forecasts_as_an_engine_does(store):
    hour = timedelta(hours=1)
    schedules = ["0 9 * * *", "H/7 * * * *", "@every 7m", ["@every 1h", "5 5 * * *"], FAR + hour]
    choices = [{}, {"jitter": 5}, {"end": FAR + 10 * hour}, {"tz": "Asia/Kolkata"}]
    entries = [
        NewEntry(
            schedules[n % 5], nothing, id=str(n), start=FAR + n % 3 * hour / 7, **choices[n % 4]
        )
        for n in range(2500)
    ]
    with wheelcron.Client(**store) as client, FakeScheduler(NOW) as fake:
        forecasts = []
        for front in (client, fake):
            front.add_many(entries)
            front.pause("0")
            front.remove("1")
            forecasts.append(front.forecast(FAR + hour / 6, FAR + 24 * hour, 60))
    stored, held = forecasts
    assert stored.counts == held.counts
    assert sum(held.counts) > 100_000
    for ours, theirs in zip(stored.peaks, held.peaks, strict=True):
        assert [share.count for share in ours.schedules] == [s.count for s in theirs.schedules]


def test_a_page_of_history_is_the_head_of_all_of_it_just_after_a_burst(store, new_scheduler):
    scheduler, now = new_scheduler(**store), datetime.now(UTC)
    scheduler.add_many(NewEntry(now, nothing, id=str(n)) for n in range(3000))
    scheduler.start()
    wait_for(lambda: len(scheduler.history(limit=5000)) == 3000, "the burst")
    page, everything = scheduler.history(limit=51), scheduler.history(limit=5000)
    assert [run.finished_at for run in page] == [run.finished_at for run in everything[:51]]


def test_replicas_share_the_shards_and_one_that_left_keeps_its_runs(store, serve, new_scheduler):
    first, second = new_scheduler(**store), new_scheduler(**store)
    http = serve(second)
    first.add(datetime.now(UTC), fail, id="once")
    first.start()
    wait_for(lambda: first.stats().error, "the run")
    second.start()
    read_until(http, "", r"2 alive.* firing .* 64 .* firing .* 64 ")
    first.stop()
    read_until(http, "", r"Entries 0 .* 1 error .*1 alive.* firing .* 128 .* stopped")
    assert "was lost" not in read(http, "")
    assert listed(http) == [[]]


def test_the_queue_chart_catches_a_brief_burst(serve, new_scheduler):
    scheduler, now = new_scheduler(), datetime.now(UTC)
    scheduler.add_many(NewEntry(now, nothing) for _ in range(20_000))
    scheduler.start()
    wait_for(lambda: scheduler.stats().ok == 20_000, "the burst")
    assert re.search(r"up to \d+,\d+ waiting", read(serve(scheduler), ""))


def test_history_is_paged_and_gives_the_reason_for_a_miss(serve):
    def fail_together():
        raise ExceptionGroup("both failed", [ValueError(1), KeyError(2)])

    with FakeScheduler(NOW) as scheduler:
        scheduler.add("* * * * *", nothing, id="tick")
        scheduler.add("@hourly", fail_together, id="group")
        scheduler.advance(timedelta(hours=1))
        scheduler.jump(600)
        http = serve(scheduler)
        assert "Overdue it was due 9 min ago" in read(http, "entry", id="tick")
        scheduler.advance(1)
        newest, cursor = read(http, "entry", id="tick"), scheduler.history("tick", limit=50).cursor
        older = read(http, "entry", id="tick", before=cursor)
        assert "missed 9 occurrences nothing was firing, and a later one runs" in newest
        assert [page.partition("History")[2].count(" ok ") for page in (newest, older)] == [49, 12]
        assert "group ExceptionGroup: both failed (2 sub-exceptions)" in read(http, "")


def test_pages_of_runs_stay_the_same_as_runs_arrive_and_links_keep_the_filters(serve):
    def keys_and_link(path, pattern):
        text = http.get(path).text
        found = re.search(pattern, text)
        return re.findall(r'title="(\w+@[^"]+)"', text), found and unescape(found[1])

    older = 'rel="next" href="([^"]+)"'
    with FakeScheduler(NOW) as scheduler:
        scheduler.add("* * * * *", fail, id="bad", tenant="acme")
        scheduler.add("* * * * *", nothing, id="good", tenant="acme")
        scheduler.advance(timedelta(minutes=80))
        http, failed = serve(scheduler), [run.key for run in scheduler.history("bad")]
        _, of_tenant = keys_and_link("runs?outcome=failed", 'href="([^"]+)">acme<')
        first, onward = keys_and_link(of_tenant, older)
        for _ in range(2):
            scheduler.advance(timedelta(minutes=30))
            assert keys_and_link(onward, older) == (failed[50:], None)
        assert first == failed[:50]
        assert "tenant=acme" in onward


@pytest.mark.parametrize("span", ["hour", "day", " Week"])
def test_the_forecast_page(serve, span, monkeypatch):
    monkeypatch.setattr(
        forecast_cache, "_REST", 1
    )  # or one slow count would put off the next for long
    with FakeScheduler(NOW) as scheduler:
        http = serve(scheduler)
        read_until(http, "forecast", "Nothing is due", span=span)
        scheduler.add_many(NewEntry("30 0 * * *", nothing, jitter=90) for _ in range(1200))
        page = read_until(http, "forecast", "Tue 00:30.* 1,200 30 0 ", span=span)
        assert "spread over 1 min 30 s by jitter" in page
        assert "To flatten" not in page


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("entry", "Id must be 1 to 512 bytes"),
        ("entry?id=a%00", "NUL"),
        (f"entries?q={'x' * 513}", "The search must be 1 to 512 bytes"),
        ("runs?outcome=great", "Outcome must be one of"),
        ("runs?before=0", "Before must be the .cursor of an earlier page"),
        ("forecast?span=year", "Span must be one of"),
    ],
)
def test_a_bad_query_is_explained(serve, path, cause):
    with FakeScheduler(NOW) as scheduler:
        assert cause in read(serve(scheduler), path, 400)


def test_what_cannot_be_shown_is_refused(postgres):
    with pytest.raises(OptionError, match="a Scheduler or a Client, not str"):
        dashboard("sqlite:///schedules.db")
    with (
        postgres.connect() as connection,
        pytest.raises(OptionError, match="give the Client a URL"),
    ):
        dashboard(wheelcron.Client(connection))


def test_an_entrys_page_has_its_options_and_its_times_up_to_its_end(
    serve, new_scheduler, redis_server
):
    scheduler = new_scheduler(redis=redis_server.url)
    start, end = datetime(2140, 1, 1, tzinfo=UTC), datetime(2140, 1, 2, tzinfo=UTC)
    options = {"retries": 3, "jitter": 90, "overlap": "queue", "singleton": True}
    scheduler.add("@daily", nothing, id="report", start=start, end=end, **options)
    page = read(serve(scheduler), "entry", id="report")
    for words in (
        "Timeout 1 h",
        "Overlap queue",
        "Retries 3",
        "Jitter 1 min 30 s",
        "Singleton yes",
    ):
        assert words in page
    assert "Start 2140-01-01 00:00:00 End 2140-01-02 00:00:00" in page
    assert re.findall(r"(\S+) 00:00:00\+00:00", page) == ["2140-01-01", "2140-01-02"]
