"""The commands for calendars."""

import json

STORE = "sqlite:///schedules.db"
LAST_WORKING_DAY = ("0 9 L * *", "--roll", "backward")


def test_a_calendar_is_set_used_shown_and_removed(project):
    project.variables["WHEELCRON_STORE"] = STORE
    project.call("set-calendar", "de", "--holidays", "DE-BY", "--closed", "2027-01-28,2027-01-29")
    [shown] = json.loads(project.call("calendars", "--json").stdout)
    assert (shown["holidays"], shown["closed"]) == ("DE-BY", ["2027-01-28", "2027-01-29"])
    assert "SAT, SUN" in project.call("calendars").stdout
    coming = project.call("next", *LAST_WORKING_DAY, "--calendar", "de", "--after", "2027-01-04")
    assert "2027-01-27" in coming.stdout
    added = project.call("add", *LAST_WORKING_DAY, "os:getpid", "--id", "e", "--calendar", "de")
    assert "previous open day" in added.stderr
    [entry] = json.loads(project.call("list", "--json").stdout)
    assert "the calendar 'de'" in entry["description"]
    assert "in use" in project.refusal("remove-calendar", "de")
    project.call("remove", "e")
    project.call("remove-calendar", "de")
    assert "no calendars" in project.call("calendars").stderr


def test_a_preview_needs_no_store(project):
    coming = project.call(
        "next", *LAST_WORKING_DAY, "--weekend", "fri,sat,sun", "--after", "2027-01-04"
    )
    assert "2027-01-28" in coming.stdout
    assert "--roll needs days" in project.refusal("next", *LAST_WORKING_DAY)
    assert "dates like 2030-12-24" in project.refusal("next", "@daily", "--closed", "soon")
