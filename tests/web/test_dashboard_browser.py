"""The dashboard in Chromium: signing in, editing, refreshing, and a phone."""

from datetime import UTC, datetime

import pytest
from dashboard_site import AWKWARD, BEARER, TOKEN, fail, nothing
from in_browser import sign_in, skip_to_refresh
from playwright.sync_api import expect

import wheelcron
from wheelcron import NewEntry
from wheelcron._store.caller import surveys
from wheelcron.testing import FakeScheduler
from wheelcron.web import dashboard
from wheelcron.web.dashboards import access, edits

NOW = datetime(2030, 1, 1, tzinfo=UTC)
SHOWN = AWKWARD.replace("\n\u202e", r"\n\u202e")


@pytest.fixture
def fake():
    with FakeScheduler(NOW, workers=1) as fake:
        fake.add("* * * * *", fail, id="report", tenant="acme")
        yield fake


def test_from_a_failure_to_its_traceback_and_a_pause(visit, new_scheduler):
    scheduler = new_scheduler()
    scheduler.add("@yearly", fail, args=("<i>bad</i> card",), id=AWKWARD, tenant="<u>acme")
    scheduler.start()
    page = visit(dashboard(scheduler, token=TOKEN, private=False))
    expect(page.locator("#failed")).to_have_text("0")
    scheduler.run_now(AWKWARD)
    skip_to_refresh(page, after=scheduler.history)
    expect(page.locator("#failed")).to_have_text("1")  # without a reload
    # In one step, since a refresh replaces the element.
    assert page.evaluate("document.querySelector('path.error').getBoundingClientRect().height") > 10
    page.locator("#failing").get_by_role("link", name="R&D").click()
    assert page.locator("h1").inner_text() == SHOWN
    page.locator("#history summary").click()
    expect(page.locator("#history pre")).to_contain_text("ValueError: <i>bad</i> card")
    expect(page.locator("main :is(b, i, u)")).to_have_count(0)
    expect(page.get_by_role("button", name="Pause")).to_have_count(0)

    page.get_by_role("link", name="Sign in").click()
    sign_in(page, "not the token")
    expect(page.locator("#cause")).to_have_text("That is not the token.")
    sign_in(page)
    assert [cookie["path"] for cookie in page.context.cookies()] == ["/admin/cron"]
    page.get_by_role("button", name="Pause").click()
    expect(page.locator("h1 .paused")).to_be_visible()
    assert scheduler.entry(AWKWARD).paused
    page.get_by_role("button", name="Run now").click()
    expect(page.get_by_role("status")).to_contain_text("asked for")
    skip_to_refresh(page, after=lambda: len(scheduler.history()) == 2)
    expect(page.locator("#history summary")).to_have_count(2)
    expect(page.get_by_role("status")).to_contain_text("has ended error: ValueError")

    page.get_by_role("link", name="<u>acme").click()
    page.once("dialog", lambda question: question.dismiss())
    page.get_by_role("button", name="Suspend").click()
    assert not scheduler.tenant("<u>acme").suspended
    page.on("dialog", lambda question: question.accept())
    page.get_by_label("Why").fill("unpaid")
    page.get_by_role("button", name="Suspend").click()
    expect(page.locator("#suspension")).to_contain_text("unpaid")
    assert scheduler.tenant("<u>acme").suspended
    page.get_by_role("button", name="Unsuspend").click()
    expect(page.get_by_role("status")).to_contain_text("Unsuspended")
    assert (scheduler.tenant("<u>acme").suspended, scheduler.entry(AWKWARD).paused) == (False, True)
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("link", name="Sign in")).to_be_visible()

    page.goto(page.url + "forecast")
    page.get_by_role("link", name="Overview").click()
    expect(page.locator("#failed")).to_be_visible()
    scheduler.stop()
    skip_to_refresh(page)
    expect(page.get_by_role("alert")).to_contain_text("Out of date")


def test_a_private_dashboard_shows_nothing_without_the_token(visit, new_scheduler):
    scheduler = new_scheduler()
    scheduler.add("@yearly", nothing, id="acme:report")
    page = visit(dashboard(scheduler, token=TOKEN), java_script_enabled=False)
    for path in ("./", "entries", "entry?id=acme:report", "runs", "forecast", "metrics"):
        assert page.request.get(path).status == 401
        assert page.request.get(path, headers=BEARER).status == 200
    page.goto("entries?q=acme")
    sign_in(page)
    expect(page.get_by_role("link", name="acme:report")).to_be_visible()
    cookies = page.context.cookies()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    page.context.add_cookies(cookies)
    assert page.goto("entries").status == 401


def test_a_long_search_goes_on_by_itself(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(surveys, "SEARCH_SECONDS", 0)
    long = "z" * 512
    with wheelcron.Client(f"sqlite:///{tmp_path}/schedules.db") as client:
        client.add_many(NewEntry("@daily", nothing, id=str(n)) for n in range(2500))
        client.add("@daily", nothing, id=long, tenant=long)
        page = visit(dashboard(client, private=False))
        page.get_by_role("searchbox").fill("ZZ")
        page.keyboard.press("Enter")
        expect(page.locator("tbody tr")).to_have_count(1)


def test_a_refresh_keeps_focus_and_says_what_it_holds(visit, fake):
    fake.advance(60)
    page = visit(dashboard(fake, token=TOKEN))
    sign_in(page)
    page.goto("entry?id=report")
    rows, held = page.locator("#history tbody tr"), page.locator("#held")

    def refresh(failures):
        fake.advance(60)
        skip_to_refresh(page)
        expect(page.locator("dl")).to_contain_text(f"Failures in a row{failures}")

    pause = page.get_by_role("button", name="Pause")
    pause.focus()
    refresh(2)
    expect(rows).to_have_count(2)
    expect(pause).to_be_focused()
    expect(held).to_be_hidden()

    rows.first.locator("td").first.select_text()
    refresh(3)
    expect(held).to_be_visible()
    expect(rows).to_have_count(2)
    assert page.evaluate("getSelection().toString()").strip() == "2030-01-01 00:02:00"
    page.evaluate("getSelection().removeAllRanges()")
    rows.first.locator("summary").click()
    refresh(4)
    expect(page.locator("#history pre").first).to_be_visible()
    expect(held).to_be_visible()
    rows.first.locator("summary").click()
    refresh(5)
    expect(rows).to_have_count(5)
    expect(held).to_be_hidden()


@pytest.mark.parametrize("scripts", [True, False])
def test_a_double_click_makes_one_run(visit, fake, monkeypatch, scripts):
    monkeypatch.setattr(edits, "_DOUBLE_CLICK_SECONDS", 0 if scripts else 60)
    page = visit(dashboard(fake, token=TOKEN), java_script_enabled=scripts)
    sign_in(page)
    page.goto("entry?id=report")
    page.get_by_role("button", name="Run now").click()
    expect(page.get_by_role("status")).to_be_visible()
    page.wait_for_load_state()
    page.get_by_role("button", name="Run now").hover()  # the second click lands on the next page
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.get_by_role("button", name="Pause").focus()
    page.goto("runs")
    fake.advance(1)
    assert len(fake.history()) == 1


def test_back_shows_the_true_state_and_a_dropped_edit_is_told(visit, fake, monkeypatch):
    page = visit(dashboard(fake, token=TOKEN))
    sign_in(page)
    page.goto("entry?id=report")
    for name in ("Run now", "Pause", "Resume"):
        with page.expect_navigation():
            page.get_by_role("button", name=name).click()
    for _ in range(2):
        page.go_back()
        expect(page.get_by_role("button", name="Pause")).to_be_visible()
        expect(page.locator("main .finding, h1 .paused")).to_have_count(0)

    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 1)  # or a refresh would sign it out
    page.goto("entry?id=report")
    later = access.time() + 12 * 3600
    monkeypatch.setattr(access, "time", lambda: later)
    page.get_by_role("button", name="Pause").click()
    expect(page.locator("#cause")).to_contain_text("has ended, so the pause was not carried out")
    sign_in(page)
    expect(page.get_by_role("status")).to_contain_text("The pause was not carried out")
    assert not fake.entry("report").paused
    page.get_by_role("button", name="Pause").click()
    expect(page.locator("h1 .paused")).to_be_visible()
    expect(page.get_by_role("status")).to_have_count(0)


def test_a_name_with_an_unusual_space_is_found_as_typed_or_as_shown(visit, fake):
    names = "Café\xa0Noir", "\u3000山田\u3000商店"
    fake.add_many(NewEntry("@daily", nothing, id=f"{name}:1", tenant=name) for name in names)
    page = visit(dashboard(fake, private=False))
    for name, shown in zip(names, (r"Café\xa0Noir", r"\u3000山田\u3000商店"), strict=True):
        for label, text in (
            ("Tenant is", name),
            ("Id contains", name),
            ("Tenant is", shown),
            ("Id contains", shown),
        ):
            page.goto("entries")
            page.get_by_label(label).fill(text)
            for _ in range(2):  # the second time with what the page has put in the box
                with page.expect_navigation():
                    page.get_by_label(label).press("Enter")
                expect(page.locator("tbody td:first-child")).to_have_text(f"{shown}:1")


def test_runs_page_without_repeats_and_back_gives_the_same_page(visit, fake):
    fake.advance(120 * 60)
    page = visit(dashboard(fake, private=False))
    page.goto("runs?outcome=failed")
    pages = []
    for _ in range(2):
        pages.append(page.locator("tbody td:first-child").all_inner_texts())
        fake.advance(30 * 60)
        with page.expect_navigation():
            page.get_by_role("link", name="Older").click()
    page.go_back()
    assert page.locator("tbody td:first-child").all_inner_texts() == pages[1]
    assert len({*pages[0], *pages[1]}) == 100


# What is cut off, too small for a finger, or below WCAG's contrast for text.
FLAWS = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const light = (colours) => {
    for (const colour of colours) { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((n) => n / 255)
      .map((n) => (n <= 0.04045 ? n / 12.92 : ((n + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (node) =>
    node ? [...behind(node.parentElement), getComputedStyle(node).backgroundColor] : [];
  return [...document.querySelectorAll("body *:not(svg *)")].flatMap((node) => {
    const box = node.getBoundingClientRect(), flaws = [];
    if (!node.checkVisibility()) return [];
    if (box.right > innerWidth || box.left < 0) flaws.push("cut off");
    const least = node.matches("button, input, .button, nav a") ? 44 : 32;
    if (node.matches("a, button, input, summary") && Math.min(box.width, box.height) < least) {
      flaws.push("small");
    }
    const ratio = light([getComputedStyle(node).color]) / light(behind(node));
    if (Math.max(ratio, 1 / ratio) < 4.5) flaws.push("faint");
    return flaws.map((flaw) => `${flaw}: ${node.outerHTML.slice(0, 100)}`);
  });
}"""


def test_every_page_fits_a_phone_and_can_be_read(visit, fake):
    long = "z" * 512
    fake.add(NOW, fail, id=f"{long[1:]}1", tenant=long)
    fake.advance(60)
    fake.add_many(
        NewEntry("* * * * *", lambda: fake.spend(600), id=id, tenant=long) for id in (long, "b")
    )
    fake.advance(200)
    page = visit(dashboard(fake, token=TOKEN), viewport={"width": 360, "height": 700})
    assert page.evaluate(FLAWS) == []
    sign_in(page)
    for path in (
        *("./", "entries", "entries?q=zz", "tenants", "running", "runs", "failures", "forecast"),
        *(f"entry?id={long}", "entry?id=report", f"tenant?name={long}"),
    ):
        assert page.goto(path).ok
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            assert page.evaluate(FLAWS) == [], (path, scheme)
